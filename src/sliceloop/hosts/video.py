"""Plays a video load over real sockets: pushed as UDP, or pulled over HTTP."""

import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

from sliceloop.core.errors import UserError
from sliceloop.system.signals import Stop

PACKET_BYTES = 1400
_UDP_PAYLOAD = PACKET_BYTES - 28
_UDP_SEGMENT = 103  # linux/udp.h: the kernel cuts one large send into packets
_MOST_SEGMENTS = 44
_TICK_S = 0.002
#: After a hold-up, at most this much traffic is made up at once.
_CATCH_UP_S = 0.01


class VideoStream(Protocol):
    def move(self, size: int) -> int:
        """Carry up to ``size`` bytes without blocking, and return how many were carried."""

    def close(self) -> None: ...


class UdpStream:
    """Sends 1,400-byte packets at a constant rate, whatever becomes of them."""

    def __init__(self, host: str, port: int, interface: str | None = None) -> None:
        family, self._address = _resolve(host, port)
        self._socket = _bound(family, socket.SOCK_DGRAM, interface)
        self._socket.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, _UDP_PAYLOAD)
        self._zeros = memoryview(bytes(_UDP_PAYLOAD * _MOST_SEGMENTS))

    def move(self, size: int) -> int:
        packets, sent = size // PACKET_BYTES, 0
        with suppress(BlockingIOError):
            while batch := min(packets - sent, _MOST_SEGMENTS):
                self._socket.sendto(self._zeros[: batch * _UDP_PAYLOAD], self._address)
                sent += batch
        return sent * PACKET_BYTES

    def close(self) -> None:
        self._socket.close()


class HttpStream:
    """Downloads one file again and again, reading no faster than it is asked to."""

    def __init__(self, url: str, interface: str | None = None) -> None:
        parts = urlsplit(url)
        if parts.scheme != "http" or not parts.hostname or not url.isascii() or " " in url:
            raise UserError(f"{url}: give a plain http://HOST[:PORT]/FILE address")
        self._url, self._interface = url, interface
        self._family, self._address = _resolve(parts.hostname, parts.port or 80)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._request = f"GET {target} HTTP/1.0\r\nHost: {parts.netloc}\r\n\r\n".encode()
        self._buffer = bytearray(1 << 20)
        self._unsent, self._answered = b"", False
        self._connect()

    def move(self, size: int) -> int:
        if size < PACKET_BYTES:
            return 0
        try:
            if self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
            count = self._socket.recv_into(self._buffer, min(size, len(self._buffer)))
        except BlockingIOError:
            return 0
        except OSError as error:
            raise UserError(f"{self._url}: {error.strerror}; is its server up?") from error
        if not self._answered:
            self._answered = True
            if self._buffer[:count].split(b" ", 2)[1:2] != [b"200"]:
                raise UserError(f"{self._url}: the server did not send it; check the file's name")
        if not count:
            self.close()
            self._connect()
        return count

    def close(self) -> None:
        self._socket.close()

    def _connect(self) -> None:
        self._socket = _bound(self._family, socket.SOCK_STREAM, self._interface)
        self._socket.connect_ex(self._address)
        self._unsent, self._answered = self._request, False


def play(streams: Sequence[VideoStream], rates: Iterable[float], stop: Stop) -> Iterator[float]:
    """Offer each of ``rates`` for a second, in Mbps shared equally, and yield the Mbps carried."""
    owed = [0.0] * len(streams)
    last = end = time.monotonic()
    for mbps in rates:
        end += 1
        per_second, carried = mbps * 1e6 / 8 / len(streams), 0
        most = max(per_second * _CATCH_UP_S, 2 * PACKET_BYTES)
        while (now := time.monotonic()) < end:
            for index, stream in enumerate(streams):
                due = min(owed[index] + per_second * (now - last), most)
                moved = stream.move(int(due))
                owed[index], carried = due - moved, carried + moved
            last = now
            if stop.asked:
                return
            time.sleep(_TICK_S)
        yield carried * 8e-6


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port)[0]
    except socket.gaierror as error:
        raise UserError(f"{host}: {error.strerror}; give an address") from error
    return family, (str(address[0]), port)


def _bound(family: int, kind: int, interface: str | None) -> socket.socket:
    opened = socket.socket(family, kind)
    opened.setblocking(False)
    if interface is not None:
        try:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        except OSError as error:
            opened.close()
            raise UserError(f"{interface}: {error.strerror}; see `ip link`") from error
    return opened
