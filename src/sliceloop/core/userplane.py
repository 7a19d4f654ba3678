"""What a user plane and its CPU controller say to each other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Protocol, Self

from pydantic import Field, model_validator

from sliceloop.core.config import Config
from sliceloop.core.radio import Status

#: With this share of its CFS periods throttled, a process counts as short of CPU.
SATURATED = 0.5
#: The kernel's least quota, 1 ms in each 100 ms, in millicores.
LEAST_LIMIT = 10.0
#: Millicores per Mbps, from far below any real user plane's cost to far above it.
Cost = Annotated[float, Field(ge=1e-6, le=1e6)]

#: Linux refills a quota this often, unless told otherwise.
CFS_PERIOD_MS = 100
#: How often the fast path reads usage. Each reading costs about 0.1 ms of CPU.
CHECK_MS = 20
#: The fast path sets this many times the need, and cuts a limit that is this many times that.
_FAST_HEADROOM = 1.1
#: The periods for which a plane is watched at its safe limit, before the first cut.
WATCH = 10
#: What a live loop can be doing. It has *yielded* to a manual change, or *lost* a signal.
PLANE_STATES = ("observing", "watching", "controlling", "yielded", "lost")


class CpuObservation(NamedTuple):
    """One period of one slice's user plane, read-only. NaN is a signal that the plant lacks.

    Attributes:
        time: Seconds at the period's end, on the plant's own rising clock.
        limit: The mean millicores in force in the period, as read back. Infinite if none.
        usage: Millicores used.
        offered: Mbps demanded.
        served: Mbps delivered. Above ``offered`` while a backlog clears.
        users: Active users or sessions.
        throttled: The share of CFS periods in which the quota ran out.
        stalled: The share of users' playing time lost to empty buffers.
        stale: A signal was lost, so the plant will ask for its safe limit whatever is decided.
        status: How ``limit`` is known.
        peak: The most millicores used in any one CFS period.
        lag_s: How long a new limit takes to be in force.
    """

    time: float
    limit: float
    usage: float
    offered: float = math.nan
    served: float = math.nan
    users: float = math.nan
    throttled: float = math.nan
    stalled: float = math.nan
    stale: bool = False
    status: Status = "applied"
    peak: float = math.nan
    lag_s: float = math.nan

    @property
    def has_fast_path(self) -> bool:
        """Whether the plant can see a quota running out, and raise it in time to matter."""
        return self.peak >= 0 and 1000 * self.lag_s < CFS_PERIOD_MS

    @property
    def traffic(self) -> float:
        """The period's weight in β: demand, or else throughput, or else CPU usage."""
        if self.offered >= 0:
            return self.offered
        return self.served if self.served >= 0 else self.usage


@dataclass(slots=True)
class SlicesObservation:
    """One period of several slices' user planes on one host."""

    time: float
    slices: Sequence[CpuObservation]


@dataclass(slots=True)
class CpuCommand:
    """The CPU limit that a controller wants. The plant rounds it with ``CpuSpec.snap``.

    Attributes:
        fast: Whether a plant with a fast path may go above it for as long as usage needs that.
    """

    millicores: float
    fast: bool = False


def fast_need(limit: float, last_period: float, last_check: float) -> float:
    """The millicores of the CFS period that ends at the next check, from the means of two spans.

    A rate of twice the limit is a step and no noise. It is taken to last, so one raise meets it.
    """
    coming = last_period + max(last_check - last_period, 0.0) * CHECK_MS / CFS_PERIOD_MS
    return max(coming, last_check) if coming > limit and last_check > 2 * limit else coming


def fast_limit(limit: float, asked: float, need: float) -> float:
    """The fast path's rule, for the greatest ``need`` of the last CFS period.

    It raises a limit that is about to run out, and lowers one that is well above the need, but
    never below what the controller ``asked``. Between the two, it spares the target a write.
    """
    wanted = max(asked, _FAST_HEADROOM * need)
    return wanted if max(asked, need) > limit or _FAST_HEADROOM * wanted < limit else limit


class CpuController(Protocol):
    def decide(self, observation: CpuObservation, now: float, /) -> CpuCommand: ...


#: Sees each period after its command has been applied.
CpuWatcher = Callable[[CpuObservation, CpuCommand], object]


class CpuSpec(Config):
    """The limits that a controller may set, and the promise that it should keep.

    The range is RL-Loop's (section III). A live run takes it from its target, unless given.

    Attributes:
        low: The least limit, in millicores.
        high: The greatest limit, which is also the safe one.
        step: Limits are ``low`` plus a multiple of this, or ``high``. 0 is continuous.
        beta: The traffic-weighted share of periods that may be degraded.
        delay: Whole periods that pass before a new limit is in force.
        served_share: A period is degraded when less than this share of demand is served.
        floor_mbps: If set, the paper's rule instead: degraded at this throughput per user or less.
        cost: Nominal millicores per Mbps, which scales RL-Loop's load estimate. The default
            controller measures the cost and ignores this.
        wait_ms: If set, every limit but a static one gets the headroom that keeps packets from
            waiting longer for CPU.
    """

    low: float = Field(default=500, ge=LEAST_LIMIT)
    high: float = Field(default=4000, le=1_024_000)
    step: float = Field(default=0, ge=0)
    beta: float = Field(default=0.01, ge=1e-6, le=0.5)
    delay: int = Field(default=1, ge=0, le=60)
    served_share: float = Field(default=0.95, gt=0, lt=1)
    floor_mbps: float | None = Field(default=None, gt=0, le=1e6)
    cost: Cost = 1.3
    wait_ms: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.high <= self.low:
            raise ValueError(f"high ({self.high:g} millicores) must exceed low ({self.low:g})")
        if self.step and not 1 <= self.step <= self.high - self.low:
            raise ValueError(f"a step of {self.step:g} millicores is not from 1 to high - low")
        return self

    def snap(self, millicores: float) -> float:
        """The least allowed limit that covers ``millicores``. NaN gets the safe limit."""
        if not millicores < self.high:
            return self.high
        if millicores <= self.low:
            return self.low
        if not self.step:
            return millicores
        return min(self.high, self.low + self.step * math.ceil((millicores - self.low) / self.step))

    def required_mbps(self, offered: float, users: float) -> float:
        """The throughput below which a period is degraded."""
        if self.floor_mbps is None:
            return self.served_share * offered
        return math.nextafter(self.floor_mbps * users, math.inf) if users else 0.0

    def degraded(self, obs: CpuObservation) -> bool:
        """The indicator in β (RL-Loop IV-B2). Where demand is hidden, throttling stands in."""
        shortfall = self.required_mbps(obs.offered, obs.users) - obs.served
        return obs.throttled >= SATURATED if math.isnan(shortfall) else shortfall > 0
