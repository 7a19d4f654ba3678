"""Signs of trouble in KPI rows, judged alike in a log and on a live cell."""

from dataclasses import dataclass

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.kpi.schema import Kpi

#: A UE is stalled once this many bytes have waited this long with nothing sent to it.
STALL_BYTES, STALL_S = 10_000, 5.0
_SILENT_S = 30


def attaching(kpis: Floats) -> Bools:
    """The rows that SCOPE wrote before it knew a UE's IMSI, for which it puts the RNTI."""
    same: Bools = kpis[:, Kpi.IMSI] == kpis[:, Kpi.RNTI]
    return same


@dataclass(frozen=True)
class Stall:
    """A UE with a queue and no throughput."""

    ue: int
    queued_bytes: float
    seconds: float

    def __str__(self) -> str:
        return (
            f"UE {self.ue} has {self.queued_bytes / 1e6:.2g} MB queued and no downlink throughput "
            f"for {self.seconds:.0f} s; check its slice's share and its radio link"
        )


class StallWatch:
    """Follows a live cell, and reports each stall once, when it has lasted ``STALL_S``."""

    def __init__(self) -> None:
        self._periods: dict[int, int] = {}

    def update(self, ues: Ints, kpis: Floats, period_s: float) -> list[Stall]:
        """Take one period's rows, and give the stalls that it has just confirmed."""
        rows = np.flatnonzero(_unserved(kpis))
        queued = dict(zip(ues[rows].tolist(), kpis[rows, Kpi.DL_BUFFER].tolist(), strict=True))
        self._periods = {ue: self._periods.get(ue, 0) + 1 for ue in queued}
        return [
            Stall(ue, queued[ue], periods * period_s)
            for ue, periods in self._periods.items()
            if (periods - 1) * period_s < STALL_S <= periods * period_s
        ]


def remarks(ue: int, kpis: Floats, period_s: float) -> list[str]:
    """What is amiss in one UE's rows of a log."""
    found = []
    unserved = _unserved(kpis)
    end, rows = _longest_run(unserved)
    if rows * period_s >= STALL_S:
        found.append(str(Stall(ue, kpis[end, Kpi.DL_BUFFER], rows * period_s)))
    silent = (kpis[:, Kpi.TX_BRATE] == 0) & (kpis[:, Kpi.SUM_GRANTED_PRBS] > 0) & ~unserved
    if (seconds := _longest_run(silent)[1] * period_s) >= _SILENT_S:
        found.append(
            f"downlink throughput reads zero for {seconds:.0f} s while PRBs are granted; "
            "the UE is not idle, so check the base station's throughput counter"
        )
    return found


def _unserved(kpis: Floats) -> Bools:
    return np.asarray((kpis[:, Kpi.DL_BUFFER] >= STALL_BYTES) & (kpis[:, Kpi.TX_BRATE] == 0))


def _longest_run(flags: Bools) -> tuple[int, int]:
    """The last index and the length of the longest run of true flags."""
    ends = np.append(np.flatnonzero(~flags), len(flags))
    lengths = np.diff(ends, prepend=-1) - 1
    return int(ends[lengths.argmax()]) - 1, int(lengths.max())
