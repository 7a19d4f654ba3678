"""The CPU loop's parts: a controller per slice, and the tally of what a run cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sliceloop.core.arrays import ratio
from sliceloop.core.userplane import (
    SATURATED,
    CpuCommand,
    CpuController,
    CpuObservation,
    CpuSpec,
    SlicesObservation,
)

#: The figures of a ``CpuResult`` that comparisons average.
FIGURES = (
    *("mean_millicores", "mean_usage", "beta"),
    *("stall_share", "shortfall_share", "throttled_share"),
)


class PerSlice:
    """Controls each slice by itself, as RL-Loop proposes for more than one."""

    def __init__(self, controllers: Sequence[CpuController]) -> None:
        self._controllers = controllers

    def decide(self, observation: SlicesObservation, now: float) -> list[CpuCommand]:
        pairs = zip(self._controllers, observation.slices, strict=True)
        return [controller.decide(obs, now) for controller, obs in pairs]


@dataclass(frozen=True)
class CpuResult:
    """What a run cost and delivered. NaN is a figure that its plant cannot measure.

    Attributes:
        mean_millicores: The mean limit read back, never the one asked for.
        mean_usage: The mean millicores used.
        beta: The traffic-weighted share of degraded periods.
        stall_share: The share of users' playing time lost to empty buffers.
        shortfall_share: The share of demand that was not served in its own period.
        throttled_share: The traffic-weighted share of CFS periods in which the quota ran out. Mild
            throttling slows TCP without making a period degraded, so read this beside β.
    """

    periods: int
    mean_millicores: float
    mean_usage: float
    beta: float
    stall_share: float
    shortfall_share: float
    throttled_share: float


class CpuTally:
    """A watcher for ``run_loop`` that adds up a ``CpuResult``."""

    def __init__(self, spec: CpuSpec) -> None:
        self._degraded = spec.degraded
        self._periods = self._measured = 0
        self._limit = self._usage = self._traffic = self._bad = self._throttled = 0.0
        self._watched = self._stalled = self._offered = self._short = 0.0

    def __call__(self, obs: CpuObservation, command: object = None) -> None:
        self._periods += 1
        self._limit += obs.limit
        if obs.usage >= 0:
            self._measured += 1
            self._usage += obs.usage
        if (traffic := obs.traffic) > 0:
            self._traffic += traffic
            self._bad += traffic * self._degraded(obs)
            self._throttled += traffic * obs.throttled
        if obs.stalled >= 0:
            self._watched += obs.users
            self._stalled += obs.users * obs.stalled
        if obs.offered >= 0 and obs.served >= 0:
            self._offered += obs.offered
            self._short += max(obs.offered - obs.served, 0.0)
        elif obs.throttled >= SATURATED:  # a shortfall of unknown size
            self._short = math.nan

    def result(self) -> CpuResult:
        return CpuResult(
            self._periods,
            ratio(self._limit, self._periods),
            ratio(self._usage, self._measured),
            ratio(self._bad, self._traffic) if self._traffic else 0.0,
            ratio(self._stalled, self._watched),
            ratio(self._short, self._offered),
            ratio(self._throttled, self._traffic),
        )
