"""Runs a scenario on the twin: every cell under every set of controllers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.slices import SLICES
from sliceloop.experiment.executor import Executor, Progress
from sliceloop.experiment.scenario.cell_run import CellJob, CellResult, build, run_cell
from sliceloop.experiment.scenario.plants import TwinRadio
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.stats import estimate
from sliceloop.files.output import files_among
from sliceloop.loop.cpu import CpuResult
from sliceloop.loop.folder import Run
from sliceloop.loop.pace import Pace
from sliceloop.traffic.library import open_library

_SEED_STRIDE = 1_000_003  # so that nearby seeds share no cell


@dataclass(frozen=True)
class Resources:
    """Where and how fast to run. None of it changes the result.

    Attributes:
        speed: Run one cell at a time at this multiple of real time, to be watched.
    """

    workers: int | None = None
    dask: str | None = None
    speed: float | None = None
    progress: Progress | None = None


def run_simulated(
    scenario: Scenario,
    out: Path | None = None,
    force: bool = False,
    resources: Resources | None = None,
) -> dict[str, Any]:
    """Return the summary. An interrupted run leaves that of the cells that had finished."""
    resources = resources or Resources()
    keys, jobs = zip(*_jobs(scenario, out), strict=True)
    check_simulated(scenario)
    config = scenario.model_dump(mode="json")
    folder = out and Run.create(out, "run", config, _inputs(scenario), force)
    paced = resources.speed is not None
    work = partial(_run_paced, speed=resources.speed or 0) if paced else run_cell
    results: dict[int, CellResult] = {}
    try:
        with Executor(1 if paced else resources.workers, resources.dask) as pool:
            for index, result in pool.completed(work, jobs):
                results[index] = result
                if resources.progress:
                    resources.progress(len(results), len(jobs))
    finally:
        summary = _summary(scenario, {keys[i]: results[i] for i in sorted(results)})
        summary["complete"] = len(results) == len(jobs)
        if folder:
            folder.write_summary(summary)
    return summary


def check_simulated(scenario: Scenario) -> None:
    """Refuse a wrong name or file before any folder is made."""
    for plan in scenario.cells:
        for controllers in scenario.compare.values() or [scenario.controllers]:
            build(CellJob(scenario, plan, controllers, scenario.seed))


def _run_paced(job: CellJob, speed: float) -> CellResult:
    return run_cell(job, [Pace(speed)])


def _jobs(scenario: Scenario, out: Path | None) -> Iterator[tuple[tuple[str, str], CellJob]]:
    cells = list(scenario.each_cell())
    for index, (name, plan) in enumerate(cells):
        alone = scenario.model_copy(update={"cells": (plan,)})  # all that a worker needs
        for arm, controllers in (scenario.compare or {"": scenario.controllers}).items():
            job = CellJob(alone, plan, controllers, scenario.seed + index * _SEED_STRIDE)
            if out is not None and index < scenario.record:
                job = replace(job, folder=out.resolve() / arm / (name if len(cells) > 1 else ""))
            yield (arm, name), job


def _inputs(scenario: Scenario) -> list[Path]:
    names: list[str | Path | None] = []
    for chosen in (scenario.controllers, *scenario.compare.values()):
        names += [chosen.classifier, chosen.policy, chosen.cpu]
    for plan in scenario.cells:
        names += open_library(plan.traces).files
        for ue in plan.ues:
            names += [ue.channel, *(phase.play for phase in ue.traffic)]
    if isinstance(radio := scenario.radio, TwinRadio):
        names += [radio.channel, *(interferer.samples for interferer in radio.interferers)]
    return files_among(names)


def _summary(scenario: Scenario, results: Mapping[tuple[str, str], CellResult]) -> dict[str, Any]:
    arms: dict[str, dict[str, CellResult]] = {}
    for (arm, cell), result in results.items():
        arms.setdefault(arm, {})[cell] = result
    found = {
        arm: _pooled(list(cells.values()))
        | {"cells": {name: _pooled([result], slices=False) for name, result in cells.items()}}
        for arm, cells in arms.items()
    }
    return {
        "seconds": scenario.seconds,
        **({"arms": found} if scenario.compare else found.get("", {})),
    }


def _pooled(results: Sequence[CellResult], slices: bool = True) -> dict[str, Any]:
    """Packets are pooled over cells. Bytes and millicores are per cell."""
    tally = reduce(add, (result.tally for result in results))
    deliveries = {name: reduce(add, (r.deliveries[name] for r in results)) for name in SLICES}
    summary = tally.summary(deliveries)
    summary["embb_bytes"] /= len(results)
    summary["ci95"] = estimate([result.tally.score for result in results]).ci95
    planes = list(zip(*(result.cpu for result in results), strict=True))
    for part in summary["slices"].values():
        part["offered_bytes"] /= len(results)
        part["delivered_bytes"] /= len(results)
    for name, cells in zip(SLICES, planes, strict=False):
        summary["slices"][name] |= _cpu(cells)
    for key in ("mean_millicores", "mean_usage") if planes else ():
        summary[key] = sum(part[key] for part in summary["slices"].values())
    return summary if slices else {k: v for k, v in summary.items() if k not in ("slices", "ci95")}


def _cpu(cells: Sequence[CpuResult]) -> dict[str, float]:
    usage = [cell.mean_usage for cell in cells]
    loaded = sum(usage) > 0
    return {
        "mean_millicores": float(np.mean([cell.mean_millicores for cell in cells])),
        "mean_usage": float(np.mean(usage)),
        "beta": float(np.average([c.beta for c in cells], weights=usage)) if loaded else math.nan,
    }
