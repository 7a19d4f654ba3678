"""One UE's traffic as one end of a replay sees it, and the figures of a finished replay."""

import hashlib
import socket
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from sliceloop.core.arrays import Array
from sliceloop.core.config import Config
from sliceloop.core.slices import LATE_MS, class_name
from sliceloop.traffic.replay.wire import Address
from sliceloop.traffic.trace import Trace

if TYPE_CHECKING:
    import polars as pl


End = Literal["ue", "gnb"]
FlowState = Literal["running", "complete", "interrupted", "peer stopped", "peer silent"]

MAX_UES = 256
MAX_SECONDS = 86_400

#: A packet that left later than this was not on time.
ON_TIME_MS = 1.0

_WORST_FIRST = ("interrupted", "peer silent", "peer stopped", "complete")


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
    outcome: FlowState = "running"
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


def summarise(flows: Sequence[Flow], seconds: float, cpu_seconds: float) -> dict[str, Any]:
    """Totals, and each UE's two directions. What only a silent end could know is None.

    Timing covers the packets that this process sent, and delay those that it received.
    """
    lateness = np.concatenate([flow.lateness for flow in flows])
    lateness = lateness[~np.isnan(lateness)]
    ues = [_ue(flow) for flow in flows if flow.end == flows[0].end]
    known = [ue[way] for ue in ues for way in ("uplink", "downlink") if ue[way]["lost"] is not None]
    lost, sent = (sum(way[key] for way in known) for key in ("lost", "sent"))
    judged = [way for way in known if way["late_share"] is not None]
    late, offered = (sum(way[key] for way in judged) for key in ("late", "sent"))
    error = flows[0].clock_error
    return {
        "outcome": min((flow.outcome for flow in flows), key=_WORST_FIRST.index),
        "seconds": seconds,
        "cpu_share": cpu_seconds / seconds,
        "planned": sum(len(flow.outgoing) for flow in flows),
        "sent": len(lateness),
        "on_time_share": float((lateness <= ON_TIME_MS / 1000).mean()) if len(lateness) else None,
        "timing_error_ms": spread_ms(lateness),
        "lost": lost if known else None,
        "loss_share": lost / sent if sent else None,
        "late_share": (late + sum(way["lost"] for way in judged)) / offered if offered else None,
        "delay_ms": spread_ms(np.concatenate([flow.delays for flow in flows])),
        "clock_error_ms": None if error is None else 1000 * error,
        "ues": ues,
    }


def _ue(flow: Flow) -> dict[str, Any]:
    ours, theirs = flow.figures(), flow.report or {}
    outward, inward = _direction(ours, theirs), _direction(theirs, ours)
    return {
        "name": flow.outgoing.name,
        "class": None if flow.outgoing.label is None else class_name(flow.outgoing.label),
        "outcome": flow.outcome,
        "uplink": outward if flow.end == "ue" else inward,
        "downlink": inward if flow.end == "ue" else outward,
    }


def _direction(sender: dict[str, Any], receiver: dict[str, Any]) -> dict[str, Any]:
    figures = {key: sender.get(key) for key in ("sent", "timing_error_ms")}
    figures |= {
        key: receiver.get(key) for key in ("received", "received_bytes", "delay_ms", "late")
    }
    sent, received = figures["sent"], figures["received"]
    lost = max(sent - received, 0) if isinstance(sent, int) and isinstance(received, int) else None
    late = figures["late"]
    late_share = (
        (late + lost) / sent if sent and lost is not None and isinstance(late, int) else None
    )
    return {**figures, "lost": lost, "late_share": late_share}


def packet_table(flows: Sequence[Flow], traces: Sequence[Trace]) -> "pl.DataFrame":
    """The packets that were sent to these flows' ends. ``delay_ms`` is null for a lost one."""
    import polars as pl

    tables = []
    for index, flow in enumerate(flows):
        ue, uplink = index % len(traces), flow.end == "gnb"
        incoming = traces[ue].select(traces[ue].uplink == uplink)
        count = flow.expected
        if flow.outcome != "complete":  # what follows the last arrival may never have left
            count = int(np.flatnonzero(~np.isnan(flow.delays)).max(initial=-1)) + 1
        columns = {
            "arrival_ms": (1000 * incoming.times[:count]).round(3),
            "bytes": incoming.sizes[:count],
            "delay_ms": (1000 * flow.delays[:count].astype(float)).round(3),
        }
        labels = {"ue": pl.lit(ue), "direction": pl.lit("uplink" if uplink else "downlink")}
        table = pl.DataFrame(columns, nan_to_null=True).with_columns(**labels)
        tables.append(table.select(*labels, *columns))
    return pl.concat(tables)
