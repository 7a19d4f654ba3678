"""One episode on the twin, in which the agent stands where the scenario's policy would."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sliceloop.core.errors import UserError
from sliceloop.core.joint import JointCommand
from sliceloop.core.radio import Command, Observation
from sliceloop.core.userplane import CpuCommand
from sliceloop.cpu import reward as rl_loop
from sliceloop.cpu.ppo import paper_state
from sliceloop.envs.service import Judge
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.experiment.scenario.plants import VideoPlanes
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.loop.verdicts import judged
from sliceloop.prb.base import command_of
from sliceloop.twin.ue import Ue
from sliceloop.twin.userplane import SimulatedHost
from sliceloop.twin.workload import draw_load

#: What the highest CPU limits take from the default reward.
CPU_PRICE = 0.1


class CellEpisode:
    """The scenario's classifier runs as it does under ``run``, and so do its CPU controllers.

    Attributes:
        observation: The latest period, whole.
        seen: As much of it as a policy is given.
        reward: The default reward for it.
        left: The periods still to come.
        planes: With ``cpu``, RL-Loop's load and usage for each slice's user plane.
    """

    def __init__(
        self,
        scenario: Scenario,
        ues: Sequence[Ue],
        act: Callable[[Observation, Any], Any],
        checked: bool,
        cpu: bool,
    ) -> None:
        """``checked`` says that ``act`` gives only splits and shares that fit the cell."""
        self._cell = cell = SimulatedCell(scenario, ues)
        self._twin, self._act, self._checked = cell.twin, act, checked
        self.judge = Judge(cell.twin.cell)
        cell.controller.radio.policy = self
        self._sight = getattr(cell.controller.radio, "sight", None)
        self._alone = scenario.classifier == "none" and not cell.controller.cpu
        self._specs = [scenario.cpu_spec(index) for index in range(len(cell.controller.cpu) * cpu)]
        self.planes, self._limits = [0.0] * 2 * len(self._specs), [1.0] * len(self._specs)
        self.left = cell.twin.config.end_ms // cell.twin.cell.period_ms
        if self.left < 2:
            raise UserError("an episode needs two periods or more; raise the scenario's seconds")
        self._advance()

    def decide(self, observation: Observation, now: float) -> None:
        """As the controller's policy, it only notes what a policy is shown."""
        self.seen = self._sight(observation) if self._sight else observation

    def step(self, action: Any) -> None:
        sent = self._command
        if count := len(self._specs):
            action, limits = np.split(np.ravel(action), [-count])
            shares = _shares((limits + 1) / 2, count)
            if sent.limits:  # a CPU period has just ended
                self._limits = shares
                asked = map(rl_loop.paper_limit, self._specs, shares)
                sent = sent._replace(limits=list(map(CpuCommand, asked)))
        answer = self._act(self.seen, action)
        if not self._checked:
            command = command_of(answer, self.seen)
            answer = command.split or command.shares
        split = answer is None or isinstance(answer[0], int)
        sent.radio.split, sent.radio.shares = (answer, None) if split else (None, answer)
        self._cell.plant.apply(sent)
        self._advance()

    def _advance(self) -> None:
        cell = self._cell
        joint = cell.plant.observe()
        assert joint is not None
        self.observation = obs = joint.radio
        self.left -= 1
        if self._alone and obs.homes is not None and obs.homes.tolist() == obs.slices.tolist():
            self.decide(obs, obs.time)  # the same, but quicker
            self._command = JointCommand(Command(), ())
        else:
            self._command = cell.controller.decide(joint, joint.time)
        cell.count(joint, self._command.radio)
        self.info, self.reward = self.judge.of_twin(self._twin.links, self._twin.now_ms)
        if self._specs:
            if joint.planes:
                states = map(paper_state, self._specs, joint.planes)
                self.planes = [value for state in states for value in state]
            self.reward -= CPU_PRICE * sum(self._limits) / len(self._limits)
        if not self.left:
            self.info |= judged(cell.outcome().summary(), cell.tolerance)


class VideoEpisode:
    """User planes with no cell, a second at a time. The attributes are those of ``CellEpisode``."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        assert isinstance(scenario.user_plane, VideoPlanes) and scenario.seconds
        self.setup = setup = scenario.user_plane.setup(scenario.seconds, scenario.cpu_spec(0))
        self.left = setup.seconds + 1
        loads = [draw_load(setup.workload, self.left, rng) for _ in range(setup.slices)]
        budget = setup.budget or math.inf
        self._host = SimulatedHost(setup.workload, loads, setup.spec, budget, setup.spec.low)
        self._advance()

    def step(self, action: Any) -> None:
        spec = self.setup.spec
        asked = [rl_loop.paper_limit(spec, share) for share in _shares(action, self.setup.slices)]
        self._host.apply([CpuCommand(limit) for limit in asked])
        self._advance()
        pairs = zip(asked, self.observation.slices, strict=True)
        self.reward = sum(rl_loop.reward(spec, *pair) for pair in pairs) / len(asked)

    def _advance(self) -> None:
        obs, spec = self._host.observe(), self.setup.spec
        assert obs is not None
        self.observation = self.seen = obs
        self.left -= 1
        self.planes = [value for one in obs.slices for value in paper_state(spec, one)]
        names = ("limit", "usage", "offered", "served", "users", "stalled")
        self.info = {name: tuple(getattr(one, name) for one in obs.slices) for name in names}
        self.info["degraded"] = tuple(map(spec.degraded, obs.slices))


def _shares(action: Any, count: int) -> list[float]:
    shares = np.ravel(action).tolist()
    if len(shares) != count or math.isnan(sum(shares)):
        raise UserError(f"{action!r} is not in the action space; give {count} CPU limits")
    return [min(max(share, 0.0), 1.0) for share in shares]
