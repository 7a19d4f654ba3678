"""One node's PRB controls: slice ratios by CCC and per-UE bounds by RC. Does no I/O."""

import logging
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
from sliceloop.ran.e2.node import Node
from sliceloop.ran.ledger import Ledger, SliceLedger
from sliceloop.ran.ratios import FREE, Via, ue_bounds

log = logging.getLogger(__name__)

#: How long a cap must be exceeded. OCUDU's measurements lag by up to a second or two.
_BREACH_SECONDS = 3.0


class Controls:
    """Turns commands into the requests that a node advertises, and follows what came of them.

    Attributes:
        by_slice: Whether commands become slice ratios.
        by_ue: Whether commands become per-UE bounds.
    """

    def __init__(self, station: str, cell: Cell, plmn: str, via: Via, counts: Counter[str]) -> None:
        self.by_slice = self.by_ue = False
        self._cell, self._via, self._counts = cell, via, counts
        self._node = Node(station)
        self._slices = SliceLedger(station, cell, plmn, counts)
        self._ues = Ledger[int](lambda ue: f"{station}: UE {ue}", counts)
        self._reports: Mapping[int, kpm.UeReport] = {}
        self._homes: list[int] = []
        self._asked: tuple[Split | None, Shares | None] = None, None
        self._capped: tuple[Split | None, Shares | None] = None, None
        self._over_since: dict[str, float] = {}
        self._breaches: dict[str, str] = {}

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
            caps = ue_bounds(self._cell, shares, command.classes.tolist(), self._homes)
            self._ues.want(dict(zip(self._reports, caps, strict=True)))
            self._asked = command.split, shares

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
        by_ue = dict(zip(self._reports, used.tolist(), strict=True))
        caps = [(self._ues.label(ue), cap, by_ue[ue]) for ue, cap in self._ues.confirmed.items()]
        for index, one in enumerate(self._cell.slices):
            if one.snssai and (ratios := self._slices.confirmed.get(one.snssai)):
                total = float(np.nansum(used[np.equal(self._homes, index)]))
                caps.append((self._slices.label(one.snssai), ratios, total))
        margin = 100 / self._cell.rbgs
        over = {name: (cap, share) for name, cap, share in caps if share > cap.high + margin}
        self._over_since = {name: self._over_since.get(name, now) for name in over}
        known, self._breaches = self._breaches, {}
        for name, (cap, share) in over.items():
            if now - self._over_since[name] >= _BREACH_SECONDS:
                self._breaches[name] = f"{name}: {cap} was acknowledged, but it uses {share:.0f}%"
                if name not in known:
                    log.warning("%s", self._breaches[name], extra={"event": "mismatches"})
                    self._counts["mismatches"] += 1

    def in_force(self) -> tuple[Split | None, Shares | None, Status]:
        """What to record. Bounds that the measurements contradict are not in force."""
        if self._breaches:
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
        return (*self.unsettled, *self._breaches.values())


def control_request(instance: int, function: int, header: bytes, message: bytes) -> Message:
    ies = {Ie.CONTROL_HEADER: header, Ie.CONTROL_MESSAGE: message, Ie.ACK_REQUEST: "ack"}
    return request("RICcontrolRequest", instance, function, ies)
