"""A simulated UE, and the packets that a cell's UEs offer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sliceloop.core.arrays import Array, Bools, Floats, Ints, jit
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import UNKNOWN, Label, class_index
from sliceloop.traffic.source import SILENCE, Playlist, Source
from sliceloop.traffic.transfers import Connection, connections_of
from sliceloop.twin.channel import Channel
from sliceloop.twin.state import BORN, NEVER, SIZE, TAG, TICK, UE, UNTAGGED

#: SCOPE's testbed numbers its UEs from here.
FIRST_IMSI = 1010123456002


@dataclass(frozen=True)
class Ue:
    """One UE of the twin. It joins, leaves and changes class at the next period boundary.

    Attributes:
        traffic: Played from the moment that it joins. Its label is the UE's true class.
        slice: Where it starts; by default, at its home.
        channel: Its own channel, by name or as a function, in place of the cell's.
        imsi: By default, numbered in order from ``FIRST_IMSI``.
        home: The slice that it belongs in, where its service counts. By default that of its true
            class, or else the one in which it starts.
        queue_packets: Its own queue limit, in place of the cell's.
    """

    traffic: Source
    slice: int | None = None
    channel: str | Channel | None = None
    join_s: float = 0.0
    leave_s: float = math.inf
    imsi: int | None = None
    home: int | None = None
    queue_packets: int | None = None

    def home_as(self, label: Label | None, cell: Cell) -> int:
        """Its home while its true class is ``label``."""
        by_class = (*cell.slice_of_class, UNKNOWN)[class_index(label, cell.classes)]
        return (
            next(s for s in (self.home, by_class, self.slice, 0) if s not in (None, UNKNOWN)) or 0
        )

    def first_slice(self, cell: Cell) -> int:
        home = self.home_as(self.traffic.label, cell)
        for index in (self.slice or 0, home):
            if not 0 <= index < len(cell.slices):
                raise UserError(
                    f"a UE starts in slice {index}; the cell's are 0 to {len(cell.slices) - 1}"
                )
        return home if self.slice is None else self.slice

    def connections(self, period_s: float, end_s: float) -> list[Connection]:
        """Its TCP connections in a run of ``end_s``, which begin once it has joined."""
        joined, left = math.ceil(self.join_s / period_s) * period_s, min(self.leave_s, end_s)
        return connections_of(self.traffic, joined, left)

    def labels(self, cell: Cell) -> Iterator[tuple[float, int]]:
        """When each true class begins, and its index in the cell."""
        parts = self.traffic.parts if isinstance(self.traffic, Playlist) else ()
        yield self.join_s, class_index(self.traffic.label, cell.classes)
        for before, part in pairwise(parts):
            if part.source.label != before.source.label:
                yield self.join_s + part.start, class_index(part.source.label, cell.classes)


def arrivals(
    ues: Sequence[Ue], start_ms: int, stop_ms: int, per_ms: int, uplink: bool
) -> tuple[Array, Array]:
    """Downlink and uplink packets in order of time, each list closed by a row that never comes.

    Without ``uplink``, its list holds only that row.
    """
    pieces, starts = [], np.zeros(len(ues))
    for index, ue in enumerate(ues):
        begin, end = max(start_ms / 1000, ue.join_s), min(stop_ms / 1000, ue.leave_s)
        pieces.append(ue.traffic.window(begin - ue.join_s, end - begin) if begin < end else SILENCE)
        starts[index] = begin
    return _merge(
        np.concatenate([piece.times for piece in pieces], dtype=np.float64),
        np.concatenate([piece.sizes for piece in pieces], dtype=np.int64),
        np.concatenate([piece.uplink for piece in pieces], dtype=np.bool_),
        np.cumsum([0, *map(len, pieces)]),
        starts,
        (start_ms * per_ms, stop_ms * per_ms, per_ms),
        uplink,
    )


@jit
def _merge(
    times: Floats,
    sizes: Ints,
    uplink: Bools,
    edges: Ints,
    starts: Floats,
    span: tuple[int, int, int],
    both: bool,
) -> tuple[Array, Array]:
    """A counting sort by direction and tick. Each direction's last key is its closing row.

    ``span`` holds the first tick, the one after the last, and the ticks in a millisecond.
    """
    start, keys_each = span[0], span[1] - span[0] + 1
    keys, places = np.empty(len(times), np.int32), np.zeros(2 * keys_each + 1, np.int32)
    places[keys_each] = places[2 * keys_each] = 1
    for ue in range(len(starts)):
        for i in range(edges[ue], edges[ue + 1]):
            if uplink[i] and not both:
                continue
            # The nanosecond keeps rounding from moving a packet to the tick before.
            tick = int((times[i] + starts[ue]) * (1000 * span[2]) + 1e-6)
            keys[i] = uplink[i] * keys_each + min(max(tick - start, 0), keys_each - 2)
            places[keys[i] + 1] += 1
    total = 0
    for key in range(len(places)):
        total += places[key]
        places[key] = total
    table, downward = np.empty((total, 5), np.int32), places[keys_each]
    table[downward - 1, TICK] = table[-1, TICK] = NEVER
    table[downward - 1, SIZE] = table[-1, SIZE] = 0
    for ue in range(len(starts)):
        for i in range(edges[ue], edges[ue + 1]):
            if uplink[i] and not both:
                continue
            row = places[keys[i]]
            places[keys[i]] += 1
            table[row, TICK] = table[row, BORN] = start + keys[i] - uplink[i] * keys_each
            table[row, UE], table[row, SIZE], table[row, TAG] = ue, sizes[i], UNTAGGED
    return table[:downward], table[downward:]
