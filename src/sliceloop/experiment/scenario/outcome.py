"""Simulating one cell, and pooling what cells and trials gave."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from sliceloop.core.arrays import ratio
from sliceloop.core.joint import JointCommand, JointObservation
from sliceloop.core.radio import Command, Watcher
from sliceloop.core.slices import class_name
from sliceloop.core.userplane import WATCH
from sliceloop.experiment.cpu.trial import Purpose, VideoHost, draw_trial
from sliceloop.experiment.scenario.build import build_controller, build_plant
from sliceloop.experiment.scenario.plants import VideoPlanes
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.loop.cpu import FIGURES, CpuResult, CpuTally
from sliceloop.loop.cpu_log import logging_to
from sliceloop.loop.recorder import Recorder
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import Tally, headline_wholes
from sliceloop.prb.load import STATIC
from sliceloop.system.signals import Progress
from sliceloop.twin.delivery import SliceService
from sliceloop.twin.state import LOG_COLUMNS
from sliceloop.twin.ue import Ue

_Result = TypeVar("_Result")

PACKETS = "packets.parquet"


@dataclass(frozen=True)
class Outcome:
    """What one cell gave, or the sum of several.

    Attributes:
        cpu: By slice, each cell's user plane.
    """

    tally: Tally
    service: Mapping[str, SliceService]
    cpu: Mapping[str, Sequence[CpuResult]]
    cells: int = 1

    def __add__(self, other: "Outcome") -> "Outcome":
        return type(self)(
            self.tally + other.tally,
            {name: one + other.service[name] for name, one in self.service.items()},
            {name: [*planes, *other.cpu[name]] for name, planes in self.cpu.items()},
            self.cells + other.cells,
        )

    def summary(self) -> dict[str, Any]:
        """Packets are pooled over cells. Rates, bytes and millicores are per cell."""
        summary = self.tally.summary(self.service)
        slices = summary["slices"]
        for figures in (summary, *slices.values()) if self.cells > 1 else ():
            figures |= {key: figures[key] / self.cells for key in figures if key.endswith("_bytes")}
        for name, planes in self.cpu.items():
            slices[name] |= _cpu_figures(planes)
        for key in ("mean_millicores", "mean_usage") if self.cpu else ():
            summary[key] = sum(slices[name][key] for name in self.cpu)
        return summary

    def wholes(self) -> dict[str, Any]:
        """For each share in ``summary``, what it is a share of."""
        slices = {name: service.wholes() for name, service in self.service.items()}
        for name, planes in self.cpu.items():
            slices[name]["beta"] = sum(plane.mean_usage for plane in planes)
        return {**headline_wholes(self.service), "slices": slices}


class SimulatedCell:
    """The first cell of a scenario under its controllers, with its own UEs or with ``ues``."""

    def __init__(self, scenario: Scenario, ues: Sequence[Ue] | None = None) -> None:
        self.plant = build_plant(scenario, ues)
        self.twin, self.tolerance = self.plant.twin, scenario.tolerance
        self.controller = build_controller(scenario, self.twin)
        self._tally = Tally(self.twin.cell, classified=scenario.classifier != "none")
        names = self.twin.cell.names[: len(self.controller.cpu)]
        self._specs = {name: scenario.cpu_spec(index) for index, name in enumerate(names)}
        self._cpu = {name: CpuTally(spec) for name, spec in self._specs.items()}
        self._cpu_periods = 0

    def run(self, watchers: Sequence[Watcher] = (), folder: Path | None = None) -> Outcome:
        """Run to the end, recording in ``folder`` if there is one."""
        with ExitStack() as files:
            logs: list[Callable[..., object]] = []
            if folder is not None:
                watchers = [files.enter_context(Recorder(folder)), *watchers]
                for name, spec in self._specs.items():
                    logs.append(files.enter_context(logging_to(folder / f"cpu-{name}.csv", spec)))
                if self.twin.config.record_packets:
                    files.callback(self._write_packets, folder / PACKETS)

            def watch(obs: JointObservation, sent: JointCommand) -> None:
                self.count(obs, sent.radio)
                for watcher in watchers:
                    watcher(obs.radio, sent.radio)
                if obs.planes:
                    for log, plane, limit in zip(logs, obs.planes, sent.limits, strict=False):
                        log(plane, limit)

            if self._specs:
                run_loop(self.plant, self.controller, watch)
            else:  # the same, but quicker
                run_loop(self.twin, self.controller.radio, self._tally, *watchers)
        return self.outcome()

    def count(self, obs: JointObservation, sent: Command | None = None) -> None:
        """Add a period to the totals."""
        self._tally(obs.radio, sent)
        if not obs.planes:
            return
        for (name, spec), plane in zip(self._specs.items(), obs.planes, strict=True):
            # Start-up is left out: the wait for the first limit, and then the time for watching.
            if self._cpu_periods - spec.delay - 1 in (0, WATCH):
                self._cpu[name] = CpuTally(spec)
            self._cpu[name](plane)
        self._cpu_periods += 1

    def outcome(self) -> Outcome:
        """The totals so far."""
        cpu = {name: [tally.result()] for name, tally in self._cpu.items()}
        return Outcome(self._tally, self.twin.service(), cpu)

    def describe_ues(self) -> dict[int, dict[str, str | None]]:
        """What each UE starts as, by its id."""
        described = {}
        for imsi, ue in zip(self.twin.imsis, self.twin.ues, strict=True):
            label = ue.traffic.label
            home = ue.home_as(label, self.twin.cell)
            described[imsi] = {
                "class": None if label is None else class_name(label),
                "slice": self.twin.cell.names[home],
                "traffic": ue.traffic.name,
            }
        return described

    def _write_packets(self, path: Path) -> None:
        packets = pl.from_numpy(self.twin.take_packets(), list(LOG_COLUMNS), orient="row")
        imsi = pl.Series("ue", self.twin.imsis).gather(packets["ue"])
        packets.with_columns(imsi, pl.col("delay_ms").replace(-1, None)).write_parquet(path)


class VideoOutcome(Outcome):
    """What user planes gave with no cell, and so with no packets."""

    def summary(self) -> dict[str, Any]:
        (runs,) = self.cpu.values()
        means = {key: float(np.mean([getattr(one, key) for one in runs])) for key in FIGURES}
        return means | {"slices": {}}

    def wholes(self) -> dict[str, Any]:
        return {}


class SimulatedVideo:
    """As ``SimulatedCell``, for a video scenario. Watchers see each user plane's seconds."""

    def __init__(self, scenario: Scenario) -> None:
        assert isinstance(scenario.user_plane, VideoPlanes) and scenario.seconds
        self._cell, chosen = scenario.shape(), scenario.controllers
        self._setup = scenario.user_plane.setup(scenario.seconds, scenario.cpu_spec(0))
        draw = draw_trial(self._setup, Purpose.TEST, scenario.seed, 0)
        (setting,) = scenario.per_slice(chosen.cpu_setting)
        self._host = VideoHost(self._setup, draw, chosen.cpu, setting)

    def run(self, watchers: Sequence[Any] = (), folder: Path | None = None) -> Outcome:
        each = [list(watchers) for _ in range(self._setup.slices)]
        with ExitStack() as files:
            for number, own in enumerate(each, 1) if folder else ():
                log = Path(folder or "", f"cpu-{number}.csv")
                log.parent.mkdir(parents=True, exist_ok=True)
                own.append(files.enter_context(logging_to(log, self._setup.spec)))
            self._host.run(each)
        return self.outcome()

    def outcome(self) -> Outcome:
        return VideoOutcome(Tally(self._cell), {}, {"": [self._host.result()]})

    def describe_ues(self) -> dict[int, dict[str, str | None]]:
        return {}


