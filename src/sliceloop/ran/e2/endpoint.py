"""The end of E2 that nodes connect to. It takes a RIC's place."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Self

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.ran.e2 import asn, e2ap, sctp
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.node import Node, answer
from sliceloop.ran.e2.pcap import Capture, CapturedLink
from sliceloop.ran.e2.plant import E2Plant
from sliceloop.ran.e2.sctp import Link, Listener
from sliceloop.ran.f1ap.contexts import Ie
from sliceloop.ran.f1ap.follow import F1apFile
from sliceloop.ran.ratios import NR_CELL, Slicing, Via
from sliceloop.system.originals import Claim

log = logging.getLogger(__name__)

MAX_NODES = 64
_POLL_SECONDS = 0.1
_SETUP_SECONDS = 30.0
_HANDOVER_SECONDS = 1.0
_REDIAL_SECONDS, _REPORT_SECONDS = 15.0, 5.0
_MOST_MALFORMED_IN_A_ROW = 20


class E2Endpoint:
    """Accepts nodes, with a thread for each association and a plant for each node.

    It never sends an Error Indication or a Reset, on which FlexRIC's agent, and so OAI, aborts.

    Args:
        listener: ``HOST:PORT`` for SCTP, or a listener. It is closed on exit, as is ``capture``.
        cell: Every node's carrier and slices, and the period to subscribe to.
        control: Claim each node as it connects, and not only at its first command.
    """

    def __init__(
        self,
        listener: str | Listener,
        cell: Cell = NR_CELL,
        slicing: Slicing | None = None,
        via: Via = "auto",
        capture: Capture | None = None,
        control: bool = False,
    ) -> None:
        self._where, self._capture = listener, capture
        address = listener if isinstance(listener, str) else ""
        self._slicing = slicing or Slicing()
        self._slicing.homes(cell)  # refuses an unknown slice before any node connects
        f1ap = F1apFile(self._slicing.f1ap, Ie.CU_ID, cell) if self._slicing.f1ap else None

        def plant(name: str, index: int) -> E2Plant:
            own = None if index else f1ap  # gNBs number their UEs alike
            return E2Plant(name, cell, self._slicing, via, index, address, control, own)

        self._roster = _Roster(plant)
        self._closing = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Self:
        where = self._where
        self._listener = sctp.SctpListener(where) if isinstance(where, str) else where
        asn.codec()  # nodes give setup little time
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._closing.set()
        self._acceptor.join()
        self._listener.close()
        if self._capture:
            self._capture.close()

    def plants(self) -> Iterator[E2Plant]:
        """Each new node's plant, until ``stop``. A node that comes back keeps its plant."""
        if self._capture:
            self._capture.open()
        return iter(self._roster.new.get, None)

    def stop(self) -> None:
        """End ``plants`` and every plant's observations. Links stay up, for plants to restore."""
        self._roster.stop()

    def _accept(self) -> None:
        threads: list[threading.Thread] = []
        while not self._closing.is_set():
            if (link := self._listener.accept(_POLL_SECONDS)) is None:
                continue
            threads = [thread for thread in threads if thread.is_alive()]
            if len(threads) >= 2 * MAX_NODES:
                link.close()
                continue
            link = CapturedLink(link, self._capture) if self._capture else link
            threads.append(threading.Thread(target=self._serve, args=(link,), daemon=True))
            threads[-1].start()
        for thread in threads:
            thread.join()

    def _serve(self, link: Link) -> None:
        association = _Association(self._roster, link, self._slicing.plmn)
        try:
            while not self._closing.is_set():
                association.step()
        except OSError as error:
            log.warning("lost %s (%s)", association.name, error.strerror or error)
        finally:
            association.close()


def restore(claim: Claim) -> str:
    """Listen where a killed run did until its node dials again, and put back what it changed."""
    assert claim.original
    saved = claim.original
    slicing = Slicing(plmn=saved.value["plmn"])
    with E2Endpoint(saved.address, slicing=slicing) as endpoint:
        deadline = threading.Timer(_REDIAL_SECONDS, endpoint.stop)
        deadline.start()
        plant = next((each for each in endpoint.plants() if each.name == saved.name), None)
        deadline.cancel()
        if plant:
            with plant:
                plant.custody.take(claim)
                # A UE's cap can be lifted only under the identity that a report gives.
                if saved.value["capped_ues"] and plant.wait(_REPORT_SECONDS):
                    plant.observe()
    if claim.original:
        raise UserError(f"it did not dial {saved.address} and acknowledge; try again once it runs")
    return "restored"


