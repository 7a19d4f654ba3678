"""One UE's traffic as one end of a replay sees it."""

import hashlib
import socket
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sliceloop.core.arrays import Array
from sliceloop.core.config import Config
from sliceloop.core.slices import LATE_MS
from sliceloop.traffic.replay.wire import Address
from sliceloop.traffic.trace import Trace

End = Literal["ue", "gnb"]
Outcome = Literal["running", "complete", "interrupted", "peer stopped", "peer silent"]

MAX_UES = 256
MAX_SECONDS = 86_400

#: A packet that left later than this was not on time.
ON_TIME_MS = 1.0


class Patience(Config):
    """How long an end waits, in seconds.

    Attributes:
        wait_s: For the other end's handshake.
        timeout_s: For any sign of it afterwards. An idle UE sends a keep-alive four times in this.
        drain_s: For late packets, once the trace is over.
    """

    wait_s: float = Field(default=60, gt=0)
    timeout_s: float = Field(default=10, gt=0)
    drain_s: float = Field(default=1, ge=0)


@dataclass(eq=False)
class Flow:
    """Times are on this host's monotonic clock.

    Attributes:
        peer: Where its packets go. ``origin`` is where the other end's come from.
        outgoing: The packets that this end sends, with the UE's name and class.
        expected: How many the other end sends.
        seconds: The length of the whole trace.
        clock_error: The most by which comparing the clocks may have erred, if they were compared.
        late_ms: The delay beyond which a packet that this end receives is late.
        lateness: Seconds by which each outgoing packet left late; NaN if it did not leave.
        delays: Seconds that each expected packet took; NaN if it has not come.
        arrivals: If set, each packet's time, IP bytes and whether it is uplink are added to it.
        report: The other end's figures.
    """

    end: End
    sock: socket.socket
    peer: Address
    origin: Address
    outgoing: Trace
    expected: int
    seconds: float
    clock_error: float | None = None
    late_ms: float = LATE_MS
    outcome: Outcome = "running"
    heard: float = 0.0
    spoke: float = 0.0
    received_bytes: int = 0
    arrivals: deque[tuple[float, int, bool]] | None = None
    report: dict[str, Any] | None = None
    lateness: Array = field(init=False)
    delays: Array = field(init=False)

    def __post_init__(self) -> None:
        self.lateness = np.full(len(self.outgoing), np.nan, np.float32)
        self.delays = np.full(self.expected, np.nan, np.float32)

    def figures(self) -> dict[str, Any]:
        """What this end knows: how it sent, and what it received."""
        timed = not np.isinf(self.delays).any()
        return {
            "sent": int(np.count_nonzero(~np.isnan(self.lateness))),
            "timing_error_ms": spread_ms(self.lateness),
            "received": int(np.count_nonzero(~np.isnan(self.delays))),
            "received_bytes": self.received_bytes,
            "delay_ms": spread_ms(self.delays),
            "late": int(np.count_nonzero(self.delays > self.late_ms / 1000)) if timed else None,
        }


def spread_ms(seconds: Array) -> dict[str, float] | None:
    """The median, 99th percentile and maximum of the finite values, in milliseconds."""
    known = seconds[np.isfinite(seconds)] * 1000.0
    if not len(known):
        return None
    values = np.percentile(known, (50, 99, 100)).tolist()
    return {key: round(value, 3) for key, value in zip(("p50", "p99", "max"), values, strict=True)}


def digest(trace: Trace) -> str:
    """A short fingerprint, by which the two ends know that they hold the same packets."""
    fingerprint = hashlib.sha256()
    for values in (np.rint(trace.times * 1e6), trace.sizes, trace.uplink):
        fingerprint.update(values.astype("<i8").tobytes())
    return fingerprint.hexdigest()[:16]
