"""One cell's log on one clock: a row for each period, and a column for each UE."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.replay import periods
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.settings import MAX_UES

MAX_REPORTS = 10_000_000
LEAST_PERIODS = 4

_EXPERIMENT_GAP_S = 120  # a longer silence separates experiments that share a file or folder
_BRIDGED_S = 2  # reports that are missing for this long are taken to be like their neighbours
_ABSENT_S = 10  # a UE with no report for longer has left
_IDLE_S, _IDLE_SHARE = 2, 0.02  # of the cell's mean rate


@dataclass(frozen=True, eq=False)
class History:
    """
    Attributes:
        ues: In the order of their RNTIs, on which SCOPE's round robin depends.
        rows: By period and UE, the log's row, or -1.
        notes: What the user should know of the fit. Each step adds its own.
    """

    log: KpiLog
    ues: Ints
    rows: Ints
    notes: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def period_s(self) -> float:
        return self.log.period_ms / 1000

    @property
    def fitted(self) -> int:
        """How many periods the fit may use. The last quarter is kept for checking it."""
        return len(self) - len(self) // 4

    def grid(self, values: Floats) -> Floats:
        """A value for each of the log's rows, by period and UE. NaN is missing."""
        return np.where(self.rows < 0, np.nan, values[self.rows])

    def kpi(self, kpi: Kpi) -> Floats:
        return self.grid(self.log.kpis[:, kpi])

    def filled(self, kpi: Kpi) -> Floats:
        """As ``kpi``, with short gaps bridged and zero in the others."""
        grid = self.kpi(kpi)
        for column in grid.T:
            gaps = spells(np.isnan(column))
            column[:] = bridged(column)
            for start, stop in gaps:
                inside = start > 0 and stop < len(self)
                column[start:stop] *= inside and (stop - start) * self.period_s <= _BRIDGED_S
        return np.nan_to_num(grid)

    def amounts(self, kpi: Kpi) -> Floats:
        """A rate as the bytes of each period."""
        return self.filled(kpi) * self.period_s * 125_000

    def stays(self) -> list[tuple[int, int, int]]:
        """A UE's column, its first period and the one after its last, for each time it came."""
        for absent in (_ABSENT_S / self.period_s, np.inf):
            found = []
            for ue, rows in enumerate(self.rows.T):
                seen = np.flatnonzero(rows >= 0)
                parts = np.split(seen, np.flatnonzero(np.diff(seen) > absent + 1) + 1)
                found += [(ue, int(part[0]), int(part[-1]) + 1) for part in parts]
            if len(found) <= MAX_UES:
                break
        return found


def spells(flags: Bools) -> list[list[int]]:
    """The start and the stop of each run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def bridged(values: Floats) -> Floats:
    """With missing values on a line between their neighbours, if any is known."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else values


def history_of(log: KpiLog, start_s: float, seconds: float) -> History:
    """The longest experiment in a span of one cell's logs, less any idle start and end."""
    if len(folders := sorted({file.path.parent for file in log.files})) > 1:
        raise UserError(
            f"{log.path}: holds {len(folders)} recordings; fit one of them, such as {folders[-1]}"
        )
    log.require(Kpi.TX_BRATE)
    times = (log.kpis[:, Kpi.TIMESTAMP] - log.kpis[:, Kpi.TIMESTAMP].min()) / 1000
    wanted, notes = (start_s <= times) & (times < start_s + seconds), list[str]()
    if not (groups := [rows for rows in periods(log) if len(rows) and wanted[rows[0]]]):
        raise UserError(f"{log.path}: lasts {times.max():g} s, and has no report at --start-s")
    steps = np.diff(log.kpis[[rows[0] for rows in groups], Kpi.TIMESTAMP], prepend=-np.inf)
    starts = np.flatnonzero((steps < 0) | (steps > 1000 * _EXPERIMENT_GAP_S))
    first, last = max(pairwise([*starts, len(groups)]), key=lambda span: span[1] - span[0])
    if len(starts) > 1:
        notes.append(f"The logs hold {len(starts)} experiments, and this is the longest.")
    numbers = np.append(0, np.rint(steps[first + 1 : last] / log.period_ms).clip(1).cumsum())
    rows = np.concatenate(groups[first:last])
    period = np.repeat(numbers.astype(np.int64), list(map(len, groups[first:last])))

    kept = _busy_span(log, rows, period, notes)
    rows, period = rows[kept], period[kept] - period[kept][0]
    ues, firsts, column = np.unique(log.ues[rows], return_index=True, return_inverse=True)
    if len(ues) > MAX_UES or (period[-1] + 1) * len(ues) > MAX_REPORTS:
        raise UserError(
            f"{log.path}: has {len(ues)} UEs over {period[-1] + 1:,} periods, and a fit takes "
            f"{MAX_UES} UEs and {MAX_REPORTS:,} reports at most; give fewer --seconds"
        )
    if period[-1] + 1 < LEAST_PERIODS:
        raise UserError(f"{log.path}: is too short to fit; log {LEAST_PERIODS} periods or more")
    table = np.full((period[-1] + 1, len(ues)), -1)
    table[period, column] = rows
    order = log.kpis[rows[firsts], Kpi.RNTI].argsort(kind="stable")
    if (attached := np.median(log.kpis[rows, Kpi.NUM_UES])) > len(ues):
        notes.append(
            f"The cell had {attached:.0f} UEs, but the logs are of {len(ues)}. The others' traffic "
            "is missing."
        )
    return History(log, ues[order], table[:, order], notes)


def _busy_span(log: KpiLog, rows: Ints, period: Ints, notes: list[str]) -> Bools:
    """The rows from when traffic starts until it ends, so that mean rates are the experiment's."""
    down, up = np.nan_to_num(log.kpis[rows][:, [Kpi.TX_BRATE, Kpi.RX_BRATE]]).T
    # SCOPE pads its uplink, even while UEs attach.
    padded = np.isfinite(log.kpis[rows, Kpi.SCHEDULING_POLICY]).any() and down.sum() > up.sum() / 20
    rates = np.bincount(period, down + up * (not padded))
    if not rates.any():
        raise UserError(f"{log.path}: no UE sent or received anything; log a cell with traffic")
    first, last = np.flatnonzero(rates > _IDLE_SHARE * rates.mean())[[0, -1]]
    idle_s = np.array([first, period[-1] - last]) * log.period_ms / 1000
    idle_s *= idle_s >= _IDLE_S
    if ends := [f"{end} {s:g} s" for end, s in zip(("first", "last"), idle_s, strict=True) if s]:
        notes.append(f"The {' and '.join(ends)} had no traffic, and are left out.")
    return np.asarray(((period >= first) | (not idle_s[0])) & ((period <= last) | (not idle_s[1])))
