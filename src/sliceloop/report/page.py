"""Self-contained HTML pages made of text, tables and Plotly charts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import count
from pathlib import Path

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from sliceloop.core.errors import UserError
from sliceloop.files.output import replacing
from sliceloop.report.terms import terms_in

#: Okabe and Ito's palette, which stays distinct under colour blindness, with two more.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b7280", "#8f5fd0")
CLASS_COLOURS = {"mmtc": PALETTE[2], "urllc": PALETTE[1], "embb": PALETTE[0], "ctrl": "#9ca3af"}
IMAGES = (".pdf", ".svg", ".png")

_AXIS = {
    "automargin": True,
    "gridcolor": "rgba(128,128,128,0.18)",
    "zeroline": False,
    "title": {"standoff": 6, "font": {"size": 13}},
}
_TEMPLATE = {
    "layout": {
        "colorway": PALETTE,
        "hovermode": "closest",
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}
_LISTED_FROM = 3  # headings, for a page to list them
_PROSE = 24  # characters, from which a column is set as text and not as figures


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Link:
    """A table's cell that leads to the section with this title."""

    text: str
    title: str


@dataclass(frozen=True)
class Table:
    """Cells are shown as text, so format numbers first."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Chart:
    """Plotly reads tags in labels, so pass users' text through ``label`` in ``figure``."""

    caption: str
    figure: go.Figure


@dataclass(frozen=True)
class Section:
    """Blocks that are folded away, and drawn once the reader opens them."""

    title: str
    blocks: Sequence["Block"]
    open: bool = False


#: A plain string is a paragraph.
Block = str | Heading | Table | Chart | Section


def label(text: str) -> str:
    """A user's text as Plotly must have it to show it as it is."""
    return escape(text, quote=False)


def as_blocks(parts: Iterable[str | tuple[Sequence[str], Sequence[Sequence[str]]]]) -> list[Block]:
    """Sentences, and tables given as a header and rows."""
    return [part if isinstance(part, str) else Table(*part) for part in parts]


def unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    """Every block, each section followed by its own."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from unfolded(block.blocks)


def write_page(path: Path, title: str, blocks: Iterable[Block], chart: int | None = None) -> None:
    """Write one file that needs no network or, by the suffix of ``path``, an image.

    Args:
        chart: For an image, the number that the page gives its chart. By default the first.
    """
    blocks = list(blocks)
    if path.suffix.lower() in IMAGES:
        _write_image(path, [one for one in unfolded(blocks) if isinstance(one, Chart)], chart)
        return
    if chart is not None or path.suffix.lower() in (".jpg", ".jpeg", ".eps", ".gif", ".tiff"):
        raise UserError(f"{path}: a chart is saved as {', '.join(IMAGES)}; change the suffix")
    if terms := terms_in(" ".join(map(_words, unfolded(blocks)))):
        blocks += [Heading("Terms"), Table(["Term", "Meaning"], terms)]
    numbers = count(1)
    parts = [render(block, numbers) for block in blocks]
    headings = {i: one.text for i, one in enumerate(blocks) if isinstance(one, Heading)}
    if len(headings) >= _LISTED_FROM:
        links = (_cell(Link(text, text)) for text in headings.values())
        parts.insert(min(headings), f"<nav>{' '.join(links)}</nav>")
    scripts = f"<script>{get_plotlyjs()}</script><script>{_asset('page.js')}</script>"
    with replacing(path) as draft:
        draft.write_text(document(title, scripts, "\n".join(parts)), encoding="utf-8")


def document(title: str, scripts: str, body: str) -> str:
    """A page around markup that is already safe."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title>'
        f"<style>{_asset('page.css')}</style>{scripts}</head>"
        f"<body><main><h1>{escape(title)}</h1>\n{body}</main></body></html>\n"
    )


def styled(figure: go.Figure) -> go.Figure:
    return figure.update_layout(
        template=_TEMPLATE, height=figure.layout.height or 340, overwrite=True
    )


def render(block: Block, numbers: Iterator[int] | None = None) -> str:
    """A block's markup. Charts take their numbers from ``numbers``."""
    match block:
        case str():
            return f"<p>{re.sub('`([^`]+)`', _code, escape(block))}</p>"
        case Heading(text):
            return f'<h2 id="{_anchor(text)}">{escape(text)}</h2>'
        case Table(header, rows):
            prose = {i for row in rows for i, one in enumerate(row) if i and _is_prose(one)}
            lines = _row("th", header, prose) + "".join(_row("td", row, prose) for row in rows)
            return f'<div class="scroll"><table>{lines}</table></div>'
        case Section(title, blocks, shown):
            inside = "\n".join(render(one, numbers) for one in blocks)
            opening = f'<details id="{_anchor(title)}"{" open" * shown}>'
            return f"{opening}<summary>{escape(title)}</summary>{inside}</details>"
        case Chart(caption, figure):
            data = styled(figure).to_json().replace("<", r"\u003c")
            return (
                f"<figure><figcaption><span>Chart {next(numbers or count(1))}</span> "
                f'{escape(caption)}</figcaption><div style="height:{figure.layout.height}px"></div>'
                f'<script type="application/json">{data}</script></figure>'
            )


def _write_image(path: Path, charts: Sequence[Chart], number: int | None) -> None:
    from sliceloop.report.images import save_figure

    if not 1 <= (number := 1 if number is None else number) <= len(charts):
        raise UserError(f"{path}: there is no chart {number}; the page has {len(charts)}")
    save_figure(charts[number - 1].figure, path)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _words(block: Block) -> str:
    match block:
        case str():
            return block
        case Table(header, rows):
            return " ".join([*header, *(str(one) for row in rows for one in row[1:])])
        case Chart(caption, figure):
            return " ".join([caption, *(trace.name or "" for trace in figure.data)])
    return ""


def _code(match: re.Match[str]) -> str:
    return f"<code>{match[1]}</code>"


def _anchor(title: str) -> str:
    return sha256(title.encode()).hexdigest()[:10]


def _is_prose(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) >= _PROSE and " " in cell and "±" not in cell


def _cell(cell: object) -> str:
    if isinstance(cell, Link):
        return f'<a href="#{_anchor(cell.title)}">{escape(cell.text)}</a>'
    return escape(str(cell))


def _row(tag: str, cells: Sequence[object], prose: set[int]) -> str:
    kinds = (' class="prose"' * (index in prose) for index in range(len(cells)))
    marked = (f"<{tag}{kind}>{_cell(one)}</{tag}>" for kind, one in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(marked)}</tr>"
