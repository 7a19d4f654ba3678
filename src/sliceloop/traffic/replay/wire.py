"""The datagrams of a replay, and the sockets that carry them.

A packet of the trace is a 9-byte header and then random bytes. A control message is ``PREFIX``
and then a JSON object whose ``say`` is one of:

=========  ========  ==================================================================
hello      UE end    its UE's number, class and trace digest; repeated to compare clocks
welcome    gNB end   its clocks, and a cookie that only the holder of the address can see
refuse     gNB end   why not
start      UE end    the cookie, and the moment to begin on the gNB end's clock
started    gNB end   it will
alive      either    it has had nothing else to send for a while
report     either    it has finished, with its figures
=========  ========  ==================================================================
"""

import json
import select
import socket
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.system.address import parse_address

PREFIX = b"\0sliceloop-replay-2 "

#: A packet's direction, its number among its UE's, and when it left: microseconds, wrapping.
HEADER = struct.Struct("!BII")
UPLINK, DOWNLINK = 1, 2
STAMP_MASK = 2**32 - 1

#: Host and port, and for IPv6 two more numbers.
Address = tuple[Any, ...]
Message = dict[str, Any]

_BUFFER_BYTES = 1 << 23
_SO_TIMESTAMP = 29  # on Linux; Python has no name for it
_TIMEVAL = struct.Struct("ll")


def resolve(text: str) -> Address:
    """Look up ``HOST:PORT``."""
    try:
        return socket.getaddrinfo(*parse_address(text), type=socket.SOCK_DGRAM)[0][4]
    except (socket.gaierror, UnicodeError) as error:
        raise UserError(f"{text}: {error}; check the host's name") from error


def show(address: Address) -> str:
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def open_socket(address: Address) -> socket.socket:
    """A bound UDP socket that never blocks."""
    sock = socket.socket(
        socket.AF_INET6 if ":" in address[0] else socket.AF_INET, socket.SOCK_DGRAM
    )
    try:
        sock.bind(address)
    except OSError as error:
        sock.close()
        raise UserError(
            f"cannot use {show(address)}: {error.strerror}; give a free port on this host"
        ) from error
    sock.setblocking(False)
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        sock.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
    if sys.platform == "linux":
        sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    return sock


def overhead(sock: socket.socket) -> int:
    """The bytes of IP and UDP header on each of a socket's datagrams."""
    return 48 if sock.family == socket.AF_INET6 else 28


def send(sock: socket.socket, payload: bytes, address: Address) -> bool:
    """Whether the kernel took the datagram. A full queue or a link that is down loses it."""
    try:
        sock.sendto(payload, address)
    except OSError:
        return False
    return True


def receive(sock: socket.socket) -> tuple[bytes, Address, float] | None:
    """A waiting datagram, its sender, and when the kernel got it on the monotonic clock."""
    try:
        data, extras, _, sender = sock.recvmsg(65_535, 64)
    except (BlockingIOError, ConnectionError):
        return None
    age = 0.0
    if extras:
        seconds, micros = _TIMEVAL.unpack(extras[0][2])
        age = max(time.time() - seconds - micros / 1e6, 0.0)
    return data, sender, time.monotonic() - age


def encode(say: str, **fields: Any) -> bytes:
    return PREFIX + json.dumps({"say": say, **fields}, separators=(",", ":")).encode()


def decode(data: bytes) -> Message | None:
    """The control message in a datagram, if it is one."""
    if not data.startswith(PREFIX):
        return None
    try:
        message = json.loads(data[len(PREFIX) :])
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "say" in message else None


def messages(
    sockets: Sequence[socket.socket], seconds: float
) -> Iterator[tuple[socket.socket, Message, Address, float]]:
    """The control messages that arrive within ``seconds``, with their senders and times."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        for sock in select.select(sockets, [], [], left)[0]:
            if (datagram := receive(sock)) and (message := decode(datagram[0])):
                yield sock, message, datagram[1], datagram[2]