class _Roster:
    """Which plant each association feeds."""

    def __init__(self, make: Callable[[str, int], E2Plant]) -> None:
        self.new: queue.SimpleQueue[E2Plant | None] = queue.SimpleQueue()
        self._make, self._stopped = make, False
        self._plants: dict[str, list[E2Plant]] = {}
        self._connected: set[E2Plant] = set()
        self._changed = threading.Condition()

    def claim(self, node: Node) -> E2Plant:
        """The node's plant. Nodes that share an id, as default configurations do, get one each."""
        with self._changed:
            known = self._plants.get(node.name, [])

            def idle() -> E2Plant | None:
                return next((plant for plant in known if plant not in self._connected), None)

            # A node that restarts can be back before its old association is seen to end.
            plant = self._changed.wait_for(idle, _HANDOVER_SECONDS if known else 0)
            if plant is None:
                if self._stopped:
                    raise ConnectionError("the run is over")
                if (count := sum(map(len, self._plants.values()))) >= MAX_NODES:
                    raise ConnectionError(f"no room for {node.name}; the limit is {MAX_NODES}")
                name = f"{node.name}-{len(known) + 1}" if known else node.name
                plant = self._make(name, count)
                self._plants.setdefault(node.name, []).append(plant)
                self.new.put(plant)
            self._connected.add(plant)
            return plant

    def release(self, plant: E2Plant) -> None:
        with self._changed:
            self._connected.discard(plant)
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            for plant in chain.from_iterable(self._plants.values()):
                plant.stop()
            self.new.put(None)


class _Association:
    """Answers the procedures that a node begins, and passes the rest to its plant."""

    def __init__(self, roster: _Roster, link: Link, network: str) -> None:
        self.name = ":".join(map(str, link.peer))
        self._roster, self._link, self._network = roster, link, network
        self._node = Node(self.name)
        self._plant: E2Plant | None = None
        self._set_up_by = time.monotonic() + _SETUP_SECONDS
        self._malformed = 0

    def step(self) -> None:
        """Handle at most one message. Raises ``OSError`` when the association is over."""
        if self._plant is None and time.monotonic() > self._set_up_by:
            raise ConnectionError("it sent no E2 Setup Request")
        if (data := self._link.receive(_POLL_SECONDS)) is None:
            return
        try:
            self._handle(e2ap.decode(data))
            self._malformed = 0
        except MalformedError as error:
            self._malformed += 1
            if self._plant:
                self._plant.complain("malformed messages", error)
            elif self._malformed == 1:
                log.warning("%s: %s", self.name, error)
            if self._malformed >= _MOST_MALFORMED_IN_A_ROW:
                raise ConnectionError("it sends only malformed messages") from error

    def close(self) -> None:
        self._link.close()
        self._leave()

    def _handle(self, message: e2ap.Message) -> None:
        with asn.reading(message.name):
            reply = answer(message, self._network)
            encoded = e2ap.encode(reply) if reply else None
            if message.name == "E2setupRequest":
                self._node = Node.from_setup(message)
            elif message.name == "RICserviceUpdate":
                self._node = self._node.updated(message)
        if message.name == "E2setupRequest":
            self._leave()
            self._plant = self._roster.claim(self._node)
            self._plant.counts["connections"] += 1
            self.name = self._plant.name
            log.info("%s", self._node)
        if self._plant is None:
            raise MalformedError(f"{message.name} came before E2 Setup")
        if encoded is None:
            self._plant.arrived(message)
            return
        self._link.send(encoded)
        if message.name == "E2RemovalRequest":
            raise ConnectionError("it asked to be removed")
        afresh = message.name in ("E2setupRequest", "ResetRequest")
        self._plant.joined(self._link, self._node, afresh)

    def _leave(self) -> None:
        if self._plant:
            self._plant.joined(None, self._node, afresh=True)
            self._roster.release(self._plant)
            self._plant = None
