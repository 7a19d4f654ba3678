"""Draws a Plotly figure with Matplotlib, so that saving it for a paper needs no browser."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from html import unescape
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import plotly.graph_objects as go
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MultipleLocator

from sliceloop.core.errors import UserError
from sliceloop.files.output import replacing
from sliceloop.report.page import IMAGES, PALETTE

COLUMN_INCHES = 3.5

_PIXELS_PER_INCH = 150  # of a figure's height on a page
_STYLE: Any = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "grid.linewidth": 0.4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a user's name may hold dollar signs
    "text.usetex": False,
}
_DATES = (date, np.datetime64)
_STEPS = {"hv": "post", "vh": "pre"}
_DASHES = {"dot": ":", "dash": "--", "dashdot": "-."}
_MARKERS = {"square": "s", "diamond": "D", "triangle-up": "^", "x": "X"}


def save_figure(figure: go.Figure, path: Path | str, inches: float = COLUMN_INCHES) -> Path:
    """Save a figure of ``Run.plot`` or ``Results.plot`` as PDF, SVG or PNG, by the file's suffix.

    Your own Plotly figures of lines, markers, bars and heat maps work too.

    Args:
        inches: Its width, by default that of a paper's column. Its text is 7 points at any width.
    """
    path = Path(path)
    if path.suffix.lower() not in IMAGES:
        raise UserError(f"{path}: a figure is saved as {', '.join(IMAGES)}; change the suffix")
    if not isinstance(figure, go.Figure):
        raise UserError(f"{path}: give a Plotly figure, such as run.plot(), and then the file")
    if odd := next(filter(None, (_undrawable(figure, one) for one in figure.data)), None):
        raise UserError(f"{path}: {odd} cannot be saved here; use the figure's own write_image")
    if not 1 <= inches <= 40:
        raise UserError(f"a figure cannot be {inches} inches wide; give 1 to 40")
    with mpl.rc_context(_STYLE):
        canvas = drawn(figure, inches)
        texts = canvas.findobj(Text)
        families = _fonts_for({letter for text in texts for letter in text.get_text()}, path)
        for text in texts:
            text.set_fontfamily(families)
        with replacing(path) as draft:
            canvas.savefig(draft, format=path.suffix[1:].lower(), dpi=300)
    return path


def _fonts_for(letters: set[str], path: Path) -> list[str]:
    """Matplotlib's font, and then installed ones for what it lacks, such as Chinese."""
    families, manager = list(mpl.rcParams["font.family"]), font_manager.fontManager

    def lacking(file: Any) -> set[str]:
        font = font_manager.get_font(file)
        return {one for one in letters if one.isprintable() and not font.get_char_index(ord(one))}

    if letters := lacking(font_manager.findfont(font_manager.FontProperties())):
        # Matplotlib lists the fonts once, and so misses any that were installed since.
        for file in set(font_manager.findSystemFonts()) - {one.fname for one in manager.ttflist}:
            with suppress(OSError, RuntimeError, NotImplementedError):  # such as a bitmap font
                manager.addfont(file)
    for font in sorted(manager.ttflist, key=lambda one: one.name):
        # The Last Resort font has a box for every letter.
        usable = letters and font.style == "normal" and "Last Resort" not in font.name
        if (
            usable
            and font.weight == 400
            and Path(font.fname).is_file()
            and (left := lacking(font.fname)) != letters
        ):
            families, letters = [*families, font.name], left
    if letters:
        raise UserError(
            f"{path}: no installed font has {''.join(sorted(letters)[:8])}; install one, such as "
            "Noto Sans CJK, or change the name"
        )
    return families


def _undrawable(figure: go.Figure, trace: Any) -> str | None:
    """What ``drawn`` would fail on, or would show otherwise than Plotly does."""
    if trace.type not in ("scatter", "scattergl", "bar", "heatmap"):
        return f"a {trace.type}"
    for side, ref in (("x", trace.xaxis or "x"), ("y", trace.yaxis or "y")):
        if figure.layout[f"{side}axis{ref[1:]}"].overlaying:
            return "a second axis"
        if trace[side] is not None and any(isinstance(one, _DATES) for one in trace[side][:1]):
            return "an axis of dates"
    if trace.type == "heatmap":
        return None
    if trace.y is None or _is_text(trace.y) or getattr(trace, "orientation", None) == "h":
        return "a chart whose values are not on its y axis"
    if np.ndim(trace.marker.color) or np.ndim(getattr(trace.marker, "size", 0)):
        return "a colour or size for each point"
    return None


