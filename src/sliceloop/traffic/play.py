"""What a UE plays, as a scenario says it: an application, a file, or test traffic."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from sliceloop.core.arrays import Floats
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import EMBB, Direction, Label, parse_class
from sliceloop.traffic.models import APPLICATIONS, Application
from sliceloop.traffic.rates import RatedPackets, Shape, read_rates
from sliceloop.traffic.source import Source
from sliceloop.traffic.stress import LARGEST, SMALLEST
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.transfers import Connection, Reacting, as_transfers, in_turns, random_times

_STREAM_KEYS = {"mbps", "packet_bytes", "direction"}
#: The keys that each kind of test traffic takes.
_KEYS = {
    "constant": _STREAM_KEYS,
    "poisson": _STREAM_KEYS,
    "tcp": {"direction", "rtt_ms", "flows", "megabytes", "every_s", "on_s", "off_s"},
    "dash": {"rtt_ms", "bitrates_mbps"},
    "rates": {"rates", "scale", "packet_bytes", "burst_bytes", "uplink_burst_bytes", "rtt_ms"},
}
_MOST_PACKETS_PER_S = 500_000
_MTU = 1500


class Phase(Config):
    """From ``start_s`` after it joins, a UE plays this until its next phase.

    Attributes:
        play: A built-in application (``video``, ``download``, ``browsing``, ``call``,
            ``background``), a trace or capture, ``constant``, ``poisson``, ``tcp``, ``dash`` or
            ``rates``.
        start_s: When it starts.
        true_class: The class to score it as, in place of its own.
        mbps: The IP rate of ``constant`` or ``poisson``.
        packet_bytes: Their packets' size at the IP layer, or the largest of ``rates``.
        direction: The link of ``constant``, ``poisson`` or ``tcp``.
        rtt_ms: The round trip between the base station and the server.
        flows: How many TCP connections run side by side.
        megabytes: The size of a ``tcp`` transfer. Without it, each flow has no end.
        every_s: The mean time between such transfers, which start at random. Without it, each flow
            makes one.
        on_s: The mean of the random times for which a ``tcp`` flow sends.
        off_s: The mean time for which it then rests.
        bitrates_mbps: Those among which ``dash`` chooses.
        react: Whether a trace's bursts are replayed as TCP transfers.
        rates: The file of ``rates``, on the scenario's clock.
        scale: Multiplies those rates.
        burst_bytes: The mean size of their downlink bursts. Without it, packets are evenly spaced.
        uplink_burst_bytes: The same for the uplink.
    """

    play: str
    start_s: float = Field(default=0, ge=0)
    true_class: str | None = None
    mbps: float | None = Field(default=None, ge=1e-6)
    packet_bytes: int = Field(default=1200, ge=SMALLEST, le=LARGEST)
    direction: Direction = "downlink"
    rtt_ms: int = Field(default=20, ge=2, le=1000)
    flows: int = Field(default=1, ge=1, le=32)
    megabytes: float | None = Field(default=None, ge=1e-6, le=1e6)
    every_s: float | None = Field(default=None, ge=0.01)
    on_s: float | None = Field(default=None, ge=0.01)
    off_s: float | None = Field(default=None, ge=0.01)
    bitrates_mbps: tuple[Annotated[float, Field(ge=0.01, le=1000)], ...] = Field(
        default=(0.4, 0.75, 1.5, 2.5, 5, 8, 16), min_length=1, max_length=16
    )
    react: bool = False
    rates: Path | None = None
    scale: float = Field(default=1, ge=0)
    burst_bytes: int | None = Field(default=None, ge=SMALLEST)
    uplink_burst_bytes: int | None = Field(default=None, ge=SMALLEST)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.true_class is not None:
            parse_class(self.true_class)
        if self.file and not (self.file.suffix or len(self.file.parts) > 1 or self.file.exists()):
            raise unknown("traffic or file", self.play, [*APPLICATIONS, *_KEYS])
        of_file = {"react", "rtt_ms", "flows"} if self.react and self.file else set()
        known = {"play", "start_s", "true_class", *_KEYS.get(self.play, of_file)}
        if extra := self.model_dump(exclude_defaults=True).keys() - known:
            takers = [play for play, keys in _KEYS.items() if min(extra) in keys] or ["files"]
            raise ValueError(f"{min(extra)} is only for {' and '.join(takers)}; leave it out")
        if (self.on_s is None) != (self.off_s is None) or (self.on_s and self.megabytes):
            raise ValueError("give on_s and off_s together, and without megabytes")
        if self.every_s and not self.megabytes:
            raise ValueError("every_s needs the transfers' size; give megabytes")
        if self.mbps is None and "mbps" in known:
            raise ValueError(f"{self.play} needs a rate; give mbps")
        if self.rates is None and "rates" in known:
            raise ValueError('rates needs its file, as in rates = "ue.csv"')
        _check_pace(self.mbps or 0, self.packet_bytes)
        return self

    @property
    def file(self) -> Path | None:
        """The file that it plays, if it plays one."""
        return None if self.play in (*APPLICATIONS, *_KEYS) else Path(self.play)

    def open(self, seed: int, clock_s: float | None = 0) -> Source:
        """``clock_s`` is the second at which it starts in its file of rates. None draws one."""
        label = None if self.true_class is None else parse_class(self.true_class)
        if self.mbps is not None:
            rate, uplink = self.mbps * 125_000 / self.packet_bytes, self.direction == "uplink"
            return Stream(self.play, label, rate, self.packet_bytes, uplink, seed)
        if self.rates:
            packets = self._rated(self.rates, seed, clock_s)
            return Reacting(packets.name, label, partial(packets.connections, self.rtt_ms), packets)
        if self.play in _KEYS:
            return Reacting(self.play, EMBB if label is None else label, partial(self._plan, seed))
        if self.file is None:
            return Application(self.play, seed, label)
        from sliceloop.traffic.read import read_trace

        trace = read_trace(self.file)
        trace = trace if label is None else replace(trace, label=label)
        return as_transfers(trace, self.rtt_ms, self.flows) if self.react else trace

    def _rated(self, path: Path, seed: int, clock_s: float | None) -> RatedPackets:
        rates, up = read_rates(path), self.uplink_burst_bytes
        rates = rates._replace(mbps=rates.mbps * self.scale, surge=rates.surge * self.scale)
        shapes = Shape(self.packet_bytes, self.burst_bytes), Shape(min(up or _MTU, _MTU), up)
        for mbps, shape in zip(rates.mbps.max(axis=1), shapes, strict=True):
            _check_pace(mbps, shape.packet_bytes, f"{path}: ")
        if clock_s is None:
            clock_s = np.random.default_rng(seed).choice(rates.edges[:-1])
        return RatedPackets(path.stem, rates, shapes, clock_s, seed)

    def _plan(self, seed: int, seconds: float) -> list[Connection]:
        uplink, rng = self.direction == "uplink", np.random.default_rng
        if self.megabytes:
            starts = np.zeros(self.flows)
            if self.every_s:
                starts = random_times(rng(seed), (self.every_s,), seconds)[1:]
            sizes = np.full(len(starts), self.megabytes * 1e6)
            return in_turns(uplink, self.rtt_ms, starts, sizes, self.flows)
        bitrates, connections = self.bitrates_mbps if self.play == "dash" else (), []
        for flow in range(self.flows):
            times = np.array([0, np.inf])
            if self.on_s and self.off_s:
                times = random_times(rng([seed, flow]), (self.on_s, self.off_s), seconds)[:-1]
            starts, stops = times.reshape(-1, 2).T
            sizes = np.full(len(starts), np.inf)
            connections.append(
                Connection(uplink, self.rtt_ms, starts, sizes, stops, True, bitrates)
            )
        return connections


def _check_pace(mbps: float, packet_bytes: int, where: str = "") -> None:
    if mbps * 125_000 / packet_bytes > _MOST_PACKETS_PER_S:
        raise UserError(
            f"{where}a source sends at most {_MOST_PACKETS_PER_S:,} packets a second; lower its "
            "rate or raise packet_bytes"
        )


@dataclass(frozen=True)
class Stream:
    """Endless packets of one size, as iperf and MGEN send them.

    Attributes:
        name: ``constant`` spaces them evenly from a random phase, and ``poisson`` at random.
        rate: Packets a second.
    """

    name: str
    label: Label | None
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
