"""Sorts rows into periods, so that a cell gets one decision per period whatever its size."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.scope.reports import Row

MAX_UES = 10_000

_MOST_OPEN = 16
_REACH = 0.9  # of a period: how far apart the timestamps within one may be
_PATIENCE = 0.4  # of a period: how long to wait for a UE that may have left
_LATE_PERIODS = 3
_NEW_CLOCK_S = 10.0
_RELEASE_S = 60.0  # the base station releases a UE that has been silent this long

#: What an idle UE's row keeps of its last one. Its counters are zero.
_LASTING = np.isin(np.arange(len(Kpi)), [*range(Kpi.SCHEDULING_POLICY + 1), Kpi.DL_CQI])


@dataclass(slots=True)
class Period:
    """Rows by IMSI.

    Attributes:
        stamp: The timestamp of the first row to arrive.
        opened: When that was, on the caller's clock.
        time: Seconds, rising from one period to the next. Late rows repeat the time before.
    """

    stamp: float
    opened: float
    rows: dict[float, Floats] = field(default_factory=dict)
    connected: float = 0.0
    time: float = 0.0


class Periods:
    """A period is whole when it has as many UEs as the last, plus any that ``num_ues`` announces.

    That lets a decision follow a report's last row at once. A period that stays short closes
    after a wait, and a row that comes after its period has closed is handed on by itself.

    Attributes:
        omits_idle: The sender leaves out idle UEs, so their rows are supplied here. Silence is a
            classifier's main evidence. A supplied row has no ``slice_prb``.
    """

    def __init__(self, period_ms: int, counts: Counter[str]) -> None:
        self._period_ms, self._counts = period_ms, counts
        self._reach = _REACH * period_ms
        self._open: list[Period] = []
        self._last = Period(-math.inf, 0.0)
        self._members: set[float] = set()
        self._late_since: float | None = None
        self._shift = 0.0
        self._latest: dict[float, Floats] = {}  # the UE that has been silent longest comes first
        self._silent_periods = 0
        self.omits_idle = False
        self.ready: deque[Period] = deque()

    def add(self, row: Row, now: float) -> None:
        stamp, connected, imsi, kpis = row
        home = None
        for period in reversed(self._open):
            if period.stamp <= stamp - self._reach:
                break
            if period.stamp < stamp + self._reach and imsi not in period.rows:
                home = period
        if home is None:
            if self._is_late(stamp, imsi):
                self._add_late(row, now)
                return
            self._open.append(home := Period(stamp, now))
            self._open.sort(key=lambda period: period.stamp)
        if len(home.rows) >= MAX_UES:
            self._counts["rows beyond the UE limit"] += 1
            return
        home.rows[imsi], self._late_since = kpis, None
        if home.connected < connected <= MAX_UES:
            home.connected = connected
        if len(self._open) > _MOST_OPEN:
            self._close()

    def close_whole(self) -> None:
        """Close the periods that have every UE, and so any before them."""
        while any(map(self._is_whole, self._open)):
            self._close()

    def close_overdue(self, now: float) -> None:
        """Call it only while no input is waiting, which might hold the missing rows."""
        while self._open and now >= self.deadline:
            self._close()
            self.close_whole()

    @property
    def deadline(self) -> float:
        """When the wait for a missing UE ends."""
        opened = min((period.opened for period in self._open), default=math.inf)
        return opened + _PATIENCE * self._period_ms / 1000

    @property
    def silent_at(self) -> float:
        """When the next period counts as one in which every UE was idle.

        A report may hold two periods, so this allows a period more than ``deadline`` does.
        """
        if self._open or not self._can_bridge:
            return math.inf
        return self._last.opened + (2 + _PATIENCE) * self._period_ms / 1000

    def close_silent(self) -> None:
        """Hand on a period in which no UE reported."""
        last, self._silent_periods = self._last, self._silent_periods + 1
        opened = last.opened + self._period_ms / 1000
        self._hand_on(Period(last.stamp + self._period_ms, opened, connected=last.connected))

    @property
    def _can_bridge(self) -> bool:
        lasting = self._silent_periods * self._period_ms < 1000 * _RELEASE_S
        return self.omits_idle and bool(self._latest) and lasting

    def _is_whole(self, period: Period) -> bool:
        if self.omits_idle:
            return 0 < period.connected <= len(period.rows)
        expected = len(self._members) + max(0.0, period.connected - self._last.connected)
        return 0 < expected <= len(period.rows)

    def _is_late(self, stamp: float, imsi: float) -> bool:
        reach = 0 if imsi in self._members else self._reach
        if stamp > self._last.stamp + reach:
            return False
        if self._late_since is None or stamp < self._late_since:
            self._late_since = stamp
        if stamp - self._late_since < _LATE_PERIODS * self._period_ms:
            return True
        # Nothing but late rows, and their time runs on: the base station's clock was set back.
        while self._open:
            self._close()
        self._counts["clock steps"] += 1
        self._shift = self._last.time + _NEW_CLOCK_S - stamp / 1000
        self._last.stamp = -math.inf
        self._latest.clear()
        return False

    def _add_late(self, row: Row, now: float) -> None:
        stamp, _, imsi, kpis = row
        self._counts["late rows"] += 1
        if self.omits_idle:
            self._remember({imsi: kpis})
        if abs(stamp - self._last.stamp) < self._reach and len(self._members) < MAX_UES:
            self._members.add(imsi)
        self.ready.append(Period(stamp, now, {imsi: kpis}, time=self._last.time))

    def _close(self) -> None:
        period = self._open.pop(0)
        while self._can_bridge and period.stamp - self._last.stamp > 1.5 * self._period_ms:
            self.close_silent()
        if not self._can_bridge:
            self._latest.clear()
        self._silent_periods = 0
        self._hand_on(period)

    def _hand_on(self, period: Period) -> None:
        if self.omits_idle:
            self._supply_idle(period)
        period.time = max(period.stamp / 1000 + self._shift, self._last.time + 1e-3)
        self._last, self._members = period, set(period.rows)
        self.ready.append(period)

    def _supply_idle(self, period: Period) -> None:
        self._remember(period.rows)
        # Reports tell how many UEs are left but not which, so the longest silent one is dropped.
        while len(self._latest) > max(period.connected, len(period.rows)):
            del self._latest[next(iter(self._latest))]
        for imsi in self._latest.keys() - period.rows.keys():
            row = period.rows[imsi] = np.where(_LASTING, self._latest[imsi], 0.0)
            row[[Kpi.TIMESTAMP, Kpi.NUM_UES, Kpi.SLICE_PRB]] = (
                period.stamp,
                period.connected,
                np.nan,
            )
            self._counts["idle rows supplied"] += 1

    def _remember(self, rows: dict[float, Floats]) -> None:
        for imsi, kpis in rows.items():
            self._latest.pop(imsi, None)
            self._latest[imsi] = kpis
