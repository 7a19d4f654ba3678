"""One recording over time, as reports, notebooks and the dashboard all draw it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import polars as pl
from plotly.colors import hex_to_rgb
from plotly.subplots import make_subplots

from sliceloop.core.arrays import Floats
from sliceloop.core.slices import SLICE_OF_CLASS, SLICES, UNKNOWN
from sliceloop.loop.recording import CellRecording, Period
from sliceloop.report.page import CLASS_COLOURS, PALETTE, Block, Chart, label, styled
from sliceloop.report.series import MOST_POINTS, thinned, with_gaps

#: Each slice's or class's colour, in the order of their indices.
Colours = Mapping[str, str]

MOST_UES = 40
UNSLICED = "No slicing: all UEs share the whole cell, and are shown by the slice they belong in."

_HEIGHT = 240
_MORE_COLOURS = (
    *("#a035b0", "#a8502e", "#6c7c32", "#6a45f5"),
    *("#e1004b", "#1b8a91", "#b2828d", "#1ca71c"),
)
_CLASS_CAPTION = "Each UE's class, blank while unknown"
_GAP_PERIODS, _GAP_S = 3, 3.0  # a longer step between two periods, or two CPU rows, is a gap
_SUMMED = ("mbps", "uplink_mbps", "queue_bytes")
_KEYS = (*_SUMMED, "delay_max_ms", "least", "most")


class _Timeline(NamedTuple):
    """A recording's periods, with a blank one at each edge of a gap.

    Attributes:
        values: For each of ``_KEYS``, by [period, slice]. The last slice is the unknown one.
        sampled: Some of the periods, for what has no peaks, such as a UE's class.
    """

    times: Floats
    values: dict[str, Floats]
    pending: list[float]
    sampled: list[Period]
    gaps: list[tuple[float, float]]


def history(recording: CellRecording, latest_s: float | None = None) -> list[Block]:
    """Charts in seconds from the first period: of the whole run, or of its latest seconds."""
    latest = None if latest_s is None else MOST_POINTS
    step = 1 if latest else max(math.ceil(recording.count_periods() / MOST_POINTS), 1)
    periods: Iterable[Period] = recording.each_period(latest)
    if latest_s is not None:
        recent = list(periods)
        periods = [one for one in recent if one["time"] > recent[-1]["time"] - latest_s]
    blocks: list[Block] = []
    if (timeline := _timeline(recording, periods, step)).sampled:
        if step > 1:
            blocks.append(
                "The run is long, so lines keep the lowest and the highest of each stretch, and "
                f"classes, slices and splits are those of one period in {step}."
            )
        if gaps := timeline.gaps:
            start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
            which = f"{len(gaps)} gaps, the longest" if len(gaps) > 1 else "a gap"
            blocks.append(f"Reports have {which} from {start:.0f} s to {end:.0f} s.")
        if not (recording.cell["sliced"] or latest):
            blocks.append(UNSLICED)
        blocks += [*_service(recording, timeline), *_control(recording, timeline)]
    if planes := user_planes(recording, latest):
        recent_rows = pl.col("time_s") > pl.col("time_s").last() - (latest_s or math.inf)
        names = [rows["slice"][0] for rows in planes]
        of_slices = set(names) <= set(recording.slice_names)
        colours = colours_of(recording.slice_names if of_slices else names)
        figure = _cpu([rows.filter(recent_rows) for rows in planes], colours)
        blocks.append(Chart("CPU limit (line) and use (shaded)", figure))
    return blocks


def overview(recording: CellRecording) -> go.Figure:
    """The charts of ``history`` as one figure, with one time axis."""
    charts = [block for block in history(recording) if isinstance(block, Chart)]
    if recording.slice_names != SLICES:  # in one legend, a colour would mean a class and a slice
        charts = [chart for chart in charts if chart.caption != _CLASS_CAPTION]
    heights = [chart.figure.layout.height - 60 for chart in charts]
    figure = make_subplots(
        len(charts),
        shared_xaxes=True,
        subplot_titles=[chart.caption for chart in charts],
        row_heights=heights,
        vertical_spacing=40 / sum(heights),
    )
    listed = set()
    for row, chart in enumerate(charts, 1):
        for trace in chart.figure.data:
            if trace.name and trace.showlegend is not False:
                trace.update(showlegend=trace.name not in listed, legendgroup=trace.name)
                listed.add(trace.name)
            figure.add_trace(trace, row, 1)
        figure.update_yaxes(chart.figure.layout.yaxis, row=row)
    figure.update_xaxes(title="Time, s", row=len(charts))
    return styled(figure.update_layout(height=sum(heights) + 100))


def slices_of(recording: CellRecording, period: Period, guess: bool) -> list[int]:
    """The slice that each UE is in or, in a cell without slicing, belongs in.

    Args:
        guess: Where a base station hides the slice, let the UE's home or class stand in.
    """
    sliced = recording.cell["sliced"]
    if sliced and not (guess and UNKNOWN in period["slices"]):
        return list(period["slices"])
    sources = [period["slices"]] * sliced + [period.get("homes") or [UNKNOWN] * len(period["ues"])]
    if recording.slice_names == SLICES:
        by_class = dict(enumerate(SLICE_OF_CLASS))
        sources += [[by_class.get(i, UNKNOWN) for i in period[k]] for k in ("labels", "classes")]
    return [next((i for i in one if i != UNKNOWN), UNKNOWN) for one in zip(*sources, strict=True)]


def user_planes(recording: CellRecording, latest: int | None) -> list[pl.DataFrame]:
    table = recording.cpu(latest)
    return table.partition_by("slice") if table.height else []


def colours_of(names: Sequence[str]) -> Colours:
    """The paper's slices have the colours of their classes."""
    if set(names) <= CLASS_COLOURS.keys():
        return {name: CLASS_COLOURS[name] for name in names}
    return dict(zip(names, cycle((*PALETTE, *_MORE_COLOURS)), strict=False))


