"""One E2 node as a plant."""

import itertools
import logging
import math
import queue
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple, Self

from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.ran.e2 import e2ap, measurements
from sliceloop.ran.e2.asn import MalformedError, reading
from sliceloop.ran.e2.controls import Controls
from sliceloop.ran.e2.e2ap import Ie, Message
from sliceloop.ran.e2.node import Node
from sliceloop.ran.e2.sctp import Link
from sliceloop.ran.e2.subscriptions import Reports, Subscriptions
from sliceloop.ran.f1ap.follow import F1apFile
from sliceloop.ran.ledger import ANSWER_SECONDS, Custody
from sliceloop.ran.ratios import Slicing, Via
from sliceloop.ran.rows import Rows

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_MOST_QUEUED, _MOST_QUEUED_SECONDS = 256, 30.0
_MOST_WARNINGS = 3
_IDS_PER_NODE = 10**13  # an AMF UE id has 40 bits


class _Joined(NamedTuple):
    """The node's link and offer have changed. ``afresh`` says that its subscriptions are gone."""

    link: Link | None
    node: Node
    afresh: bool


class _Arrived(NamedTuple):
    time: float
    message: Message


class E2Plant:
    """KPM indications in and PRB controls out, across any number of reconnections.

    An ``E2Endpoint`` makes it and feeds it. Times are those of arrival. Leaving the ``with``
    block restores what was changed and deletes the subscriptions.

    Args:
        index: Of the node in its run. Nodes number their UEs alike, so a UE's id is its
            number plus ``index`` times 10^13.
        address: Where the node dials, for ``sliceloop restore`` to listen.
        control: Claim the node on entry, and not only at the first command.
        f1ap: Tells its UEs' slices.
    """

    def __init__(
        self,
        name: str,
        cell: Cell,
        slicing: Slicing,
        via: Via,
        index: int = 0,
        address: str = "",
        control: bool = False,
        f1ap: F1apFile | None = None,
    ) -> None:
        self.name, self.cell = name, cell
        self.capabilities = Capabilities(frozenset(), split=False, moves=False)
        self.counts: Counter[str] = Counter()
        self._first_id, self._control, self._f1ap = index * _IDS_PER_NODE, control, f1ap
        homes = {ue: i for ue, i in slicing.homes(cell).items() if ue // _IDS_PER_NODE == index}
        self._rows = Rows(name, homes, self.counts)
        self._subscriptions = Subscriptions(name, cell, self.counts)
        self._controls = Controls(name, cell, slicing.plmn, via, self.counts)
        # Separate testbeds often keep the default node id, but they dial different ports.
        key = f"{address.rpartition(':')[2]} {name}"
        self.custody = Custody("e2", key, name, address, self._controls.resume)
        self._events: queue.SimpleQueue[_Joined | _Arrived] = queue.SimpleQueue()
        self._link: Link | None = None
        self._awaited: Message | None = None
        self._give_up_at = 0.0
        self._instances = itertools.cycle(range(1, 0x10000))
        self._stopping = threading.Event()
        self._epoch, self._time = time.time() - time.monotonic(), -math.inf

    def __enter__(self) -> Self:
        if self._control:
            self.custody.take()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        while self._take_event(0):
            pass
        self._subscriptions.end()
        self._controls.restore()
        self.settle()
        self.custody.release(self._controls.unsettled)
        self._rows.close()

    def stop(self) -> None:
        """Make ``observe`` end once it has handed over what has arrived. Any thread may call."""
        self._stopping.set()

    def wait(self, seconds: float) -> bool:
        """Serve the node until ``observe`` would not block, or for about ``seconds``."""
        limit = time.monotonic() + seconds
        while not self._subscriptions.periods:
            if self._stopping.is_set() and self._events.empty():
                self._subscriptions.end()
                break
            self._take_event(min(seconds, _POLL_SECONDS))
            self._subscriptions.check_counters()
            if time.monotonic() > limit:
                return bool(self._subscriptions.periods)
        return True

    def observe(self) -> Observation | None:
        self.wait(math.inf)
        periods = self._subscriptions.periods
        return self._observation(periods.popleft()) if periods else None

    def apply(self, command: Command) -> None:
        """Ask for slice ratios, per-UE bounds or both. No node can move a UE between slices."""
        command = self._controls.standing(command)
        if (shares := command.as_shares(self.cell)) is None:
            return
        shares = self.cell.check_shares(shares)
        self.custody.take()
        self._controls.cell = self.cell  # its SLAs may have changed
        self._controls.want(shares, command)
        if (original := self._controls.original())["ratios"] or original["capped_ues"]:
            self.custody.keep(original)
        if original["ratios"] and not self._controls.by_ue:
            self._rows.note_ratio_command()
        self._request()

    def settle(self) -> None:
        """Wait until every request has been answered, or for a few seconds."""
        self._request()
        limit = time.monotonic() + 2 * ANSWER_SECONDS
        while self._awaited is not None and time.monotonic() < limit:
            self._take_event(_POLL_SECONDS)
            if self._awaited is None:
                self._request()

    def joined(self, link: Link | None, node: Node, afresh: bool) -> None:
        """From the endpoint: the node has set up, reset, changed its offer or lost its link."""
        self._events.put(_Joined(link, node, afresh))

    def arrived(self, message: Message) -> None:
        """From the endpoint: an indication, or the answer to a request."""
        if message.name == "RICindication" and self._stopping.is_set():
            return
        if self._events.qsize() < _MOST_QUEUED:
            self._events.put(_Arrived(time.monotonic(), message))
        else:
            self._drop()

    def complain(self, kind: str, trouble: object) -> None:
        """Count a fault, and warn of the first few of its kind."""
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_WARNINGS:
            log.warning("%s: %s", self.name, trouble)

    def _drop(self) -> None:
        self.complain("dropped messages", "messages come faster than the loop can take them")

    def _take_event(self, timeout: float) -> bool:
        event = None
        with suppress(queue.Empty):
            event = self._events.get(timeout=timeout)
        if isinstance(event, _Joined):
            self._join(*event)
        elif event and time.monotonic() > event.time + _MOST_QUEUED_SECONDS:
            self._drop()
        elif event:
            self._handle(*event)
        if self._events.empty():  # or answers that wait in the queue would count as late
            self._request()
        return event is not None

    def _join(self, link: Link | None, node: Node, afresh: bool) -> None:
        self._link = link
        if afresh:
            self._awaited = None
            self._subscriptions.forget()
            self._controls.link_lost()
        if link is None:
            return
        self._controls.offer(node)
        if node.reports and not self._stopping.is_set():
            self._subscriptions.start(*min(node.reports.items()))
        else:
            self._subscriptions.end()
        self.capabilities = Capabilities(
            measurements.kpis_of(self._subscriptions.names),
            split=self._controls.by_ue or self._controls.by_slice,
            moves=False,
            ue_bounds=self._controls.by_ue,
        )

    def _handle(self, now: float, message: Message) -> None:
        asked = self._awaited and self._awaited[Ie.REQUEST]
        if message.name != "RICindication" and message.ies.get(Ie.REQUEST) == asked:
            self._awaited = None
        try:
            with reading(message.name):
                if message.name in ("RICcontrolAcknowledge", "RICcontrolFailure"):
                    self._controls.handle(message, now)
                elif message.name.startswith(("RICindication", "RICsubscription")):
                    self._subscriptions.handle(message, now)
                elif message.name == "ErrorIndication":
                    self.complain("error indications", f"reports an error ({message.cause})")
                else:
                    self.complain("ignored messages", f"ignored {message.name}")
        except MalformedError as error:
            self.complain("malformed messages", error)

    def _request(self) -> None:
        """Send one request at a time: of two that come together, FlexRIC leaves one unread."""
        now = time.monotonic()
        self._subscriptions.tick(now)
        if self._awaited is not None and now >= self._give_up_at:
            self.complain("unanswered requests", f"did not answer a {self._awaited.name}")
            self._awaited = None
        for source in (self._controls, self._subscriptions):
            if self._link is not None and self._awaited is None:
                self._awaited = source.next_request(now, self._instances)
                if self._awaited is not None:
                    self._give_up_at = now + ANSWER_SECONDS
                    self._link.send(e2ap.encode(self._awaited))

    def _observation(self, period: Reports) -> Observation:
        # Logs count milliseconds, and two rows of one UE must not share one.
        self._time = max(self._epoch + period.time, self._time + 0.002)
        ues = [self._first_id + number for number in period.reports]
        revealed = {self._first_id + number: index for number, index in period.slices.items()}
        revealed |= self._f1ap.slices(self._rows.unnamed(ues), self._time) if self._f1ap else {}
        values = [report.values for report in period.reports.values()]

        def fill(kpis: Floats) -> None:
            measurements.fill_kpis(kpis, self.cell, self._subscriptions.names, values)

        ids, kpis, slices = self._rows.make(ues, self._time, fill, revealed)
        self._controls.see(period.reports, slices)
        self._controls.audit(period.time, measurements.used_percent(kpis, self.cell))
        (split, shares, status), pending = self._controls.in_force(), self._controls.pending
        counters = measurements.counters(self._subscriptions.names, values)
        known: dict[str, Any] = {"pending": pending, "shares": shares, "counters": counters}
        return Observation(self._time, self.cell, ids, kpis, slices, split, status, **known)
