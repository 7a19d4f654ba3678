"""The simulated cell, as a plant."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import count

import numpy as np

from sliceloop.core.arrays import Array
from sliceloop.core.cell import Shares, Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Command, Observation, Service
from sliceloop.core.slices import UNKNOWN, Share
from sliceloop.kpi.schema import NAMES
from sliceloop.twin.channel import make_channel
from sliceloop.twin.config import TwinConfig
from sliceloop.twin.delivery import Delivery, SliceService
from sliceloop.twin.flows import Flows
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.interference import interfere
from sliceloop.twin.lte.radio import LteRadio
from sliceloop.twin.nr.radio import NrRadio
from sliceloop.twin.queues import MTU
from sliceloop.twin.radio import Radio
from sliceloop.twin.service import slice_service
from sliceloop.twin.settings import MAX_SECONDS, MAX_UES
from sliceloop.twin.state import LOG_COLUMNS, SIZE, Bearers
from sliceloop.twin.ue import FIRST_IMSI, Ue, arrivals

__all__ = ["LOG_COLUMNS", "MAX_SECONDS", "MAX_UES", "Twin", "TwinConfig", "Ue"]

_SERVICE_WIDTH = len(Service)
_JOIN, _LABEL, _LEAVE = range(3)


class Twin:
    """A cell that schedules every slot, as SCOPE does on LTE and OCUDU on NR.

    With ``planes``, packets pass through their slice's user plane first.

    Attributes:
        split: The last split that it obeyed, or else the cell's ``start_split``.
        shares: Those in force, or None on a cell with no slicing.
    """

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
        self._channels = [
            own if callable(own) else make_channel(own, config.seed, index)
            for index, own in enumerate(ue.channel or config.channel for ue in ues)
        ]
        self.now_ms = self._count = self._loaded_from = self._loaded_to = 0
        self._end_ms, self._per_ms = config.end_ms, cell.slots_per_ms
        self._events = self._timetable()
        self._packets: list[Array] = []

        connections = [
            (index, one)
            for index, ue in enumerate(ues)
            for one in ue.connections(cell.period_s, self._end_ms / 1000)
        ]
        uplink = config.uplink or bool(connections) or any(one.uplink for one in cell.slices)
        kind = LteRadio if cell.radio == "lte" else NrRadio
        self._radio: Radio = kind(config, [ue.queue_packets for ue in ues], uplink)
        self._flows = Flows(connections, self._radio) if connections else None
        self.capabilities = Capabilities(kind.kpis, split=True, moves=True, ue_bounds=True)
        self._radio.down.ues["imsi"] = self.imsis
        for link in self._radio.links:
            link.ues["slice"] = [ue.first_slice(cell) * cell.sliced for ue in ues]

        self._commands: list[tuple[int, int, Callable[[], None]]] = []
        self._numbers, self._shares_of = count(), cache(cell.shares_of)
        self._delays = (config.command_delay_ms or 0,) * 2
        if config.command_delay_ms is None:
            self._delays = self._radio.delays_ms(np.random.default_rng([config.seed, 3]))
        splits = cell.sliced and len(cell.slices) <= cell.rbgs
        self.split: Split = cell.start_split if splits else (cell.rbgs,)
        self.shares: Shares | None = None
        self._shown: Split | None = None
        self._asked: Split | Shares = cell.configured
        if cell.sliced and cell.sharing and config.split is None:
            self._divide(None, cell.configured)
        elif cell.sliced:
            self._asked = split = cell.check_split(config.split or cell.start_split)
            self._divide(split, self._shares_of(split))

    def __repr__(self) -> str:
        return f"Twin({len(self.ues)} UEs, {self.cell.radio}, at {self.now_ms / 1000:g} s)"

    @property
    def links(self) -> tuple[Bearers, ...]:
        """The running state of each link that is simulated, to be read and never changed."""
        return self._radio.links

    def observe(self) -> Observation | None:
        """Simulate one period and report it."""
        if not self._prepare():
            return None
        stop = self.now_ms + self.cell.period_ms
        while self._commands and self._commands[0][0] < stop:
            due, _, obey = heapq.heappop(self._commands)
            self._advance(due)
            obey()
        self._advance(stop)
        return self._report(self._radio, self._shown, self.shares, stop)

    def preview(self, split: Split) -> Observation | None:
        """The next period's downlink under ``split``, changing nothing: for clairvoyant baselines.

        Waiting commands and user planes are left out.
        """
        if not self._prepare():
            return None
        trial, stop = self._radio.copy(bool(self._flows)), self.now_ms + self.cell.period_ms
        shares = trial.divide(split, self._shares_of(split))
        self._run(trial, self._flows and self._flows.copy(), None, self.now_ms, stop)
        return self._report(trial, split, shares, stop)

    def apply(self, command: Command) -> None:
        """Obey after ``command_delay_ms``. Moves of UEs that the cell lacks are ignored."""
        cell = self.cell
        if not cell.sliced:
            return
        if command.shares is not None and cell.sharing:
            self._ask(None, self._checked(command.shares))
        elif (split := command.as_split(cell)) is not None:
            split = cell.check_split(split)
            self._ask(split, self._shares_of(split))
        if command.moves:
            if not all(0 <= target < len(cell.slices) for target in command.moves.values()):
                raise UserError(f"moves {command.moves} name a slice that the cell lacks")
            self._after(self._delays[1], partial(self._move, dict(command.moves)))

    def cap_ue(self, imsi: int, share: float) -> None:
        """From now on, limit each of one UE's grants to a share of the cell. On NR, both links'."""
        self._radio.cap(self._index[imsi], min(max(share, 0), 1))

    def service(self) -> dict[str, SliceService]:
        """What each slice's UEs have got so far, by its name."""
        now, homes = self.now_ms * self._per_ms, range(len(self.cell.slices))
        found = [slice_service(self._radio, home, now) for home in homes]
        if flows := self._flows:
            leaves = np.array([ue.leave_s for ue in self.ues]) * 1000 * self._per_ms
            ues = self._radio.down.ues["home"], np.minimum(leaves, now).astype(np.int64)
            found = [flows.add_results(found[home], home, *ues) for home in homes]
        return dict(zip(self.cell.names, found, strict=True))

    def deliveries(self) -> dict[str, Delivery]:
        """Downlink service so far, by the name of each UE's home slice."""
        return {name: service.downlink for name, service in self.service().items()}

    def take_packets(self) -> Array:
        """Downlink packets sent or dropped since the last call; columns as ``LOG_COLUMNS``.

        Delays are rounded up to whole milliseconds.
        """
        self._drain_log()
        taken, self._packets = np.concatenate(self._packets), []
        taken[:, 1] //= self._per_ms
        taken[:, 3] = np.where(taken[:, 3] < 0, -1, -(-taken[:, 3] // self._per_ms))
        return taken

    def _checked(self, shares: Shares) -> Shares:
        """OCUDU takes minimums that add up to more than the cell."""
        if self.cell.radio == "lte" or (total := sum(least for least, _ in shares)) <= 1:
            return self.cell.check_shares(shares)
        self.cell.check_shares([(least / total, most) for least, most in shares])
        return tuple(Share(min(least, most), most) for least, most in shares)

    def _ask(self, split: Split | None, shares: Shares) -> None:
        if (split or shares) != self._asked:
            self._asked = split or shares
            self._after(self._delays[0], partial(self._divide, split, shares))

    def _after(self, delay_ms: int, obey: Callable[[], None]) -> None:
        heapq.heappush(self._commands, (self.now_ms + delay_ms, next(self._numbers), obey))

    def _divide(self, split: Split | None, shares: Shares) -> None:
        self.split, self._shown = split or self.split, split
        self.shares = self._radio.divide(split, shares)

    def _move(self, moves: Mapping[int, int]) -> None:
        for imsi, target in moves.items():
            if imsi in self._index:
                self._radio.move(self._index[imsi], target)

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
            self._radio.set_conditions(self._conditions[period])
        return True

    def _advance(self, stop_ms: int) -> None:
        start_ms, self.now_ms = self.now_ms, stop_ms
        if start_ms < stop_ms:
            self._run(self._radio, self._flows, self._planes, start_ms, stop_ms)

    def _run(
        self, radio: Radio, flows: Flows | None, planes: UserPlanes | None, start: int, stop: int
    ) -> None:
        start, stop = start * self._per_ms, stop * self._per_ms
        if flows:
            flows.run(radio, planes, start, stop)
        elif planes:
            down, up = planes.forward((radio.down, radio.up), (self._down, self._up), start, stop)
            radio.run(down, up, start, stop)
        else:
            radio.run(self._down, self._up, start, stop)

    def _report(
        self, radio: Radio, split: Split | None, shares: Shares | None, stop: int
    ) -> Observation:
        kpis, service = np.zeros((self._count, len(NAMES))), np.zeros((self._count, _SERVICE_WIDTH))
        who = np.empty((4, self._count), np.int64)
        radio.report(kpis, service, who, stop)
        ues, slices, labels, homes = who[0], who[1], who[2], who[3]
        if not self.cell.sliced:
            slices[:] = UNKNOWN
        time, cell = stop / 1000, self.cell
        return Observation(
            time, cell, ues, kpis, slices, split, "applied", labels, service, (), shares, homes
        )

    def _load(self) -> None:
        """Read the next window of traffic and CQI."""
        config, radio = self.config, self._radio
        start = self._loaded_from = self.now_ms
        stop = self._loaded_to = config.window_end(start)
        self._down, self._up = arrivals(self.ues, start, stop, self._per_ms, len(radio.links) > 1)
        for link in radio.links:
            link.link["next"] = link.link["next_forwarded"] = 0
        if self._flows:
            self._flows.load(self._down, self._up)
        times = np.arange(start, stop, self.cell.period_ms) / 1000
        cqi = np.column_stack([channel(times) for channel in self._channels]).astype(float)
        self._conditions = interfere(
            config.interferers, self.cell, times, cqi, config.uplink_sinr_db
        )
        changed = (self._conditions[1:] != self._conditions[:-1]).any(axis=1)
        self._changes = {0, *(np.flatnonzero(changed) + 1).tolist()}
        if config.record_packets:
            self._drain_log()
            rows = (self._down[:, SIZE] // (MTU // 2) + 1).sum() + radio.down.link["queued"][0]
            if self._flows:  # a PRB carries under one segment a millisecond, or a few answers
                rows += self._flows.tokens + 2 * self.cell.prbs * (stop - start)
            radio.down = radio.down._replace(log=np.empty((rows, len(LOG_COLUMNS)), np.int32))

    def _drain_log(self) -> None:
        down = self._radio.down
        self._packets.append(down.log[: down.link["logged"][0]].copy())
        down.link["logged"] = 0

    def _handle(self, event: int, index: int, label: int) -> None:
        radio, tick = self._radio, self.now_ms * self._per_ms
        if event == _LABEL:
            radio.down.ues["label"][index] = label
            radio.set_home(index, self.ues[index].home_as(label, self.cell), tick)
        else:
            radio.connect(index, event == _JOIN, tick)
            self._count += 1 if event == _JOIN else -1

    def _timetable(self) -> list[tuple[float, int, int, int]]:
        events = []
        for index, ue in enumerate(self.ues):
            if not 0 <= ue.join_s < ue.leave_s:
                raise UserError(
                    f"UE {self.imsis[index]} must join at 0 s or later, before it leaves"
                )
            if ue.queue_packets is not None:
                self.config.changed(queue_packets=ue.queue_packets)  # which checks it
            events += [(ue.join_s, _JOIN, index, 0), (ue.leave_s, _LEAVE, index, 0)]
            events += [(time, _LABEL, index, label) for time, label in ue.labels(self.cell)]
        return sorted(events)