def _timeline(recording: CellRecording, periods: Iterable[Period], step: int) -> _Timeline:
    start = next(recording.each_period(), {"time": 0})["time"]
    period_s = recording.cell.get("period_ms", 1000) / 1000
    width = len(recording.slice_names) + 1
    times, rows, pending, sampled, gaps = list[float](), [], list[float](), [], []
    for index, period in enumerate(periods):
        now = period["time"] - start
        if resumed := bool(times) and now - times[-1] > _GAP_PERIODS * period_s:
            gaps.append((times[-1], now))
            for edge in (times[-1] + period_s, now - period_s):
                times.append(edge)
                pending.append(math.nan)
                rows.append(_pooled({}, [], width))
                sampled.append({"time": edge, "ues": [], "classes": [], "slices": [], "split": []})
        times.append(now)
        pending.append(len(period["pending"]))
        rows.append(_pooled(period, slices_of(recording, period, guess=True), width))
        if resumed or not index % step:
            sampled.append(period | {"time": now})
    table = np.array(rows).reshape(-1, len(_KEYS), width).swapaxes(0, 1)
    return _Timeline(
        np.round(times, 2), dict(zip(_KEYS, table, strict=True)), pending, sampled, gaps
    )


def _pooled(period: Period, places: Sequence[int], width: int) -> Floats:
    """A period's ``_KEYS`` by slice: sums over UEs, their longest delay, and the shares."""
    rows = [[math.nan] * width for _ in _KEYS]
    for key, row in zip(_KEYS[:-2], rows, strict=False):
        for place, value in zip(places, period.get(key) or (), strict=False):
            if value is not None:
                known = 0 if math.isnan(row[place]) else row[place]
                row[place] = known + value if key in _SUMMED else max(known, value)
    for place, pair in enumerate(() if period.get("split") else period.get("shares") or ()):
        rows[-2][place], rows[-1][place] = pair
    return np.array(rows, np.float32)


