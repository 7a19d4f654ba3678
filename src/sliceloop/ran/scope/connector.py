"""The route through a RIC: the socket that ColO-RAN's connector dials."""

import logging
import selectors
import socket
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass

from sliceloop.ran.scope.controls import Control, Dialect, encode
from sliceloop.ran.scope.reports import Lines, first_of
from sliceloop.system.address import binding

log = logging.getLogger(__name__)

_READ_BYTES = 1 << 16
_MOST_HELD_BYTES = 1 << 24
_MOST_PEERS = 8
_SEND_BUFFER_BYTES = 4096


@dataclass(eq=False)
class _Peer:
    socket: socket.socket
    lines: Lines
    reading: bool = True
    unsent: bytes = b""


class ConnectorRoute:
    """Reads every connection, and sends controls on the one that last brought a new row.

    So a port scan cannot displace the connector, which would never dial again.

    Attributes:
        address: Once open, with the port in use, which matters if 0 was given.
    """

    hints = (
        "check the dialect, and that slicing is enabled",
        "check the dialect, and that ue_imsi_slice.txt lists the UE",
    )

    def __init__(self, address: str, dialect: Dialect | None, counts: Counter[str]) -> None:
        self.address, self._dialect, self._counts = address, dialect, counts
        self.most_moves = 0 if dialect == "stock" else 1
        self._peers: list[_Peer] = []
        self._held: deque[tuple[_Peer, bytes]] = deque()
        self._held_bytes = 0
        self._source: _Peer | None = None
        self._talker: _Peer | None = None

    def open(self) -> None:
        with binding(self.address) as (host, port):
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family)
        self._listener.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        host = f"[{host}]" if ":" in host else host
        self.address = f"{host}:{self._listener.getsockname()[1]}"

    def __str__(self) -> str:
        return f"listening on {self.address}"

    def close(self) -> None:
        for peer in list(self._peers):
            self._drop(peer)
        self._selector.close()
        self._listener.close()

    def gather(self, seconds: float, last: bool = False) -> bool:
        """Empty the sockets into memory, and say whether there was anything.

        A peer that sends fast and closes loses what it has not yet delivered as soon as a
        control reaches it, so reading must not wait for decisions. The ``last`` call may hold more.
        """
        events = self._selector.select(0 if self._held else seconds)
        for key, _ in events:
            if key.data is None:
                self._accept()
            else:
                self._read(key.data, _MOST_HELD_BYTES * (4 if last else 1))
        return bool(events)

    @property
    def descriptor(self) -> int:
        return self._selector.fileno()

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def take(self) -> list[bytes] | None:
        if not self._held:
            return None
        self._source, data = self._held.popleft()
        self._held_bytes -= len(data)
        if not data:
            self._source.lines.close()
        return self._source.lines.feed(data)

    def trust(self) -> bool:
        """The lines last taken held a new row. Say whether they came over a new link."""
        before, self._talker = self._talker, self._source
        changed = before is not self._talker
        if changed and before and before.reading and first_of(self._counts, "changes of sender"):
            log.warning("%s: a second peer sends KPIs; give each cell its own port", self.address)
        return changed

    @property
    def connected(self) -> bool:
        return self._talker in self._peers

    @property
    def reporting(self) -> bool:
        """Whether more rows can come over the link that brought the last."""
        return self._talker is not None and self._talker.reading

    def send(self, control: Control) -> bool:
        peer = self._talker
        if peer is None or not self.connected or self._dialect is None:
            return False
        if self._held_bytes > _MOST_HELD_BYTES // 2:  # the socket may not have been emptied
            return False
        try:
            if peer.unsent:  # finish the message that was begun; this one follows a gap later
                peer.unsent = peer.unsent[peer.socket.send(peer.unsent) :]
                return False
            message = encode(control, self._dialect)
            peer.unsent = message[peer.socket.send(message) :]
        except BlockingIOError:
            if first_of(self._counts, "blocked controls"):
                log.warning("%s: the peer has stopped reading; controls wait", self.address)
            return False
        except OSError:
            self._talker = None
            return False
        return True

    def _accept(self) -> None:
        with suppress(OSError):  # the peer has gone already
            link, address = self._listener.accept()
            link.setblocking(False)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            if len(self._peers) >= _MOST_PEERS:
                others = [peer for peer in self._peers if peer is not self._talker]
                self._drop(min(others, key=lambda peer: peer.reading))
            self._peers.append(peer := _Peer(link, Lines(self._counts)))
            self._selector.register(link, selectors.EVENT_READ, peer)
            self._counts["connections"] += 1
            log.info("%s: connection from %s", self.address, address[0], extra={"event": "link"})

    def _read(self, peer: _Peer, most_bytes: int) -> None:
        while peer.reading and self._held_bytes < most_bytes:
            try:
                data = peer.socket.recv(_READ_BYTES)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            self._held.append((peer, data))
            self._held_bytes += len(data)
            if 0 < len(data) < _READ_BYTES:
                return
            if not data:
                # The socket stays open: a peer that has only shut its own half still listens.
                self._stop_reading(peer)
                log.warning(
                    "%s: the peer disconnected; waiting for it to connect again",
                    self.address,
                    extra={"event": "link"},
                )

    def _stop_reading(self, peer: _Peer) -> None:
        if peer.reading:
            peer.reading = False
            self._selector.unregister(peer.socket)

    def _drop(self, peer: _Peer) -> None:
        self._stop_reading(peer)
        self._peers.remove(peer)
        peer.socket.close()
