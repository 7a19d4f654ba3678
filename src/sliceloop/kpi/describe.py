"""What ``kpi info`` says about a log."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.kpi.log import KpiLog, Segment
from sliceloop.kpi.logged_cell import logged_cell
from sliceloop.kpi.schema import NAMES, Kpi


def describe(log: KpiLog) -> dict[str, Any]:
    """Totals, and an entry for each UE of each file. Rates are means over rows, so per UE."""
    segments = log.segments()
    ids = np.unique(log.ues).tolist()
    by_ue = groupby(segments, key=lambda segment: (segment.file.path, segment.ue))
    reported = frozenset.union(*(file.reported for file in log.files))
    found, sliced = logged_cell(log), log.kpis[:, Kpi.SLICING_ENABLED] != 0
    members = [
        np.flatnonzero(sliced & (log.kpis[:, Kpi.SLICE_ID] == i))
        for i in range(len(found.cell.names))
    ]
    names = found.cell.names
    # With no slicing, SCOPE keeps every UE in a slice 0 as wide as the cell.
    widths = log.kpis[members[0], Kpi.SLICE_PRB]
    if not (log.slice_names or any(map(len, members[1:]))) and (widths >= found.cell.prbs).all():
        names = ("whole cell", *names[1:])
    return {
        "path": str(log.path),
        "format": log.files[0].format,
        "files": len(log.files),
        "ues": len(ids),
        "ue_ids": ids,
        **_figures(log, segments),
        "period_ms": log.period_ms,
        "prbs": None if found.doubt else found.cell.prbs,
        "by_slice": [
            {"slice": name, **_slice_figures(log, rows)}
            for name, rows in zip(names, members, strict=True)
            if len(rows)
        ],
        "counters": {name: _mean(values) for name, values in log.counters.items()},
        "skipped_rows": log.skipped.total(),
        "skipped": dict(log.skipped),
        "bad_values": dict(log.bad_values),
        "rebuilt_timestamps": sum(file.rebuilt for file in log.files),
        "missing_kpis": [name for name in NAMES if name not in reported],
        "ignored_files": [str(path) for path in log.ignored],
        "warnings": [f"{file.path}: {text}" for file in log.files for text in file.warnings],
        "by_ue": [
            {"file": str(path), "ue": ue, **_figures(log, list(own))} for (path, ue), own in by_ue
        ],
    }


def _figures(log: KpiLog, segments: Sequence[Segment]) -> dict[str, Any]:
    return {
        "rows": sum(map(len, segments)),
        "segments": len(segments),
        "logged_s": sum(len(segment) * segment.file.period_ms for segment in segments) / 1000,
        **_means(log, np.concatenate([segment.rows for segment in segments])),
    }


def _slice_figures(log: KpiLog, rows: Ints) -> dict[str, Any]:
    """Totals are over its UEs, as means over the time in which it had any."""
    files = log.file_index[rows]
    periods = np.array([file.period_ms for file in log.files])[files]
    # Only SCOPE spreads one cell's UEs over the files of a folder.
    places = [str(file.path.parent if file.format == "scope" else file.path) for file in log.files]
    cells, stamps = np.unique(places, return_inverse=True)[1][files], log.kpis[rows, Kpi.TIMESTAMP]
    order = np.lexsort((stamps, cells))
    steps, later = np.diff(stamps[order]), periods[order[1:]]
    joined = (np.diff(cells[order]) == 0) & (steps <= 1.5 * later)
    occupied_ms = periods[order[0]] + np.where(joined, steps, later).sum()
    figures = {"ues": len(np.unique(log.ues[rows])), "rows": len(rows), **_means(log, rows)}
    for link in ("dl", "ul"):
        mean = figures[f"mean_{link}_mbps"]
        figures[f"total_{link}_mbps"] = mean and float(mean * periods.sum() / occupied_ms)
    return figures | {"counters": {name: _mean(v[rows]) for name, v in log.counters.items()}}


def _means(log: KpiLog, rows: Ints) -> dict[str, Any]:
    cqi = log.kpis[rows, Kpi.DL_CQI]
    return {
        "mean_dl_mbps": _mean(log.kpis[rows, Kpi.TX_BRATE]),
        "mean_ul_mbps": _mean(log.kpis[rows, Kpi.RX_BRATE]),
        "mean_dl_buffer_bytes": _mean(log.kpis[rows, Kpi.DL_BUFFER]),
        "mean_cqi": _mean(cqi[cqi > 0]),  # SCOPE writes 0 where no report arrived
        "mean_dl_delay_ms": _delay({name: values[rows] for name, values in log.counters.items()}),
    }


def _delay(counters: Mapping[str, Floats]) -> float | None:
    """The mean over packets where the log counts them, and else over rows."""
    if not counters.keys() >= {"dl_delay_sum_ms", "dl_offered_packets", "dl_dropped_packets"}:
        return _mean(counters.get("dl_delay_ms", np.empty(0)))
    sent = np.nansum(counters["dl_offered_packets"] - counters["dl_dropped_packets"])
    return float(np.nansum(counters["dl_delay_sum_ms"]) / sent) if sent > 0 else None


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
