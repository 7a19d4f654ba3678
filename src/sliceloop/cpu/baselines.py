"""The controllers that RL-Loop names but does not run, and two that production systems use."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec
from sliceloop.cpu.reward import load_estimate


class Static:
    """One limit throughout."""

    def __init__(self, millicores: float) -> None:
        self._command = CpuCommand(millicores)

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        return self._command


class FollowLoad:
    """a = d, which maximises RL-Loop's reward, with headroom: ``gain × d × high + offset``."""

    def __init__(self, spec: CpuSpec, gain: float = 1.0, offset: float = 0.0) -> None:
        self._spec, self._gain, self._offset = spec, gain, offset

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        load = load_estimate(self._spec, obs)
        return CpuCommand(self._gain * load * self._spec.high + self._offset)


class Threshold:
    """Steps up while usage times ``headroom`` exceeds the limit, and down while it is well below.

    A step is the share ``step`` of the limit, or one of ``spec.step`` where limits come in steps.
    """

    def __init__(self, spec: CpuSpec, headroom: float = 1.25, step: float = 0.1) -> None:
        self._spec, self._headroom, self._share = spec, headroom, step

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        limit, wanted = min(obs.limit, self._spec.high), obs.usage * self._headroom
        step = self._spec.step or self._share * limit
        if not wanted < limit:
            return CpuCommand(limit + step)
        return CpuCommand(limit - step if wanted < limit - step else limit)


class FollowUsage:
    """Each period, closes ``gain`` of the gap between its limit and usage times ``headroom``."""

    def __init__(self, spec: CpuSpec, headroom: float = 1.25, gain: float = 0.3) -> None:
        self._spec, self._headroom, self._gain = spec, headroom, gain
        self._limit = math.nan

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        wanted = obs.usage * self._headroom
        limit = self._limit + self._gain * (wanted - self._limit) if self._limit > 0 else wanted
        self._limit = min(max(limit, self._spec.low), self._spec.high)
        return CpuCommand(self._limit)


class Vpa:
    """Each minute, sets the limit to usage's 90th percentile times ``headroom``.

    Only that rule is from Kubernetes' Vertical Pod Autoscaler, so results say nothing about the
    real one. That recommends a request, not a limit, acts only outside wide confidence bounds, and
    remembers days, where this remembers ``memory`` periods.
    """

    def __init__(self, spec: CpuSpec, headroom: float = 1.15, memory: float = 60) -> None:
        self._headroom, self._limit, self._due = headroom, spec.high, 10.0
        self._usage: deque[float] = deque(maxlen=min(max(int(memory), 1), 10**7))

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        if obs.usage >= 0:
            self._usage.append(obs.usage)
        if now >= self._due and self._usage:
            self._limit = self._headroom * float(np.quantile(self._usage, 0.9))
            self._due = now + 60
        return CpuCommand(self._limit)


class Autothrottle:
    """Like Autothrottle's local loop (NSDI 2024), which steers the throttled share to ``target``.

    It scales up in proportion to excess throttling, and down to the recent peak of usage plus a
    margin that throttling builds up. The original sees usage per 100 ms, not per period, starts
    its margin at 3, undoes a cut that causes throttling, and has an application-wide learner where
    this has ``target`` tuned.
    """

    def __init__(self, spec: CpuSpec, target: float = 0.1) -> None:
        self._spec, self._target = spec, target
        self._limit, self._margin = spec.high, 0.0
        self._usage: deque[float] = deque(maxlen=5)

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        if math.isnan(obs.usage + obs.throttled):
            return CpuCommand(self._spec.high)
        self._usage.append(obs.usage)
        self._margin = max(0.0, self._margin + obs.throttled - self._target)
        if (excess := obs.throttled - 3 * self._target) > 0:
            self._limit = min(self._limit * (1 + excess), self._spec.high)
        else:
            mean = sum(self._usage) / len(self._usage)
            deviation = math.sqrt(sum((u - mean) ** 2 for u in self._usage) / len(self._usage))
            proposed = max(self._usage) + self._margin * deviation
            if proposed <= 0.9 * self._limit:
                self._limit = max(proposed, self._limit / 2, self._spec.low)
        return CpuCommand(self._limit)


class Oracle:
    """Knows the least limit of every period, and gives up a random share ``skip`` of them."""

    def __init__(self, spec: CpuSpec, needs: Sequence[float], seed: int, skip: float = 0.0) -> None:
        skipped = np.random.default_rng(seed).random(len(needs)) < skip
        self._limits = iter(np.where(skipped, spec.low, needs)[spec.delay + 1 :].tolist())

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        return CpuCommand(next(self._limits, 0.0))
