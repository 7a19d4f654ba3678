"""What a UE plays, as a scenario says it: an application, a file, or test traffic."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.arrays import Floats
from sliceloop.core.config import Config
from sliceloop.core.slices import Direction, parse_class
from sliceloop.traffic.models import APPLICATIONS, Application
from sliceloop.traffic.source import Source
from sliceloop.traffic.stress import LARGEST, SMALLEST
from sliceloop.traffic.trace import Trace

_TEST_TRAFFIC = ("constant", "poisson")
_TEST_KEYS = {"mbps", "packet_bytes", "direction"}
_MOST_PACKETS_PER_S = 500_000


class Phase(Config):
    """From ``start_s`` after it joins, a UE plays this until its next phase.

    Attributes:
        play: A built-in application, a trace or capture, ``constant`` or ``poisson``.
        true_class: The class to score it as, in place of its own.
        mbps: The IP rate of ``constant`` or ``poisson``, in packets of ``packet_bytes``.
    """

    play: str
    start_s: float = Field(default=0, ge=0)
    true_class: str | None = None
    mbps: float | None = Field(default=None, ge=1e-6)
    packet_bytes: int = Field(default=1200, ge=SMALLEST, le=LARGEST)
    direction: Direction = "downlink"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.true_class is not None:
            parse_class(self.true_class)
        if self.play not in _TEST_TRAFFIC:
            if extra := _TEST_KEYS & self.model_dump(exclude_defaults=True).keys():
                raise ValueError(f"only constant and poisson take {min(extra)}; leave it out")
        elif self.mbps is None:
            raise ValueError(f"{self.play} needs a rate; give mbps")
        elif self.mbps * 125_000 / self.packet_bytes > _MOST_PACKETS_PER_S:
            raise ValueError(
                f"a source sends at most {_MOST_PACKETS_PER_S:,} packets a second; lower mbps or "
                "raise packet_bytes"
            )
        return self

    @property
    def file(self) -> Path | None:
        """The file that it plays, if it plays one."""
        return None if self.play in (*APPLICATIONS, *_TEST_TRAFFIC) else Path(self.play)

    def open(self, seed: int) -> Source:
        label = None if self.true_class is None else parse_class(self.true_class)
        if self.mbps is not None:
            rate, uplink = self.mbps * 125_000 / self.packet_bytes, self.direction == "uplink"
            return Stream(self.play, label, rate, self.packet_bytes, uplink, seed)
        if self.file is None:
            return Application(self.play, seed, label)
        from sliceloop.traffic.read import read_trace

        trace = read_trace(self.file)
        return trace if label is None else replace(trace, label=label)


@dataclass(frozen=True)
class Stream:
    """Endless packets of one size, as iperf and MGEN send them.

    Attributes:
        name: ``constant`` spaces them evenly from a random phase, and ``poisson`` at random.
        rate: Packets a second.
    """

    name: str
    label: int | None
    rate: float
    size: int
    uplink: bool
    seed: int

    def window(self, start: float, seconds: float) -> Trace:
        stop = start + seconds
        times = self._even(start, stop) if self.name == "constant" else self._random(start, stop)
        times = times[slice(*np.searchsorted(times, (start, stop)))] - start
        sizes, uplink = np.full(len(times), self.size), np.full(len(times), self.uplink)
        return Trace(times, sizes, uplink, self.name, self.label)

    def _even(self, start: float, stop: float) -> Floats:
        phase = np.random.default_rng(self.seed).random()
        numbers = np.arange(max(int(start * self.rate) - 1, 0), int(stop * self.rate) + 1)
        return (numbers + phase) / self.rate

    def _random(self, start: float, stop: float) -> Floats:
        """Each block of time has its own draws, so windows may be read in any order and size."""
        block_s = 1.0 if self.rate > 1000 else 10.0
        blocks = [np.empty(0)]
        for block in range(int(start / block_s), math.ceil(stop / block_s)):
            rng = np.random.default_rng([self.seed, block])
            blocks.append((block + np.sort(rng.random(rng.poisson(self.rate * block_s)))) * block_s)
        return np.concatenate(blocks)
