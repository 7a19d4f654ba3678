"""KPI logs in SCOPE's own layout."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats, Ints
from sliceloop.kpi.schema import SCOPE_HEADERS, SCOPE_SPACERS, SCOPE_WIDTH

_FIELDS = [field for field in range(SCOPE_WIDTH) if field not in SCOPE_SPACERS]
_NAMED = dict(zip(_FIELDS, SCOPE_HEADERS, strict=True))
SCOPE_HEADER = ",".join(_NAMED.get(field, "") for field in range(SCOPE_WIDTH)) + "\n"

_DECIMALS = 6


def scope_rows(kpis: Floats, further: Iterable[pl.Series] = ()) -> bytes:
    """(rows, 31) KPIs as lines of 36 fields, and any ``further``. A missing KPI is empty."""
    columns = np.full((SCOPE_WIDTH, len(kpis)), np.nan)
    columns[_FIELDS] = kpis.T
    columns[np.isinf(columns)] = np.nan
    whole = ~(np.abs(columns - np.rint(columns)) > 0).any(axis=1)
    whole &= ~(np.abs(columns) > 2**53).any(axis=1)
    series = [
        pl.Series(str(field), values if exact else values.round(_DECIMALS), nan_to_null=True).cast(
            pl.Int64 if exact else pl.Float64
        )
        for field, (values, exact) in enumerate(zip(columns, whole, strict=True))
    ]
    frame = pl.DataFrame([*series, *(one.alias(f"+{one.name}") for one in further)])
    return frame.write_csv(include_header=False, float_scientific=False).encode()


def append_logs(folder: Path, ues: Ints, kpis: Floats) -> None:
    """Append each row to its UE's ``<id>_metrics.csv``, keeping their order."""
    order = np.argsort(ues, kind="stable")
    text = scope_rows(kpis[order])
    line_ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
    ids, counts = np.unique(ues, return_counts=True)
    start = 0
    for ue, end in zip(ids.tolist(), line_ends[np.cumsum(counts) - 1].tolist(), strict=True):
        with open(f"{folder}/{ue}_metrics.csv", "ab") as file:  # noqa: PTH123 (a Path costs more)
            file.write((b"" if file.tell() else SCOPE_HEADER.encode()) + text[start:end])
        start = end
