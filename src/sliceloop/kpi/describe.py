"""What ``kpi info`` says about a log."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats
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
    return {
        "path": str(log.path),
        "files": len(log.files),
        "ues": len(ids),
        "ue_ids": ids,
        **_figures(segments),
        "period_ms": log.period_ms,
        "prbs": None if found.doubt else found.cell.prbs,
        "by_slice": [
            {"slice": name, "rows": len(kpis), **_mean_rates(kpis)}
            for index, name in enumerate(found.cell.names)
            if len(kpis := log.kpis[sliced & (log.kpis[:, Kpi.SLICE_ID] == index)])
        ],
        "skipped_rows": log.skipped.total(),
        "skipped": dict(log.skipped),
        "bad_values": dict(log.bad_values),
        "rebuilt_timestamps": sum(file.rebuilt for file in log.files),
        "missing_kpis": [name for name in NAMES if name not in reported],
        "ignored_files": [str(path) for path in log.ignored],
        "warnings": [f"{file.path}: {text}" for file in log.files for text in file.warnings],
        "by_ue": [
            {"file": str(path), "ue": ue, **_figures(list(own))} for (path, ue), own in by_ue
        ],
    }


def _figures(segments: Sequence[Segment]) -> dict[str, Any]:
    return {
        "rows": sum(map(len, segments)),
        "segments": len(segments),
        "logged_s": sum(len(segment) * segment.file.period_ms for segment in segments) / 1000,
        **_mean_rates(np.concatenate([segment.kpis for segment in segments])),
    }


def _mean_rates(kpis: Floats) -> dict[str, float | None]:
    rates = {"mean_dl_mbps": kpis[:, Kpi.TX_BRATE], "mean_ul_mbps": kpis[:, Kpi.RX_BRATE]}
    return {key: None if np.isnan(v).all() else float(np.nanmean(v)) for key, v in rates.items()}
