"""What each UE offered, from what it was sent and what waited.

A period's arrivals are the bytes sent plus the growth of the queue. That fails in two ways, and
then demand is hidden. A full queue drops what it cannot hold, and a sender that reacts, such as
TCP, offers no more than it gets.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from sliceloop.core.arrays import Bools, Floats
from sliceloop.experiment.fit.history import spells
from sliceloop.traffic.rates import Shape

LARGEST_PACKET = 1500
_USUAL_PACKET, _SMALLEST_PACKET = 1400, 60
_STANDING_BYTES = (3000, 30_000)  # and between those, a twentieth of what a period sends
_HELD_S = 10
_MOST_TCP_LOSS = 0.05
_LEAST_SAMPLES = _NEIGHBOURS = 5


@dataclass(frozen=True)
class Queue:
    """The most that a base station holds for a UE, and the bytes that it counts with a packet."""

    packets: int
    size: int
    header: float


@dataclass(frozen=True, eq=False)
class Demand:
    """One UE's downlink. Arrays have a value for each period.

    Attributes:
        sent: Bytes in transport blocks, with their headers and padding.
        queued: Bytes waiting at the period's end.
        dropped: Bytes that the queue refused, as counted or estimated.
        full: Whether the queue overflowed, and no counter says by how much.
        reacting: Whether the sender kept the queue at a steady length below its limit.
        unbounded: Whether nothing showed how much it would send, so that it floods the cell.
    """

    sent: Floats
    queued: Floats
    dropped: Floats
    full: Bools
    reacting: Bools
    unbounded: bool
    shape: Shape
    limit: Queue

    def offered(self, payload: float) -> Floats:
        """IP bytes, given the share of a block that they make up."""
        return _arrivals(self.sent * payload, self.queued) + self.dropped

    def surges(self, offered: Floats) -> Floats:
        """What a period brought beyond its neighbours, such as a key frame, came all at once."""
        usual = median_filter(offered, _NEIGHBOURS, mode="nearest")
        extra = (offered - usual) * ~(self.full | self.reacting)
        least = np.maximum(2 * (self.shape.burst_bytes or _USUAL_PACKET), usual / 10)
        # The real queue took it, so it must not overflow the twin's.
        return np.minimum(extra * (extra > least), self.limit.packets * self.shape.packet_bytes / 2)

    @property
    def hidden_share(self) -> float:
        """Of the bytes that it was sent, the share of the periods in which demand was hidden."""
        return float(self.sent[self.full | self.reacting].sum() / max(self.sent.sum(), 1))


def backlogged(queued: Floats, sent: Floats) -> Bools:
    """The periods that began and ended with a queue too long to be a passing burst."""
    standing = queued > np.clip(sent / 20, *_STANDING_BYTES)
    return np.asarray(standing & np.roll(standing, 1, axis=0))


def held_back(queued: Floats, sent: Floats, period_s: float) -> Bools:
    """The periods of backlogs that lasted: for seconds, or for most of the UE's activity."""
    lasting = backlogged(queued, sent)
    for flags, own in zip(np.atleast_2d(lasting.T), np.atleast_2d(sent.T), strict=True):
        least = min(_HELD_S / period_s, 0.8 * np.count_nonzero(own > own.mean() / 10))
        for start, stop in spells(flags):
            flags[start:stop] = stop - start >= max(least, _LEAST_SAMPLES)
    return lasting


def steady(queued: Floats, sent: Floats, period_s: float) -> Bools:
    """One UE's lasting backlogs in which arrivals followed service, and the queue held level."""
    flags = held_back(queued, sent, period_s)
    for start, stop in spells(flags):
        low, high = np.quantile(queued[start:stop], (0.25, 0.9))
        usual, large = np.quantile(abs(np.diff(queued[start:stop])), (0.5, 0.75))
        level = low > 0.6 * high and usual < 0.05 * high
        flags[start:stop] = level and large < 0.2 * sent[start:stop].mean()
    return flags


