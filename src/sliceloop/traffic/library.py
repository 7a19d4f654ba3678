"""Where trials get their traffic: random stretches of a folder's traces, or the built-in models."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES, UserTuple
from sliceloop.files.labels import Labelled, labelled_files
from sliceloop.traffic.models import BuiltInLibrary
from sliceloop.traffic.source import Part, Playlist, Source
from sliceloop.traffic.trace import Trace

#: A trial's length in TRACTOR+. A shorter file is followed by silence up to this.
TRIAL_SECONDS = 120.0


class Library(Protocol):
    @property
    def files(self) -> list[Path]: ...

    def draw(self, label: int, seconds: float, rng: np.random.Generator) -> Source:
        """Traffic of one class that lasts ``seconds``."""


class TraceLibrary:
    """Labelled trace files, each read when first drawn."""

    def __init__(self, entries: Iterable[Labelled], name: str) -> None:
        self.entries = list(entries)
        self.name = name

    @property
    def files(self) -> list[Path]:
        return [entry.path for entry in self.entries]

    def draw(self, label: int, seconds: float, rng: np.random.Generator) -> Source:
        """A random stretch of a random file, followed by more of them if it ends too soon."""
        choices = [entry.path for entry in self.entries if entry.label == label]
        if not choices:
            raise UserError(
                f"{self.name}: holds no {CLASSES[label]} trace; start a file's name with "
                f"{CLASSES[label]}, or list it in a manifest"
            )
        parts, start = [], 0.0
        while start < seconds:
            path = choices[rng.integers(len(choices))]
            trace = _read(path, path.stat().st_mtime_ns, label)
            spare = max(trace.duration - (seconds - start), 0.0)
            parts.append(Part(start, trace, rng.uniform(0, spare)))
            start += seconds if spare else max(trace.duration, TRIAL_SECONDS)
        return Playlist(parts)


def open_library(folder: Path | str | None = None) -> Library:
    """The traces in ``folder``, or the built-in models if there is none."""
    return BuiltInLibrary() if folder is None else TraceLibrary(labelled_files(folder), str(folder))


def draw_users(library: Library, users: UserTuple, seconds: float, seed: int) -> list[Source]:
    """Traffic for each UE of a user tuple, mMTC first. It depends on nothing but the arguments."""
    rng = np.random.default_rng([seed, *users])
    return [
        library.draw(label, seconds, rng) for label, count in enumerate(users) for _ in range(count)
    ]


@lru_cache(maxsize=512)
def _read(path: Path, modified: int, label: int) -> Trace:
    from sliceloop.traffic.read import read_trace

    return replace(read_trace(path), label=label)
