"""A KPI log's description for the terminal, and the page that ``kpi plot`` writes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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
from sliceloop.report.page import PALETTE, Block, Chart, Section, Table, label, write_page
from sliceloop.report.series import thinned
from sliceloop.report.tables import Rows, number

#: The KPIs that are drawn unless others are named, with their captions and units.
_USUAL = {
    "tx_brate": ("Downlink rate", "Mbit/s"),
    "rx_brate": ("Uplink rate", "Mbit/s"),
    "dl_buffer": ("Downlink queue", "Bytes"),
    "sum_granted_prbs": ("Downlink PRBs granted in each period", "PRBs"),
    "dl_cqi": ("Channel quality", "CQI"),
    "ul_sinr": ("Uplink signal to interference and noise", "dB"),
    "slice_id": ("Slice", "Slice id"),
    "slice_prb": ("Size of the UE's slice", "PRBs"),
}
_SLICE_COLUMNS = {
    "total_dl_mbps": "Down, Mbit/s",
    "total_ul_mbps": "Up, Mbit/s",
    "mean_dl_mbps": "Down per UE",
    "mean_dl_buffer_bytes": "Queue per UE, kB",
    "mean_cqi": "CQI",
    "mean_dl_delay_ms": "Delay, ms",
}
_MOST_LINES = 8 * len(PALETTE)
_MOST_POINTS = 1500
_LONGEST_PAUSE_S = 60
_LONGEST_IN_SECONDS = 600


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


def write_log_page(
    log: KpiLog, path: Path, names: Sequence[str] = (), chart: int | None = None
) -> None:
    """Chart the KPIs or counters called ``names``, or the usual ones. Lines break at every gap."""
    columns = dict(zip(NAMES, log.kpis.T, strict=True)) | dict(log.counters)
    names = [name.lower() for name in names]
    for name in names:
        if name not in columns:
            raise unknown("KPI", name, columns)
    facts = describe(log)
    log.require(*(Kpi[name.upper()] for name in names if name in NAMES))
    delays = (name for name in log.counters if "delay" in name and "sum" not in name)
    usual = [name for name in (*_USUAL, *delays) if name not in facts["missing_kpis"]]
    lines: dict[str, list[Segment]] = defaultdict(list)
    for segment in log.segments():
        lines[_line_name(log, segment, facts["ues"] > 1)].append(segment)
    blocks: list[Block] = [*log_notes(facts), *facts["warnings"]]
    blocks += [Table(*table) for table in (slice_table(facts), log_table(facts)) if table[1]]
    if len(lines) > _MOST_LINES:
        blocks.append(f"{_MOST_LINES} of {len(lines)} are drawn. Plot a sub-folder for the others.")
    drawn = list(lines)[:_MOST_LINES]
    if several := len(drawn) > len(PALETTE):  # no colour is used twice in a chart
        blocks.append(
            f"They are drawn {len(PALETTE)} at a time. The later groups are folded away below."
        )
    for start in range(0, len(drawn), len(PALETTE)):
        group, charts = drawn[start : start + len(PALETTE)], list[Block]()
        times, axis = _times(log, [segment for name in group for segment in lines[name]])
        for kpi in names or usual:
            figure = go.Figure([_line(name, lines[name], times, columns[kpi]) for name in group])
            caption, unit = kpi, SCOPE_HEADERS[NAMES.index(kpi)] if kpi in NAMES else kpi
            if kpi in _USUAL:
                caption, unit = f"{_USUAL[kpi][0]} ({kpi})", _USUAL[kpi][1]
            figure.update_yaxes(title=label(unit), rangemode="tozero")
            figure.update_yaxes(dtick=1 if kpi == "slice_id" else None)
            charts.append(Chart(caption, figure.update_xaxes(title=axis)))
        blocks += [Section(f"{group[0]} to {group[-1]}", charts, not start)] if several else charts
    write_page(path, f"KPIs of {log.path.absolute().name}", blocks, chart)


def _line_name(log: KpiLog, segment: Segment, with_ue: bool) -> str:
    file = segment.file.path
    name = "/".join([*file.relative_to(log.path).parts[:-1], stem(file).removesuffix("_metrics")])
    return f"{name}, UE {segment.ue}" if with_ue and str(segment.ue) not in name else name


def _times(log: KpiLog, drawn: Sequence[Segment]) -> tuple[Floats, str]:
    """Each row's place on the time axis, and its title. Stale rows would else squash it."""
    stamps = np.unique(np.concatenate([segment.times for segment in drawn]))
    elapsed = np.cumsum(np.minimum(np.diff(stamps, prepend=stamps[0]), _LONGEST_PAUSE_S))
    scale, title = (60, "Time, min") if elapsed[-1] > _LONGEST_IN_SECONDS else (1, "Time, s")
    title += ", with pauses cut to a minute" * bool((np.diff(stamps) > _LONGEST_PAUSE_S).any())
    return np.interp(log.kpis[:, Kpi.TIMESTAMP] / 1000, stamps, elapsed / scale), title


def _line(name: str, segments: Sequence[Segment], times: Floats, column: Floats) -> go.Scatter:
    x, y = (
        np.concatenate([np.append(values[segment.rows], np.nan) for segment in segments])
        for values in (times, column)
    )
    points = thinned(x.astype(np.float32), y, _MOST_POINTS)
    return go.Scatter(name=label(name), mode="lines", line={"width": 1.2}, **points)
