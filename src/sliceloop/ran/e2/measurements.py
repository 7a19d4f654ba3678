"""KPM's measurements as our KPIs, and back. Works without the ``e2`` extra."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.kpi.fields import DOWNLINK, KPM_FIELDS, UPLINK
from sliceloop.kpi.fields import PRBS_PER_SLOT as PRBS_PER_SLOT
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.ratios import downlink_slots
from sliceloop.ran.rows import IDENTITY

RATES = (DOWNLINK, UPLINK)
KNOWN = tuple(KPM_FIELDS)


def choose(offered: Collection[str]) -> tuple[str, ...]:
    """The offered measurements that give a KPI."""
    return tuple(name for name in KNOWN if name in offered)


def kpis_of(names: Collection[str]) -> frozenset[str]:
    """The KPIs that rows hold when these are measured."""
    return IDENTITY | {NAMES[KPM_FIELDS[name]] for name in choose(names)}


def mean(records: Iterable[float | None]) -> float:
    """One value from a period's records, in which None stands for ``noValue``."""
    known = [value for value in records if value is not None]
    return sum(known) / len(known) if known else math.nan


def fill_kpis(
    kpis: Floats, cell: Cell, names: Collection[str], reports: Sequence[Mapping[str, float]]
) -> None:
    """Copy one report into each row."""
    for name in choose(names):
        values = np.array([report.get(name, math.nan) for report in reports], float)
        # OCUDU looks a UE's PRBs up by its index in a list of one cell's UEs that has no gaps.
        # After a detach or with two cells, the last UE has no value and others have wrong ones.
        if name == PRBS_PER_SLOT and np.isnan(values).any():
            continue
        kpis[:, KPM_FIELDS[name]] = values * _unit(name, cell)


def measure(row: Floats, cell: Cell) -> dict[str, float]:
    """A row of KPIs as OCUDU would report it: whole kbit/s, and PRBs rounded down."""
    values = {name: float(row[kpi]) / _unit(name, cell) for name, kpi in KPM_FIELDS.items()}
    whole = {name: int(value + 1e-9) for name, value in values.items() if not math.isnan(value)}
    return values | whole


def used_percent(kpis: Floats, cell: Cell) -> Floats:
    """The share of the carrier's downlink PRBs that each row was granted."""
    return kpis[:, Kpi.SUM_GRANTED_PRBS] / (_unit(PRBS_PER_SLOT, cell) * cell.prbs / 100)


def _unit(name: str, cell: Cell) -> float:
    """One of a measurement's units in the KPI's: Mbit/s, or PRBs summed over a period."""
    return downlink_slots(cell) if name == PRBS_PER_SLOT else 1e-3
