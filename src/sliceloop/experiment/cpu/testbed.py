"""Runs controllers in turn on a real GTP user plane, under the same video load."""

import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from sliceloop.core.arrays import Floats
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuObservation, CpuSpec, CpuWatcher
from sliceloop.cpu.load import load_cpu_controller, model_files
from sliceloop.experiment.cpu.compare import summarise
from sliceloop.experiment.cpu.trial import Purpose, draw_trials
from sliceloop.experiment.cpu.tuning import tune
from sliceloop.hosts.ggsn import Ggsn, running_ggsn
from sliceloop.hosts.plant import HostPlant
from sliceloop.hosts.video import delay_figures, play
from sliceloop.loop.cpu_setup import Setup
from sliceloop.loop.folder import Run
from sliceloop.loop.live.base import UserPlane
from sliceloop.loop.live.plane import LivePlane, cpu_guard
from sliceloop.system.signals import Stop
from sliceloop.twin.cost_fit import fit_cost, mean_cost
from sliceloop.twin.workload import Workload

_log = logging.getLogger(__name__)

#: Calibration sweeps between these numbers of users, with a limit that never binds.
_SWEEP_USERS = (20, 120)
_MOST_SPEED_UP = 8
_PACKETS = ("p99_ms", "loss_share")
_UNBOUND = CpuSpec(high=64_000)


class Testbed(Config):
    """A session on the testbed.

    Attributes:
        runs: Loads that each controller meets.
        seconds: The length of a run. The default workload is sped up to drift through a cycle.
        bitrate: Mbps per user. There are about 20 to 150 users.
        calibration_s: Seconds spent measuring the CPU cost, to which the baselines are tuned.
    """

    controllers: tuple[str, ...] = Field(default=("default", "static", "ppo"), min_length=1)
    beta: float = CpuSpec().beta
    runs: int = Field(default=1, ge=1, le=100)
    seconds: int = Field(default=60, ge=10, le=86_400)
    bitrate: float = Field(default=3, ge=0.5, le=20)
    calibration_s: int = Field(default=20, ge=6, le=600)
    seed: int = Field(default=0, ge=0)


def run_testbed(
    testbed: Testbed, out: Path, force: bool = False, stop: Stop | None = None
) -> dict[str, Any]:
    """Calibrate, tune the baselines on the fitted simulator, and run each controller live.

    Baselines are tuned on the very loads that they will meet. That favours them, but tuned on
    others, a few short runs would leave their β far from the target.

    Needs root and osmo-ggsn. Each run's log goes in ``out``. If stopped, it cleans up and
    summarises the runs that were whole.
    """
    stop, names = stop or Stop(), list(dict.fromkeys(testbed.controllers))
    for name in names:
        load_cpu_controller(name, CpuSpec(beta=testbed.beta))
    with (
        running_ggsn() as ggsn,
        Run.create(out, "cpu testbed", testbed.model_dump(), model_files(names), force) as folder,
    ):
        results: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
        summary: dict[str, Any] = {"beta_target": testbed.beta, "controllers": {}, "runs": []}
        if (setup := _calibrate(ggsn, testbed, folder, stop)) is not None:
            summary["setup"] = setup.model_dump()
            trials = draw_trials(setup, Purpose.TEST, testbed.seed, testbed.runs)
            tuned = {name: tune(name, setup, trials) for name in names}
            for run, trial in enumerate(trials, 1):
                for index, name in enumerate(names, 1):
                    label = re.sub(r"[^-a-zA-Z0-9]", "_", name)[-40:]
                    log = folder.file(f"run{run}-{index}-{label}.csv")
                    rates, controller = trial.loads[0].mbps, tuned[name].controller
                    result = drive(ggsn, rates, controller, trial.seeds[0], setup.spec, log, stop)
                    if result is None:
                        break
                    result |= delay_figures(ggsn.downlink.take_delays())
                    _log.info(
                        "run %d, %s: %.0f millicores, β = %.3f",
                        *(run, name, result["mean_millicores"], result["beta"]),
                    )
                    results[name].append(result)
                    summary["runs"].append({"controller": name, "log": log.name, **result})
            if whole := min(map(len, results.values())):
                means = summarise({name: rows[:whole] for name, rows in results.items()})
                summary["controllers"] = {
                    name: means[name]
                    | {key: np.mean([row[key] for row in rows[:whole]]) for key in _PACKETS}
                    | {"setting": tuned[name].describe()}
                    for name, rows in results.items()
                }
        summary["interrupted"] = stop.asked
        folder.write_summary(summary)
    return summary


def _calibrate(ggsn: Ggsn, testbed: Testbed, folder: Run, stop: Stop) -> Setup | None:
    """The simulator fitted to this machine, with RL-Loop's range scaled to the measured cost."""
    _log.info("measuring the CPU cost for %d s", testbed.calibration_s)
    rates = testbed.bitrate * np.linspace(*_SWEEP_USERS, testbed.calibration_s)
    rows: list[CpuObservation] = []
    log = folder.file("calibration.csv")
    if not drive(ggsn, rates, "static", 0, _UNBOUND, log, stop, lambda obs, _: rows.append(obs)):
        return None
    workload = fit_cost(sped_up(testbed), rows)
    cost = mean_cost(rows) or workload.cost
    usual, spec = Workload(), CpuSpec()
    scale = cost * testbed.bitrate / (usual.cost * usual.bitrate)
    if cost * rates[-1] > 900:
        raise UserError("osmo-ggsn's one thread cannot carry this load; lower --bitrate")
    low, high = max(round(spec.low * scale), 10), max(round(spec.high * scale), 20)
    scaled = CpuSpec(low=low, high=high, beta=testbed.beta, delay=0, cost=cost)
    return Setup(workload=workload, spec=scaled, seconds=testbed.seconds)


def sped_up(testbed: Testbed) -> Workload:
    """The default workload with time running faster, which keeps its range of users."""
    usual = Workload(bitrate=testbed.bitrate)
    pace = min(max(usual.drift_s / testbed.seconds, 1), _MOST_SPEED_UP)
    times = ("drift_s", "burst_every_s", "burst_s", "session_s")
    return usual.changed(
        **{name: getattr(usual, name) / pace for name in times},
        **{name: getattr(usual, name) * pace for name in ("least_rate", "most_rate")},
    )


def drive(
    ggsn: Ggsn,
    rates: Floats,
    controller: str,
    seed: int,
    spec: CpuSpec,
    log: Path,
    stop: Stop,
    *watchers: CpuWatcher,
) -> dict[str, Any] | None:
    """One run, or None if it was stopped."""
    while ggsn.calm_in(len(rates)) and not stop.asked:
        time.sleep(0.1)
    if stop.asked:
        return None
    ggsn.downlink.take_delays()
    plant, over = HostPlant(ggsn.host, spec, len(rates), stop=stop), Stop()
    plane = UserPlane("", plant, 1.0, controller, partial(load_cpu_controller, seed=seed), watchers)
    with cpu_guard(plane, True) as guard:
        guard.check(stop)
        with plant, ThreadPoolExecutor(1) as pool:
            loop = LivePlane(plane, guard)
            sending = pool.submit(list, play([ggsn.downlink], rates, over))
            try:
                loop.run(log)
            finally:
                over()
            sending.result()
    time.sleep(0.1)  # With no limit now, any backlog clears.
    return None if stop.asked else loop.summary()
