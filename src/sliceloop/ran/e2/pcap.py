"""Saves E2AP messages as a capture that Wireshark dissects unaided."""

import io
import ipaddress
import logging
import struct
import threading
import time
from pathlib import Path
from typing import BinaryIO

from sliceloop.files.output import check_output
from sliceloop.ran.e2.sctp import Address, Link

log = logging.getLogger(__name__)

UPPER_PDU = 252  # the link type whose packets are tags, then one protocol's message
_DISSECTOR, _IPV4_SOURCE, _IPV6_SOURCE, _PORT_TYPE, _SOURCE_PORT = 12, 20, 22, 24, 25
_SCTP_PORTS = 1
_SNAP_BYTES = 262_144  # the most that Wireshark reads


def file_header() -> bytes:
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _SNAP_BYTES, UPPER_PDU)


def record(packet: bytes) -> bytes:
    """A packet as a capture holds it, with the time now."""
    stamp, kept = divmod(time.time_ns() // 1000, 1_000_000), packet[:_SNAP_BYTES]
    return struct.pack("<IIII", *stamp, len(kept), len(packet)) + kept


class Capture:
    """A pcap file that is complete after every message. Any thread may write.

    Messages are held until ``open``, so the file may lie in a run folder that is yet to be made.
    """

    def __init__(self, path: Path, force: bool = False) -> None:
        check_output(path, (), force)
        self._path, self._writing = path, threading.Lock()
        self._file: BinaryIO = io.BytesIO()
        self._file.write(file_header())

    def open(self) -> None:
        with self._writing:
            if isinstance(held := self._file, io.BytesIO):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._path.open("wb", buffering=0)
                self._file.write(held.getvalue())

    def write(self, source: Address, destination: Address, message: bytes) -> None:
        tags = {_DISSECTOR: b"e2ap", _PORT_TYPE: _SCTP_PORTS.to_bytes(4)}
        for offset, (host, port) in enumerate((source, destination)):
            address = ipaddress.ip_address(host)
            tags[(_IPV4_SOURCE if address.version == 4 else _IPV6_SOURCE) + offset] = address.packed
            tags[_SOURCE_PORT + offset] = port.to_bytes(4)
        head = b"".join(struct.pack(">HH", tag, len(value)) + value for tag, value in tags.items())
        with self._writing:
            try:
                if not self._file.closed:
                    self._file.write(record(head + bytes(4) + message))
            except OSError as error:
                log.error("%s: %s; the capture ends here", self._path, error.strerror)
                self._file.close()

    def close(self) -> None:
        self._file.close()


class CapturedLink:
    """A ``Link`` whose messages are also saved."""

    def __init__(self, link: Link, capture: Capture) -> None:
        self.local, self.peer = link.local, link.peer
        self._link, self._capture = link, capture

    def receive(self, timeout: float) -> bytes | None:
        if (message := self._link.receive(timeout)) is not None:
            self._capture.write(self.peer, self.local, message)
        return message

    def send(self, message: bytes) -> None:
        self._capture.write(self.local, self.peer, message)
        self._link.send(message)

    def close(self) -> None:
        self._link.close()
