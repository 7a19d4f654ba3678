"""The simulated cell, as a plant."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from sliceloop.core.arrays import Array
from sliceloop.core.cell import Shares, Split
from sliceloop.core.errors import UserError
from sliceloop.core.link import link_tables
from sliceloop.core.radio import Capabilities, Command, Observation, Service
from sliceloop.core.slices import UNKNOWN
from sliceloop.kpi.schema import NAMES
from sliceloop.twin import state
from sliceloop.twin.config import (
    TwinConfig,
    channels_of,
    conditions_of,
    empty_downlink,
)
from sliceloop.twin.counters import set_conditions, take_counters
from sliceloop.twin.delivery import Delivery, SliceService, deliveries
from sliceloop.twin.downlink import LOG_COLUMNS, Downlink, flush, run_downlink, set_masks
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.settings import MAX_SECONDS, MAX_UES
from sliceloop.twin.ue import FIRST_IMSI, Ue, arrivals
from sliceloop.twin.uplink import run_uplink, uplink_state

__all__ = ["MAX_SECONDS", "MAX_UES", "Twin", "TwinConfig", "Ue"]

_SERVICE_WIDTH = len(Service)
_JOIN, _LABEL, _LEAVE = range(3)


class Twin:
    """A cell that schedules every millisecond as SCOPE does, and reports every period.

    With ``planes``, downlink packets pass through their slice's user plane first.
    """

    capabilities = Capabilities(frozenset(NAMES), split=True, moves=True, ue_bounds=True)

    def __init__(
        self, ues: Sequence[Ue], config: TwinConfig | None = None, planes: UserPlanes | None = None
    ) -> None:
        if not 1 <= len(ues) <= MAX_UES:
            raise UserError(f"a cell takes 1 to {MAX_UES} UEs, not {len(ues)}")
        if planes is not None and config is not None and config.record_packets:
            raise UserError("packets cannot be recorded behind a user plane; turn one of them off")
        self.ues, self._planes = tuple(ues), planes
        self.config = config = config or TwinConfig()
        self.cell = cell = config.cell
        self.imsis = [ue.imsi or FIRST_IMSI + index for index, ue in enumerate(ues)]
        self._index = {imsi: index for index, imsi in enumerate(self.imsis)}
        if len(self._index) < len(ues):
            raise UserError("two UEs have the same IMSI; give each its own")
        self._channels = channels_of(ues, config)
        self._link = link_tables(cell)
        self._downlink = empty_downlink(config, self.ues, self.imsis)
        senders = len(ues) if config.uplink else 0
        rings = np.zeros_like(self._downlink.rings[:senders])
        self._uplink = uplink_state(senders, rings, cell.prbs, cell.radio == "lte")
        self._events = self._timetable()
        self._commands: deque[tuple[int, Split | None, Shares | None, Mapping[int, int]]] = deque()
        self._log = np.empty((0, len(LOG_COLUMNS)), np.int32)
        self._packets: list[Array] = []
        self.now_ms = self._count = self._loaded_from = self._loaded_to = 0
        self._end_ms = config.end_ms
        splits = cell.sliced and len(cell.slices) <= cell.rbgs
        self.split: Split = cell.start_split if splits else (cell.rbgs,)
        self._limits = [cell.rbgs] * len(cell.slices)
        self.shares: Shares | None = None
        self._shown: Split | None = None
        self._shares_of = cache(cell.shares_of)
        if not cell.sliced:
            set_masks(self._downlink.cell, self._downlink.slices, self.split)
        elif cell.sharing and config.split is None:
            self._obey(None, cell.configured, {})
        else:
            self._obey(cell.check_split(config.split or cell.start_split), None, {})

    def observe(self) -> Observation | None:
        """Simulate one period and report it."""
        if not self._prepare():
            return None
        stop = self.now_ms + self.cell.period_ms
        while self._commands and self._commands[0][0] < stop:
            due, split, shares, moves = self._commands.popleft()
            self._advance(due)
            self._obey(split, shares, moves)
        self._advance(stop)
        return self._report(self._downlink, self._uplink.ues, self._shown, stop)

    def preview(self, split: Split) -> Observation | None:
        """The next period's downlink under ``split``, changing nothing: for clairvoyant baselines.

        Waiting commands and user planes are left out.
        """
        if not self._prepare():
            return None
        *state, delays = self._downlink
        trial = Downlink._make([*(array.copy() for array in state), np.empty_like(delays)])
        set_masks(trial.cell, trial.slices, split)
        stop = self.now_ms + self.cell.period_ms
        run_downlink(trial, self._link, self._down, self._log[:0], self.now_ms, stop)
        return self._report(trial, self._uplink.ues[:0], split, stop)

    def apply(self, command: Command) -> None:
        """Obey after ``command_delay_ms``. Moves of UEs that the cell lacks are ignored."""
        if not self.cell.sliced:
            return
        cell = self.cell
        shares = None if command.shares is None else cell.check_shares(command.shares)
        split = None if command.split is None else cell.check_split(command.split)
        if shares is not None:
            split, shares = (None, shares) if cell.sharing else (cell.split_of(shares), None)
        if not self._commands and split == self._shown and shares in (None, self.shares):
            split = shares = None
        if not all(0 <= target < len(cell.slices) for target in command.moves.values()):
            raise UserError(f"moves {command.moves} name a slice that the cell lacks")
        if split or shares or command.moves:
            due = self.now_ms + self.config.command_delay_ms
            self._commands.append((due, split, shares, command.moves))

    def limit_slice(self, index: int, most_rbgs: int) -> None:
        """In a cell with sharing, cap what a slice may take beyond its minimum, from now on."""
        self._downlink.slices["max_rbgs"][index] = self._limits[index] = most_rbgs

    def limit_ue(self, imsi: int, most_rbgs: int) -> None:
        """Cap one UE's downlink grants, from now on."""
        self._downlink.ues["max_rbgs"][self._index[imsi]] = most_rbgs

    def deliveries(self) -> dict[str, Delivery]:
        """Downlink service so far, by the name of each UE's home slice."""
        return dict(zip(self.cell.names, deliveries(self._downlink, self.now_ms), strict=True))

    def service(self) -> dict[str, SliceService]:
        """What each slice's UEs have got so far, by its name."""
        seconds = self.now_ms / 1000
        return {name: SliceService(seconds, sent) for name, sent in self.deliveries().items()}

    def take_packets(self) -> Array:
        """Downlink packets sent or dropped since the last call; columns as ``LOG_COLUMNS``."""
        self._drain_log()
        taken, self._packets = np.concatenate(self._packets), []
        return taken

    def _prepare(self) -> bool:
        """Get ready for the next period, if there is one."""
        start = self.now_ms
        if start >= self._end_ms:
            return False
        if start >= self._loaded_to:
            self._load()
        while self._events and self._events[0][0] * 1000 <= start:
            self._handle(*heapq.heappop(self._events)[1:])
        if (period := (start - self._loaded_from) // self.cell.period_ms) in self._changes:
            set_conditions(self._downlink.ues, self._uplink.ues, self._conditions[period])
        return True

    def _report(
        self, downlink: Downlink, uplink: Array, split: Split | None, stop: int
    ) -> Observation:
        kpis, service = np.zeros((self._count, len(NAMES))), np.zeros((self._count, _SERVICE_WIDTH))
        who = np.empty((4, self._count), np.int64)
        take_counters(downlink, uplink, kpis, service, who, stop)
        ues, slices, labels, homes = who
        if not self.cell.sliced:
            slices[:] = UNKNOWN
        return Observation(
            stop / 1000,
            self.cell,
            ues,
            kpis,
            slices,
            split,
            "applied",
            labels,
            service,
            shares=self.shares,
            homes=homes,
        )

    def _advance(self, stop: int) -> None:
        start, self.now_ms = self.now_ms, stop
        if start == stop:
            return
        down = self._down
        if self._planes is not None:
            down = self._planes.forward(self._downlink.cell, self._downlink.ues, down, start, stop)
        run_downlink(self._downlink, self._link, down, self._log, start, stop)
        if self.config.uplink:
            run_uplink(self._uplink, self._downlink.cell, self._link, self._up, start, stop)

    def _load(self) -> None:
        """Read the next window of traffic and CQI."""
        start = self._loaded_from = self.now_ms
        stop = self._loaded_to = self.config.window_end(start)
        self._down, self._up = arrivals(self.ues, start, stop, self.config.uplink)
        for cursor in ("next_downlink", "next_uplink", "next_forwarded"):
            self._downlink.cell[cursor] = 0
        self._conditions = conditions_of(self._channels, self.config, start, stop)
        changed = (self._conditions[1:] != self._conditions[:-1]).any(axis=1)
        self._changes = {0, *(np.flatnonzero(changed) + 1).tolist()}
        if self.config.record_packets:
            self._drain_log()
            fragments = (self._down[:, state.SIZE] // (state.MTU // 2) + 1).sum()
            self._log = np.empty(
                (fragments + self._downlink.rings.size, len(LOG_COLUMNS)), np.int32
            )

    def _drain_log(self) -> None:
        self._packets.append(self._log[: self._downlink.cell["logged"][0]].copy())
        self._downlink.cell["logged"] = 0

    def _obey(self, split: Split | None, shares: Shares | None, moves: Mapping[int, int]) -> None:
        cell, slices = self.cell, self._downlink.slices
        if split is not None:
            self.split = self._shown = split
            self.shares = self._shares_of(split)
            set_masks(self._downlink.cell, slices, split)
        elif shares is not None:
            self.shares, self._shown = shares, None
            least = tuple(int(share.least * cell.rbgs + 1e-6) for share in shares)
            set_masks(self._downlink.cell, slices, least)
        if cell.sharing and self.shares and (split or shares):
            most = [round(share.most * cell.rbgs) for share in self.shares]
            slices["max_rbgs"] = np.minimum(most, self._limits)
            dedicated = [int(one.dedicated_share * cell.rbgs + 1e-6) for one in cell.slices]
            slices["dedicated"] = np.minimum(dedicated, slices["rbgs"])
            widest = np.minimum(slices["max_rbgs"] * cell.rbg_size, cell.prbs)
            slices["prbs"] = np.where(slices["prbs"] > 0, slices["prbs"], widest)
        for imsi, target in moves.items():
            if imsi in self._index:
                self._downlink.ues["slice"][self._index[imsi]] = target

    def _handle(self, event: int, index: int, label: int) -> None:
        ues = self._downlink.ues
        if event == _LABEL:
            home = self.ues[index].home_as(label, self.cell)
            ues["label"][index], ues["home"][index] = label, home
            ues["late_ms"][index] = self.cell.slices[home].late_ms()
        else:
            ues["connected"][index] = event == _JOIN
            self._count = int(ues["connected"].sum())
        if event == _LEAVE:
            flush(self._downlink, self._log, index)
            self._uplink.ues[index : index + 1] = 0

    def _timetable(self) -> list[tuple[float, int, int, int]]:
        events = []
        for index, ue in enumerate(self.ues):
            if not 0 <= ue.join_s < ue.leave_s:
                raise UserError(
                    f"UE {self.imsis[index]} must join at 0 s or later, before it leaves"
                )
            events += [(ue.join_s, _JOIN, index, 0), (ue.leave_s, _LEAVE, index, 0)]
            events += [(time, _LABEL, index, label) for time, label in ue.labels()]
        return sorted(events)
