"""A KPI log's description for the terminal, and the page that ``kpi plot`` writes."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import unknown
from sliceloop.files.labels import stem
from sliceloop.kpi.describe import describe
from sliceloop.kpi.log import KpiLog, Segment
from sliceloop.kpi.schema import NAMES, SCOPE_HEADERS, Kpi
from sliceloop.report.page import Block, Chart, Table, write_page
from sliceloop.report.tables import Rows, number

_USUAL = (
    *(Kpi.TX_BRATE, Kpi.RX_BRATE, Kpi.DL_BUFFER, Kpi.SUM_GRANTED_PRBS),
    *(Kpi.DL_CQI, Kpi.UL_SINR, Kpi.SLICE_ID, Kpi.SLICE_PRB),
)
_MOST_LINES = 16
_MOST_POINTS = 1500
_LONGEST_PAUSE_S = 60


def log_table(facts: Mapping[str, Any]) -> Rows:
    """A row for each UE of each file in ``sliceloop.kpi.describe.describe``."""
    root = Path(facts["path"])
    rows = [
        [
            str(Path(ue["file"]).relative_to(root if ue["file"] != str(root) else root.parent)),
            str(ue["ue"]),
            f"{ue['rows']:,}",
            str(ue["segments"]),
            f"{ue['logged_s'] / 60:.1f}",
            number(ue["mean_dl_mbps"]),
            number(ue["mean_ul_mbps"]),
        ]
        for ue in facts["by_ue"]
    ]
    return ["File", "UE", "Rows", "Segments", "Minutes", "Down, Mbit/s", "Up, Mbit/s"], rows


def log_notes(facts: Mapping[str, Any]) -> list[str]:
    notes = [
        f"Rows: {facts['rows']:,}. UEs: {facts['ues']}. Gap-free segments: {facts['segments']}. "
        f"Period: {facts['period_ms']} ms."
    ]
    if slices := ", ".join(f"{s['slice']} {number(s['mean_dl_mbps'])}" for s in facts["by_slice"]):
        size = f"{facts['prbs']} PRBs" if facts["prbs"] else "size not shown"
        notes.append(f"Cell: {size}. Mbit/s down per UE, by slice: {slices}.")
    for title, key in (("Skipped lines", "skipped"), ("Bad values, now missing", "bad_values")):
        if counts := ", ".join(f"{cause} ({count})" for cause, count in facts[key].items()):
            notes.append(f"{title}: {counts}.")
    if rebuilt := facts["rebuilt_timestamps"]:
        notes.append(f"{rebuilt:,} timestamps were rounded or missing, and were rebuilt.")
    for title, key in (("Not reported", "missing_kpis"), ("Not KPI logs", "ignored_files")):
        if facts[key]:
            notes.append(f"{title}: {', '.join(facts[key])}.")
    return notes


def write_log_page(log: KpiLog, path: Path, names: Sequence[str] = ()) -> None:
    """Chart the KPIs called ``names``, or the usual ones. Lines break at every gap."""
    for name in names:
        if name.lower() not in NAMES:
            raise unknown("KPI", name, NAMES)
    facts = describe(log)
    kpis = [Kpi[name.upper()] for name in names]
    log.require(*kpis)
    lines: dict[str, list[Segment]] = defaultdict(list)
    for segment in log.segments():
        lines[_line_name(log, segment)].append(segment)
    blocks: list[Block] = [*log_notes(facts), *facts["warnings"], Table(*log_table(facts))]
    if len(lines) > _MOST_LINES:
        blocks.append(f"The first {_MOST_LINES} are drawn. Plot a sub-folder to see the others.")
        lines = dict(list(lines.items())[:_MOST_LINES])
    minutes = _minutes(log, [segment for segments in lines.values() for segment in segments])
    for kpi in kpis or [kpi for kpi in _USUAL if NAMES[kpi] not in facts["missing_kpis"]]:
        figure = go.Figure([_line(name, own, minutes, kpi) for name, own in lines.items()])
        figure.update_xaxes(title="Minutes, with pauses of the whole log cut to one")
        blocks.append(Chart(SCOPE_HEADERS[kpi], figure))
    write_page(path, f"KPIs of {log.path.absolute().name}", blocks)


def _line_name(log: KpiLog, segment: Segment) -> str:
    file = segment.file.path
    name = "/".join([*file.relative_to(log.path).parts[:-1], stem(file).removesuffix("_metrics")])
    return name if str(segment.ue) in name else f"{name}, UE {segment.ue}"


def _minutes(log: KpiLog, drawn: Sequence[Segment]) -> Floats:
    """Each row's place on the time axis. Stale rows from months before would else squash it."""
    stamps = np.unique(np.concatenate([segment.times for segment in drawn]))
    elapsed = np.cumsum(np.minimum(np.diff(stamps, prepend=stamps[0]), _LONGEST_PAUSE_S))
    return np.asarray(np.interp(log.kpis[:, Kpi.TIMESTAMP] / 1000, stamps, elapsed / 60))


def _line(name: str, segments: Sequence[Segment], minutes: Floats, kpi: Kpi) -> go.Scatter:
    """Long logs are drawn as means over runs of rows."""
    step = math.ceil(sum(map(len, segments)) / _MOST_POINTS)
    xs: list[Floats] = []
    ys: list[Floats] = []
    gap = np.array([np.nan])
    for segment in segments:
        starts, values = np.arange(0, len(segment), step), segment.kpis[:, kpi]
        counts = np.add.reduceat(np.isfinite(values).astype(float), starts)
        means = np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts, counts, np.nan)
        xs += [minutes[segment.rows[starts]], gap]
        ys += [means, gap]
    x, y = (np.concatenate(parts).astype(np.float32) for parts in (xs, ys))
    return go.Scatter(x=x, y=y, name=escape(name), mode="lines", line={"width": 1.2})