def simulator(scenario: Scenario) -> SimulatedCell | SimulatedVideo:
    return SimulatedVideo(scenario) if scenario.video else SimulatedCell(scenario)


def check_simulated(scenario: Scenario) -> None:
    """Meet any wrong name, file or answer in one period, before a folder is made."""
    for plan in scenario.cells:
        for controllers in scenario.arms.values():
            if controllers.policy == STATIC:  # a configuration that is still to be searched
                controllers = controllers.changed(policy="configured")
            seconds = scenario.shape(plan).period_s
            brief = {"cells": (plan,), "controllers": controllers, "seconds": seconds}
            simulator(scenario.model_copy(update=brief)).run()


def in_order(
    finished: Iterable[tuple[int, _Result]], total: int, progress: Progress | None
) -> Iterator[_Result]:
    """Results in the order of their jobs, so that sums are the same on any number of workers."""
    early, following = {}, 0
    for done, (index, result) in enumerate(finished, 1):
        early[index] = result
        while following in early:
            yield early.pop(following)
            following += 1
        if progress:
            progress(done, total)


def _cpu_figures(planes: Sequence[CpuResult]) -> dict[str, float]:
    usage = np.array([plane.mean_usage for plane in planes])
    degraded = usage @ [plane.beta for plane in planes]
    return {
        "mean_millicores": math.fsum(plane.mean_millicores for plane in planes) / len(planes),
        "mean_usage": float(usage.mean()),
        "beta": ratio(degraded, usage.sum()),
    }
