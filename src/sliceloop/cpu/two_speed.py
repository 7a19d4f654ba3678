"""The default controller, and the headroom that a delay SLA adds to any controller."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise

from sliceloop.core.userplane import (
    CFS_PERIOD_MS,
    CHECK_MS,
    WATCH,
    CpuCommand,
    CpuController,
    CpuObservation,
    CpuSpec,
)
from sliceloop.cpu.conformal import Conformal

#: Periods of history, from which a margin for another delay is learnt at once.
_HISTORY = 120
#: A throttled peak hides its true size, which is guessed at this many times what was seen.
_HIDDEN_PEAK = 1.25
#: A rise to this many times the level before it is a burst.
_BURST = 1.7


class TwoSpeed:
    """Asks for little headroom where a fast path covers the rest, and else for a margin.

    With a fast path, it asks for what each recent period needed at its busiest, so that lumps of
    work that keep coming find the quota there. Without, the limit is ``Conformal``'s, for the
    delay that writes really have.
    """

    #: With no fast path, the least limit as a multiple of recent usage, when β is near 0.
    _LEAST = 1.2
    #: With one, the periods that the forecast looks at.
    _RECENT = 10

    def __init__(self, spec: CpuSpec, fast: bool = True) -> None:
        self._spec, self._fast = spec, fast
        self._history: deque[CpuObservation] = deque(maxlen=_HISTORY)
        self._conformal: Conformal | None = None
        self._delay, self._throttled = spec.delay, 0.0

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        if self._fast and obs.has_fast_path and not obs.stale:
            # Throttling that the fast path did not prevent buys more room for a few periods.
            self._conformal, self._throttled = None, min(0.7 * self._throttled + obs.throttled, 1)
            recent = islice(reversed(self._history), self._RECENT - 1)
            steady = min(one.peak for one in (obs, *recent) if one.peak >= 0)
            command = CpuCommand(steady + obs.peak * self._throttled, fast=True)
        else:
            command = self._with_margin(obs, now)
        self._history.append(obs)
        return command

    def _with_margin(self, obs: CpuObservation, now: float) -> CpuCommand:
        delay, history = self._spec.delay, self._history
        if obs.lag_s > 0 and history and (period := obs.time - history[-1].time) > 0:
            delay = min(max(delay, math.ceil(obs.lag_s / period - 0.25)), 60)
        if self._conformal is None or delay != self._delay:
            self._conformal, self._delay = Conformal(self._spec.changed(delay=delay)), delay
            for past in history:
                self._conformal.decide(past, past.time)
        command = self._conformal.decide(obs, now)
        if obs.stale or not obs.peak > 0:
            return command
        # A short, calm history makes a margin too thin, and one miss can swell it for minutes.
        seen = [*history, obs]
        least = min(one.usage for one in seen[-3:]) * (self._LEAST - 2 * self._spec.beta)
        calm = [b.peak for a, b in pairwise(seen) if a.throttled + b.throttled == 0 < b.peak]
        most = max(_HIDDEN_PEAK * _recurring(calm), _BURST * obs.peak) if calm else math.inf
        return CpuCommand(min(max(command.millicores, least), math.inf if obs.throttled else most))


def _recurring(peaks: Sequence[float]) -> float:
    """The second highest burst, or 0. One that came only once is no reason to hold CPU."""
    top = peaks.index(max(peaks))
    apart = (
        peak
        for side in (peaks[top::-1], peaks[top:])
        for peak, dip in zip(side, accumulate(side, min), strict=True)
        if peak > _BURST * dip
    )
    return max(apart, default=0.0)


@dataclass
class WithFastPath:
    """Any controller, with the plant's fast path."""

    controller: CpuController

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        return replace(self.controller.decide(obs, now), fast=True)


class WithHeadroom:
    """Adds what keeps packets from waiting over ``spec.wait_ms`` for CPU.

    Suppose that need jumps J above the limit, and that relief takes R ms: a fast path's reaction,
    or else a second and the limit's lag. A spare S runs out after the share S / J of a CFS period,
    and packets wait for the rest of R. Over a longer R, they wait that share of it less. So S is
    ``J × (R - wait_ms) / max(R, CFS_PERIOD_MS)``, for the greatest recent J. With no fast path,
    the limit is the safe one until there has been time to see some jumps.
    """

    _JUMPS = 200

    def __init__(self, controller: CpuController, spec: CpuSpec) -> None:
        self._controller, self._wait_ms = controller, spec.wait_ms or math.inf
        self._delay, self._high = spec.delay, spec.high
        self._asked: deque[float] = deque(maxlen=spec.delay + 1)
        self._jumps = deque([0.0], maxlen=self._JUMPS)

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        command = self._controller.decide(obs, now)
        fast = command.fast and obs.has_fast_path
        if self._asked and (peak := obs.peak if obs.peak >= 0 else obs.usage) >= 0:
            peak *= _HIDDEN_PEAK if obs.throttled > 0 and not fast else 1
            self._jumps.append(max(peak - self._asked[0], 0))
        lag_s = obs.lag_s if obs.lag_s >= 0 else self._delay
        relief_ms = 1000 * lag_s + (CHECK_MS if fast else 1000)
        share = max(relief_ms - self._wait_ms, 0) / max(relief_ms, CFS_PERIOD_MS)
        # A fast path lets usage run above the request, and the spare must lie above both.
        asked = max(command.millicores, obs.usage) if fast and share else command.millicores
        self._asked.append(asked)
        if share and not fast and len(self._jumps) <= WATCH:
            return replace(command, millicores=self._high)
        return replace(command, millicores=asked + share * max(self._jumps))
