"""Throughput from a capture that tshark or tcpdump is still writing."""

import math
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.traffic.capture import pcap, pcapng
from sliceloop.traffic.capture.frames import Container
from sliceloop.traffic.capture.headers import dissect

_BLOCK = 1 << 22


class GrowingCapture:
    """Reads what is new each period. A capture that stops growing is a lost signal.

    Rates use the packets' own times, because capture programs flush when they please.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"{path}: no such file; start the capture first, writing to a file")
        self._path, self._offset, self._time = path, 0, math.nan
        self._container: Container | None = None
        self._take()

    def read(self) -> list[float]:
        """Bytes per second offered, served, and served uplink. A capture tells only the second."""
        since = self._time
        size, first = self._take()
        span = self._time - (first if math.isnan(since) else since)
        if not span > 0:
            raise OSError(f"{self._path} has no new packets")
        return [math.nan, size / span, math.nan]

    def _take(self) -> tuple[int, float]:
        """The IP bytes added since last time, and when the first of them was captured."""
        size, first = 0, math.nan
        if self._path.stat().st_size < self._offset:  # the capture was started again
            self._offset, self._container = 0, None
        with self._path.open("rb") as file:
            file.seek(self._offset)
            while len(data := file.read(_BLOCK)) >= len(pcapng.MAGIC):
                self._container = container = self._container or self._open(data)
                if container.damaged:
                    raise OSError(f"{self._path} has a damaged record")
                self._offset += len(data)
                for frames in container.feed(data):
                    headers, _ = dissect(frames, container.skipped)
                    size += int(headers.sizes[headers.valid].sum())
                    times = frames.seconds + frames.fractions
                    first = float(times.min()) if math.isnan(first) else first
                    self._time = float(times.max())
        return size, first

    def _open(self, data: bytes) -> Container:
        if data.startswith(pcapng.MAGIC):
            return pcapng.Pcapng()
        if data[:4] not in pcap.MAGICS:
            raise UserError(f"{self._path}: not pcap or pcapng; write it with tshark -w")
        return pcap.Pcap()
