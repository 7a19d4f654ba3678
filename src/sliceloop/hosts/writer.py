"""When a CPU limit is written, and how far it may fall."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable
from statistics import median

from sliceloop.core.radio import Status
from sliceloop.hosts.target import Target

_log = logging.getLogger(__name__)

#: A change below this share of the limit is not worth a write.
_DEADBAND = 0.01
#: Seconds to wait for a write to show before making another.
PATIENCE_S = 10.0
#: Periods for which a limit counts as tried.
_TRIED = 60


class LimitWriter:
    """Keeps commands from piling up behind a target that lags, clamps or ignores them.

    Every quota write refills the CFS budget, so an unchanged limit is never written again. While a
    write has yet to show, the only other one allowed is a raise that overtakes a cut. Once someone
    else has set the limit, nothing more is written.

    Args:
        is_own: Whether a limit was set on the target itself, and not on a parent or a successor.

    Attributes:
        lag_s: The median time that recent writes took to show.
        counts: ``written``, ``skipped``, ``held`` behind an earlier write, and ``unapplied``.
    """

    def __init__(self, target: Target, is_own: Callable[[float], bool] = lambda _: True) -> None:
        self._target, self._is_own = target, is_own
        self.limit = self._asked = self._asked_at = self._read_at = math.nan
        self.waiting = self.yielded = False
        self.status: Status = "unconfirmed"
        self.lag_s = target.lag_s
        self.counts: Counter[str] = Counter()
        self._lags: deque[float] = deque(maxlen=9)
        self._expected: deque[float] = deque(maxlen=16)
        self._past: list[tuple[float, float]] = []

    def refresh(self, now: float) -> None:
        """Read the limit back."""
        before = self.limit
        self.limit, self.status = self._target.read()
        if now > self._read_at:
            self._past.append((before, now - self._read_at))
        self._read_at = now
        if self.waiting and same(self.limit, self._asked):
            self._settle(now)
            self._expected.clear()
        elif self.waiting and self._moved_towards_asked(before):
            self._give_up(now)
        elif not (math.isnan(before) or same(self.limit, before)):
            ours = any(same(self.limit, asked) for asked in (self._asked, *self._expected))
            self.yielded |= not ours and self._is_own(self.limit)
        elif self.waiting and now - self._asked_at >= PATIENCE_S:
            self._give_up(now)

    def take_mean(self) -> float:
        """The mean of the limits read back since the last call."""
        past, self._past = self._past, []
        if len({limit for limit, _ in past}) < 2:
            return past[0][0] if past else self.limit
        return sum(limit * span for limit, span in past) / sum(span for _, span in past)

    def rounded(self, millicores: float) -> float:
        """The least limit that the target can take and that covers ``millicores``."""
        resolution = self._target.resolution
        return math.ceil(round(millicores / resolution, 6)) * resolution

    def ask(self, millicores: float, now: float) -> bool:
        """Return whether it was written."""
        wanted, cutting = self.rounded(millicores), self._asked < self.limit
        if self.yielded:
            return False
        if self.waiting and not (cutting and wanted > self.limit * (1 + _DEADBAND)):
            self.counts["held"] += 1
            return False
        if not self.waiting and same(wanted, self.limit):
            self.counts["skipped"] += 1
            return False
        self._expected.append(wanted)  # A write that fails may still have been taken.
        self._target.write(wanted)
        self.counts["written"] += 1
        self._asked, self._asked_at, self.waiting = wanted, now, True
        return True

    def _settle(self, now: float) -> None:
        self._lags.append(now - self._asked_at)
        self.lag_s, self.waiting = median(self._lags), False

    def _give_up(self, now: float) -> None:
        self._settle(now)
        self.counts["unapplied"] += 1
        if self.counts["unapplied"] == 1:
            _log.warning(
                "%s: asked for %.0f millicores but has %.0f; results use the limit read back",
                *(self._target.name, self._asked, self.limit),
            )

    def _moved_towards_asked(self, before: float) -> bool:
        """Whether the target took the write but stopped short, as one that clamps does."""
        return before < self.limit < self._asked or before > self.limit > self._asked


class Descent:
    """Holds the first limit for ``watch`` periods, and then reaches new lows step by step.

    A limit is at most the share ``cut`` below the least that was lately tried. So it returns at
    once to where it was before a burst.
    """

    def __init__(self, first: float, watch: int, cut: float) -> None:
        self._tried, self._cut, self._left = deque([first], maxlen=_TRIED), cut, watch

    @property
    def watching(self) -> bool:
        return self._left > 0

    def allow(self, millicores: float) -> float:
        """The limit for the next period, when a controller asks for ``millicores``."""
        self._left -= self.watching
        least = min(self._tried) * (1 if self.watching else 1 - self._cut)
        self._tried.append(max(millicores, least))
        return self._tried[-1]


def same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_DEADBAND)
