"""KPM's measurements as our KPIs, and back. Works without the ``e2`` extra."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.kpi.fields import DOWNLINK, KPM_FIELDS, UPLINK
from sliceloop.kpi.fields import PRBS_PER_SLOT as PRBS_PER_SLOT
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.ran.rows import IDENTITY

RATES = (DOWNLINK, UPLINK)
KNOWN = tuple(KPM_FIELDS)

#: Despite its name, OCUDU counts the bytes that enter RLC's queue.
VOLUME, DELAY = "DRB.RlcSduTransmittedVolumeDL", "DRB.RlcSduDelayDl"
#: RLC's measurements, each with its key in ``Observation.counters`` and its unit in that one's.
RLC = {
    VOLUME: ("dl_offered_bytes", 125),
    DELAY: ("dl_delay_ms", 0.1),
    "DRB.RlcPacketDropRateDl": ("dl_drop_ratio", 0.01),
}


def choose(offered: Collection[str]) -> tuple[str, ...]:
    """The offered measurements that give a KPI."""
    return tuple(name for name in KNOWN if name in offered)


def wanted(offered: Collection[str]) -> tuple[str, ...]:
    """What to subscribe to. A mean delay is of use only with the volume that it is a mean of."""
    return (*choose(offered), *(name for name in RLC if name in offered and VOLUME in offered))


def counters(names: Collection[str], reports: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    """RLC's measurements of each report, for ``Observation.counters``."""
    found = {}
    for name in RLC.keys() & names:
        values = np.array([report.get(name, math.nan) for report in reports], float)
        found[RLC[name][0]] = np.where(values >= 0, values, np.nan).clip(max=1e12) * RLC[name][1]
    return found


def measure_rlc(offered: float, dropped: float, delay_ms: float, size: float) -> dict[str, float]:
    """As OCUDU reports RLC: drops in whole percent, and both those and delay by packet queued."""
    queued = offered - dropped
    delay = round(10 * delay_ms / queued, 1) if delay_ms and queued else math.nan
    drops = int(100 * dropped / queued) if queued else 0
    return dict(zip(RLC, (int(size / 125), delay, drops), strict=True))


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
    return cell.downlink_slots if name == PRBS_PER_SLOT else 1e-3
