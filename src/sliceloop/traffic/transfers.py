"""Demand that reacts: what a UE wants to move over TCP, and when it asks for it.

The demand depends on the seed alone, so paired trials meet the same. How fast it is met does not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.slices import Label
from sliceloop.traffic.source import SILENCE, Playlist, Source
from sliceloop.traffic.trace import Trace

TCP_HEADERS = 52  # IP, and TCP with timestamps
_LARGE_PACKET = 1000
_BURST_GAP_S = 0.1
_LEAST_TRANSFER = 30_000
_LARGEST_ACK = 100


@dataclass(frozen=True, eq=False)
class Connection:
    """Transfers that take turns on one sender. One that falls due during another waits for it.

    Attributes:
        rtt_ms: The round trip between the base station and the server.
        starts: The second at which each is asked for.
        sizes: Its bytes, or infinity for one that runs until its second in ``stops``.
        fresh: Whether each has a handshake and a slow start of its own.
        bitrates_mbps: If there are any, the one transfer is a video that chooses among them.
    """

    uplink: bool
    rtt_ms: int
    starts: Floats
    sizes: Floats
    stops: Floats
    fresh: bool = True
    bitrates_mbps: tuple[float, ...] = ()

    def between(self, first_s: float, last_s: float, shift_s: float) -> "Connection":
        """The transfers that start in a span, moved later by ``shift_s``."""
        stops = np.where(np.isinf(self.sizes), np.minimum(self.stops, last_s), np.inf)
        kept = (self.starts < last_s) & (
            (self.starts >= first_s) | (first_s < stops) & (stops < np.inf)
        )
        starts = np.maximum(self.starts[kept], first_s) + shift_s
        return replace(self, starts=starts, sizes=self.sizes[kept], stops=stops[kept] + shift_s)


@dataclass(frozen=True, eq=False)
class Reacting:
    """A source with TCP connections, beside packets that are sent whatever becomes of them.

    Attributes:
        plan: Gives the connections of at least that many seconds.
    """

    name: str
    label: Label | None
    plan: Callable[[float], list[Connection]]
    packets: Source = SILENCE

    def window(self, start: float, seconds: float) -> Trace:
        return self.packets.window(start, seconds)


def connections_of(source: Source, start_s: float, stop_s: float) -> list[Connection]:
    """The connections of a source that is played from one second to another."""
    if isinstance(source, Reacting):
        found = [one.between(0, stop_s - start_s, start_s) for one in source.plan(stop_s - start_s)]
    elif isinstance(source, Playlist):
        ends = [*(part.start for part in source.parts[1:]), math.inf]
        found = [
            one.between(skip, skip + length, start_s + start - skip)
            for (start, part, skip), end in zip(source.parts, ends, strict=True)
            if (length := min(end, stop_s - start_s) - start) > 0
            for one in connections_of(part, 0, skip + length)
        ]
    else:
        found = []
    return [one for one in found if len(one.starts)]


def random_times(rng: np.random.Generator, means: tuple[float, ...], seconds: float) -> Floats:
    """Times from 0 until past ``seconds``, whose gaps are exponential with these means by turns."""
    times = [np.zeros(1)]
    while times[-1][-1] < seconds:
        times.append(times[-1][-1] + rng.exponential(np.tile(means, 256)).cumsum())
    return np.concatenate(times)


def as_transfers(trace: Trace, rtt_ms: int, flows: int) -> Reacting:
    """A capture whose bursts of large packets become transfers, asked for when they began.

    Their acknowledgements go, since the new senders bring their own. Other packets stay.
    """
    kept, connections = np.ones(len(trace), bool), []
    for uplink in (False, True):
        rows = np.flatnonzero((trace.uplink == uplink) & (trace.sizes >= _LARGE_PACKET))
        if not len(rows):
            continue
        times = trace.times[rows]
        begins = np.diff(times, prepend=-np.inf) > _BURST_GAP_S
        bursts = begins.cumsum() - 1
        sizes = np.bincount(bursts, trace.sizes[rows] - TCP_HEADERS).astype(np.float64)
        large = sizes >= _LEAST_TRANSFER
        starts, ends = times[begins][large], times[np.roll(begins, -1)][large] + _BURST_GAP_S
        kept[rows[large[bursts]]] = False
        during = starts.searchsorted(trace.times, "right") > ends.searchsorted(trace.times)
        kept &= ~(during & (trace.uplink != uplink) & (trace.sizes <= _LARGEST_ACK))
        connections += in_turns(uplink, rtt_ms, starts, sizes[large], flows, fresh=False)
    return Reacting(trace.name, trace.label, lambda _: connections, trace.select(kept))


def in_turns(
    uplink: bool, rtt_ms: int, starts: Floats, sizes: Floats, flows: int, fresh: bool = True
) -> list[Connection]:
    """Sized transfers, dealt out in turn to that many connections."""
    never = np.full(len(starts), np.inf)
    return [
        Connection(uplink, rtt_ms, starts[k::flows], sizes[k::flows], never[k::flows], fresh)
        for k in range(flows)
    ]
