"""A live run in the terminal: a table that redraws, or a line every few seconds in a log."""

import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from sliceloop.core.cell import Cell, Shares, Split, percentages
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import UNKNOWN
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.live.cell import LiveCell, slice_name
from sliceloop.loop.live.plane import LivePlane
from sliceloop.loop.live.run import LiveRun
from sliceloop.report.tables import Rows, number

_REDRAW_S, _LINE_S = 0.5, 5.0
_MOST_UES, _MOST_PENDING = 16, 4
_VERBS = {True: "asking for", False: "would ask for"}
_STYLES = {"violated": "bold red", "kept": "green"}
_UE_COLUMNS = {
    "Down, Mbit/s": (Kpi.TX_BRATE, ".2f"),
    "Up, Mbit/s": (Kpi.RX_BRATE, ".2f"),
    "Queue, bytes": (Kpi.DL_BUFFER, ".0f"),
    "CQI": (Kpi.DL_CQI, ".0f"),
}


@contextmanager
def terminal_view(live: LiveRun) -> Iterator[Callable[[], None]]:
    """Yield a function that updates the view on standard error whenever it is due."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _every(_LINE_S, lambda: _print_lines(live))
        return
    screen = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    handlers = [h for h in logging.getLogger().handlers if isinstance(h, logging.StreamHandler)]
    with screen:
        # Rich has replaced sys.stderr with a stream that prints above the table.
        streams = [handler.setStream(sys.stderr) for handler in handlers]
        try:
            yield _every(_REDRAW_S, lambda: screen.update(draw(live), refresh=True))
        finally:
            for handler, stream in zip(handlers, streams, strict=True):
                handler.setStream(stream or handler.stream)


def draw(live: LiveRun) -> Group:
    parts: list[Text | Table] = [] if live.loops else [Text("Waiting for a base station")]
    for cell in live.cells:
        style = "bold red" if cell.guard.trouble else "bold"
        parts.append(Text(status_line(cell, live.config.control), style))
        for name, sla in cell.slas.items():
            if len(live.cells) == 1 or sla.state == "violated":
                parts.append(Text(f"  SLA of {name}: {sla}", _STYLES.get(sla.state, "")))
        if cell.latest:
            pending = cell.latest[0].pending[:_MOST_PENDING]
            parts += [Text(f"  pending: {command}", "yellow") for command in pending]
            parts += [_ue_table(*cell.latest)] if len(live.cells) == 1 else []
    parts += [Text(live.promises.refusal, "yellow")] if live.promises.refusal else []
    for plane in live.planes:
        style = "bold red" if plane.guard.trouble else "bold"
        parts.append(Text(_plane_line(plane), style))
    return Group(*parts)


def status_line(cell: LiveCell, control: bool) -> str:
    if cell.latest is None:
        return f"{cell.name}: waiting for KPIs"
    if cell.guard.trouble:
        return f"{cell.name}: {cell.guard.trouble}"
    obs, sent = cell.latest
    in_force = _division(obs.cell, obs.split, obs.shares)
    line = f"{cell.name}: {_ues_of(obs, sent)}; {in_force}"
    line += f" ({obs.status})" if obs.split or obs.shares else ""
    split, shares = (None, sent.as_shares(obs.cell)) if obs.shares else (sent.split, sent.shares)
    asked = _division(obs.cell, split, shares) if split or shares else in_force
    requests = [] if asked == in_force else [asked]
    requests += [f"{len(sent.moves)} moved"] if sent.moves else []
    return f"{line}; {_VERBS[control]} {' and '.join(requests)}" if requests else line


def closing_tables(live: LiveRun) -> list[Rows]:
    cells, counts = live.cells, [cell.counts for cell in live.cells]
    scored = any(cell.plant.cell.is_paper for cell in cells)
    rows = [
        *[["score", *(number(cell.tally.score, ".3f") for cell in cells)]] * scored,
        ["periods", *(str(cell.tally.periods) for cell in cells)],
        ["rows", *(str(cell.rows) for cell in cells)],
        ["decision p99, ms", *(number(cell.decision_ms(99), "g") for cell in cells)],
        *([key, *(str(count[key]) for count in counts)] for key in sorted(set().union(*counts))),
    ]
    tables = [(["Cell", *(cell.name for cell in cells)], rows)] if cells else []
    return tables + [(["User plane", one.name], _plane_rows(one.summary())) for one in live.planes]


def _ues_of(obs: Observation, sent: Command) -> str:
    """The UEs by class, or by slice in a cell whose slices take no class."""
    if sent.classes is not None and any(one.classes for one in obs.cell.slices):
        names = [_class_name(obs, label) for label in sorted(sent.classes.tolist())]
    else:
        names = [slice_name(obs, index) for index in sorted(obs.slices.tolist())]
    return ", ".join(f"{count} {name}" for name, count in Counter(names).items()) or "no UE"


def _class_name(obs: Observation, label: int) -> str:
    return "unknown" if label == UNKNOWN else obs.cell.classes[label]


def _division(cell: Cell, split: Split | None, shares: Shares | None) -> str:
    if shares:
        bounds = zip(cell.names, percentages(shares), strict=True)
        return ", ".join(f"{name} {least}–{most}%" for name, (least, most) in bounds)
    return f"split {','.join(map(str, split)) if split else 'unknown'}"


def _plane_line(plane: LivePlane) -> str:
    return f"{plane.name}: {plane.guard.trouble or plane.describe()}"


def _ue_table(obs: Observation, sent: Command) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("UE", "Class", "Slice"):
        table.add_column(title)
    for title in _UE_COLUMNS:
        table.add_column(title, justify="right")
    for row, ue in enumerate(obs.ues[:_MOST_UES].tolist()):
        verdict, place = "–", slice_name(obs, obs.slices[row])
        if sent.classes is not None and sent.confidence is not None and sent.confidence[row]:
            verdict = f"{_class_name(obs, sent.classes[row])} {sent.confidence[row]:.0%}"
        place += f" → {slice_name(obs, sent.moves[ue])}" if ue in sent.moves else ""
        figures = (number(obs.kpis[row, kpi], spec) for kpi, spec in _UE_COLUMNS.values())
        table.add_row(str(ue), verdict, place, *figures)
    if len(obs.ues) > _MOST_UES:
        table.caption = f"and {len(obs.ues) - _MOST_UES} more"
    return table


def _print_lines(live: LiveRun) -> None:
    for cell in live.cells:
        slas = (f"\n  SLA of {name}: {sla}" for name, sla in cell.slas.items())
        print(status_line(cell, live.config.control), *slas, sep="", file=sys.stderr)
    for plane in live.planes:
        print(_plane_line(plane), file=sys.stderr)


def _every(seconds: float, action: Callable[[], None]) -> Callable[[], None]:
    due = time.monotonic() + seconds

    def tick() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            try:
                action()
            except OSError:  # a closed terminal or a full disk must not end control
                due = math.inf

    return tick


def _plane_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    counts = ", ".join(f"{count} {name}" for name, count in summary["counts"].items() if count)
    return [
        ["periods", str(summary["periods"])],
        ["mean limit read back, mc", number(summary["mean_millicores"], ".0f")],
        ["mean usage, mc", number(summary["mean_usage"], ".0f")],
        ["β", number(summary["beta"], ".3f")],
        ["CFS periods throttled", number(summary.get("throttled_share"), ".1%")],
        ["demand unserved", number(summary["shortfall_share"], ".2%")],
        ["controller's own usage, mc", number(summary["controller_millicores"], ".1f")],
        ["commands", counts or "none sent"],
    ]
