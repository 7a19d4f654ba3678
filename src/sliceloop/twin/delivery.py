"""What KPIs hide: how long downlink packets waited, and how many were dropped."""

import math
from dataclasses import dataclass, fields

import numpy as np

from sliceloop.core.arrays import Ints
from sliceloop.twin.downlink import Downlink
from sliceloop.twin.state import COARSE_BIN_MS, DELAY_BINS, EXACT_DELAYS, TOTALS, delay_bin

#: The least delay, in milliseconds, of each bin of ``Delivery.delays``.
BIN_MS = np.concatenate(
    [np.arange(EXACT_DELAYS), EXACT_DELAYS + COARSE_BIN_MS * np.arange(DELAY_BINS - EXACT_DELAYS)]
)


@dataclass(frozen=True, eq=False)
class Delivery:
    """Downlink service to one slice. Packets are IP packets after fragmentation. Runs add up.

    A packet still queued at the end counts with the time that it has waited so far, so that
    starving a slice cannot hide its delay.

    Attributes:
        late: Packets dropped, or later than their slice's deadline.
        delays: Packets that were not dropped, by the bins of ``BIN_MS``.
    """

    offered: int
    offered_bytes: int
    dropped: int
    dropped_bytes: int
    late: int
    delivered_bytes: int
    queued_bytes: int
    delays: Ints

    def __add__(self, other: "Delivery") -> "Delivery":
        return Delivery(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def late_share(self) -> float:
        return self.late / self.offered if self.offered else math.nan

    @property
    def drop_share(self) -> float:
        return self.dropped / self.offered if self.offered else math.nan

    def delay_ms(self, percentile: float) -> float:
        reached = np.cumsum(self.delays)
        if not reached[-1]:
            return math.nan
        return float(BIN_MS[np.searchsorted(reached, max(reached[-1] * percentile / 100, 1))])

    def summary(self) -> dict[str, float]:
        return {
            "offered_bytes": self.offered_bytes,
            "delivered_bytes": self.delivered_bytes,
            "drop_share": self.drop_share,
            "late_share": self.late_share,
            **{f"p{rank}_ms": self.delay_ms(rank) for rank in (50, 95, 99)},
        }


@dataclass(frozen=True, eq=False)
class SliceService:
    """What one slice's UEs got. Runs add up, and then rates are means over those runs."""

    seconds: float
    downlink: Delivery

    def __add__(self, other: "SliceService") -> "SliceService":
        return SliceService(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def figures(self) -> dict[str, float]:
        """Every figure of the slice. Rates are of delivered IP bytes."""
        to_mbps = 8e-6 / self.seconds if self.seconds else math.nan
        return {"downlink_mbps": self.downlink.delivered_bytes * to_mbps, **self.downlink.summary()}

    def wholes(self) -> dict[str, float]:
        """What each figure that is a share is a share of, which weighs it among trials."""
        return dict.fromkeys(("late_share", "drop_share"), self.downlink.offered)


def deliveries(state: Downlink, now_ms: int) -> list[Delivery]:
    """For each slice, the service to the UEs whose home it is."""
    totals, delays = state.totals.copy(), state.delays.copy()
    queued_bytes = np.zeros(len(totals), np.int64)
    for ue, ring in zip(state.ues, state.rings, strict=True):
        waiting = ring.take(ue["head"] + np.arange(ue["packets"]), mode="wrap")
        ages = now_ms - waiting["born"]
        queued_bytes[ue["home"]] += waiting["size"].sum()
        totals["late"][ue["home"]] += (ages > ue["late_ms"]).sum()
        np.add.at(delays[ue["home"]], [delay_bin(age) for age in ages.tolist()], 1)
    return [
        Delivery(
            **dict(zip(TOTALS.names or (), row, strict=True)), queued_bytes=int(queued), delays=bins
        )
        for row, queued, bins in zip(totals.tolist(), queued_bytes, delays, strict=True)
    ]
