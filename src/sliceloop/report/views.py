"""The views of one recording, which reports, notebooks and the dashboard share."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from itertools import cycle

import numpy as np
import plotly.graph_objects as go
import polars as pl
from plotly.colors import hex_to_rgb
from plotly.subplots import make_subplots

from sliceloop.core.arrays import Floats
from sliceloop.core.slices import SLICE_OF_CLASS, SLICES, UNKNOWN
from sliceloop.loop.folder import Run
from sliceloop.loop.recording import CellRecording, Period
from sliceloop.report.answer import answer
from sliceloop.report.page import (
    CLASS_COLOURS,
    PALETTE,
    Block,
    Chart,
    Table,
    as_blocks,
    render,
    styled,
)
from sliceloop.report.tables import figure_table, number

#: Each slice's or class's colour, in the order of their indices.
Colours = Mapping[str, str]

_MOST_PERIODS = 2400
_MOST_UES = 40
_HEIGHT = 220
_MORE_COLOURS = (
    "#750d86",
    "#862a16",
    "#6c7c32",
    "#511cfb",
    "#e1004b",
    "#00585e",
    "#b2828d",
    "#1ca71c",
)
_CLASS_CAPTION = "Each UE's class, blank while unknown"
_UNSLICED = "No slicing: all UEs share the whole cell, and are shown by the slice they belong in."


def latest_state(recording: CellRecording) -> list[Block]:
    """The last period: how the PRBs are shared, the commands still open, and each UE."""
    blocks: list[Block] = []
    for plane in _planes(recording, latest=8):
        last = plane.row(-1, named=True)
        limit, usage = (number(last[f"{key}_millicores"], ".0f") for key in ("limit", "usage"))
        title = f"{last['slice']} user plane".strip()
        blocks.append(f"{title}: limit {limit} millicores ({last['status']}), use {usage}.")
    if not (periods := list(recording.each_period(latest=64))):
        return blocks
    now, names = periods[-1], recording.slice_names
    state = _UNSLICED
    if recording.cell["sliced"]:
        in_force = _allocation(names, now["split"], now.get("shares"))
        in_force = f"{in_force} ({now['status']})" if in_force else "not known"
        state = (
            f"In force: {in_force}. "
            f"Wanted: {_allocation(names, now['asked'], now.get('asked_shares')) or 'no change'}. "
            f"Commands not yet confirmed: {'; '.join(now['pending']) or 'none'}."
        )
    columns = {
        "UE": now["ues"],
        "Class": [
            _name(recording.classes, label, "unknown" if sure else "–")
            for label, sure in zip(now["classes"], now["confidence"], strict=True)
        ],
        "Confidence": [number(sure, ".0%") for sure in now["confidence"]],
        "Slice": [_name(names, index) for index in _slices(recording, now, guess=False)],
        "Mbit/s": [number(mbps, ".2f") for mbps in now["mbps"]],
        "Queue, kB": [number(queue, ".1f", 1e-3) for queue in now["queue_bytes"]],
    }
    if "delay_max_ms" in now:
        columns["Delay, ms"] = [number(delay, "d") for delay in now["delay_max_ms"]]
    rows = list(zip(*columns.values(), strict=True))
    return [state, *blocks, Table(list(columns), rows[:_MOST_UES])]


def history(recording: CellRecording, latest_s: float | None = None) -> list[Block]:
    """Charts in seconds from the first period: of the whole run, or of its latest seconds."""
    blocks: list[Block] = []
    latest = None if latest_s is None else _MOST_PERIODS
    step = 1 if latest else max(math.ceil(recording.count_periods() / _MOST_PERIODS), 1)
    if periods := list(recording.each_period(latest, step)):
        periods = [p for p in periods if p["time"] > periods[-1]["time"] - (latest_s or math.inf)]
        if step > 1:
            blocks.append(f"The run is long, so one period in {step} is drawn.")
        if not (recording.cell["sliced"] or latest):
            blocks.append(_UNSLICED)
        blocks += _radio(recording, periods)
    planes = [
        rows.filter(pl.col("time_s") > pl.col("time_s").last() - (latest_s or math.inf))
        for rows in _planes(recording, latest)
    ]
    if planes:
        names = [rows["slice"][0] for rows in planes]
        of_slices = set(names) <= set(recording.slice_names)
        figure = _cpu(planes, _colours(recording.slice_names if of_slices else names))
        blocks.append(Chart("CPU limit (line) and use (shaded), millicores", figure))
    return blocks


def overview(recording: CellRecording) -> go.Figure:
    """The charts of ``history`` as one figure, with one time axis."""
    charts = [block for block in history(recording) if isinstance(block, Chart)]
    if recording.slice_names != SLICES:  # in one legend, a colour would mean a class and a slice
        charts = [chart for chart in charts if chart.caption != _CLASS_CAPTION]
    heights = [chart.figure.layout.height for chart in charts]
    titles = [chart.caption for chart in charts]
    figure = make_subplots(
        len(charts),
        shared_xaxes=True,
        subplot_titles=titles,
        row_heights=heights,
        vertical_spacing=50 / sum(heights),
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
    return styled(figure.update_layout(height=sum(heights) + 60))


def notebook_html(run: Run) -> str:
    """What a notebook shows of a run: its headline figures, and each slice's."""
    arms = run.arms
    slices = {
        " / ".join(filter(None, (row.get("arm"), row.get("cell"), row["slice"]))): row
        for row in run.slices.iter_rows(named=True)
    }
    tables = [Table(*figure_table("", arms)), Table(*figure_table("Slice", slices))]
    state = "" if run.summary.get("complete", bool(run.summary)) else ", not finished"
    title = f"Run of `{run.kind}` in {run.path}{state}"
    shown = [table for table in tables if len(table.header) > 1]
    return "".join(map(render, [title, *as_blocks(answer(run.summary)), *shown]))


