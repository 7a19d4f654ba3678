"""The demos: two built-in scenarios and their reports."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from sliceloop.experiment.scenario.schema import read_scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.loop.layout import REPORT
from sliceloop.report.runs import write_report
from sliceloop.system.signals import Progress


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
    name = "papers.toml" if papers else "demo.toml"
    with as_file(files("sliceloop.experiment.scenario").joinpath(name)) as file:
        scenario = read_scenario(file).changed(seed=seed)
    summary = run_simulated(scenario, out, force, Resources(workers=1, progress=progress))
    write_report([out], out / REPORT)
    return summary
