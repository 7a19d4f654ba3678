"""The page that ``trace plot`` writes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import plotly.graph_objects as go

from sliceloop.core.slices import class_name
from sliceloop.report.page import Block, Chart, Heading, Table, write_page
from sliceloop.traffic.trace import Trace

_MOST_BINS = 1200
_BINS_S = (0.001, 0.01, 0.05, 0.25, 1, 5, 15, 60)


def write_trace_page(traces: Sequence[Trace], path: Path, chart: int | None = None) -> None:
    """Each trace's rate over time, and its packet sizes."""
    header = ("Trace", "Class", "Packets", "Seconds", "Down, MB", "Up, MB")
    blocks: list[Block] = [Table(header, [_row(trace) for trace in traces])]
    for trace in traces:
        ways = {"Downlink": trace.select(~trace.uplink), "Uplink": trace.select(trace.uplink)}
        blocks += [Heading(trace.name), _rates(ways, trace.duration), _sizes(ways)]
    write_page(path, "Packet traces", blocks, chart)


def _row(trace: Trace) -> list[str]:
    label = "–" if trace.label is None else class_name(trace.label)
    megabytes = (f"{trace.sizes.sum(where=w) / 1e6:.3f}" for w in (~trace.uplink, trace.uplink))
    return [trace.name, label, f"{len(trace):,}", f"{trace.duration:,.1f}", *megabytes]


def _rates(ways: dict[str, Trace], seconds: float) -> Chart:
    # The number of bins is bounded, so a span of years costs no more than one of minutes.
    width = next((w for w in _BINS_S if seconds / w <= _MOST_BINS), seconds / _MOST_BINS)
    count = int(seconds / width) + 1
    figure = go.Figure(layout={"xaxis_title": "Seconds", "yaxis_title": "Mbit/s"})
    for name, trace in ways.items():
        rates = np.bincount((trace.times / width).astype(int), trace.sizes, count) * 8e-6 / width
        line = {"width": 1.2, "shape": "hv"}
        figure.add_scatter(
            y=np.append(rates, rates[-1]), dx=width, name=name, mode="lines", line=line
        )
    return Chart(f"Rate, in steps of {width:g} s", figure)


def _sizes(ways: dict[str, Trace]) -> Chart:
    figure = go.Figure(layout={"xaxis_title": "IP bytes", "xaxis_type": "log"})
    for name, trace in ways.items():
        sizes, counts = np.unique(trace.sizes, return_counts=True)
        shares = np.append(0, np.cumsum(counts)) / len(trace) if len(trace) else []
        line = {"shape": "hv"}
        figure.add_scatter(
            x=np.append(sizes[:1], sizes), y=shares, name=name, mode="lines", line=line
        )
    figure.update_xaxes(tickvals=(40, 100, 200, 500, 1500, 5000, 15_000, 50_000))
    figure.update_yaxes(title="Packets", tickformat=".0%")
    return Chart("Share of packets up to each size", figure)
