"""What KPIs hide: how long packets waited, how many were dropped, and whether SLAs were met."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from sliceloop.core.arrays import Array, Bools, Floats, Ints, inner, ratio
from sliceloop.core.slices import Sla
from sliceloop.twin.state import DURATION_BINS

#: The least duration, in ticks, of each bin that ``duration_bin`` gives.
_SHIFTS = np.maximum((np.arange(DURATION_BINS) >> 8) - 1, 0)
_BIN_TICKS = (np.arange(DURATION_BINS) - (_SHIFTS << 8)) << _SHIFTS
_RATE_TOLERANCE = 0.95
CLAUSES = ("downlink_rate", "downlink_delay", "uplink_rate", "uplink_delay")


@dataclass(frozen=True, eq=False)
class Durations:
    """How many waits there were of each length. Lengths are exact to a slot or to 0.4%."""

    ms: Floats
    counts: Ints

    @classmethod
    def of(cls, bins: Ints, unfinished: Ints, per_ms: int) -> Self:
        """From a kernel's histogram, and the ticks of waits that have not ended."""
        more = np.bincount(_BIN_TICKS.searchsorted(unfinished, "right") - 1, None, len(bins))
        used = np.flatnonzero(bins := bins + more)
        return cls(_BIN_TICKS[used] / per_ms, bins[used])

    def __add__(self, other: "Durations") -> "Durations":
        ms, places = np.unique(np.append(self.ms, other.ms), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts))
        return Durations(ms, counts.astype(np.int64))

    def __len__(self) -> int:
        return int(self.counts.sum())

    def percentile(self, rank: float) -> float:
        if not len(self.ms):
            return math.nan
        reached = np.cumsum(self.counts)
        return float(self.ms[np.searchsorted(reached, max(reached[-1] * rank / 100, 1))])


class _Sum:
    """A dataclass whose runs add up field by field. None adds nothing."""

    def __add__(self, other: Self) -> Self:
        this: Any = self
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(this))
        return type(self)(*(b if a is None else a if b is None else a + b for a, b in pairs))


@dataclass(frozen=True, eq=False)
class Delivery(_Sum):
    """One link's service to one slice. Packets are IP packets after fragmentation.

    A packet still queued at the end counts with the time that it has waited so far, so that
    starving a slice cannot hide its delay.

    Attributes:
        dropped: Packets that a full queue refused, and the other fragments of their datagrams.
        late: Packets dropped, or later than their slice's deadline.
        delays: Of the packets that were not dropped.
    """

    offered: int
    offered_bytes: int
    dropped: int
    dropped_bytes: int
    late: int
    delivered_bytes: int
    queued_bytes: int
    delays: Durations

    @property
    def late_share(self) -> float:
        return ratio(self.late, self.offered)

    @property
    def drop_share(self) -> float:
        return ratio(self.dropped, self.offered)

    def delay_ms(self, percentile: float) -> float:
        return self.delays.percentile(percentile)

    def summary(self) -> dict[str, float]:
        return {
            "offered_bytes": self.offered_bytes,
            "delivered_bytes": self.delivered_bytes,
            "drop_share": self.drop_share,
            "late_share": self.late_share,
            **{f"p{rank}_ms": self.delay_ms(rank) for rank in (50, 95, 99)},
        }


@dataclass(frozen=True, eq=False)
class Video(_Sum):
    """One slice's adaptive video.

    Attributes:
        mbps_sum: The bitrates of its ``segments``, added up.
        stalls: How often playing stopped for lack of data.
        stalled_s: The part of ``watched_s`` spent in stalls, or waiting for the first segment.
    """

    segments: int
    mbps_sum: float
    stalls: int
    stalled_s: float
    watched_s: float


