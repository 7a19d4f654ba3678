"""What the twin needs of a radio, and the part of it that LTE and NR have in common."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sliceloop.core.arrays import Array, Floats, Ints
from sliceloop.core.cell import Shares, Split
from sliceloop.core.slices import DIRECTIONS
from sliceloop.twin import state
from sliceloop.twin.config import TwinConfig
from sliceloop.twin.queues import flush
from sliceloop.twin.state import Bearers


class Radio(ABC):
    """Both links of a cell. Without ``uplink``, that link has no UEs.

    Attributes:
        tables: What its kernels look up.
        kpis: The names of those that it reports.
        records: The types of each link's ``link``, ``slices`` and ``ues``.
        headers: Bytes that its layers add to each packet.
        queue: The packets and the bytes that a UE's queue holds.
        request_period_ms: The default of that setting.
    """

    tables: Any
    kpis: ClassVar[frozenset[str]]
    records: ClassVar[tuple[np.dtype[np.void], ...]]
    headers: ClassVar[int]
    queue: ClassVar[tuple[int, int]]
    request_period_ms: ClassVar[int]

    def __init__(self, config: TwinConfig, limits: Sequence[int | None], uplink: bool) -> None:
        """``limits`` holds each UE's own queue length, or None."""
        self.cell = config.cell
        packets = [limit or config.queue_packets or self.queue[0] for limit in limits]
        self.down = self._link(config, 0, packets)
        self.up = self._link(config, 1, packets if uplink else [])

    @abstractmethod
    def delays_ms(self, rng: np.random.Generator) -> tuple[int, int]:
        """How long the real base station takes to obey shares, and to move a UE."""

    @abstractmethod
    def divide(self, split: Split | None, shares: Shares) -> Shares:
        """Give the slices these shares, which may stand for a split. Return those in force."""

    @abstractmethod
    def cap(self, index: int, share: float) -> None:
        """Limit one UE's grants to a share of the cell."""

    @abstractmethod
    def set_conditions(self, conditions: Array) -> None:
        """Take each UE's ``CONDITIONS`` for the coming period."""

    @abstractmethod
    def run(self, down: Array, up: Array, start: int, stop: int) -> None:
        """Simulate ticks ``[start, stop)`` with these arrivals."""

    @abstractmethod
    def report(self, kpis: Floats, service: Floats, who: Ints, now_ms: int) -> None:
        """Move the connected UEs' counters into rows that start at zero."""

    def set(self, field: str, index: int, value: int) -> None:
        """Set one UE's field on both links."""
        self.down.ues[field][index] = self.up.ues[field][index : index + 1] = value

    def connect(self, index: int, connected: bool, tick: int) -> None:
        self.set("connected", index, connected)
        for link in self.links:
            if not connected:
                flush(link, index, tick)

    def move(self, index: int, target: int) -> None:
        self.set("slice", index, target)

    def set_home(self, index: int, home: int, tick: int) -> None:
        """From now on, count a UE's service in this slice, with its packets that still wait."""
        for link, direction in zip(self.links, DIRECTIONS, strict=False):
            ue, totals = link.ues[index], link.totals
            if ue["packets"] + ue["held"]:
                if not totals["queued"][home]:
                    totals["counted_to"][home] = max(totals["counted_to"][home], tick)
                totals["queued"][ue["home"]] -= (count := len(waiting(link, index)))
                totals["queued"][home] += count
            late_ticks = self.cell.slices[home].late_ms(direction) * self.cell.slots_per_ms
            ue["home"], ue["late_ticks"] = home, int(late_ticks)

    @property
    def links(self) -> tuple[Bearers, ...]:
        """Those that are simulated."""
        return (self.down, self.up) if len(self.up.ues) else (self.down,)

    def copy(self, uplink: bool) -> Self:
        """A radio that can be run on trial. It records no packets."""
        other, up = copy.copy(self), self.up if uplink else self.up._replace(ues=self.up.ues[:0])
        other.down, other.up = (
            Bearers._make(map(np.copy, link._replace(log=link.log[:0], rings=link.rings[:0])))
            for link in (self.down, up)
        )
        other.down = other.down._replace(rings=_copy_rings(self.down))
        other.up = other.up._replace(rings=_copy_rings(up))
        return other

    def _link(self, config: TwinConfig, uplink: int, packets: Sequence[int]) -> Bearers:
        cell, (link_type, slice_type, ue_type) = config.cell, self.records
        link, ues = np.zeros(1, link_type), np.zeros(len(packets), ue_type)
        link["seed"] = np.random.default_rng(config.seed).integers(2**30, size=2)[uplink]
        link["prbs"], link["per_ms"] = cell.prbs, cell.slots_per_ms
        link["period_ms"], link["epoch_ms"] = cell.period_ms, config.epoch_ms
        link["header"], link["byte_limit"] = self.headers, self.queue[1]
        request_ms = config.request_period_ms or self.request_period_ms
        link["request_period"], ues["limit"] = request_ms * cell.slots_per_ms, packets
        slices = np.zeros(len(cell.slices) if cell.sliced else 1, slice_type)
        slices["priority"] = [one.scheduler_priority for one in cell.slices] if cell.sliced else 0
        totals = np.zeros(len(cell.slices), state.TOTALS)
        promised = np.array([one.has_sla for one in cell.slices])
        totals["row"] = np.where(promised, promised.cumsum() - 1, -1)
        # A ring also holds packets that are partly sent, or wait behind a retransmission.
        longest = max(packets, default=0) + 4096 * (cell.radio != "lte")
        return Bearers(
            link,
            slices,
            ues,
            np.empty((len(packets), 1 << longest.bit_length()), state.PACKET),
            totals,
            np.zeros((promised.sum(), math.ceil(config.end_ms / 1000) + 1), state.SECOND),
            np.empty((0, len(state.LOG_COLUMNS)), np.int32),
            np.empty((0, 2), np.int32),
        )


def waiting(link: Bearers, index: int) -> Array:
    """One UE's packets that are neither delivered nor counted as dropped."""
    packets = link.rings[index, _places(link, index)]
    return np.asarray(packets[packets["tag"] != state.ORPHAN])


def _places(link: Bearers, index: int) -> Ints:
    ue = link.ues[index]
    return np.asarray((ue["head"] + np.arange(ue["held"] + ue["packets"])) % link.rings.shape[1])


def _copy_rings(link: Bearers) -> Array:
    """Only what is in use, since an NR ring is long."""
    rings = np.empty_like(link.rings)
    for index in np.flatnonzero(link.ues["held"] + link.ues["packets"]).tolist():
        places = _places(link, index)
        rings[index, places] = link.rings[index, places]
    return rings
