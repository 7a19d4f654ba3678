"""The demos: two built-in scenarios and their reports."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from sliceloop.core.compiler import awaits_saving
from sliceloop.experiment.scenario.schema import Scenario, read_scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.loop.layout import REPORT
from sliceloop.report.runs import write_report
from sliceloop.system.signals import Progress
from sliceloop.twin.nr.scheduler import run_link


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
    scenario = _built_in("papers" if papers else "demo").changed(seed=seed)
    with nullcontext() if papers else _compiling_beside():
        summary = run_simulated(scenario, out, force, Resources(workers=1, progress=progress))
    write_report([out], out / REPORT)
    return summary


def _built_in(name: str) -> Scenario:
    with as_file(files("sliceloop.experiment.scenario").joinpath(f"{name}.toml")) as file:
        return read_scenario(file)


@contextmanager
def _compiling_beside() -> Iterator[None]:
    """On a new installation, a second core compiles the radio and the policy, and this one TCP."""
    with ExitStack() as stack:
        if (os.cpu_count() or 1) > 1 and awaits_saving(run_link):
            command = [sys.executable, "-P", "-c", f"import {__name__} as demo; demo._rehearse()"]
            helper = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(helper.kill)
        yield


def _rehearse() -> None:
    """A moment of the demo's robots alone, which send no TCP."""
    scenario = _built_in("demo")
    cells = [cell.changed(ues=cell.ues[:1]) for cell in scenario.cells]
    run_simulated(scenario.changed(seconds=2, compare={}, cells=cells))
