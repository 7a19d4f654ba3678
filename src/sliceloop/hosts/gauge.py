"""A cgroup's usage, read many times a second, for the fast path."""

import math
import os
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CFS_PERIOD_MS, CHECK_MS, fast_need
from sliceloop.hosts.cgroup import Cgroup

#: A stalled cgroup's need is guessed at this many times its usage.
_STALLED_NEED = 1.5


class Gauge:
    """Foresees throttling from usage, since the kernel counts it only when a CFS period has ended.

    Usage misses one case: a quota whose rest lies unused on other cores. Pressure shows that stall
    as it happens, so it is read too, where the kernel keeps it. A pressure *trigger* would be too
    slow, as it fires at most once in a window of 500 ms or more.

    Attributes:
        peak: The most millicores used in a CFS period, since the caller last reset it.
    """

    def __init__(self, folder: Path) -> None:
        self._cgroup = cgroup = Cgroup(folder)
        checks = max(round(cgroup.period_ms() / CHECK_MS), 1)
        self._readings: deque[tuple[float, float]] = deque(maxlen=checks + 1)
        self._needs = deque([0.0], maxlen=max(checks, CFS_PERIOD_MS // CHECK_MS))
        self._stalled_s = math.nan
        self.peak = 0.0
        with ExitStack() as stack:
            self._usage = stack.enter_context(cgroup.usage_file.open("rb")).fileno()
            self._pressure: int | None = None
            with suppress(OSError):  # The file may be missing, or refuse to be read.
                file = stack.enter_context(cgroup.pressure_file.open("rb"))
                self._pressure = file.fileno() if b"full" in file.read() else None
            self.close = stack.pop_all().close

    @property
    def need(self) -> float:
        """The most millicores that a reading of the last CFS period called for."""
        return max(self._needs)

    def read(self, now: float, limit: float) -> None:
        # The files stay open, because opening one costs several times as much as reading it.
        readings, used = self._readings, self._cgroup.used_s(os.pread(self._usage, 64, 0))
        readings.append((now, used))
        if len(readings) < 2:
            return
        (first, at_first), (last, at_last) = readings[0], readings[-2]
        period = 1000 * (used - at_first) / (now - first)
        need = fast_need(limit, period, 1000 * (used - at_last) / (now - last))
        self.peak = max(self.peak, period)
        if self._pressure is not None:
            before = self._stalled_s
            self._stalled_s = int(os.pread(self._pressure, 256, 0).rpartition(b"=")[2]) / 1e6
            if self._stalled_s - before > (now - last) / 2:
                need = max(need, _STALLED_NEED * period)
        self._needs.append(need)

    def own_limit(self) -> float:
        """The limit apart from any parent's, or NaN once the cgroup has been removed."""
        try:
            os.pread(self._usage, 1, 0)
            return self._cgroup.own_limit()
        except (OSError, UserError):
            return math.nan
