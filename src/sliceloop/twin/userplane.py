"""A simulated user plane: video users behind a process with a CPU limit."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from sliceloop.core.arrays import Floats, jit
from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec, SlicesObservation
from sliceloop.twin.workload import Load, Workload

#: How far a 100 ms CFS period's work strays from its second's mean, as a logistic scale.
_JITTER = 0.05


@jit
def _play(
    missing: Floats, first: int, end: int, capacity: float, buffer_s: float
) -> tuple[float, float, float]:
    """Play one second for the users from ``first`` to ``end``, all in seconds of video.

    ``missing`` is what each buffer lacks. Playing comes first and is shared equally; what
    capacity is left refills buffers. Returns what was wanted, served and stalled.
    """
    users = end - first
    backlog = missing[first:end].sum()
    wanted = users + backlog
    stalled = 0.0
    if capacity >= wanted:
        missing[first:end] = 0.0
    elif capacity >= users:
        missing[first:end] *= (wanted - capacity) / backlog
    else:
        for user in range(first, end):
            lack = missing[user] + 1 - capacity / users
            stalled += max(lack - buffer_s, 0.0)
            missing[user] = min(lack, buffer_s)
    return wanted, min(wanted, capacity), stalled


class SimulatedUserPlane:
    """One slice's user plane, a second at a time. Its load does not depend on the limits.

    A limit is in force ``spec.delay`` seconds after it is asked for. Until the first one is, the
    limit is ``start``, or else the safe one.
    """

    def __init__(
        self, workload: Workload, load: Load, spec: CpuSpec, start: float | None = None
    ) -> None:
        self._workload, self._spec = workload, spec
        columns = (load.joined, load.users, load.mbps, load.cost)
        self._seconds = enumerate(zip(*(column.tolist() for column in columns), strict=True), 1)
        self._missing = np.zeros(load.joined[-1])
        self._asked = spec.high if start is None else start
        self._coming = deque([self._asked] * spec.delay)

    def observe(self) -> CpuObservation | None:
        if (second := next(self._seconds, None)) is None:
            return None
        time, (joined, users, offered, cost) = second
        self._coming.append(self._asked)
        limit, overhead = self._coming.popleft(), self._workload.overhead
        if not offered or limit <= overhead:
            starved = float(offered > 0)
            usage = min(limit, overhead)
            return CpuObservation(time, limit, usage, offered, 0.0, users, starved, starved)
        bitrate = offered / users
        capacity = (limit - overhead) / (cost * bitrate)
        wanted, served, stalled = _play(
            self._missing, joined - users, joined, capacity, self._workload.buffer_s
        )
        throttled = round(5 + 5 * math.tanh((wanted / capacity - 1) / (2 * _JITTER))) / 10
        served *= bitrate
        usage = overhead + served * cost
        return CpuObservation(
            time, limit, usage, offered, served, users, throttled, stalled / users
        )

    def apply(self, command: CpuCommand) -> None:
        self._asked = self._spec.snap(command.millicores)


class SimulatedHost:
    """Several slices' user planes, whose limits together may not exceed ``budget`` millicores."""

    def __init__(
        self,
        workload: Workload,
        loads: Sequence[Load],
        spec: CpuSpec,
        budget: float = math.inf,
        start: float | None = None,
    ) -> None:
        self._spec, self._budget = spec, budget
        starts = share_budget([start or spec.high] * len(loads), spec, budget)
        self._planes = [
            SimulatedUserPlane(workload, load, spec, limit)
            for load, limit in zip(loads, starts, strict=True)
        ]

    def observe(self) -> SlicesObservation | None:
        slices = [obs for plane in self._planes if (obs := plane.observe())]
        return SlicesObservation(slices[0].time, slices) if slices else None

    def apply(self, commands: Sequence[CpuCommand]) -> None:
        asked = [command.millicores for command in commands]
        granted = share_budget(asked, self._spec, self._budget)
        for plane, limit in zip(self._planes, granted, strict=True):
            plane.apply(CpuCommand(limit))


def least_limits(workload: Workload, load: Load, spec: CpuSpec) -> list[float]:
    """The least millicores with which each second is not degraded."""
    seconds = zip(load.mbps.tolist(), load.users.tolist(), load.cost.tolist(), strict=True)
    return [
        (workload.overhead + cost * spec.required_mbps(mbps, users)) * (1 + 1e-9)
        for mbps, users, cost in seconds
    ]


def share_budget(asked: Sequence[float], spec: CpuSpec, budget: float) -> list[float]:
    """Allowed limits that fit ``budget``, which must cover ``low`` for every slice.

    Each slice gives up a like share of what it asked for above ``low``.
    """
    limits = [spec.snap(millicores) for millicores in asked]
    if sum(limits) <= budget:
        return limits
    least = spec.low * len(limits)
    share = (budget - least) / (sum(limits) - least)
    excess = [(limit - spec.low) * share for limit in limits]
    if spec.step:
        steps = [part // spec.step for part in excess]
        spare = int((budget - least) // spec.step - sum(steps))
        for index in sorted(range(len(steps)), key=lambda i: -(excess[i] % spec.step))[:spare]:
            steps[index] += 1
        excess = [count * spec.step for count in steps]
    return [min(spec.low + part, limit) for part, limit in zip(excess, limits, strict=True)]