def _service(recording: CellRecording, timeline: _Timeline) -> Iterator[Block]:
    values, slices = timeline.values, recording.cell["slices"]

    def chart(caption: str, unit: str, table: Floats, link: str = "", key: str = "") -> Chart:
        figure = _figure(unit)
        _add_lines(figure, recording, timeline.times, table, width=1)
        promised = [(one.get(link) or {}).get(key) for one in slices]
        for level, colour in zip(promised, colours_of(recording.slice_names).values(), strict=True):
            if level:
                line = {"color": colour, "width": 1, "dash": "dash"}
                ends = {"x": timeline.times[[0, -1]], "y": [level, level], "mode": "lines"}
                figure.add_scatter(line=line, showlegend=False, hoverinfo="skip", **ends)
        return Chart(caption + ", with each SLA dashed" * any(promised), figure)

    yield chart("Downlink rate", "Mbit/s", values["mbps"], "downlink", "mbps")
    if (values["uplink_mbps"] > 0).any():
        yield chart("Uplink rate", "Mbit/s", values["uplink_mbps"], "uplink", "mbps")
    reported = max(np.isfinite(timeline.pending).sum(), 1)
    means = zip(_line_colours(recording), values["mbps"].T, strict=True)
    listed = (f"{n} {np.nansum(v) / reported:.2f}" for n, v in means if np.isfinite(v).any())
    yield (
        f"Mean downlink Mbit/s: {', '.join(listed) or 'none'}. Charts give the radio's rates, with "
        "headers and padding. A simulation's tables give IP traffic, and count a misplaced UE "
        "where it belongs."
    )
    yield chart("Downlink queues", "kB", values["queue_bytes"] / 1000)
    if ((delays := values["delay_max_ms"]) > 0).any():
        caption = "Longest downlink delay in each period"
        longest = chart(caption, "ms", np.where(delays > 0, delays, np.nan), "downlink", "delay_ms")
        longest.figure.update_yaxes(type="log", dtick=1, rangemode="normal")
        yield longest


def _control(recording: CellRecording, timeline: _Timeline) -> Iterator[Block]:
    periods, colours = timeline.sampled, colours_of(recording.slice_names)
    times = np.round([period["time"] for period in periods], 2)
    ues = sorted({ue for period in periods for ue in period["ues"]})
    strips = {}
    # Format 1 lists no classes, and each of its slices took one.
    if any(one.get("classes", True) for one in recording.cell["slices"]):
        strips["classes"] = _CLASS_CAPTION, colours_of(recording.classes)
    places = {pair for one in periods for pair in zip(one["ues"], one["slices"], strict=True)}
    if recording.cell["sliced"] and (strips or len(places) > len(ues)):  # else no UE ever moves
        strips["slices"] = "Each UE's slice", colours
    for key, (caption, shades) in strips.items():
        if any(value != UNKNOWN for period in periods for value in period[key]):
            part = f" (the first {MOST_UES} of {len(ues)} UEs)" * (len(ues) > MOST_UES)
            yield Chart(caption + part, _by_ue(periods, times, ues[:MOST_UES], key, shades))
    if recording.cell["sliced"] and any(period["split"] for period in periods):
        yield Chart("PRB split in force", _splits(periods, times, colours))
    if recording.cell["sliced"] and np.isfinite(timeline.values["least"]).any():
        figure = _figure("Share of the PRBs").update_yaxes(tickformat=".0%", range=[-0.05, 1.05])
        for key, dash in (("least", "solid"), ("most", "dot")):
            _add_lines(
                figure, recording, timeline.times, timeline.values[key], shape="vh", dash=dash
            )
        figure.update_traces(showlegend=False, selector={"line_dash": "dot"})
        yield Chart("Least (line) and greatest (dots) share in force", figure)
    if any(count > 0 for count in timeline.pending):
        figure = _figure("Commands").update_layout(showlegend=False)
        figure.update_yaxes(dtick=math.ceil(np.nanmax(timeline.pending) / 4))
        figure.add_scatter(
            mode="lines", line_shape="hv", **thinned(timeline.times, timeline.pending)
        )
        yield Chart("Commands not yet confirmed", figure)


