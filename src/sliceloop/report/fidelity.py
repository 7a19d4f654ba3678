"""The twin beside a real log, as tables and a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import plotly.graph_objects as go

from sliceloop.experiment.fidelity import Pair
from sliceloop.kpi.schema import Kpi
from sliceloop.report.page import Block, Chart, Heading, Table, write_page
from sliceloop.report.tables import figure_table, number

_DRAWN = {Kpi.TX_BRATE: "Downlink rate", Kpi.RX_BRATE: "Uplink rate"}


def fidelity_answer(agreement: Mapping[str, Any]) -> str:
    pairs = agreement["pairs"].values()
    errors = ([one[f"{link}_error"] for one in pairs] for link in ("downlink", "uplink"))
    known = ([abs(error) for error in one if number(error) != "–"] for one in errors)
    down, up = (number(median(one) if one else None, ".1%") for one in known)
    over = f", at the median of {len(pairs)} logs" * (len(pairs) > 1)
    return f"The twin's bytes differ from the log's by {down} down and {up} up{over}."


def write_fidelity(
    path: Path, pairs: Sequence[Pair], agreement: Mapping[str, Any], chart: int | None = None
) -> None:
    blocks: list[Block] = [
        fidelity_answer(agreement),
        "Each trace was replayed through the twin with its log's slice, scheduler and CQI. "
        "Only the time offset was fitted. r is the correlation between the two.",
        Table(*figure_table("Log", agreement["pairs"])),
        Table(*figure_table("KPI", agreement["kpis"])),
    ]
    for pair in pairs:
        blocks.append(Heading(pair.name))
        for kpi, title in _DRAWN.items():
            real, twin = pair.per_second(kpi)
            figure = go.Figure(
                layout={"xaxis_title": "Time, s", "yaxis_title": "Mbit/s", "height": 240}
            )
            figure.add_scatter(y=real.round(3), name="Log", line_width=3)
            figure.add_scatter(y=twin.round(3), name="Twin", line_width=1)
            blocks.append(Chart(title, figure))
    write_page(path, "The twin against real logs", blocks, chart)
