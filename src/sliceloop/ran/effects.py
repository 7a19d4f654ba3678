"""Whether limits that a base station acknowledged show in what it reports."""

import logging
import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sliceloop.ran.ratios import Bounds

log = logging.getLogger(__name__)

#: How long a limit must be broken. OCUDU's measurements lag by up to a second or two.
_BREACH_SECONDS = 3.0
_REPEAT_SECONDS = 30.0


class Use(NamedTuple):
    """What a slice or a UE got in one period.

    Attributes:
        bounds: Those that are acknowledged, if any.
        percent: Of the downlink PRBs. NaN is not known.
        backlogged: Whether it is known to have wanted more.
    """

    name: str
    bounds: Bounds | None
    percent: float
    backlogged: bool = False


class Effects:
    """Compares each limit with the use before it and after. One that never binds shows nothing.

    Args:
        margin: The points by which use may miss a limit.
        error: The part of a limit by which it may miss, if that is more.

    Attributes:
        breaches: By name, each limit that has had no effect, in words.
    """

    def __init__(self, counts: Counter[str], margin: float, error: float = 0) -> None:
        self._counts, self._margin, self._error = counts, margin, error
        self.breaches: dict[str, str] = {}
        self._before: dict[str, Use] = {}
        self._broken_since: dict[str, float] = {}
        self._said: dict[tuple[str, str], float] = {}

    def see(self, now: float, uses: Iterable[Use]) -> None:
        befores, since, known = self._before, self._broken_since, self.breaches
        self._before, self._broken_since, self.breaches = {}, {}, {}
        for use in uses:
            name, bounds, before = use.name, use.bounds, befores.get(use.name, use)
            self._before[name] = use
            if bounds and self._breaks(use, bounds):
                self._before[name] = before if name in since else use
                self._broken_since[name] = since.get(name, now)
                if now - self._broken_since[name] >= _BREACH_SECONDS:
                    words = f"{name}: {bounds} was acknowledged, but it uses {use.percent:.0f}%"
                    self.breaches[name] = words + " and has a backlog" * (use.percent < bounds.low)
                    if name not in known:
                        self._say(now, name, "mismatches", logging.WARNING, self.breaches[name])
            elif bounds and (name in since or bounds != before.bounds):
                # Use that fell far below a new maximum may only have lost its traffic.
                at_most = use.backlogged or use.percent >= bounds.high - self._slack(bounds.high)
                at_least = use.percent >= bounds.low - self._slack(bounds.low)
                fell = before.percent > bounds.high
                if self._breaks(before, bounds) and (at_most if fell else at_least):
                    change = f"its use went from {before.percent:.0f}% to {use.percent:.0f}%"
                    words = f"{name}: {bounds} took effect: {change}"
                    self._say(now, name, "limits seen in effect", logging.INFO, words)
        self._said = {key: at for key, at in self._said.items() if now < at + _REPEAT_SECONDS}

    def _breaks(self, use: Use, bounds: Bounds) -> bool:
        starved = use.backlogged and use.percent < bounds.low - self._slack(bounds.low)
        return starved or use.percent > bounds.high + self._slack(bounds.high)

    def _slack(self, limit: int) -> float:
        return max(self._margin, self._error * limit)

    def _say(self, now: float, name: str, kind: str, level: int, words: str) -> None:
        self._counts[kind] += 1
        if now >= self._said.get((name, kind), -math.inf) + _REPEAT_SECONDS:
            self._said[name, kind] = now
            log.log(level, "%s", words, extra={"event": "effect" if "effect" in kind else kind})
