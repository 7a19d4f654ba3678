"""``sliceloop/Slicing-v0``: any simulated scenario as an environment."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np

from sliceloop.core.errors import UserError, unknown
from sliceloop.core.radio import Command, Observation
from sliceloop.envs.views import (
    REWARDS,
    VIEWS,
    Vector,
    action_space,
    answer_for,
    shares_for,
    view_space,
)
from sliceloop.experiment.scenario.build import build_ues, library_of
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.experiment.scenario.plants import TwinRadio
from sliceloop.experiment.scenario.schema import Scenario, as_scenario
from sliceloop.loop.verdicts import judged
from sliceloop.prb.base import Answer
from sliceloop.prb.mdp import need_paper_slices

_Source = Scenario | Path | str


class SlicingEnv(gymnasium.Env[Vector, Any]):
    """The agent is the scenario's policy. Its classifier and CPU controllers run as they do.

    Start: the first period of the scenario under the episode's seed, as ``run`` has it.
    End: truncated at the scenario's end. The last ``info`` is the run's summary.
    Versions: v0 is the first.

    Args:
        scenario: A scenario of one cell or its file, or several to draw from. A testbed's is run
            on its twin.
        observe: ``kpi``, ``paper``, or a function from an observation to an array.
        reward: ``on-time``, ``score``, or a function from an observation to a number.
        action: ``shares`` is each slice's minimum, and the default on a cell with sharing.
            ``split`` is a weight for each slice's RBGs, and ``paper`` the paper's seven moves.
    """

    def __init__(
        self,
        scenario: _Source | Sequence[_Source],
        observe: str | Callable[[Observation], Any] = "kpi",
        reward: str | Callable[[Observation], float] = "on-time",
        action: Literal["shares", "split", "paper"] | None = None,
        render_mode: None = None,
    ) -> None:
        self._agent = _Agent()
        listed = [scenario] if isinstance(scenario, _Source) else scenario
        self.scenarios = [_for_agent(as_scenario(one)) for one in listed]
        if len({one.shape().names for one in self.scenarios}) != 1:
            raise UserError("an environment's scenarios need the same slices; give one or more")
        if any(one.video or len(list(one.each_cell())) > 1 for one in self.scenarios):
            raise UserError("an environment steps one cell; give a scenario of one, or several")
        cell = self.scenarios[0].shape()
        if "paper" in (observe, action) or reward == "score":
            need_paper_slices(cell, "the paper's task")
        if reward == "on-time" and any(one.uplink for one in cell.slices):
            raise UserError("on-time counts only the downlink; give your own for uplink SLAs")
        self._action = action or ("shares" if cell.sharing else "split")
        self._libraries = [library_of(one.cells[0]) for one in self.scenarios]
        self._observe, self._reward = (
            _named("view", observe, VIEWS),
            _named("reward", reward, REWARDS),
        )
        self.action_space = action_space(self._action, cell)
        shape = self._start(0, self.scenarios[0].seed).shape
        self.observation_space = view_space(observe, cell, shape)
        self._left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        seed = None if seed is None else int(seed)
        super().reset(seed=seed)
        drawn = int(self.np_random.integers(len(self.scenarios)))
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        return self._start(drawn, seed), {}

    def step(self, action: Any) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if self._left < 1:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset()")
        obs, cell = self.observation, self._cell
        if self._action == "shares":
            command = Command(shares=shares_for(obs.cell, action))
        else:
            command = Command(answer_for(self._action, obs, action))
        if self._alone and obs.homes is not None and obs.homes.tolist() == obs.slices.tolist():
            cell.twin.apply(command)  # the same, but quicker
        else:
            self._agent.answer = command.split or command.shares
            cell.plant.apply(cell.controller.decide(self._obs, obs.time))
        view = self._advance()
        info = {} if self._left else judged(cell.outcome().summary(), cell.tolerance)
        if not isinstance(reward := self._reward(self.observation), float) and np.size(reward) != 1:
            raise UserError(f"the reward function returned {reward!r}; return one number")
        return view, float(reward), False, not self._left, info

    @property
    def observation(self) -> Observation:
        """The latest period, whole."""
        return self._obs.radio

    def _start(self, index: int, seed: int) -> Vector:
        scenario = self.scenarios[index].model_copy(update={"seed": seed})
        self._cell = SimulatedCell(scenario, build_ues(scenario, self._libraries[index]))
        self._alone = scenario.classifier == "none" and not self._cell.controller.cpu
        self._cell.controller.radio.policy = self._agent
        config = self._cell.twin.config
        self._left = config.end_ms // config.cell.period_ms
        if self._left < 2:
            raise UserError("an episode needs two periods or more; raise the scenario's seconds")
        return self._advance()

    def _advance(self) -> Vector:
        obs = self._cell.plant.observe()
        assert obs is not None
        self._obs, self._left = obs, self._left - 1
        self._cell.count(obs)
        return np.asarray(self._observe(obs.radio), np.float32)


def _for_agent(scenario: Scenario) -> Scenario:
    on_twin = scenario if scenario.simulated else scenario.on(TwinRadio())
    return on_twin.changed(policy="configured")


class _Agent:
    answer: Answer = None

    def decide(self, observation: Observation, now: float) -> Answer:
        return self.answer


def _named(what: str, given: Any, known: dict[str, Any]) -> Callable[[Observation], Any]:
    if not callable(given) and given not in known:
        raise unknown(what, str(given), known)
    function: Callable[[Observation], Any] = given if callable(given) else known[given]
    return function
