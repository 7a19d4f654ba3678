"""Demand that a file gives as rates over time, as ``twin fit`` finds it in a log."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.traffic.stress import SMALLEST
from sliceloop.traffic.trace import Trace
from sliceloop.traffic.transfers import Connection

TITLE = "# sliceloop rates 1"
#: A file's columns for the downlink and the uplink.
MBPS, TCP = ("downlink_mbps", "uplink_mbps"), ("downlink_tcp", "uplink_tcp")
SURGE = "surge_bytes"

_BLOCK_S = 10
_CLOCK_S = 1e-6  # keeps a packet inside its row when times are added up


class Rates(NamedTuple):
    """A file's rows, which start over when they end.

    Attributes:
        edges: The second at which each row begins, and last the one at which the file ends.
        mbps: IP rates, by link and row.
        tcp: By link and row, whether an endless TCP transfer runs in place of that rate.
        surge: The part of each row's downlink bytes that comes all at once.
    """

    edges: Floats
    mbps: Floats
    tcp: Bools
    surge: Floats

    def between(self, start: float, stop: float) -> tuple[Floats, Ints]:
        """The edges of the rows in a span of time, cut to it, and those rows' indices."""
        length, found = self.edges[-1], []
        for lap in range(int(start // length), math.ceil(stop / length)):
            first, last = self.edges.searchsorted(np.array([start, stop]) - lap * length)
            found.append(lap * length + self.edges[first:last])
        edges = np.unique(np.concatenate([[start, stop], *found]).round(6))
        middles = (edges[:-1] + edges[1:]) / 2
        return edges, self.edges.searchsorted(middles % length, "right") - 1


class Shape(NamedTuple):
    """One link's packets: evenly spaced, or in bursts of a mean size at random times."""

    packet_bytes: int
    burst_bytes: int | None


@dataclass(frozen=True, eq=False)
class RatedPackets:
    """Each row's bytes as packets. The seed moves them within their row, and nothing else.

    Attributes:
        shapes: For the downlink and the uplink.
        skip_s: The second of the file at which it starts.
    """

    name: str
    rates: Rates
    shapes: tuple[Shape, Shape]
    skip_s: float
    seed: int
    label = None

    def window(self, start: float, seconds: float) -> Trace:
        start += self.skip_s
        first = int(start // _BLOCK_S)
        blocks = range(first, max(math.ceil((start + seconds) / _BLOCK_S), first + 1))
        parts = [part for block in blocks for part in self._block(block)]
        times, sizes, uplink = map(np.concatenate, zip(*parts, strict=True))
        kept = np.flatnonzero((start <= times) & (times < start + seconds))
        kept = kept[times[kept].argsort(kind="stable")]
        return Trace(times[kept] - start, sizes[kept], uplink[kept], self.name)

    def connections(self, rtt_ms: int, seconds: float) -> list[Connection]:
        found = []
        for link in np.flatnonzero(self.rates.tcp.any(axis=1)):
            edges, rows = self.rates.between(self.skip_s, self.skip_s + seconds)
            turns = edges[np.diff(self.rates.tcp[link, rows], prepend=False, append=False)]
            starts, stops = (turns - self.skip_s).clip(0).reshape(-1, 2).T
            sizes = np.full(len(starts), np.inf)
            found.append(Connection(bool(link), rtt_ms, starts, sizes, stops))
        return found

    def _block(self, block: int) -> Iterator[tuple[Floats, Ints, Bools]]:
        """Each block of time has its own draws, so windows may be read in any order and size."""
        rates, rng = self.rates, np.random.default_rng([self.seed, block])
        edges, rows = rates.between(block * _BLOCK_S, (block + 1) * _BLOCK_S)
        lengths, phase = np.diff(edges), np.random.default_rng(self.seed).random()
        down, up = rates.mbps[:, rows] * ~rates.tcp[:, rows] * lengths * 125_000
        surge = np.minimum(rates.surge[rows], down)
        at_once = self.shapes[0].packet_bytes, math.inf
        streams = (down - surge, *self.shapes[0]), (surge, *at_once), (up, *self.shapes[1])
        for amounts, packet, burst in streams:
            # A row with less than the smallest packet sends one by chance.
            counts = np.ceil(amounts / packet - 1e-6) * (amounts > SMALLEST * rng.random(len(rows)))
            row = np.repeat(np.arange(len(rows)), counts.astype(np.int64))
            number = np.arange(len(row)) - (counts.cumsum() - counts)[row]
            each = (amounts / np.maximum(counts, 1))[row]
            sizes = np.rint(each * (number + 1)) - np.rint(each * number)
            if burst is None:
                places = (number + phase) / counts[row]
            else:
                leads = (number == 0) | (rng.random(len(row)) < packet / burst)
                places = rng.random(np.count_nonzero(leads))[leads.cumsum() - 1]
            times = edges[row] + _CLOCK_S + places * (lengths[row] - 2 * _CLOCK_S)
            yield times, sizes.clip(SMALLEST).astype(np.int64), np.full(len(row), amounts is up)


def read_rates(path: Path) -> Rates:
    """Read ``time_s`` and a rate for either link or both. The last row lasts as the one before."""
    if not path.is_file():
        raise UserError(f"{path}: no such file; keep a fitted scenario's folder beside it")
    return _read(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=512)
def _read(path: Path, modified: int) -> Rates:
    from sliceloop.files.tables import Column, read_own_table

    names = (*MBPS, SURGE, *TCP)
    table = read_own_table(path, TITLE, [Column("time_s", required=True), *map(Column, names)])
    if len(table) < 2 or not any(name in table for name in MBPS):
        raise UserError(f"{path}: holds no rates; give two rows or more of {' or '.join(MBPS)}")
    times = table.numbers("time_s")
    values = np.array([table.numbers(name) if name in table else 0 * times for name in names])
    mbps, surge, tcp = values[:2], values[2], values[3:]
    wrong = (np.diff(times, prepend=-np.inf) < 1e-3 - 1e-6) | (values < 0).any(axis=0)
    if (wrong := wrong | ~np.isin(tcp, (0, 1)).all(axis=0)).any():
        raise UserError(
            f"{path}: line {table.lines[wrong.argmax()]} needs a time_s that rises by 1 ms or "
            "more, rates from 0 up, and 0 or 1 for tcp"
        )
    return Rates(np.append(times, 2 * times[-1] - times[-2]) - times[0], mbps, tcp > 0, surge)
