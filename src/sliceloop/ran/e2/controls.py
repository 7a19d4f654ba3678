"""One node's PRB controls: slice ratios by CCC and per-UE bounds by RC. Does no I/O."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell, Shares, Split
from sliceloop.core.radio import Command, Status
from sliceloop.core.slices import Snssai
from sliceloop.ran.e2 import ccc, kpm, rc
from sliceloop.ran.e2.e2ap import Ie, Message, request
from sliceloop.ran.e2.measurements import DELAY, RLC, VOLUME
from sliceloop.ran.e2.node import Node
from sliceloop.ran.effects import Effects, Use
from sliceloop.ran.ledger import Ledger, SliceLedger
from sliceloop.ran.ratios import FREE, Via, ue_bounds


class Controls:
    """Turns commands into the requests that a node advertises, and follows what came of them.

    Attributes:
        by_slice: Whether commands become slice ratios.
        by_ue: Whether commands become per-UE bounds.
    """

    def __init__(self, station: str, cell: Cell, plmn: str, via: Via, counts: Counter[str]) -> None:
        self.by_slice = self.by_ue = False
        self.cell, self._via = cell, via
        self._node = Node(station)
        self._slices = SliceLedger(station, cell, plmn, counts)
        self._ues = Ledger[int](lambda ue: f"{station}: UE {ue}", counts)
        self._reports: Mapping[int, kpm.UeReport] = {}
        self._homes: list[int] = []
        self._asked: tuple[Split | None, Shares | None] = None, None
        self._capped: tuple[Split | None, Shares | None] = None, None
        self._effects = Effects(counts, 100 / cell.rbgs)

    def offer(self, node: Node) -> None:
        """Use only what the node advertises."""
        self._node, self.by_slice = node, bool(node.ratios) and self._via != "ues"
        unwanted = self._via == "slices" or (self._via == "auto" and self.by_slice)
        self.by_ue = bool(node.quotas) and not unwanted

    def link_lost(self) -> None:
        """A restarted node may give old ids to new UEs, so only those it reports are kept."""
        self._slices.link_lost()
        self._ues.link_lost()
        self._reports = {}

    def see(self, reports: Mapping[int, kpm.UeReport], slices: Ints) -> None:
        """Note the UEs of the observation that the next command will be about."""
        self._reports, self._homes = reports, slices.tolist()
        self._ues.keep(reports)

    def standing(self, command: Command) -> Command:
        """Caps follow UEs and their classes, so a command with no shares repeats the last ones."""
        split, shares = self._asked
        if command.classes is None or command.split or command.shares:
            return command
        return replace(command, split=split, shares=None if split else shares)

    def want(self, shares: Shares, command: Command) -> None:
        if self.by_slice:
            self._slices.want_shares(shares)
        elif not self.by_ue:
            self._slices.withhold("it does not offer this control")
        if command.classes is None:  # a fallback: caps by classes that are out of date do harm
            self._ues.restore(lambda _: FREE)
            self._asked = None, None
        elif self.by_ue and self._reports:
            classes = command.classes.tolist()
            caps = ue_bounds(self.cell, shares, classes, self._homes, self._lending())
            self._ues.want(dict(zip(self._reports, caps, strict=True)))
            self._asked = command.split, shares

    def _lending(self) -> set[int]:
        """The slices with a deadline whose packets wait for under half of it.

        Their minimums are mostly room for bursts, which ratios would lend and caps would waste.
        """
        slices = self.cell.slices
        lending = {i for i, one in enumerate(slices) if one.downlink and one.downlink.delay_ms}
        for home, report in zip(self._homes, self._reports.values(), strict=True):
            delay_ms = report.values.get(DELAY, math.nan) * RLC[DELAY][1]
            idle = report.values.get(VOLUME) == 0
            if home in lending and not (idle or delay_ms < slices[home].late_ms() / 2):
                lending.remove(home)
        return lending

    def restore(self) -> None:
        self._slices.restore(self._slices.resting.__getitem__)
        self._ues.restore(lambda _: FREE)

    def original(self) -> dict[str, Any]:
        """What must be put back, as JSON."""
        return self._slices.original() | {"capped_ues": sorted(self._ues.wanted)}

    def resume(self, original: Mapping[str, Any]) -> None:
        """Take on a killed run's ``original``, whichever controls this run uses."""
        self._slices.resume(original)
        self._ues.inherit(dict.fromkeys(original["capped_ues"], FREE))

    def next_request(self, now: float, instances: Iterator[int]) -> Message | None:
        node, plmn = self._node, self._slices.plmn
        if self._slices.due(now) and node.ratios:
            # All slices go in one request, so the minimums never add up to over 100.
            instance, wanted = next(instances), self._slices.wanted
            self._slices.sent(instance, wanted, now)
            function = min(node.ratios)
            message = ccc.write_ratios(node.ratios[function], plmn, dict(reversed(wanted.items())))
            return control_request(instance, function, ccc.HEADER, message)
        for ue, bounds in self._ues.due(now).items():
            if node.quotas and ue in self._reports:
                self._ues.sent(instance := next(instances), {ue: bounds}, now)
                # The action must name a slice, but OCUDU bounds the UE whichever it names.
                quota = {next(iter(self._slices.snssais), Snssai(1, 1)): bounds}
                parts = rc.write_quota(self._reports[ue].identity, plmn, quota)
                return control_request(instance, min(node.quotas), *parts)
        return None

    def handle(self, message: Message, now: float) -> None:
        by_ccc = message[Ie.FUNCTION] in self._node.ratios
        ledger = self._slices if by_ccc else self._ues
        if message.name == "RICcontrolFailure":
            ledger.refused(message.instance, now, message.cause)
        elif by_ccc and Ie.CONTROL_OUTCOME in message.ies:
            outcome = ccc.read_outcome(message[Ie.CONTROL_OUTCOME])
            self._slices.acknowledged(message.instance, now, outcome)
        else:
            ledger.acknowledged(message.instance, now)

    def audit(self, now: float, used: Floats) -> None:
        """Compare acknowledged maximums with each UE's measured percentage of the PRBs.

        A minimum cannot be checked, because KPM does not tell whether a slice wanted more.
        """
        caps, pairs = self._ues.confirmed, zip(self._reports, used.tolist(), strict=True)
        uses = [Use(self._ues.label(ue), caps.get(ue), percent) for ue, percent in pairs]
        self._effects.see(now, uses + self._slices.uses(np.array(self._homes), used))

    def in_force(self) -> tuple[Split | None, Shares | None, Status]:
        """What to record. Bounds that the measurements contradict are not in force."""
        if self._effects.breaches:
            return None, None, "unconfirmed"
        if not self.by_ue or self.by_slice:
            return self._slices.in_force()
        if settled := bool(self._ues.confirmed) and self._ues.settled:
            self._capped = self._asked
        return *self._capped, "acknowledged" if settled and self._capped[1] else "unconfirmed"

    @property
    def unsettled(self) -> tuple[str, ...]:
        return (*self._slices.pending, *self._ues.pending)

    @property
    def pending(self) -> tuple[str, ...]:
        return (*self.unsettled, *self._effects.breaches.values())


def control_request(instance: int, function: int, header: bytes, message: bytes) -> Message:
    ies = {Ie.CONTROL_HEADER: header, Ie.CONTROL_MESSAGE: message, Ie.ACK_REQUEST: "ack"}
    return request("RICcontrolRequest", instance, function, ies)
