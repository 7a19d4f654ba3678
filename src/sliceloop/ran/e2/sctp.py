"""Whole messages over the kernel's SCTP."""

import errno
import logging
import select
import socket
import struct
from contextlib import suppress
from typing import Protocol

from sliceloop.core.errors import UserError
from sliceloop.system.address import binding

log = logging.getLogger(__name__)

PORT = 36421

#: An indication takes about 80 bytes per UE.
MAX_BYTES = 256 << 10

_SCTP, _NODELAY, _SNDINFO = 132, 3, 2  # from linux/sctp.h
_E2AP_PPID = struct.pack("=HH", 0, 0) + (70).to_bytes(4) + bytes(8)  # a struct sctp_sndinfo
_STALL_SECONDS = 5.0

Address = tuple[str, int]


class Link(Protocol):
    """An association. One thread may receive while others send."""

    local: Address
    peer: Address

    def receive(self, timeout: float) -> bytes | None:
        """The next message, or None if there is none yet. One that is too long is cut to
        ``MAX_BYTES + 1``. Raises ``OSError`` once the association has ended."""

    def send(self, message: bytes) -> None:
        """Send a message. If that fails the association ends, as ``receive`` will report."""

    def close(self) -> None: ...


class Listener(Protocol):
    def accept(self, timeout: float) -> Link | None: ...

    def close(self) -> None: ...


class SctpLink:
    """A ``Link`` over a connected socket. It takes any payload protocol id and sends E2AP's."""

    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(_STALL_SECONDS)
        connected.setsockopt(_SCTP, _NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MAX_BYTES)  # a message must fit
        self.local, self.peer = connected.getsockname()[:2], connected.getpeername()[:2]
        self._socket, self._partial = connected, bytearray()

    def receive(self, timeout: float) -> bytes | None:
        while _readable(self._socket, timeout):
            part, _, flags, _ = self._socket.recvmsg(1 << 16)
            if not part:
                raise ConnectionError("closed by the peer")
            self._partial += part[: MAX_BYTES + 1 - len(self._partial)]
            if flags & socket.MSG_EOR:
                message, self._partial = bytes(self._partial), bytearray()
                return message
        return None

    def send(self, message: bytes) -> None:
        try:
            self._socket.sendmsg([message], [(_SCTP, _SNDINFO, _E2AP_PPID)])
        except OSError:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class SctpListener:
    """A ``Listener`` on ``HOST:PORT``. ``port`` is the one in use, which matters if 0 was given."""

    def __init__(self, address: str) -> None:
        with binding(address) as (host, port):
            self._socket, resolved = _open(host, port)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(resolved)
            self._socket.listen()
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        log.info("waiting for E2 nodes on %s, SCTP port %d", host, self.port)

    def accept(self, timeout: float) -> Link | None:
        with suppress(OSError):  # the node gave up while it waited
            if _readable(self._socket, timeout):
                return SctpLink(self._socket.accept()[0])
        return None

    def close(self) -> None:
        self._socket.close()


def dial(host: str, port: int) -> Link:
    """Connect, or raise ``OSError``."""
    opened, address = _open(host, port)
    opened.settimeout(_STALL_SECONDS)
    try:
        opened.connect(address)
        return SctpLink(opened)
    except OSError:
        opened.close()
        raise


def require_sctp() -> None:
    """Raise a ``UserError`` with the fix if this kernel has no SCTP."""
    try:
        socket.socket(socket.AF_INET, socket.SOCK_STREAM, _SCTP).close()
    except OSError as error:
        if error.errno not in (errno.EPROTONOSUPPORT, errno.ESOCKTNOSUPPORT, errno.EPROTOTYPE):
            raise
        raise UserError(
            "this kernel has no SCTP, which E2 needs; on Linux run 'sudo modprobe sctp' (on the "
            "host, if this is a container), or use 'sliceloop xapp ocudu', which needs none"
        ) from None


def _open(host: str, port: int) -> tuple[socket.socket, Address]:
    require_sctp()
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    return socket.socket(family, socket.SOCK_STREAM, _SCTP), (str(address[0]), port)


def _readable(opened: socket.socket, timeout: float) -> bool:
    poll = select.poll()
    poll.register(opened, select.POLLIN)
    return bool(poll.poll(timeout * 1000))
