"""KPI logs in memory: rows, who they belong to, and where time breaks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Share, Snssai
from sliceloop.kpi.schema import NAMES, SCOPE_HEADERS, Kpi

ATTACHING = "UE still attaching"

#: SCOPE's CSV, which runs write too; srsRAN's and OCUDU's JSON; a KPM table; a console's table;
#: srsUE's CSV; and srsENB's totals. A folder is read as the first of these that it holds.
Format = Literal["scope", "json", "kpm", "console", "srsue", "srsenb"]


class Ratio(NamedTuple):
    """A command for a slice's share that a log holds, and the time of the report before it."""

    time_ms: float
    snssai: Snssai
    share: Share


@dataclass(frozen=True)
class LogFile:
    """One file of a log.

    Attributes:
        input_rows: Its data rows, skipped ones included.
        reported: The KPIs that hold a value in at least one row.
        rebuilt: Rows whose timestamp was rounded or missing, and was rebuilt from the period.
        skipped: Lines left out, by cause.
        bad_values: Cells that were impossible or unreadable and now are missing, by KPI.
    """

    path: Path
    input_rows: int
    period_ms: int
    reported: frozenset[str]
    rebuilt: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    bad_values: Counter[str] = field(default_factory=Counter)
    warnings: Sequence[str] = ()
    format: Format = "scope"


@dataclass(frozen=True, eq=False)
class Segment:
    """One UE's consecutive periods within one file.

    Attributes:
        kpis: Shape (rows, 31), columns as in ``Kpi``. NaN is missing.
        rows: Each row's index in the log.
    """

    ue: int
    kpis: Floats
    rows: Ints
    file: LogFile

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def times(self) -> Floats:
        """Seconds at each period's end."""
        return self.kpis[:, Kpi.TIMESTAMP] / 1000


@dataclass(frozen=True, eq=False)
class KpiLog:
    """The rows of one file, or of every log under a folder, in file order.

    Attributes:
        kpis: Shape (rows, 31), columns as in ``Kpi``. NaN is missing; timestamps never are.
        ues: Each row's UE: its IMSI where that is known.
        positions: Each row's index among its file's ``input_rows``.
        file_index: Each row's index in ``files``.
        ignored: Files in the folder that are no KPI logs, or logs of a poorer format.
        attaching_rows: Rows of the files left out because SCOPE named them by an RNTI.
        prbs: The cell's size, if the reader was told it.
        slice_names: The name of each ``slice_id``, if the reader was told them.
        counters: Whatever else the log counts for each row, such as ``dl_delay_ms``.
        carrier: The fields of ``Carrier`` that the log shows. Its ``radio`` tells LTE from NR,
            but the subcarrier spacing is only the usual one.
        ratios: The ratio commands among OCUDU's frames.
    """

    path: Path
    files: Sequence[LogFile]
    kpis: Floats
    ues: Ints
    positions: Ints
    file_index: Ints
    ignored: Sequence[Path] = ()
    attaching_rows: int = 0
    prbs: int | None = None
    slice_names: tuple[str, ...] = ()
    counters: Mapping[str, Floats] = field(default_factory=dict)
    carrier: Mapping[str, Any] = field(default_factory=dict)
    ratios: Sequence[Ratio] = ()

    def __repr__(self) -> str:
        return f"KpiLog({str(self.path)!r}, {len(self):,} rows, {len(np.unique(self.ues))} UEs)"

    def __len__(self) -> int:
        return len(self.ues)

    @cached_property
    def table(self) -> pl.DataFrame:
        """The KPIs under their ``NAMES``, the column ``ue`` and the counters. Null is missing."""
        columns = dict(zip(NAMES, self.kpis.T, strict=True))
        return pl.DataFrame({**columns, "ue": self.ues, **self.counters}, nan_to_null=True)

    @property
    def skipped(self) -> Counter[str]:
        """Lines left out, by cause."""
        return sum((f.skipped for f in self.files), Counter({ATTACHING: self.attaching_rows}))

    @property
    def bad_values(self) -> Counter[str]:
        """Cells that were impossible or unreadable and now are missing, by KPI."""
        return sum((file.bad_values for file in self.files), Counter())

    @property
    def input_rows(self) -> int:
        return sum(file.input_rows for file in self.files)

    @property
    def reported(self) -> frozenset[str]:
        """The names of the KPIs that every file holds."""
        return frozenset.intersection(*(file.reported for file in self.files))

    @property
    def period_ms(self) -> int:
        """The period of most rows."""
        periods = np.array([file.period_ms for file in self.files])
        return int(np.bincount(periods, np.bincount(self.file_index)).argmax())

    def require(self, *kpis: Kpi) -> None:
        """Refuse a log that lacks a KPI which the caller needs, naming file and column."""
        for file in self.files:
            if missing := [SCOPE_HEADERS[kpi] for kpi in kpis if NAMES[kpi] not in file.reported]:
                raise UserError(
                    f"{file.path}: no values for {', '.join(missing)}; "
                    "use a log that has every column, such as SCOPE's own"
                )

    def segments(self, bridge_s: float = 0.0) -> list[Segment]:
        """Each UE's gap-free runs. A missed period, a step back in time or a new file ends one.

        Args:
            bridge_s: Let a run continue over pauses of up to this many seconds.
        """
        order = np.lexsort((self.ues, self.file_index))
        return [
            Segment(
                int(self.ues[rows[0]]), self.kpis[rows], rows, self.files[self.file_index[rows[0]]]
            )
            for rows in np.split(order, np.flatnonzero(self._breaks(order, bridge_s)) + 1)
        ]

    def segment_ids(self) -> Ints:
        """Each row's index in ``segments()``."""
        order = np.lexsort((self.ues, self.file_index))
        ids = np.zeros(len(self), np.int64)
        ids[order[1:]] = np.cumsum(self._breaks(order, 0.0))
        return ids

    def _breaks(self, order: Ints, bridge_s: float) -> Bools:
        files = self.file_index[order]
        periods = np.array([file.period_ms for file in self.files])[files[1:]]
        steps = np.diff(self.kpis[order, Kpi.TIMESTAMP])
        gaps = (steps < 0) | (steps > 1.5 * periods + 1000 * bridge_s)
        breaks: Bools = gaps | (np.diff(files) != 0) | (np.diff(self.ues[order]) != 0)
        return breaks
