"""The demo: a built-in scenario and its report."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from sliceloop.experiment.scenario.schema import Scenario, read_scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.loop.layout import REPORT
from sliceloop.report.page import Table
from sliceloop.report.runs import write_report
from sliceloop.system.signals import Progress

_ARMS = Table(
    ["", "UEs are placed by", "PRBs are split by", "CPU is sized by"],
    [
        ["unsliced", "nothing: all share the cell", "nothing", "the default controller"],
        ["fixed", "their true class", "the expert's 3, 5, 9", "a limit that fills each slice"],
        ["papers", "TRACTOR+'s CNN", "TRACTOR+'s DQN", "RL-Loop's PPO, tuned to β = 0.1"],
        ["default", "the default classifier", "the default policy", "the default controller"],
    ],
)


def demo_scenario() -> Scenario:
    with as_file(files("sliceloop.experiment.scenario").joinpath("demo.toml")) as file:
        return read_scenario(file)


def run_demo(
    out: Path, seed: int = 0, force: bool = False, progress: Progress | None = None
) -> dict[str, Any]:
    """Write the run folder and its report, and return the summary."""
    scenario = demo_scenario().changed(seed=seed)
    summary = run_simulated(scenario, out, force, Resources(workers=1, progress=progress))
    introduction = (
        f"One simulated 50-PRB cell runs for {scenario.seconds:g} s under four sets of "
        "controllers, which meet the same packets and channel. Each slice's user plane also serves "
        "199 like cells. The score is that of TRACTOR+. It can be gamed, so service stands beside "
        "it: a URLLC packet is late if it is dropped or waits over 50 ms."
    )
    write_report([out], out / REPORT, [introduction, _ARMS])
    return summary
