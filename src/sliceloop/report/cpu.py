"""Tables and pages of CPU comparisons, simulated or on the testbed."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

from sliceloop.core.userplane import CpuObservation
from sliceloop.loop.cpu_log import read_cpu_log
from sliceloop.loop.folder import Run
from sliceloop.report.page import PALETTE, Block, Chart, Table, label
from sliceloop.report.series import thinned
from sliceloop.report.tables import Rows, number

_BOUNDS = ("oracle",)  # these know the future, so no controller can match them
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")


def cpu_blocks(folder: Run) -> list[Block]:
    """Draw a folder of ``cpu compare`` or ``cpu testbed``."""
    summary = folder.summary
    if not summary.get("controllers"):
        return ["The run was stopped before any comparison was whole."]
    if folder.kind == "cpu compare":
        return comparison_blocks(summary)
    blocks: list[Block] = [
        *cpu_answer(summary["controllers"]),
        *_over_target(summary),
        f"Live on osmo-ggsn. Baselines were tuned to β = {summary['beta_target']:g} on the "
        "simulator, fitted to this machine, with these very loads.",
        Table(*comparison_table(summary["controllers"])),
    ]
    runs: dict[str, dict[str, Sequence[CpuObservation]]] = {}
    for run in summary["runs"]:
        number = run["log"].partition("-")[0].removeprefix("run")
        runs.setdefault(number, {})[run["controller"]] = read_cpu_log(folder.path / run["log"])
    return blocks + [timeline(f"CPU in run {number}", logs) for number, logs in runs.items()]


def comparison_blocks(summary: Mapping[str, Any]) -> list[Block]:
    """The table of ``experiment.cpu.compare.compare``, and CPU and stalls against β."""
    controllers = summary["controllers"]
    return [
        *cpu_answer(controllers),
        *_over_target(summary),
        f"Simulated. Each baseline was tuned to β = {summary['beta_target']:g} on other seeds, and "
        f"then all met the same {summary['trials']} loads. Intervals are 95%.",
        Table(*comparison_table(controllers)),
        _against_beta("Mean limit", summary, "mean_millicores", "Millicores", None),
        _against_beta("Stalls", summary, "stall_share", "Playing time lost", ".1%"),
    ]


def cpu_answer(controllers: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """How the first controller's mean limit stands to each other's, the closest first."""
    (first, _), *others = controllers.items()
    rivals = [
        (name, row) for name, row in others if name not in _BOUNDS and number(row["saving"]) != "–"
    ]
    said = []
    for name, row in sorted(rivals, key=lambda rival: rival[1]["saving"]):
        saving, side = row["saving"], "below" if row["saving"] > 0 else "above"
        tie = " (a tie, within the noise)" * (abs(saving) <= (row["saving_ci95"] or 0))
        said.append(f"{abs(saving):.1%} {side} {name}'s{tie}")
    bounds = (
        f" {name} knows the future, and is only a bound." for name in _BOUNDS if name in controllers
    )
    lone = all(number(row["saving_ci95"]) == "–" for _, row in rivals)
    notes = " One trial cannot tell that from noise." * lone + "".join(bounds)
    return [f"The mean CPU limit of {first} is {'; '.join(said)}.{notes}"] * bool(said)


def _over_target(summary: Mapping[str, Any]) -> list[str]:
    """A limit is cheap for those that broke the promise, so name them."""
    target = summary["beta_target"]
    over = [
        f"{name} ({row['beta']:.3f})"
        for name, row in summary["controllers"].items()
        if round(row["beta"] or 0, 3) > target
    ]
    return [f"β was above its target of {target:g} under {', '.join(over)}."] * bool(over)


def timeline(caption: str, logs: Mapping[str, Sequence[CpuObservation]]) -> Chart:
    """Each log's limit over time, and the first one's usage."""
    figure = go.Figure()
    for index, (name, rows) in enumerate(logs.items()):
        times = [row.time for row in rows]
        line = {"shape": "vh", "width": 1.5, "color": PALETTE[index % len(PALETTE)]}
        limits = thinned(times, [row.limit for row in rows])
        figure.add_scatter(name=label(f"{name} limit"), line=line, mode="lines", **limits)
        if not index:
            usage = thinned(times, [row.usage for row in rows])
            line = {"color": PALETTE[6], "width": 1}
            figure.add_scatter(name=label(f"{name} usage"), line=line, mode="lines", **usage)
    figure.update_layout(xaxis_title="Time, s", yaxis_title="Millicores", yaxis_rangemode="tozero")
    return Chart(caption, figure)


def _against_beta(
    caption: str, summary: Mapping[str, Any], key: str, unit: str, ticks: str | None
) -> Chart:
    figure = go.Figure()
    for (name, figures), symbol in zip(summary["controllers"].items(), cycle(_SYMBOLS)):
        points = sorted(figures["curve"] or [figures], key=lambda point: point["beta"])
        figure.add_scatter(
            x=[point["beta"] for point in points],
            y=[point[key] for point in points],
            name=label(name) + " (a bound)" * (name in _BOUNDS),
            line_dash="dot" if name in _BOUNDS else None,
            mode="lines+markers",
            marker={"symbol": symbol, "size": 8},
        )
    figure.update_layout(xaxis_title="β", yaxis_title=unit, yaxis_tickformat=ticks, height=420)
    figure.update_yaxes(rangemode="nonnegative")
    figure.add_vline(summary["beta_target"], line={"dash": "dash", "color": PALETTE[6], "width": 1})
    return Chart(f"{caption} against β, whose target is dashed", figure)


def comparison_table(controllers: Mapping[str, Mapping[str, Any]]) -> Rows:
    first = next(iter(controllers))
    header = ["controller", "limit, millicores", "usage", "β", "β by trial"]
    timed = "p99_ms" in controllers[first]  # The testbed has packets, and the simulator viewers.
    header += ["p99 delay, ms" if timed else "stalls", "unserved"]
    rows = [
        [
            name,
            _interval(row["mean_millicores"], row["ci95"], ".0f"),
            number(row["mean_usage"], ".0f"),
            number(row["beta"], ".3f"),
            f"{row['beta_min']:.3f}–{row['beta_max']:.3f}",
            number(row["p99_ms"], ".1f") if timed else number(row["stall_share"], ".2%"),
            number(row["shortfall_share"], ".2%"),
            number(row.get("throttled_share"), ".0%"),
            "" if name == first else _interval(row["saving"], row["saving_ci95"], ".1%"),
            row["setting"],
        ]
        for name, row in controllers.items()
    ]
    return [*header, "throttled", f"{first} saves", "tuned to"], rows


def _interval(mean: float | None, half_width: float | None, style: str) -> str:
    return f"{number(mean, style)} ± {number(half_width, style)}".removesuffix(" ± –")
