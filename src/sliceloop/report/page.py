"""Self-contained HTML pages made of text, tables and Plotly charts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from sliceloop.files.output import replacing

#: Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b7280", "#111827")
CLASS_COLOURS = {"mmtc": PALETTE[2], "urllc": PALETTE[1], "embb": PALETTE[0], "ctrl": "#9ca3af"}

_TEMPLATE = {
    "layout": {
        "colorway": PALETTE,
        "hovermode": "closest",
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0},
        "xaxis": {"automargin": True, "gridcolor": "#eceef1", "zeroline": False},
        "yaxis": {"automargin": True, "gridcolor": "#eceef1", "zeroline": False},
    }
}


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """Cells are shown as text, so format numbers first."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Chart:
    """Plotly reads tags in labels, so pass users' text through ``html.escape`` in ``figure``."""

    caption: str
    figure: go.Figure


#: A plain string is a paragraph.
Block = str | Heading | Table | Chart


def as_blocks(parts: Iterable[str | tuple[Sequence[str], Sequence[Sequence[str]]]]) -> list[Block]:
    """Sentences, and tables given as a header and rows."""
    return [part if isinstance(part, str) else Table(*part) for part in parts]


def write_page(path: Path, title: str, blocks: Iterable[Block]) -> None:
    """Write one file that needs no network."""
    body = "\n".join(map(render, blocks))
    with replacing(path) as draft:
        draft.write_text(
            document(title, f"<script>{get_plotlyjs()}</script>", body), encoding="utf-8"
        )


def document(title: str, scripts: str, body: str) -> str:
    """A page around markup that is already safe."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title><style>{style}</style>'
        f"{scripts}</head>"
        f"<body><main><h1>{escape(title)}</h1>\n{body}</main></body></html>\n"
    )


def styled(figure: go.Figure) -> go.Figure:
    return figure.update_layout(
        template=_TEMPLATE, height=figure.layout.height or 340, overwrite=True
    )


def render(block: Block) -> str:
    match block:
        case str():
            return f"<p>{escape(block)}</p>"
        case Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case Table(header, rows):
            lines = _row("th", header) + "".join(_row("td", row) for row in rows)
            return f'<div class="scroll"><table>{lines}</table></div>'
        case Chart(caption, figure):
            plot = styled(figure).to_html(
                full_html=False, include_plotlyjs=False, config={"displayModeBar": False}
            )
            return f"<figure><figcaption>{escape(caption)}</figcaption>{plot}</figure>"


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"