def _radio(recording: CellRecording, periods: Sequence[Period]) -> Iterable[Block]:
    start = next(recording.each_period())["time"]
    times = np.array([period["time"] - start for period in periods]).round(2)
    colours = _colours(recording.slice_names)
    ues = sorted({ue for period in periods for ue in period["ues"]})
    if len(ues) > _MOST_UES:
        yield f"The first {_MOST_UES} of {len(ues)} UEs have a row of their own."

    def known(key: str) -> bool:
        return any(value != UNKNOWN for period in periods for value in period[key])

    # Format 1 lists no classes, and each of its slices took one.
    if known("classes") and any(one.get("classes", True) for one in recording.cell["slices"]):
        classes = _by_ue(periods, times, ues, "classes", _colours(recording.classes))
        yield Chart(_CLASS_CAPTION, classes)
    if recording.cell["sliced"]:
        if known("slices"):
            yield Chart("Each UE's slice", _by_ue(periods, times, ues, "slices", colours))
        if any(period["split"] for period in periods):
            yield Chart("PRB split in force, RBGs", _splits(periods, times, colours))
        if any(period.get("shares") and not period["split"] for period in periods):
            caption = "Least (line) and greatest (dots) share of the PRBs in force"
            yield Chart(caption, _shares(periods, times, colours))
    places = [_slices(recording, period, guess=True) for period in periods]

    def by_slice(key: str, pool: Callable[[list[float]], float]) -> go.Figure:
        values: dict[int, list[list[float]]] = {}
        for column, period in enumerate(periods):
            for index, value in zip(places[column], period.get(key, ()), strict=False):
                if value is not None:
                    if index not in values:
                        values[index] = [[] for _ in periods]
                    values[index][column].append(value)
        figure = _figure()
        for index, columns in sorted(values.items()):
            name = _name(list(colours), index, "unknown slice")
            series = [round(pool(column), 2) if column else None for column in columns]
            line = {"color": colours.get(name, CLASS_COLOURS["ctrl"]), "width": 1}
            figure.add_scatter(x=times, y=series, name=escape(name), line=line, mode="lines")
        return figure

    yield Chart("Downlink rate in the radio's KPIs, Mbit/s", by_slice("mbps", sum))
    if any(any(period.get("uplink_mbps", ())) for period in periods):
        yield Chart("Uplink rate in the radio's KPIs, Mbit/s", by_slice("uplink_mbps", sum))
    yield "The radio's rates can count headers and padding, and so exceed the IP rates in tables."
    yield Chart("Downlink queues, kB", by_slice("queue_bytes", lambda queues: sum(queues) / 1000))
    if any("delay_max_ms" in period for period in periods):
        delays = by_slice("delay_max_ms", lambda ms: max(ms) or math.nan).update_yaxes(
            type="log", dtick=1
        )
        yield Chart("Longest downlink delay in each period, ms", delays)
    if any(waiting := [len(period["pending"]) for period in periods]):
        figure = _figure().add_scatter(x=times, y=waiting, line_shape="hv", showlegend=False)
        yield Chart("Commands not yet confirmed", figure)


def _slices(recording: CellRecording, period: Period, guess: bool) -> list[int]:
    """The slice that each UE is in or, in a cell without slicing, belongs in.

    Args:
        guess: Where a base station hides the slice, let the UE's home or class stand in.
    """
    sliced = recording.cell["sliced"]
    if sliced and not guess:
        return list(period["slices"])
    by_class = dict(enumerate(SLICE_OF_CLASS)) if recording.slice_names == SLICES else None
    sources = [period["slices"]] * sliced + [period.get("homes") or [UNKNOWN] * len(period["ues"])]
    if by_class:
        sources += [
            [by_class.get(i, UNKNOWN) for i in period[key]] for key in ("labels", "classes")
        ]
    return [next((i for i in one if i != UNKNOWN), UNKNOWN) for one in zip(*sources, strict=True)]