def drawn(figure: go.Figure, inches: float = COLUMN_INCHES) -> Figure:
    layout = figure.layout
    canvas = Figure((inches, (layout.height or 340) / _PIXELS_PER_INCH), layout="constrained")
    pairs = dict.fromkeys((one.xaxis or "x", one.yaxis or "y") for one in figure.data)
    axes = {pair: [layout[f"{r[0]}axis{r[1:]}"] for r in pair] for pair in pairs or [("x", "y")]}
    columns, rows = (sorted({one[k].domain or (0, 1) for one in axes.values()}) for k in (0, 1))
    rows.reverse()
    grid = canvas.add_gridspec(len(rows), len(columns), height_ratios=[b - a for a, b in rows])
    plots: dict[tuple[str, str], Axes] = {}
    for pair, (x, y) in axes.items():
        across, down = x.domain or (0, 1), y.domain or (0, 1)
        first = next(iter(plots.values()), None)
        plot = plots[pair] = canvas.add_subplot(
            grid[rows.index(down), columns.index(across)],
            sharex=first if any(one[0].matches for one in axes.values()) else None,
            sharey=first if y.matches else None,
        )
        traces = [one for one in figure.data if (one.xaxis or "x", one.yaxis or "y") == pair]
        _draw_traces(plot, traces)
        _draw_marks(plot, layout, pair, across, down)
        _set_axis(plot, "x", x)
        _set_axis(plot, "y", y)
    named = {
        name: handle
        for plot in plots.values()
        for handle, name in zip(*plot.get_legend_handles_labels(), strict=True)
    }
    if layout.showlegend or (layout.showlegend is None and len(named) > 1):
        widest = max(map(len, named), default=1)
        per_row = max(int(inches * 18 / (widest + 5)), 1)
        style: Any = {"frameon": False, "columnspacing": 1, "handlelength": 1.4}
        canvas.legend(named.values(), named, loc="outside upper center", ncols=per_row, **style)
        canvas.set_figheight(canvas.get_figheight() + 0.13 * (len(named) // per_row))
    return canvas


def _draw_traces(plot: Axes, traces: Sequence[Any]) -> None:
    names = [x for one in traces if one.x is not None and _is_text(one.x) for x in one.x]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    if places:
        tilted: Any = {"rotation": 35, "ha": "right"} if sum(map(len, places)) > 45 else {}
        plot.set_xticks(range(len(places)), list(map(_text, places)), **tilted)
        plot.set_xlim(-0.5, len(places) - 0.5)
    bars, stacked = [one for one in traces if one.type == "bar"], np.zeros(1)
    for index, trace in enumerate(traces):
        x = _xs(trace, places)
        if trace.type == "heatmap":
            _draw_heatmap(plot, trace, x)
            continue
        y, line = np.array(trace.y, float), getattr(trace, "line", None)
        colour = _colour((line and line.color) or trace.marker.color, index)
        # Matplotlib leaves out a label that starts with an underscore.
        name = None if trace.showlegend is False or not trace.name else f" {_text(trace.name)}"
        if trace.type == "bar":
            width = 0.8 / len(bars)
            x = x - 0.4 + width * ([one is trace for one in bars].index(True) + 0.5)
            drawn_bars = plot.bar(x, y, width, color=colour, label=name)
            if isinstance(trace.text, tuple):
                box = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
                texts = list(map(_text, trace.text))
                plot.bar_label(drawn_bars, texts, color=colour, bbox=box, padding=1.2)
        elif getattr(trace, "stackgroup", None):
            below, stacked = stacked, stacked + y
            _shade(plot, trace, x, below, stacked, index, name)
        else:
            if trace.fill == "tozeroy":
                _shade(plot, trace, x, 0, y, index, None)
            _draw_line(plot, trace, x, y, colour, name)
        if trace.error_y.array is not None:
            ink = "#374151" if trace.type == "bar" else colour
            half = np.array(trace.error_y.array, float)
            plot.errorbar(x, y, half, fmt="none", color=ink, linewidth=0.6, capsize=1.5)


def _draw_line(plot: Axes, trace: Any, x: Any, y: Any, colour: Any, name: str | None) -> None:
    mode = trace.mode or ("lines+markers" if len(y) < 20 else "lines")
    plot.plot(
        x,
        y,
        color=colour,
        label=name,
        alpha=trace.marker.opacity,
        linestyle=_DASHES.get(trace.line.dash, "-") if "lines" in mode else "none",
        linewidth=(trace.line.width or 2) / 2,
        drawstyle=f"steps-{step}" if (step := _STEPS.get(trace.line.shape)) else "default",
        marker=_MARKERS.get(trace.marker.symbol, "o") if "markers" in mode else "none",
        markersize=(trace.marker.size or 6) / 2,
    )


def _shade(plot: Axes, trace: Any, x: Any, low: Any, high: Any, index: int, name: Any) -> None:
    step: Any = _STEPS.get(trace.line.shape)
    fill = _colour(trace.fillcolor, index)
    plot.fill_between(x, low, high, step=step, color=fill, linewidth=0, label=name)


def _draw_heatmap(plot: Axes, trace: Any, x: Any) -> None:
    z = np.array(trace.z, float)
    y: Any = np.arange(len(z)) if trace.y is None or _is_text(trace.y) else np.array(trace.y, float)
    if trace.y is not None and _is_text(trace.y):
        plot.set_yticks(y, list(map(_text, trace.y)))
    stops = [(at, _colour(colour, 0)) for at, colour in trace.colorscale or ()]
    scale = LinearSegmentedColormap.from_list("", stops, 1024) if stops else None
    plot.pcolormesh(x, y, z, cmap=scale, vmin=trace.zmin, vmax=trace.zmax, rasterized=True)
    plot.grid(False)
    if style := re.fullmatch(r"%{z:(.*)}", trace.texttemplate or ""):
        for (row, column), value in np.ndenumerate(z):
            ink = "white" if value > (trace.zmax or np.nanmax(z)) / 2 else "black"
            plot.text(x[column], y[row], format(value, style[1]), color=ink, ha="center")


def _draw_marks(plot: Axes, layout: Any, pair: tuple[str, str], across: Any, down: Any) -> None:
    """Reference lines, bands, notes and the titles of subplots."""
    for shape in layout.shapes:
        if ((shape.xref or "x").split()[0], (shape.yref or "y").split()[0]) != pair:
            continue
        level = "domain" in (shape.xref or "")
        ends = (shape.y0, shape.y1) if level else (shape.x0, shape.x1)
        if shape.type == "rect":
            band = plot.axhspan if level else plot.axvspan
            band(*ends, color=_colour(shape.fillcolor, 0), alpha=shape.opacity, linewidth=0)
        else:
            style: Any = {"linestyle": _DASHES.get(shape.line.dash, "-"), "linewidth": 0.6}
            rule = plot.axhline if level else plot.axvline
            rule(ends[0], color=_colour(shape.line.color, 0), **style)
    for note in layout.annotations:
        if note.xref != "paper" and (note.xref or "x", note.yref or "y") == pair:
            box = {"facecolor": "white", "edgecolor": note.bordercolor or "none", "pad": 1.5}
            plot.text(note.x, note.y, _text(note.text), ha="center", va="center", bbox=box)
        elif note.xref == "paper" and across[0] <= note.x <= across[1] and note.y == down[1]:
            plot.set_title(_text(note.text), wrap=True)


def _set_axis(plot: Axes, side: str, given: Any) -> None:
    axis, log = getattr(plot, f"{side}axis"), given.type == "log"
    if log:
        plot.set(**{f"{side}scale": "log"})
        axis.set_minor_formatter("")
    axis.set_visible(given.visible is not False)
    axis.set_label_text(_text(given.title.text or ""), wrap=True)
    if isinstance(given.dtick, int | float) and not log:
        axis.set_major_locator(MultipleLocator(given.dtick))
    if given.tickvals is not None:
        axis.set_ticks(given.tickvals, given.ticktext and list(map(_text, given.ticktext)))
    if given.ticktext is None and (log or "%" in (given.tickformat or "")):
        scale, unit = (100, "%") if "%" in (given.tickformat or "") else (1, "")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{scale * value:g}{unit}"))
    if given.showticklabels is False:
        axis.set_tick_params(label1On=False)
    if given.range:
        plot.set(**{f"{side}lim": [10**end if log else end for end in given.range]})
    elif given.rangemode == "tozero" and not log:
        plot.set(**{f"{side}lim": (min(0, axis.get_data_interval()[0]), None)})
    elif given.rangemode == "nonnegative" and getattr(plot, f"get_{side}lim")()[0] < 0:
        plot.set(**{f"{side}lim": (0, None)})
    if given.autorange == "reversed":
        axis.set_inverted(True)


def _xs(trace: Any, places: dict[str, int]) -> Any:
    if trace.x is None:
        count = len(trace.z[0] if trace.type == "heatmap" else trace.y)
        return (trace.x0 or 0) + (trace.dx or 1) * np.arange(count)
    return np.array([places[x] for x in trace.x] if _is_text(trace.x) else trace.x, float)


def _is_text(values: Sequence[Any]) -> bool:
    return len(values) > 0 and isinstance(values[0], str)


def _text(markup: str) -> str:
    return unescape(re.sub(r"</?\w+>", "", markup.replace("<br>", "\n")))


def _colour(given: Any, index: int) -> Any:
    if not isinstance(given, str):
        return PALETTE[index % len(PALETTE)]
    if not given.startswith("rgb"):
        return given
    red, green, blue, *alpha = map(float, re.findall(r"[\d.]+", given))
    return red / 255, green / 255, blue / 255, *alpha
