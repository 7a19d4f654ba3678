"""A packet trace: when, how big and which way. It holds no payload and no address."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Label

#: The most packets that are read or generated at once.
MAX_PACKETS = 100_000_000
_LATEST_START_S = 1_000_000


@dataclass(frozen=True, eq=False)
class Trace:
    """One UE's packets.

    Attributes:
        times: Seconds from the trace's beginning, never decreasing.
        sizes: IP bytes.
        uplink: True for packets that the UE sent.
        name: Where it came from, for messages and reports.
        label: Its class, if known.
    """

    times: Floats
    sizes: Ints
    uplink: Bools
    name: str = ""
    label: Label | None = None

    def __len__(self) -> int:
        return len(self.times)

    @property
    def duration(self) -> float:
        """Seconds from the beginning to the last packet."""
        return float(self.times[-1]) if len(self) else 0.0

    def window(self, start: float, seconds: float) -> "Trace":
        """The packets in ``[start, start + seconds)``, timed from ``start``."""
        part = slice(*np.searchsorted(self.times, (start, start + seconds)))
        return replace(
            self, times=self.times[part] - start, sizes=self.sizes[part], uplink=self.uplink[part]
        )

    def select(self, rows: Bools | Ints) -> "Trace":
        """Some of the packets, at their own times."""
        return replace(
            self, times=self.times[rows], sizes=self.sizes[rows], uplink=self.uplink[rows]
        )

    def chunks(self, seconds: float) -> Iterator[tuple[int, "Trace"]]:
        """Consecutive windows with their numbers, from 0. Those with no packet are left out."""
        if not seconds > 0:
            raise UserError(f"a chunk cannot last {seconds} s; give a time above zero")
        numbers = self.times // seconds
        edges = np.flatnonzero(np.diff(numbers, prepend=-1, append=np.inf))
        for start, end in pairwise(edges):
            part = self.select(np.arange(start, end))
            yield int(numbers[start]), replace(part, times=part.times % seconds)

    def overlay(self, other: "Trace", start: float = 0.0) -> "Trace":
        """This trace with ``other``'s packets added from ``start`` seconds on."""
        if not 0 <= start <= _LATEST_START_S:
            raise UserError(f"traffic cannot start at {start} s; give 0 to {_LATEST_START_S:,}")
        both = replace(
            self,
            times=np.concatenate((self.times, other.times + start)),
            sizes=np.concatenate((self.sizes, other.sizes)),
            uplink=np.concatenate((self.uplink, other.uplink)),
        )
        return both.select(np.argsort(both.times, kind="stable"))
