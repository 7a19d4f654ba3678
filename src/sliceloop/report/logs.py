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
_SLICE_COLUMNS = {
    "total_dl_mbps": "Down, Mbit/s",
    "total_ul_mbps": "Up, Mbit/s",
    "mean_dl_mbps": "Down per UE",
    "mean_dl_buffer_bytes": "Queue per UE, kB",
    "mean_cqi": "CQI",
    "mean_dl_delay_ms": "Delay, ms",
}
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


def slice_table(facts: Mapping[str, Any]) -> Rows:
    """A row for each slice that has a UE, less the columns that the log lacks."""
    slices = facts["by_slice"]
    keys = [key for key in _SLICE_COLUMNS if any(one[key] is not None for one in slices)]
    rows = [
        [one["slice"], str(one["ues"])]
        + [number(one[key] and one[key] / 1000 if "bytes" in key else one[key]) for key in keys]
        for one in slices
    ]
    return ["Slice", "UEs", *(_SLICE_COLUMNS[key] for key in keys)], rows


def log_notes(facts: Mapping[str, Any]) -> list[str]:
    notes = [
        f"Rows: {facts['rows']:,}. UEs: {facts['ues']}. Gap-free segments: {facts['segments']}. "
        f"Period: {facts['period_ms']} ms."
    ]
    if facts["by_slice"]:
        notes.append(f"Cell: {facts['prbs']} PRBs." if facts["prbs"] else "Cell: size not shown.")
    elif facts["format"] in ("json", "kpm", "console"):
        notes.append("It names no slices. For figures by slice, give --ue-slice NAME=ID,ID.")
    if counters := ", ".join(f"{name} {number(mean)}" for name, mean in facts["counters"].items()):
        notes.append(f"Means of further counters: {counters}.")
    for title, key in (("Skipped lines", "skipped"), ("Bad values, now missing", "bad_values")):
        if counts := ", ".join(f"{cause} ({count})" for cause, count in facts[key].items()):
            notes.append(f"{title}: {counts}.")
    if rebuilt := facts["rebuilt_timestamps"]:
        notes.append(f"{rebuilt:,} timestamps were rounded or missing, and were rebuilt.")
    for title, key in (("Not reported", "missing_kpis"), ("Files left out", "ignored_files")):
        if facts[key]:
            notes.append(f"{title}: {', '.join(facts[key])}.")
    return notes


def write_log_page(log: KpiLog, path: Path, names: Sequence[str] = ()) -> None:
    """Chart the KPIs or counters called ``names``, or the usual ones. Lines break at every gap."""
    columns = dict(zip(NAMES, log.kpis.T, strict=True)) | dict(log.counters)
    names = [name.lower() for name in names]
    for name in names:
        if name not in columns:
            raise unknown("KPI", name, columns)
    facts = describe(log)
    log.require(*(Kpi[name.upper()] for name in names if name in NAMES))
    usual = [
        *(NAMES[kpi] for kpi in _USUAL),
        *(name for name in log.counters if "delay" in name and "sum" not in name),
    ]
    lines: dict[str, list[Segment]] = defaultdict(list)
    for segment in log.segments():
        lines[_line_name(log, segment)].append(segment)
    blocks: list[Block] = [*log_notes(facts), *facts["warnings"]]
    blocks += [Table(*table) for table in (slice_table(facts), log_table(facts)) if table[1]]
    if len(lines) > _MOST_LINES:
        blocks.append(f"The first {_MOST_LINES} are drawn. Plot a sub-folder to see the others.")
        lines = dict(list(lines.items())[:_MOST_LINES])
    minutes = _minutes(log, [segment for segments in lines.values() for segment in segments])
    for kpi in names or [name for name in usual if name not in facts["missing_kpis"]]:
        figure = go.Figure([_line(name, own, minutes, columns[kpi]) for name, own in lines.items()])
        figure.update_xaxes(title="Minutes, with pauses of the whole log cut to one")
        blocks.append(Chart(SCOPE_HEADERS[NAMES.index(kpi)] if kpi in NAMES else kpi, figure))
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


def _line(name: str, segments: Sequence[Segment], minutes: Floats, column: Floats) -> go.Scatter:
    """Long logs are drawn as means over runs of rows."""
    step = math.ceil(sum(map(len, segments)) / _MOST_POINTS)
    xs: list[Floats] = []
    ys: list[Floats] = []
    gap = np.array([np.nan])
    for segment in segments:
        starts, values = np.arange(0, len(segment), step), column[segment.rows]
        counts = np.add.reduceat(np.isfinite(values).astype(float), starts)
        means = np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts, counts, np.nan)
        xs += [minutes[segment.rows[starts]], gap]
        ys += [means, gap]
    x, y = (np.concatenate(parts).astype(np.float32) for parts in (xs, ys))
    return go.Scatter(x=x, y=y, name=escape(name), mode="lines", line={"width": 1.2})
