"""Runs a scenario on the twin: every cell under every set of controllers."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sliceloop.core.radio import Command, Observation, Watcher
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.scenario.build import single_cells
from sliceloop.experiment.scenario.outcome import Outcome, check_simulated, in_order, simulator
from sliceloop.experiment.scenario.schema import Controllers, Scenario
from sliceloop.experiment.static import with_static
from sliceloop.experiment.stats import estimate
from sliceloop.loop.folder import Run
from sliceloop.loop.runner import Pace
from sliceloop.loop.verdicts import badness, judged
from sliceloop.system.plugins import describe
from sliceloop.system.signals import Progress

_log = logging.getLogger(__name__)

#: The figures that are kept for each slice of each cell.
_BY_CELL = ("violation_share", "downlink_mbps", "uplink_mbps", "late_share", "p99_ms")


@dataclass(frozen=True)
class Resources:
    """Where and how fast to run, and who looks on. None of it changes the result.

    Attributes:
        speed: Run one cell at a time at this multiple of real time, to be watched.
        watchers: See each period of each cell, which then all run in this process.
    """

    workers: int | None = None
    dask: str | None = None
    speed: float | None = None
    progress: Progress | None = None
    watchers: Sequence[Watcher] = ()


class _Job(NamedTuple):
    arm: str
    cell: str
    scenario: Scenario
    folder: Path | None


def run_simulated(
    scenario: Scenario,
    out: Path | str | None = None,
    force: bool = False,
    resources: Resources | None = None,
    kind: str = "run",
) -> dict[str, Any]:
    """Return the summary. With ``out``, record the run there, as far as it gets."""
    if out is not None:
        return dict(record_simulated(scenario, out, force, resources, kind).summary)
    return _simulate(scenario, None, resources or Resources())


def record_simulated(
    scenario: Scenario,
    out: Path | str | None = None,
    force: bool = False,
    resources: Resources | None = None,
    kind: str = "run",
) -> Run:
    """Record a run in ``out``, or else in a temporary folder."""
    resources = resources or Resources()
    check_simulated(scenario)
    if resources.speed is not None:
        Pace(resources.speed)
    with Executor(resources.workers, resources.dask) as pool:
        scenario = with_static(scenario, pool)  # so that the record holds what was found
    with Run.create(out, kind, scenario.record_of(), scenario.inputs(), force) as run:
        _simulate(scenario, run, resources)
    return run


def _simulate(scenario: Scenario, run: Run | None, resources: Resources) -> dict[str, Any]:
    jobs: list[_Job] = []
    arms = {name: _Arm() for name in scenario.arms}
    complete = False
    try:
        with Executor(resources.workers, resources.dask) as pool:
            jobs += _jobs(scenario, run, pool)
            if len(jobs) == 1 or resources.watchers or resources.speed is not None:
                _run_here(jobs, arms, resources)
            else:
                outcomes = in_order(pool.completed(_run_job, jobs), len(jobs), resources.progress)
                for job, outcome in zip(jobs, outcomes, strict=True):
                    arms[job.arm].add(job.cell, outcome)
            if run and scenario.record:
                _record_worst(jobs, arms, run, pool)
        complete = True
    finally:
        found = {
            name: judged(arm.summary(), scenario.tolerance)
            for name, arm in arms.items()
            if arm.total
        }
        chosen = {"policy": scenario.controllers.policy, "classifier": scenario.classifier}
        chosen = {"cpu": scenario.controllers.cpu} if scenario.video else chosen
        named = {key: describe(spec) for key, spec in chosen.items()}
        results = {"arms": found} if scenario.compare else named | found.get("", {})
        summary: dict[str, Any] = {"seconds": scenario.seconds, "complete": complete, **results}
        if any("met" in one for one in found.values()):
            summary["tolerance"] = scenario.tolerance
        if len(jobs) == 1 and "periods" in summary:
            summary["seconds"] = summary["periods"] * scenario.shape().period_ms / 1000
        if run:
            run.write_summary(summary)
    for name, arm in arms.items():
        if arm.total and (note := arm.total.tally.unknown_note()):
            _log.warning("%s%s", name and f"{name}: ", note)
    return summary


def _jobs(scenario: Scenario, run: Run | None, pool: Executor) -> Iterator[_Job]:
    def cells_under(chosen: Controllers) -> Iterator[tuple[str, Scenario]]:
        alone = scenario.model_copy(update={"controllers": chosen, "compare": {}})
        return single_cells(with_static(alone, pool))

    cells = list(zip(*map(cells_under, scenario.arms.values()), strict=True))
    for index, each_arm in enumerate(cells):
        for arm, (name, alone) in zip(scenario.arms, each_arm, strict=True):
            place = Path(arm, name if len(cells) > 1 else "").as_posix()
            folder = run.file(place).resolve() if run and index < scenario.record else None
            yield _Job(arm, name, alone, folder)


def _run_job(job: _Job) -> Outcome:
    return simulator(job.scenario).run(folder=job.folder)


def _record_worst(jobs: Sequence[_Job], arms: dict[str, "_Arm"], run: Run, pool: Executor) -> None:
    """If the cell that fared worst has no logs, repeat it with them. Its seed makes it the same."""
    worst = max(jobs, key=lambda job: badness(arms[job.arm].cells[job.cell]))
    if worst.folder is None:
        again = [
            job._replace(folder=run.file(Path(job.arm, job.cell).as_posix()).resolve())
            for job in jobs
            if job.cell == worst.cell
        ]
        list(pool.completed(_run_job, again))


def _run_here(jobs: Sequence[_Job], arms: dict[str, "_Arm"], resources: Resources) -> None:
    """One cell after another. An interrupted one counts as far as it got."""
    for done, job in enumerate(jobs):
        cell, watchers = simulator(job.scenario), list(resources.watchers)
        if resources.speed is not None:
            watchers.append(Pace(resources.speed))
        if progress := resources.progress:
            watchers.append(partial(_show_progress, progress, done, len(jobs), job.scenario))
        try:
            cell.run(watchers, job.folder)
        finally:
            arms[job.arm].add(job.cell, cell.outcome())
        if len(jobs) == 1:
            arms[job.arm].ues = cell.describe_ues()


def _show_progress(
    progress: Progress, done: int, total: int, scenario: Scenario, obs: Observation, _: Command
) -> None:
    progress(done + obs.time / (scenario.seconds or 1), total)


@dataclass
class _Arm:
    """One set of controllers' running total, so that memory does not grow with each cell."""

    total: Outcome | None = None
    cells: dict[str, dict[str, Any]] = field(default_factory=dict)
    ues: dict[int, dict[str, str | None]] = field(default_factory=dict)

    def add(self, cell: str, outcome: Outcome) -> None:
        self.total = outcome if self.total is None else self.total + outcome
        summary = self.cells[cell] = outcome.summary()
        for name, figures in summary["slices"].items():
            summary["slices"][name] = {key: figures[key] for key in _BY_CELL if key in figures}

    def summary(self) -> dict[str, Any]:
        assert self.total is not None
        summary = self.total.summary()
        if "score" in summary:
            summary["ci95"] = estimate([cell["score"] for cell in self.cells.values()]).ci95
        return summary | {"cells": self.cells} | ({"ues": self.ues} if self.ues else {})
