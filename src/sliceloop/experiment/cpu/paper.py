"""RL-Loop's own experiment (section IV), on the simulator."""

from dataclasses import dataclass
from importlib.util import find_spec

from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation, CpuSpec, CpuWatcher
from sliceloop.cpu.load import load_cpu_controller, load_ppo
from sliceloop.cpu.reward import reward
from sliceloop.experiment.cpu.trial import Purpose, controller_for, draw_trial, draw_trials
from sliceloop.experiment.cpu.tuning import tune
from sliceloop.loop.cpu import CpuResult, CpuTally
from sliceloop.loop.cpu_setup import Setup
from sliceloop.loop.runner import run_loop
from sliceloop.twin.userplane import SimulatedUserPlane
from sliceloop.twin.workload import WORKLOADS

#: Table I: millicores and β.
PRINTED = {"MicroOpt": (2945.72, 0.10), "RL-Loop": (1330.76, 0.10)}
#: Figure 3's peak in millicores, and the band that Figure 4's moving average settles in.
PRINTED_PEAK, PRINTED_BAND = (1200, 1600), (0.8, 1.0)

#: The paper gives no CPU cost. This one puts the load estimate at its mean allocation, 0.33.
_COST = 0.33 * 4000 / (5 * 20 * 15)
_TUNING_TRIALS = 4


@dataclass(frozen=True)
class PaperRun:
    """900 seconds at five arrivals a second.

    Attributes:
        learned: Whether the policy went on learning, which needs the ``train`` extra.
        allocations: The millicores asked for at each step, and ``rewards`` what each earned.
        results: By controller: its result under the 95% rule, and its β under the paper's 1 Mbps.
    """

    learned: bool
    allocations: list[float]
    rewards: list[float]
    results: dict[str, tuple[CpuResult, float]]


def run_paper(seed: int = 0, learn: bool | None = None) -> PaperRun:
    """Run the shipped policy as Algorithm 1 does, and others tuned to β = 0.10 on the same load.

    Args:
        learn: Whether the policy goes on learning. By default it does if that is installed.
    """
    spec = CpuSpec(beta=0.1, cost=_COST)
    setup = Setup(workload=WORKLOADS["steady"].changed(cost=_COST), spec=spec)
    trial = draw_trial(setup, Purpose.TEST, seed, 0)
    allocations: list[float] = []
    rewards: list[float] = []

    def follow(obs: CpuObservation, command: CpuCommand) -> None:
        if allocations:
            rewards.append(reward(spec, allocations[-1], obs))
        allocations.append(spec.snap(command.millicores))

    def run(controller: CpuController, *watchers: CpuWatcher) -> tuple[CpuResult, float]:
        strict, lenient = CpuTally(spec), CpuTally(spec.changed(floor_mbps=1.0))
        plane = SimulatedUserPlane(setup.workload, trial.loads[0], spec, start=spec.low)
        run_loop(plane, controller, strict, lenient, *watchers)
        return strict.result(), lenient.result().beta

    learn = find_spec("stable_baselines3") is not None if learn is None else learn
    results = {"RL-Loop": run(_agent(spec, seed, learn), follow)}
    tuned = {
        "MicroOpt": "microopt",
        "RL-Loop, tuned": "ppo",
        "static": "static",
        "default": "default",
    }
    for title, name in tuned.items():
        best = tune(name, setup, draw_trials(setup, Purpose.TUNE, seed, _TUNING_TRIALS)).controller
        results[title] = run(controller_for(best, setup, trial.loads[0], trial.seeds[0]))
    results["500 millicores"] = run(load_cpu_controller("static", spec, setting=spec.low))
    return PaperRun(learn, allocations[:-1], rewards, results)


def _agent(spec: CpuSpec, seed: int, learn: bool) -> CpuController:
    if not learn:
        return load_cpu_controller("ppo", spec, seed)
    from sliceloop.cpu.ppo_learner import PpoLearner

    return PpoLearner(spec, load_ppo("ppo"), seed)
