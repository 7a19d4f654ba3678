"""Trains RL-Loop's PPO: offline from logs, and then online on the simulator (section III-A)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path

from sliceloop.core.userplane import CpuCommand, CpuObservation
from sliceloop.cpu.ppo import PpoPolicy
from sliceloop.experiment.cpu.trial import Purpose, draw_trial
from sliceloop.loop.cpu_log import CpuReplay, read_cpu_log
from sliceloop.loop.cpu_setup import Setup
from sliceloop.loop.runner import Plant, run_loop
from sliceloop.system.signals import Progress, Stop
from sliceloop.twin.cost_fit import mean_cost
from sliceloop.twin.userplane import SimulatedUserPlane

#: Enough for the mean reward to enter the paper's band of 0.8 to 1.0, at about 0.87.
PAPER_STEPS = 39_600

_Plant = Plant[CpuObservation, CpuCommand]


@dataclass(frozen=True)
class Training:
    """How long to train, and from what.

    Attributes:
        logs: Logs of a user plane, replayed for ``offline_steps`` before anything else. The reward
            needs only the action and the load, so a replay gives it exactly.
        steps: Steps on the simulator: by default none after logs, and otherwise ``PAPER_STEPS``.
        cost: The nominal cost in the load estimate: by default the logs', or else the setup's.
        start: A policy to go on from.
    """

    logs: Sequence[Path] = ()
    offline_steps: int = PAPER_STEPS
    steps: int | None = None
    cost: float | None = None
    start: PpoPolicy | None = None
    seed: int = 0


def train_ppo(
    setup: Setup, training: Training, progress: Progress | None = None, stop: Stop | None = None
) -> PpoPolicy:
    """Needs the ``train`` extra. If stopped, it returns what has been learned so far."""
    rows = [row for log in training.logs for row in read_cpu_log(log)]
    if (cost := training.cost) is None:
        cost = mean_cost(rows) or setup.spec.cost
    setup = setup.changed(spec=setup.spec.changed(cost=cost))
    from sliceloop.cpu.ppo_learner import PpoLearner  # slow, so the logs are checked first

    learner = PpoLearner(setup.spec, training.start, training.seed)
    offline = training.offline_steps if rows else 0
    online = (0 if rows else PAPER_STEPS) if training.steps is None else training.steps
    plants = _plants(setup, training.seed, CpuReplay(islice(cycle(rows), offline)))
    run_loop(_ChainedPlants(plants, offline + online, progress, stop or Stop()), learner)
    return learner.policy()


def _plants(setup: Setup, seed: int, first: _Plant) -> Iterator[_Plant]:
    yield first
    for episode in count():
        load = draw_trial(setup, Purpose.TRAIN, seed, episode).loads[0]
        yield SimulatedUserPlane(setup.workload, load, setup.spec, start=setup.spec.low)


class _ChainedPlants:
    """Plants one after another, as a single plant that ends after ``steps``."""

    def __init__(
        self, plants: Iterator[_Plant], steps: int, progress: Progress | None, stop: Stop
    ) -> None:
        self._plants, self._steps, self._progress, self._stop = plants, steps, progress, stop
        self._plant, self._done = next(plants), 0

    def observe(self) -> CpuObservation | None:
        if self._progress:
            self._progress(self._done, self._steps)
        if self._done == self._steps or self._stop.asked:
            return None
        self._done += 1
        while (obs := self._plant.observe()) is None:
            self._plant = next(self._plants)
        return obs

    def apply(self, command: CpuCommand) -> None:
        self._plant.apply(command)