@dataclass(frozen=True, eq=False)
class SliceService(_Sum):
    """What one slice's UEs got. Runs add up, and then rates are means over those runs.

    Attributes:
        uplink: None if it was not simulated.
        violated_s: The seconds in which a clause of its SLA failed.
        traffic_s: The seconds in which it had traffic. Both are 0 for a slice with no SLA.
        clause_s: ``violated_s`` for each of ``CLAUSES``, with NaN for one that its SLA lacks.
        excused_s: The seconds in which it offered more than its ``mbps``, so that no delay was
            owed. None unless its SLA has both clauses on a link.
        transfers: Completion times, where it has sized transfers. The ``unfinished`` ones count
            with the time that they have taken so far.
    """

    seconds: float
    downlink: Delivery
    uplink: Delivery | None = None
    violated_s: int = 0
    traffic_s: int = 0
    clause_s: Floats | None = None
    excused_s: int | None = None
    transfers: Durations | None = None
    unfinished: int = 0
    video: Video | None = None

    def figures(self) -> dict[str, float]:
        """Every figure of the slice. Rates are of delivered IP bytes."""
        down = self.downlink.summary()
        up = self.uplink.summary() if self.uplink else dict.fromkeys(down, math.nan)
        found = {name: ratio(failed, self.traffic_s) for name, failed in self._seconds().items()}
        found["downlink_mbps"] = ratio(down["delivered_bytes"] * 8e-6, self.seconds)
        found["uplink_mbps"] = ratio(up["delivered_bytes"] * 8e-6, self.seconds)
        found |= down | {f"uplink_{name}": value for name, value in up.items()}
        if self.transfers is not None:
            found["transfers_per_s"] = ratio(len(self.transfers) - self.unfinished, self.seconds)
            found["unfinished_share"] = ratio(self.unfinished, len(self.transfers))
            found |= {f"transfer_p{rank}_ms": self.transfers.percentile(rank) for rank in (50, 95)}
        if video := self.video:
            found["video_mbps"] = ratio(video.mbps_sum, video.segments)
            found["stall_share"] = ratio(video.stalled_s, video.watched_s)
            found["stalls_per_min"] = ratio(60 * video.stalls, video.watched_s)
        return found

    def wholes(self) -> dict[str, float]:
        """What each figure that is a share is a share of, which weighs it among trials."""
        found: dict[str, float] = dict.fromkeys(self._seconds(), self.traffic_s)
        for prefix, link in (("", self.downlink), ("uplink_", self.uplink)):
            found[f"{prefix}late_share"] = found[f"{prefix}drop_share"] = (
                link.offered if link else 0
            )
        if self.transfers is not None:
            found["unfinished_share"] = len(self.transfers)
        return found | ({"stall_share": self.video.watched_s} if self.video else {})

    def _seconds(self) -> dict[str, float]:
        """The parts of ``traffic_s``, by the name of their share."""
        if self.clause_s is None:
            return {}
        each = zip(CLAUSES, self.clause_s.tolist(), strict=True)
        clauses = {f"{name}_violation_share": failed for name, failed in each if failed >= 0}
        excused = {} if self.excused_s is None else {"excused_share": self.excused_s}
        return {"violation_share": self.violated_s, **clauses, **excused}


def violations(seconds: Array, sla: Sla, per_s: int, now: int) -> Bools:
    """Which of one link's ``SECOND`` records, up to tick ``now``, failed each clause of its SLA.

    A third row marks the seconds in which no delay was owed.
    """
    failed = np.zeros((3, len(seconds)), bool)
    per_tick = sla.mbps * 125_000 / per_s if sla.mbps else math.inf
    if sla.mbps:
        sent = seconds["delivered_bytes"]
        failed[0] = too_slow(seconds["held_back"], sent, per_tick, seconds["busy"])
    if sla.delay_ms:
        ticks = np.minimum(now - per_s * np.arange(len(seconds)), per_s)
        owed = within_rate(seconds["offered_bytes"], per_tick, ticks)
        failed[1] = owed & too_late(seconds["late"], seconds["offered"], sla.reliability)
        failed[2] = ~owed
    return failed


# An SLA's clauses. They take numbers or arrays, and sizes and times in the units of ``rate``.


@inner
def too_slow(held_back: Any, sent: Any, rate: float, busy: Any) -> Any:
    """Whether a slice was held back, and served at under 95% of its rate while packets waited."""
    return (held_back > 0) & (sent < _RATE_TOLERANCE * rate * busy)


@inner
def too_late(late: Any, packets: Any, reliability: float) -> Any:
    return late > (1 - reliability) * packets + 1e-9


@inner
def within_rate(offered: Any, rate: float, span: Any) -> Any:
    """Whether a slice offered no more than was agreed. Only then is it owed its deadline."""
    return offered <= rate * span * (1 + 1e-9)