def _by_ue(
    periods: Sequence[Period], times: Floats, ues: list[int], key: str, colours: Colours
) -> go.Figure:
    row_of = {ue: row for row, ue in enumerate(ues[:_MOST_UES])}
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
    figure = _figure(110 + 16 * len(rows))
    scale = {"zmin": -0.5, "zmax": len(colours) - 0.5, "colorscale": steps, "showscale": False}
    figure.add_heatmap(x=times, y=rows, z=grid, ygap=2, hoverinfo="x", **scale)
    for name, colour in colours.items():
        marker = {"color": colour, "symbol": "square", "size": 12}
        figure.add_scatter(x=[None], y=[None], mode="markers", name=escape(name), marker=marker)
    labels = [f"…{str(ue)[-4:]}" if ue > 99_999 else str(ue) for ue in row_of]
    figure.update_yaxes(tickvals=rows, ticktext=labels, autorange="reversed", showgrid=False)
    return figure.update_xaxes(showgrid=False)


def _splits(periods: Sequence[Period], times: Floats, colours: Colours) -> go.Figure:
    figure = _figure().update_layout(legend_traceorder="normal")
    for index, (name, colour) in enumerate(colours.items()):
        sizes = [period["split"][index] if period["split"] else None for period in periods]
        style = {"line": {"width": 0, "shape": "vh"}, "fillcolor": colour}
        figure.add_scatter(x=times, y=sizes, name=escape(name), stackgroup="split", **style)
    return figure


def _shares(periods: Sequence[Period], times: Floats, colours: Colours) -> go.Figure:
    figure = _figure().update_yaxes(tickformat=".0%", range=[-0.05, 1.05])
    for index, (name, colour) in enumerate(colours.items()):
        common = {"x": times, "name": escape(name), "legendgroup": name, "mode": "lines"}
        for bound, dash in enumerate(("solid", "dot")):
            shares = [p["shares"][index][bound] if p.get("shares") else None for p in periods]
            line = {"color": colour, "width": 1.5, "shape": "vh", "dash": dash}
            figure.add_scatter(y=shares, line=line, showlegend=not bound, **common)
    return figure


def _planes(recording: CellRecording, latest: int | None) -> list[pl.DataFrame]:
    table = recording.cpu(latest)
    planes = table.partition_by("slice") if table.height else []
    return [rows.gather_every(math.ceil(rows.height / _MOST_PERIODS)) for rows in planes]


def _cpu(planes: Sequence[pl.DataFrame], colours: Colours) -> go.Figure:
    figure = _figure(_HEIGHT + 40)
    for rows in planes:
        name, times = rows["slice"][0], rows["time_s"].to_list()
        colour = colours.get(name, PALETTE[0])
        common = {"x": times, "name": escape(name or "user plane"), "legendgroup": escape(name)}
        shade = {"fill": "tozeroy", "fillcolor": f"rgba{(*hex_to_rgb(colour), 0.25)}"}
        usage, limit = (rows[f"{key}_millicores"].to_list() for key in ("usage", "limit"))
        figure.add_scatter(y=usage, showlegend=False, mode="none", **shade, **common)
        line = {"color": colour, "width": 1.5, "shape": "vh"}
        figure.add_scatter(y=limit, line=line, mode="lines", **common)
    return figure


def _figure(height: int = _HEIGHT) -> go.Figure:
    layout = {"height": height, "xaxis_ticksuffix": " s", "showlegend": True, "margin_l": 50}
    return go.Figure(layout={**layout, "uirevision": "kept"})


def _colours(names: Sequence[str]) -> Colours:
    """The paper's slices have the colours of their classes."""
    if set(names) <= CLASS_COLOURS.keys():
        return {name: CLASS_COLOURS[name] for name in names}
    return dict(zip(names, cycle((*PALETTE, *_MORE_COLOURS)), strict=False))


def _name(names: Sequence[str], index: int, unknown: str = "–") -> str:
    return names[index] if 0 <= index < len(names) else unknown


def _allocation(
    names: Sequence[str], split: Sequence[int] | None, shares: Sequence[Sequence[float]] | None
) -> str:
    if split:
        return ", ".join(f"{n} {rbgs}" for n, rbgs in zip(names, split, strict=True)) + " RBGs"
    pairs = zip(names, shares or (), strict=False)
    return ", ".join(f"{name} {least:.0%} to {most:.0%}" for name, (least, most) in pairs)
