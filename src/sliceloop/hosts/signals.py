"""A live user plane's traffic and sessions. A signal that is lost raises ``OSError``."""

import http.client
import math
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

_LARGEST_PAGE = 16 << 20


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
