"""The figures of a finished replay."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sliceloop.core.slices import CLASSES
from sliceloop.traffic.replay.flow import ON_TIME_MS, Flow, spread_ms
from sliceloop.traffic.trace import Trace

if TYPE_CHECKING:
    import polars as pl

_WORST_FIRST = ("interrupted", "peer silent", "peer stopped", "complete")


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
        "class": None if flow.outgoing.label is None else CLASSES[flow.outgoing.label],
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
