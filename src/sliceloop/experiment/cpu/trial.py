"""One simulated run of a CPU controller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import (
    CpuCommand,
    CpuController,
    CpuSpec,
    CpuWatcher,
    SlicesObservation,
)
from sliceloop.cpu.baselines import Oracle, Static
from sliceloop.cpu.load import SIMULATED_NAMES, checked_settings, load_cpu_controller, variants
from sliceloop.loop.cpu import CpuResult, CpuTally, PerSlice
from sliceloop.loop.cpu_setup import Setup
from sliceloop.loop.runner import run_loop
from sliceloop.system.plugins import Spec, split_settings
from sliceloop.twin.userplane import SimulatedHost, SimulatedUserPlane, least_limits
from sliceloop.twin.workload import Load, Workload, draw_load

if TYPE_CHECKING:
    from sliceloop.cpu.microopt import LimitTable

_MOST_SECONDS = 20_000_000


class Purpose(IntEnum):
    """Each has random streams of its own, so no choice of seed lets tuning see a test."""

    TEST, TUNE, TRAIN, PROFILE = range(4)


@dataclass(frozen=True)
class Draw:
    """The load of each slice, and a seed for each slice's controller."""

    loads: Sequence[Load]
    seeds: Sequence[int]


def draw_trial(setup: Setup, purpose: Purpose, seed: int, index: int) -> Draw:
    rng = np.random.default_rng([purpose, seed, index])
    loads = [draw_load(setup.workload, setup.seconds, rng) for _ in range(setup.slices)]
    return Draw(loads, rng.integers(2**31, size=setup.slices).tolist())


def check_size(setup: Setup, count: int) -> None:
    if max(count, 2) * setup.slices * setup.seconds > _MOST_SECONDS:
        raise UserError(
            f"{count} trials would simulate over {_MOST_SECONDS:,} slice-seconds; "
            "ask for fewer trials, slices or seconds"
        )


def draw_trials(setup: Setup, purpose: Purpose, seed: int, count: int) -> list[Draw]:
    return [draw_trial(setup, purpose, seed, index) for index in range(count)]


class VideoHost:
    """A host of simulated user planes on one draw of loads, each under its own controller."""

    def __init__(self, setup: Setup, draw: Draw, name: Spec, setting: float | None = None) -> None:
        self._setup, self._loads, self._tally = setup, draw.loads, CpuTally(setup.spec)
        pairs = zip(draw.loads, draw.seeds, strict=True)
        self._controllers = [controller_for(name, setup, *pair, setting) for pair in pairs]

    def run(self, watchers: Sequence[Sequence[CpuWatcher]] = ()) -> CpuResult:
        """Run to the end, showing each plane to its own ``watchers``."""
        setup = self._setup
        by_plane: list[list[CpuWatcher]]
        by_plane = [[self._tally, *own] for own in watchers or [()] * setup.slices]

        def show(observation: SlicesObservation, commands: Sequence[CpuCommand]) -> None:
            for own, obs, command in zip(by_plane, observation.slices, commands, strict=True):
                for watcher in own:
                    watcher(obs, command)

        if setup.slices == 1 and setup.budget is None:  # This is the same, but quicker.
            plane = SimulatedUserPlane(setup.workload, self._loads[0], setup.spec)
            run_loop(plane, self._controllers[0], *by_plane[0])
        else:
            host = SimulatedHost(setup.workload, self._loads, setup.spec, setup.budget or math.inf)
            run_loop(host, PerSlice(self._controllers), show)
        return self.result()

    def result(self) -> CpuResult:
        """The totals so far. Millicores are the host's, and shares are over all its traffic."""
        per_plane, planes = self._tally.result(), self._setup.slices
        return replace(
            per_plane,
            periods=per_plane.periods // planes,
            mean_millicores=per_plane.mean_millicores * planes,
            mean_usage=per_plane.mean_usage * planes,
        )


def controller_for(
    name: Spec, setup: Setup, load: Load, seed: int, setting: float | None = None
) -> CpuController:
    """As ``load_cpu_controller``, with the controllers that foresee or profile a workload."""
    family, settings = split_settings(name) if isinstance(name, str) else ("", {})
    if family not in SIMULATED_NAMES:
        return load_cpu_controller(name, setup.spec, seed, setting)
    settings = checked_settings(family, variants(family, setup.spec), settings, setting)
    if family == "oracle":
        return Oracle(setup.spec, least_limits(setup.workload, load, setup.spec), seed, **settings)
    from sliceloop.cpu.microopt import MicroOpt

    edited = setup.workload.load and setup.workload.load.stat().st_mtime_ns
    return MicroOpt(_profile(setup.workload, setup.spec, edited), **settings)


@lru_cache(maxsize=8)
def _profile(workload: Workload, spec: CpuSpec, load_edited: int | None) -> "LimitTable":
    """Fit MicroOpt as its authors do: to runs at fixed limits across the range."""
    from sliceloop.cpu.microopt import LimitTable, QosModel

    setup, rows = Setup(workload=workload, spec=spec), []
    for index, limit in enumerate(np.geomspace(spec.low, spec.high, 12)):
        load = draw_trial(setup, Purpose.PROFILE, 0, index).loads[0]
        plane = SimulatedUserPlane(workload, load, spec, spec.snap(limit))
        run_loop(plane, Static(limit), lambda obs, _: rows.append(obs))
    busy = [obs for obs in rows if obs.offered > 0]
    inputs = np.array([(obs.users, obs.limit) for obs in busy]).reshape(-1, 2)
    model = QosModel.fit(inputs, np.array([min(s.served, s.offered) / s.users for s in busy]), 0)
    threshold = np.mean([spec.required_mbps(s.offered, s.users) / s.users for s in busy])
    return LimitTable.solve(model, float(threshold), spec.beta)
