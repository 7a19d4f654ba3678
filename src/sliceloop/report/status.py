"""What the dashboard says first: a run's mode, its trouble, its SLAs and how it ended."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.folder import Run
from sliceloop.loop.live.guard import CAUSES
from sliceloop.loop.live.status import STATUS
from sliceloop.loop.recording import CellRecording, Period, service_of
from sliceloop.report.answer import page_answer
from sliceloop.report.page import Block, as_blocks
from sliceloop.report.tables import number
from sliceloop.system.plugins import short_name

Level = Literal["good", "plain", "warning", "bad"]

#: A run that has written nothing for this long is not called running.
QUIET_S = 5.0
_MOST_LINES = 24
_LEVELS: dict[str, Level] = {"violated": "bad", "unjudged": "warning", "kept": "good"}
_KPIS = {"mbps": Kpi.TX_BRATE, "uplink_mbps": Kpi.RX_BRATE, "queue_bytes": Kpi.DL_BUFFER}


@dataclass
class Status:
    """Each line has a level, by which it is coloured.

    Attributes:
        headline: Stays in sight.
        over: Whether nothing more is expected.
    """

    headline: tuple[Level, str]
    lines: list[tuple[Level, str]] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    over: bool = False


def status_of(path: Path, shown: CellRecording | None, written: float) -> Status:
    """The state of the run in a folder, whose recordings were last ``written`` at a Unix time."""
    try:
        run = Run(path)
        summary = run.summary
    except UserError:
        return Status(("plain", "Waiting for the run to start."))
    if summary:
        return _ended(summary)
    if (path / STATUS).exists():
        return _live(json.loads((path / STATUS).read_bytes()))
    if shown is None:
        return Status(("plain", "Waiting for the first period."))
    if (age_s := time.time() - written) > QUIET_S:
        return Status(("bad", _silence(age_s)), over=True)
    headline = f"Simulating. The last KPIs are {_span(age_s)} old."
    return Status(("plain", headline), list(_simulated_slas(shown)))


def _ended(summary: Mapping[str, Any]) -> Status:
    failures, mode = summary.get("failures", ()), "Simulating"
    how = "finished" if summary.get("complete", True) else "was stopped before its end"
    how = "was stopped" if summary.get("ended") == "stopped" else how
    lines: list[tuple[Level, str]] = [("bad", failure) for failure in failures]
    if "control" in summary:
        mode = mode_of(summary)
        loops = summary.get("cells", {"": summary}) | summary.get("user_planes", {})
        for name, loop in loops.items():
            counts = {key: n for key, n in loop.get("counts", {}).items() if key in CAUSES}
            lines += _history(f"{name}: " * bool(name), counts, loop.get("controller_error"))
    verdicts = page_answer(summary)
    headline = f"The run {'failed' if failures else how}. It was {mode[0].lower()}{mode[1:]}."
    return Status(("bad" if failures else "plain", headline), lines, as_blocks(verdicts), True)


def _live(status: Mapping[str, Any]) -> Status:
    now, mode, loops = time.time(), mode_of(status), status["loops"]
    if (age_s := now - status["time"]) > QUIET_S:
        left = " `sliceloop restore` puts back what a killed run changed." * status["control"]
        return Status(
            ("bad", f"{_silence(age_s)} It was {mode[0].lower()}{mode[1:]}.{left}"), over=True
        )
    lines: list[tuple[Level, str]] = []
    for name, loop in loops.items():
        prefix = f"{name}: " * (len(loops) > 1)
        if loop["trouble"]:
            lines.append(("bad", f"{prefix}Now: {loop['trouble']}{loop['remedy']}."))
        lines += [("plain", f"{name}: {loop['cpu']}.")] if "cpu" in loop else []
        lines += _history(
            prefix, loop["fallbacks"], loop["fault"] * (loop["fault"] != loop["trouble"])
        )
        for slice_name, (state, words, share) in loop.get("slas", {}).items():
            so_far = f" So far {number(share, '.1%')} of its seconds were seen to fail." * (
                share is not None
            )
            text = f"{prefix}SLA of {slice_name}: {words}.{so_far}"
            lines.append((_LEVELS.get(state, "plain"), text))
    lines += [("warning", f"{status['refusal']}.")] * bool(status["refusal"])
    if changed_at := status["changed_at"]:
        lines.append(("plain", f"The SLAs were changed {_span(now - changed_at)} ago."))
    if len(lines) > _MOST_LINES:
        lines.sort(key=lambda line: line[0] != "bad")
        lines[_MOST_LINES:] = [("plain", f"And {len(lines) - _MOST_LINES} more lines.")]

    heard = {name: loop["heard_at"] for name, loop in loops.items() if loop["heard_at"]}
    age = "No KPIs have come yet."
    if heard:
        oldest = min(heard, key=heard.__getitem__)
        whose = f" of {oldest}" * (len(loops) > 1)
        age = f"The last KPIs{whose} are {_span(status['time'] - heard[oldest])} old."
        age += f" {len(loops) - len(heard)} of {len(loops)} sent none." * (len(heard) < len(loops))
    troubled = any(loop["trouble"] for loop in loops.values())
    fallback = " In fallback." if status["control"] else " It would fall back."
    headline = f"{'Stopping' if status['stopping'] else mode}. {age}{fallback * troubled}"
    level: Level = (
        "bad" if troubled else "plain" if heard and len(heard) == len(loops) else "warning"
    )
    return Status((level, headline), lines)


def mode_of(told: Mapping[str, Any]) -> str:
    policy = f" with the policy {short_name(told['policy'])}" if told.get("policy") else ""
    return f"Controlling{policy}" if told["control"] else f"Observing{policy}, and sending nothing"


def _history(
    prefix: str, fallbacks: Mapping[str, int], fault: str | None
) -> Iterator[tuple[Level, str]]:
    if fallbacks:
        counts = ", ".join(f"{count} for {cause}" for cause, count in fallbacks.items())
        yield "warning", f"{prefix}Fallbacks: {counts}." + f" Last error: {fault}." * bool(fault)


def _silence(age_s: float) -> str:
    return (
        f"The run has not ended, but has been silent for {_span(age_s)}: it was killed, or hangs."
    )


def _span(seconds: float) -> str:
    return f"{max(seconds, 0):.1f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def _simulated_slas(recording: CellRecording) -> Iterator[tuple[Level, str]]:
    """The twin gives its verdicts at the end. Until then its last second is judged as a stack's."""
    if not any(one.get("downlink") or one.get("uplink") for one in recording.cell["slices"]):
        return
    from sliceloop.loop.live.slas import SlaWatch

    cell = Cell(**recording.cell)
    watch, count = SlaWatch(cell), 2 * max(round(1 / cell.period_s), 1)
    for period in list(recording.each_period(latest=2 * count))[-count:]:
        watch(_observation(cell, period))
    for name, sla in watch.states.items():
        yield _LEVELS.get(sla.state, "plain"), f"SLA of {name}: {sla}."


def _observation(cell: Cell, period: Period) -> Observation:
    kpis = np.full((len(period["ues"]), len(Kpi)), np.nan)
    for key in _KPIS.keys() & period.keys():
        kpis[:, _KPIS[key]] = np.array(period[key], float)
    homes: Sequence[int] = period.get("homes") or period["slices"]
    rows = np.array(period["ues"]), kpis, np.array(homes, np.int64)
    return Observation(period["time"], cell, *rows, None, service=service_of(period))
