"""Prometheus metrics of a live run. They are sums and means by slice, so none names a UE."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import UNKNOWN
from sliceloop.core.userplane import PLANE_STATES
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.loop.live.cell import DECISION_EDGES, LiveCell, slice_name
from sliceloop.loop.live.plane import LivePlane
from sliceloop.loop.live.slas import STATES
from sliceloop.system.address import binding

log = logging.getLogger(__name__)

#: Help and labels of each gauge, by its name after ``sliceloop_``. All have ``node`` first.
_GAUGES = {
    "fallback": ("1 while the safe state is in use.", ()),
    "pending_commands": ("Commands sent and not yet seen in effect.", ()),
    "slice_ues": ("UEs in a slice.", ("slice",)),
    "class_ues": ("UEs of a predicted class.", ("class",)),
    "split_rbgs": ("RBGs in force, and asked for.", ("slice", "state")),
    "share": ("A slice's bounds, in force and asked for.", ("slice", "bound", "state")),
    "cpu_millicores": (
        "A user plane's usage and peak, and its limit applied and asked.",
        ("state",),
    ),
    "cpu_state": ("1 for what a CPU loop is doing.", ("state",)),
    "cpu_throttled_ratio": ("The share of CFS periods in which the quota ran out.", ()),
    "cpu_lag_seconds": ("How long a new CPU limit takes to be in force.", ()),
    "sla_state": ("1 for the state of an SLA's clause.", ("slice", "clause", "state")),
    "kpi_age_seconds": ("Since the last report.", ()),
    "kpi_mean": ("A KPI's mean over a slice's UEs in the last period.", ("slice", "kpi")),
}


class _Loops(Collector):
    def __init__(self, cells: Sequence[LiveCell], planes: Sequence[LivePlane]) -> None:
        self._cells, self._planes = cells, planes

    def collect(self) -> Iterator[Metric]:
        gauges = {
            name: GaugeMetricFamily(f"sliceloop_{name}", text, labels=("node", *labels))
            for name, (text, labels) in _GAUGES.items()
        }
        rows = CounterMetricFamily("sliceloop_rows", "Distinct KPI rows.", labels=["node"])
        events = CounterMetricFamily(
            "sliceloop_events", "Dropped rows, controls and fallbacks.", labels=["node", "event"]
        )
        decisions = HistogramMetricFamily(
            "sliceloop_decision_seconds", "From a whole period to its command.", labels=["node"]
        )
        seconds = CounterMetricFamily(
            "sliceloop_sla_seconds", "An SLA's time in a state.", labels=["node", "slice", "state"]
        )
        loops: list[LiveCell | LivePlane] = [*self._cells, *self._planes]
        for loop in loops:
            gauges["fallback"].add_metric([loop.name], bool(loop.guard.trouble))
            for event, count in loop.counts.items():
                events.add_metric([loop.name, event.replace(" ", "_")], count)
        for plane in self._planes:
            for state in PLANE_STATES:
                gauges["cpu_state"].add_metric([plane.name, state], state == plane.plant.state)
            for obs, sent in filter(None, [plane.latest]):
                gauges["cpu_throttled_ratio"].add_metric([plane.name], obs.throttled)
                gauges["cpu_lag_seconds"].add_metric([plane.name], obs.lag_s)
                limits = {"used": obs.usage, "applied": obs.limit, "asked": sent.millicores}
                for state, millicores in (limits | {"peak": obs.peak}).items():
                    gauges["cpu_millicores"].add_metric([plane.name, state], millicores)
        for cell in self._cells:
            node = [cell.name]
            rows.add_metric(node, cell.rows)
            gauges["kpi_age_seconds"].add_metric(node, time.time() - cell.heard_at)
            for (name, now), state in product(cell.slas.items(), STATES):
                seconds.add_metric([*node, name, state], cell.watch.seconds[name][state])
                for clause, its in now.clauses.items():
                    gauges["sla_state"].add_metric([*node, name, clause, state], its == state)
            passed = cell.decisions.cumsum().tolist()
            buckets = [*zip(map(str, DECISION_EDGES), passed, strict=False)][::2]
            decisions.add_metric(node, [*buckets, ("+Inf", passed[-1])], cell.decision_total_s)
            for name, labels, value in _readings(*cell.latest) if cell.latest else ():
                gauges[name].add_metric([*node, *labels], value)
        yield from (*gauges.values(), rows, events, seconds, decisions)


def _readings(obs: Observation, sent: Command) -> Iterator[tuple[str, list[str], float]]:
    yield "pending_commands", [], len(obs.pending)
    for label, name in enumerate(("unknown", *obs.cell.classes), UNKNOWN):
        yield "class_ues", [name], 0 if sent.classes is None else (sent.classes == label).sum()
    for state, split in (("applied", obs.split), ("asked", sent.split)):
        for index, rbgs in enumerate(split or ()):
            yield "split_rbgs", [slice_name(obs, index), state], rbgs
    for state, shares in (("applied", obs.shares), ("asked", sent.shares)):
        for name, share in zip(obs.cell.names, shares or (), strict=False):
            yield "share", [name, "least", state], share.least
            yield "share", [name, "most", state], share.most
    for index in range(UNKNOWN, len(obs.cell.slices)):
        members = obs.kpis[obs.slices == index]
        yield "slice_ues", [slice_name(obs, index)], len(members)
        known, sums = np.isfinite(members).sum(axis=0), np.nansum(members, axis=0)
        for kpi in range(Kpi.DL_MCS, len(Kpi)):
            if known[kpi]:
                yield "kpi_mean", [slice_name(obs, index), NAMES[kpi]], sums[kpi] / known[kpi]


@contextmanager
def serving_metrics(
    address: str, cells: Sequence[LiveCell], planes: Sequence[LivePlane]
) -> Iterator[None]:
    """Serve ``/metrics``, with the process's memory and CPU time. The lists may grow."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Loops(cells, planes))
    with binding(address) as (host, port):
        server, _ = start_http_server(port, host, registry)
    log.info("metrics at http://%s:%d/metrics", host, server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