def _line_colours(recording: CellRecording) -> Colours:
    return {**colours_of(recording.slice_names), "unknown slice": CLASS_COLOURS["ctrl"]}


def _add_lines(
    figure: go.Figure, recording: CellRecording, times: Floats, table: Floats, **line: Any
) -> None:
    for (name, colour), values in zip(_line_colours(recording).items(), table.T, strict=True):
        if np.isfinite(values).any():
            named = {"name": label(name), "legendgroup": name, "mode": "lines"}
            style = {"color": colour, "width": 1.5} | line
            figure.add_scatter(line=style, **named, **thinned(times, values))


def _by_ue(
    periods: Sequence[Period], times: Floats, ues: list[int], key: str, colours: Colours
) -> go.Figure:
    row_of = {ue: row for row, ue in enumerate(ues)}
    grid = np.full((len(row_of), len(periods)), np.nan, np.float32)
    for column, period in enumerate(periods):
        for ue, value in zip(period["ues"], period[key], strict=True):
            if ue in row_of and 0 <= value < len(colours):
                grid[row_of[ue], column] = value
    steps = [
        ((index + edge) / len(colours), colour)
        for index, colour in enumerate(colours.values())
        for edge in (0, 1)
    ]
    rows = list(row_of.values())
    figure = _figure("UE", 130 + 16 * len(rows))
    scale = {"zmin": -0.5, "zmax": len(colours) - 0.5, "colorscale": steps, "showscale": False}
    figure.add_heatmap(x=times, y=rows, z=grid, ygap=2, hoverinfo="x", **scale)
    for name, colour in colours.items():
        marker = {"color": colour, "symbol": "square", "size": 12}
        figure.add_scatter(x=[None], y=[None], mode="markers", name=label(name), marker=marker)
    labels = [f"…{str(ue)[-4:]}" if ue > 99_999 else str(ue) for ue in row_of]
    figure.update_yaxes(tickvals=rows, ticktext=labels, autorange="reversed", showgrid=False)
    figure.update_yaxes(rangemode="normal")
    figure.update_layout(legend={"itemclick": False, "itemdoubleclick": False})
    return figure.update_xaxes(showgrid=False)


def _splits(periods: Sequence[Period], times: Floats, colours: Colours) -> go.Figure:
    figure = _figure("RBGs").update_layout(legend_traceorder="normal")
    for index, (name, colour) in enumerate(colours.items()):
        sizes = [period["split"][index] if period["split"] else 0 for period in periods]
        style = {"line": {"width": 0, "shape": "vh"}, "fillcolor": colour}
        figure.add_scatter(x=times, y=sizes, name=label(name), stackgroup="split", **style)
    return figure


def _cpu(planes: Sequence[pl.DataFrame], colours: Colours) -> go.Figure:
    figure = _figure("Millicores", _HEIGHT + 40)
    for rows in planes:
        name = rows["slice"][0]
        colour = colours.get(name, PALETTE[0])
        common = {"name": label(name or "user plane"), "legendgroup": name or "user plane"}
        shade = {"fill": "tozeroy", "fillcolor": f"rgba{(*hex_to_rgb(colour), 0.25)}"}
        usage, limit = (
            thinned(*with_gaps(rows["time_s"], rows[f"{key}_millicores"], _GAP_S))
            for key in ("usage", "limit")
        )
        figure.add_scatter(showlegend=False, mode="none", **usage, **shade, **common)
        line = {"color": colour, "width": 1.5, "shape": "vh"}
        figure.add_scatter(line=line, mode="lines", **limit, **common)
    return figure


def _figure(unit: str, height: int = _HEIGHT) -> go.Figure:
    titles = {"xaxis_title": "Time, s", "yaxis_title": unit, "yaxis_rangemode": "tozero"}
    layout = {"height": height, "showlegend": True, "margin_l": 80, "uirevision": "kept"}
    return go.Figure(layout=titles | layout)
