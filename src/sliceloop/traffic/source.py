"""Traffic that is read a window at a time, so that long runs need no more memory than short."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sliceloop.core.slices import Label
from sliceloop.traffic.trace import Trace

SILENCE = Trace(np.empty(0), np.empty(0, np.int64), np.empty(0, np.bool_))


class Source(Protocol):
    """One UE's traffic: a ``Trace``, a ``Playlist``, a built-in model or a live feed."""

    @property
    def name(self) -> str: ...

    @property
    def label(self) -> Label | None: ...

    def window(self, start: float, seconds: float) -> Trace:
        """The packets in ``[start, start + seconds)``, timed from ``start``."""


class Part(NamedTuple):
    """From second ``start`` of a playlist, play ``source`` from its second ``skip``."""

    start: float
    source: Source
    skip: float = 0.0


@dataclass(frozen=True)
class Playlist:
    """Sources in order of start, each playing until the next starts. The class follows them."""

    parts: Sequence[Part]

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(part.source.name for part in self.parts))

    @property
    def label(self) -> Label | None:
        return self.parts[0].source.label

    def window(self, start: float, seconds: float) -> Trace:
        stop = start + seconds
        first = max(bisect_right(self.parts, start, key=lambda part: part.start) - 1, 0)
        pieces = []
        for index in range(first, len(self.parts)):
            part = self.parts[index]
            if part.start >= stop:
                break
            begin = max(start, part.start)
            end = min(stop, self.parts[index + 1].start) if index + 1 < len(self.parts) else stop
            piece = part.source.window(part.skip + begin - part.start, end - begin)
            pieces.append((begin - start, piece))
        return join(pieces, self.parts[first].source)


def join(pieces: Sequence[tuple[float, Trace]], like: Source) -> Trace:
    """One trace from pieces that follow each other, each given with its start time."""
    if len(pieces) == 1 and pieces[0][0] == 0:
        only = pieces[0][1]
        return Trace(only.times, only.sizes, only.uplink, like.name, like.label)
    pieces = pieces or [(0.0, SILENCE)]
    return Trace(
        np.concatenate([piece.times + start for start, piece in pieces]),
        np.concatenate([piece.sizes for _, piece in pieces]),
        np.concatenate([piece.uplink for _, piece in pieces]),
        like.name,
        like.label,
    )