def find_demand(series: Floats, limit: Queue, period_s: float, fitted: int) -> Demand:
    """One UE's demand. Only the first ``fitted`` periods set the sizes of its packets and bursts.

    Args:
        series: Five rows with a value for each period: the bytes sent, the bytes queued, the
            blocks sent, the share of packets dropped (NaN if not counted), and the bytes that the
            whole cell could have sent it.
    """
    sent, queued, blocks, lost, ceiling = series
    full, reacting = _hidden(sent, queued, lost, limit, period_s)
    arrived, counted = _arrivals(sent, queued), np.isfinite(lost)
    dropped = np.where(counted, arrived * lost / np.maximum(1 - lost, 0.01), 0)
    dropped = np.minimum(dropped, 2 * ceiling)
    part = slice(fitted if sent[:fitted].sum() > sent.sum() / 4 else None)
    shape = _shape(sent[part], queued[part], blocks[part])
    # The twin's queue must hold what the real one did, and no more if that was full.
    each = min(round(queued.max() / (limit.packets + 0.5) - limit.header), LARGEST_PACKET)
    if each > shape.packet_bytes or (full.any() and queued.max() < limit.size / 2):
        shape = shape._replace(packet_bytes=max(each, _SMALLEST_PACKET))
    if full.mean() > 0.5:
        shape = shape._replace(burst_bytes=None)

    full &= ~counted
    seen = np.sort(arrived[1:][~(full | reacting)[1:]])
    unbounded = False
    for start, stop in spells(full):
        # The mean of the UE's other periods that brought more than these are known to have.
        least = arrived[start:stop]
        more = seen[seen.searchsorted(np.median(least), "right") :]
        lasting = (stop - start) * period_s >= _HELD_S or stop - start > len(full) / 2
        flood = lasting and len(more) < _LEAST_SAMPLES
        guess = ceiling[start:stop] if flood else more.mean() if len(more) else 0
        dropped[start:stop] = np.maximum(guess - least, 0)
        unbounded |= flood
    return Demand(sent, queued, dropped, full, reacting, unbounded, shape, limit)


def _arrivals(sent: Floats, queued: Floats) -> Floats:
    # The two are not read at quite the same moment, so their sum can step back.
    total = np.maximum.accumulate(sent.cumsum() + queued)
    return np.diff(total, prepend=0)


def _hidden(
    sent: Floats, queued: Floats, lost: Floats, limit: Queue, period_s: float
) -> tuple[Bools, Bools]:
    """The periods in which the queue was full, and those in which the sender held it steady."""
    top = queued.max()
    at_top = queued >= 0.97 * top
    counts_packets = limit.size > limit.packets * LARGEST_PACKET
    if counts_packets:  # so a queue of small packets is full at a length that only a plateau shows
        plateau = any(stop - start >= 4 for start, stop in spells(at_top))
        reached = top > limit.packets * (_SMALLEST_PACKET if plateau else 1000)
    else:
        reached = top > 0.9 * limit.size
    full = reached & (queued >= (0.85 if counts_packets else 0.97) * top)
    reacting = steady(queued, sent, period_s)
    for start, stop in spells(reacting):
        overflows = reached and at_top[start:stop].mean() > 0.5
        if overflows or np.nan_to_num(lost[start:stop]).mean() > _MOST_TCP_LOSS:
            reacting[start:stop] = False
    return full & ~reacting, reacting


def _shape(sent: Floats, queued: Floats, blocks: Floats) -> Shape:
    """Packets and bursts that leave as much in the queue as the reports found there.

    If bursts of a mean size B come at random, and the queue is busy for a share u of the time,
    then it holds B / (1 - u) on average while it is busy (the M/M/1 queue's workload).
    """
    # A longer queue came from a rise in the rate, which the rates bring by themselves.
    calm = (sent > 0) & ~backlogged(queued, sent) & (queued < sent)
    if sent[calm].sum() <= sent.sum() / 4:  # under a backlog, blocks show only the grants' size
        return Shape(_USUAL_PACKET, _USUAL_PACKET)
    block = sent[calm].sum() / blocks[calm].sum() if blocks[calm].any() else _USUAL_PACKET
    found = queued[calm & (queued > 0)]
    if len(found) < _LEAST_SAMPLES:
        packet = round(min(max(block, _SMALLEST_PACKET), _USUAL_PACKET))
        return Shape(packet, max(round(block), packet))
    burst = found.mean() * (1 - len(found) / (np.count_nonzero(calm) + 1))
    packet = round(min(max(np.quantile(found, 0.9), _SMALLEST_PACKET), _USUAL_PACKET))
    return Shape(packet, None if burst < packet / 2 else max(round(burst), packet))
