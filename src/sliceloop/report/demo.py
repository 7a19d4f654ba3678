"""The demos: two built-in scenarios and their reports."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from sliceloop.experiment.scenario.schema import Scenario, read_scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.loop.layout import REPORT
from sliceloop.report.page import Block, Table
from sliceloop.report.runs import write_report
from sliceloop.system.signals import Progress

_SLAS: list[Block] = [
    "Four slices share one simulated 20 MHz 5G cell while their channels fade. The robots have a "
    "deadline, the clinic and the studio are each guaranteed a rate, and the internet gets what is "
    "left. Three ways to share the cell meet the same traffic and channels:",
    Table(
        ["", "The cell is shared by"],
        [
            ["none", "no slicing"],
            ["static", "the best constant configuration that a search finds"],
            ["default", "sliceloop's controller, which acts only while an SLA is at risk"],
        ],
    ),
]
_PAPERS: list[Block] = [
    "One simulated 50-PRB cell runs under four sets of controllers, which meet the same packets "
    "and channel. Each slice's user plane also serves 199 like cells. The score is that of "
    "TRACTOR+. It can be gamed, so service stands beside it.",
    Table(
        ["", "UEs are placed by", "PRBs are split by", "CPU is sized by"],
        [
            ["unsliced", "nothing: all share the cell", "nothing", "the default controller"],
            ["fixed", "their true class", "the expert's 3, 5, 9", "a limit that fills each slice"],
            ["papers", "TRACTOR+'s CNN", "TRACTOR+'s DQN", "RL-Loop's PPO, tuned to β = 0.1"],
            ["default", "the default classifier", "the default policy", "the default controller"],
        ],
    ),
]


def demo_scenario(papers: bool = False) -> Scenario:
    name = "papers.toml" if papers else "demo.toml"
    with as_file(files("sliceloop.experiment.scenario").joinpath(name)) as file:
        return read_scenario(file)


def run_demo(
    out: Path,
    seed: int = 0,
    force: bool = False,
    progress: Progress | None = None,
    papers: bool = False,
) -> dict[str, Any]:
    """Write the run folder and its report, and return the summary.

    Args:
        papers: Compare the two papers' methods on their cell, in place of keeping SLAs.
    """
    scenario = demo_scenario(papers).changed(seed=seed)
    summary = run_simulated(scenario, out, force, Resources(workers=1, progress=progress))
    write_report([out], out / REPORT, _PAPERS if papers else _SLAS)
    return summary
