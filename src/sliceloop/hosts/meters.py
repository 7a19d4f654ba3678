"""A live user plane's traffic and sessions. A signal that is lost raises ``OSError``."""

import http.client
import math
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from sliceloop.core.errors import UserError
from sliceloop.traffic.capture import pcap, pcapng
from sliceloop.traffic.capture.frames import Container
from sliceloop.traffic.capture.headers import dissect

_LARGEST_PAGE = 16 << 20

_BLOCK = 1 << 22


class TunCounters:
    """Bytes through a TUN device, in both directions.

    The kernel *transmits* downlink packets to the user plane, and drops those that it is too slow
    to read, so transmitted plus dropped is the downlink demand. Uplink losses happen earlier, in
    the GTP socket, and are not seen.
    """

    def __init__(self, device: str, pid: int | None = None) -> None:
        self._device = device
        self._table = Path(f"/proc/{pid or 'thread-self'}/net/dev")
        self._sent = self._packets = self._dropped = 0
        self._packet_bytes, self._dropped_bytes = 1400.0, 0.0

    def totals(self) -> tuple[float, float, float]:
        """Bytes offered, served, and served uplink. A dropped packet has its peers' size."""
        rows = (line.rpartition(":") for line in self._table.read_text().splitlines()[2:])
        devices = {name.strip(): counts for name, _, counts in rows}
        if self._device not in devices:
            raise OSError(f"no network device {self._device}, only {', '.join(devices)}")
        received, *_, sent, packets, _, dropped = map(int, devices[self._device].split()[:12])
        if packets > self._packets and sent > self._sent:
            self._packet_bytes = (sent - self._sent) / (packets - self._packets)
        self._dropped_bytes += (dropped - self._dropped) * self._packet_bytes
        self._sent, self._packets, self._dropped = sent, packets, dropped
        return received + sent + self._dropped_bytes, received + sent, received


class SessionGauge:
    """A gauge on a Prometheus metrics page, summed over its labels."""

    def __init__(self, url: str, metric: str, timeout_s: float) -> None:
        self._url, self._metric, self._timeout_s = url, metric, timeout_s
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def read(self) -> float:
        try:
            with self._opener.open(self._url, timeout=self._timeout_s) as page:
                lines = page.read(_LARGEST_PAGE).decode().splitlines()
            wanted = "\n".join(line for line in lines if line.startswith(self._metric))
            families = text_string_to_metric_families(wanted)
            values = [s.value for f in families for s in f.samples if s.name == self._metric]
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise OSError(f"{self._url}: {error}") from error
        if not values or not 0 <= sum(values) < math.inf:
            raise OSError(f"{self._url}: has no count named {self._metric}")
        return sum(values)


class GrowingCapture:
    """Throughput from a capture that tshark or tcpdump is still writing.

    A capture that stops growing is a lost signal. Rates use the packets' own times, because
    capture programs flush when they please.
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
