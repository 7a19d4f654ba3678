"""Plays a video load over real sockets: pushed as UDP, or pulled over HTTP."""

import socket
import struct
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol
from urllib.parse import urlsplit

import numpy as np

from sliceloop.core.arrays import Floats, ratio
from sliceloop.core.errors import UserError
from sliceloop.system.signals import Stop

PACKET_BYTES = 1400
_UDP_PAYLOAD = PACKET_BYTES - 28
_UDP_SEGMENT = 103  # linux/udp.h: the kernel cuts one large send into packets
_SO_ATTACH_FILTER, _SO_TIMESTAMPNS = 26, 35  # asm-generic/socket.h
_MOST_SEGMENTS = 44
#: A prime, so that timed packets take every place in a batch.
_TIMED_EVERY = 23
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
        self._packets = memoryview(bytearray(_UDP_PAYLOAD * _MOST_SEGMENTS))

    def move(self, size: int) -> int:
        packets, sent = size // PACKET_BYTES, 0
        with suppress(BlockingIOError):
            while batch := min(packets - sent, _MOST_SEGMENTS):
                self._send(batch)
                sent += batch
        return sent * PACKET_BYTES

    def close(self) -> None:
        self._socket.close()

    def _send(self, packets: int) -> None:
        self._socket.sendto(self._packets[: packets * _UDP_PAYLOAD], self._address)


class TimedStream(UdpStream):
    """Times a sample of its packets, from sending to the kernel's receipt at ``far_end``.

    The kernel drops the other packets there, since reading all would cost as much as forwarding.

    Args:
        header: What each packet's payload starts with.
        added: How many bytes longer that payload is at the far end.
    """

    def __init__(
        self,
        address: tuple[str, int],
        interface: str | None,
        far_end: socket.socket,
        header: bytes = b"",
        added: int = 0,
    ) -> None:
        super().__init__(*address, interface)
        self._packets[:] = header.ljust(_UDP_PAYLOAD, b"\0") * _MOST_SEGMENTS
        self._far_end, self._count = far_end, 0
        #: For each timed packet, its delay in ns, or minus its time of sending until it has come.
        self._times = array("q")
        # Classic BPF: load the last word, which follows a UDP header, and drop the packet if 0.
        last_word = 8 + _UDP_PAYLOAD + added - 4
        steps = [(0x20, 0, 0, last_word), (0x15, 0, 1, 0), (6, 0, 0, 0), (6, 0, 0, 0xFFFF)]
        code = array("B", b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), code.buffer_info()[0])
        far_end.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
        far_end.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        far_end.setblocking(False)

    def send_from(self, host: str) -> None:
        self._socket.bind((host, 0))

    def take_delays(self) -> Floats:
        """Each timed packet's delay in ms since the last call, infinite if it has not come."""
        self._receive()
        times, self._times = np.array(self._times), array("q")
        return np.where(times < 0, np.inf, times / 1e6)

    def _send(self, packets: int) -> None:
        self._receive()
        places = range(-(self._count + 1) % _TIMED_EVERY, packets, _TIMED_EVERY)
        ends = [(place + 1) * _UDP_PAYLOAD for place in places]
        for number, end in enumerate(ends, self._count // _TIMED_EVERY + 1):
            self._packets[end - 4 : end] = number.to_bytes(4)
        now = time.time_ns()
        try:
            super()._send(packets)
        finally:
            for end in ends:
                self._packets[end - 4 : end] = bytes(4)
        self._count += packets
        self._times.extend([-now] * len(ends))

    def _receive(self) -> None:
        with suppress(BlockingIOError):
            while True:
                packet, ((_, _, stamp),), *_ = self._far_end.recvmsg(2048, 64)
                seconds, nanoseconds = struct.unpack("ll", stamp)
                age = self._count // _TIMED_EVERY - int.from_bytes(packet[-4:])
                if 0 <= age < len(self._times):
                    self._times[-1 - age] += seconds * 10**9 + nanoseconds


def delay_figures(delays: Floats) -> dict[str, float]:
    """The share of packets lost, and the 99th percentile of the others' delay."""
    came = delays[delays < np.inf]
    p99_ms = float(np.quantile(came, 0.99)) if len(came) else np.nan
    return {"p99_ms": p99_ms, "loss_share": 1 - ratio(len(came), len(delays))}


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
