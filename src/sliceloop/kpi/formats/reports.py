"""What every format's reader gives: a file's rows as it wrote them, in our units."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.kpi.fields import cell_offsets, fill_from_fields
from sliceloop.kpi.log import Format, Ratio
from sliceloop.kpi.schema import Kpi

GIVE_A_LOG = (
    "give SCOPE's logs, srsRAN's or OCUDU's JSON metrics or console output, a table of KPM "
    "measurements, or a run folder"
)
#: How often srsRAN, OCUDU and the usual KPM xApps report unless they are told otherwise.
USUAL_PERIOD_MS = 1000


@dataclass
class Reports:
    """The fields are those of ``KpiLog`` and ``LogFile``. Times are not yet repaired.

    Attributes:
        period_ms: Given where the timestamps are in milliseconds and the period is known.
    """

    format: Format
    kpis: Floats
    counters: dict[str, Floats] = field(default_factory=dict)
    positions: Ints = field(init=False)
    input_rows: int = field(init=False)
    period_ms: int | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    bad_values: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    slice_names: tuple[str, ...] = ()
    carrier: dict[str, Any] = field(default_factory=dict)
    ratios: list[Ratio] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.positions, self.input_rows = np.arange(len(self.kpis)), len(self.kpis)

    def keep(self, rows: Bools) -> None:
        if not rows.all():
            self.kpis, self.positions = self.kpis[rows], self.positions[rows]
            self.counters = {name: values[rows] for name, values in self.counters.items()}


def from_fields(times_ms: Floats, column: Callable[[str], Floats]) -> Floats:
    """Rows of KPIs from the keys of ``ue_list``. A UE's id is the one that live runs give it."""
    kpis = np.full((len(Kpi), len(times_ms)), np.nan).T
    fill_from_fields(kpis, column)
    kpis[:, Kpi.TIMESTAMP] = times_ms
    kpis[:, Kpi.IMSI] = cell_offsets(column("pci")) + kpis[:, Kpi.RNTI]
    return kpis


def assumed_period(period_ms: int | None) -> list[str]:
    """The warning for rows that have no times, unless the user gave their period."""
    text = f"it has no times, so reports are taken to be {USUAL_PERIOD_MS} ms apart"
    return [] if period_ms else [f"{text}; if they are not, give --period-ms"]
