"""``sliceloop/Slicing-v0``: any scenario as an environment."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.radio import Observation
from sliceloop.envs.episodes import CellEpisode, VideoEpisode
from sliceloop.envs.probe import inputs_read
from sliceloop.envs.vary import Vary
from sliceloop.experiment.scenario.build import build_plant, build_ues, library_of, single_cells
from sliceloop.experiment.scenario.schema import Scenario, as_scenario
from sliceloop.experiment.scenario.stacks import STACKS, on_twin, sight_of, stack_of
from sliceloop.kpi.schema import NAMES
from sliceloop.kpi.scores import period_score
from sliceloop.prb import mdp
from sliceloop.prb.actions import ACTIONS
from sliceloop.prb.agent import Task
from sliceloop.prb.sight import INPUTS, inputs_in
from sliceloop.prb.views import VIEWS, Vector, View, as_vector, fresh, is_finite
from sliceloop.traffic.library import Library
from sliceloop.twin.settings import MAX_UES

_Source = Scenario | Path | str | dict[str, Any]
#: None is the episode's own reward.
REWARDS = {"sla": None, "score": period_score}
_VIEW_CEILING = 1e4


class SlicingEnv(gymnasium.Env[Vector, Any]):
    """The agent is the scenario's policy. ``docs/my-agent.md`` describes every preset.

    Start: the first period of the scenario under the episode's seed, as ``run`` has it.
    Info: ``service``, each slice's figures, and ``cost``, the share of SLAs just violated.
    End: truncated at the scenario's end. The last ``info`` also holds the run's summary.
    Versions: v0 is the first.

    Args:
        scenario: A scenario or its file, several to draw from, or a function that draws one from a
            NumPy generator. An episode is one of its cells, and a testbed's is run on its twin.
        observe: ``sla``, ``rates``, ``kpi``, ``paper``, or a function from an observation to an
            array. A class is made afresh for each episode, so it can remember.
        reward: ``sla``, ``score``, or a function from the whole observation, and from ``info`` if
            it takes two arguments, to a number.
        action: ``needs``, ``shares``, ``split``, ``paper``, or a function from an observation and
            an action in ``action_space`` to what a policy returns.
        stack: ``scope``, ``ocudu`` or ``e2``, to see and do only what that stack allows.
        cpu: Whether each slice's CPU limit joins the action, and its load and usage the view.
        vary: Ranges of ``load``, ``cqi`` and ``capacity``, to draw from for each episode.
    """

    def __init__(
        self,
        scenario: _Source | Sequence[_Source] | Callable[[np.random.Generator], _Source],
        observe: View | None = None,
        reward: View = "sla",
        action: View | None = None,
        *,
        action_space: spaces.Space[Any] | None = None,
        stack: str | None = None,
        cpu: bool = False,
        vary: Mapping[str, Any] | None = None,
        render_mode: None = None,
    ) -> None:
        if stack not in (None, *STACKS):
            raise unknown("stack", str(stack), STACKS)
        self._stack, self._cpu, self._vary = stack, cpu, Vary(**vary or {})
        self._sampler = scenario if callable(scenario) else None
        listed = [scenario(np.random.default_rng(0))] if callable(scenario) else scenario
        listed = listed if isinstance(listed, list | tuple) else [listed]  # type: ignore[list-item]
        self.scenarios = [self._for_agent(one) for one in listed]
        if len(kinds := set().union(*map(_kinds, self.scenarios))) != 1:
            raise UserError(_UNLIKE)
        first, self._kinds = self.scenarios[0], kinds
        self.cell, self._stack = first.shape(), stack_of(first)
        self._libraries = dict[object, Library]()
        self.reward, self.observe = (
            reward,
            observe or ("rates" if self._stack == "e2" else "sla"),
        )
        self.action = action or _usual_action(self.cell, plain=cpu or self._stack == "e2")
        self._shape: tuple[int, ...] | None = None
        if first.video:
            if (
                action
                or action_space
                or stack
                or vary
                or isinstance(observe, str)
                or reward == "score"
            ):
                raise UserError("user planes with no cell take only observe and reward functions")
            self.action_space = spaces.Box(0, 1, (getattr(first.user_plane, "slices", 1),))
        else:
            self._check_options(first, action_space)
            self.action_space = action_space or preset_actions(str(self.action), self.cell, cpu)
            if self._stack:
                self._check_inputs()
        self._shape = self._start(first, first.seed).shape
        self.observation_space = self._view_space(first.video, self._shape)
        self.episode.left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        seed = None if seed is None else int(seed)
        super().reset(seed=seed)
        rng = self.np_random
        if self._sampler is None:
            scenario = self.scenarios[rng.integers(len(self.scenarios))]
        elif _kinds(scenario := self._for_agent(self._sampler(rng))) != self._kinds:
            raise UserError(_UNLIKE)
        seed = int(rng.integers(2**31)) if seed is None and not scenario.video else seed
        return self._start(scenario, seed or 0), self.episode.info

    def step(self, action: Any) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        episode = self.episode
        if episode.left < 1:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset()")
        episode.step(action)
        reward = episode.reward
        if self._reward is not None:
            reward = self._reward(episode.observation, episode.info)
            if callable(self.reward):
                reward = one_number(reward)
        return self._view(), reward, False, not episode.left, episode.info

    @cached_property
    def task(self) -> Task:
        """What an agent that was trained here needs in order to run anywhere else."""
        if self._cpu or self.scenarios[0].video:
            raise UserError(
                "a saved agent shares PRBs, and this one sets CPU limits; make it a CPU controller "
                "as in docs/cpu.md"
            )
        stack, had = sight_of(self._stack, self.cell), inputs_in(self._sample)
        sight = stack.changed(
            steps={name: stack.steps[name] for name in stack.steps if name in had}
        )
        reads = inputs_read(self._answer, sight(self._sample), sight.steps)
        return Task(
            slices=self.cell.names,
            period_ms=self.cell.period_ms,
            sharing=self.cell.sharing,
            sight=sight,
            reads=tuple(reads),
            observe=self.observe,
            action=self.action,
        )

    def _for_agent(self, source: _Source) -> Scenario:
        scenario = on_twin(Scenario(**source) if isinstance(source, dict) else as_scenario(source))
        if scenario.video:
            return scenario
        radio = scenario.radio.changed(stack=self._stack) if self._stack else scenario.radio
        return scenario.changed(policy="configured", radio=radio)

    def _check_options(self, first: Scenario, action_space: object) -> None:
        if "paper" in (self.observe, self.action) or self.reward == "score":
            mdp.need_paper_slices(self.cell, "the paper's task")
        if callable(self.action) != (action_space is not None):
            raise UserError("an action function and its action_space go together; give both")
        if self._stack and (self._stack == "scope") != (self.cell.radio == "lte"):
            raise UserError(
                f"{self._stack} runs no {self.cell.radio} cell; SCOPE's are lte, and the others nr"
            )
        if self._cpu and self.action not in ("shares", "split"):
            raise UserError("CPU limits join only the actions shares and split; choose one")
        if self._cpu and first.user_plane.plant != "twin":
            raise UserError('CPU limits need user planes; set user_plane.plant = "twin"')

    def _check_inputs(self) -> None:
        lacking = set(INPUTS) - sight_of(self._stack, self.cell).steps.keys()
        if read := inputs_read(self._answer, self._sample, lacking & inputs_in(self._sample)):
            raise UserError(
                f"the agent reads {', '.join(read)}, which {self._stack} does not report; use a "
                "view without, or another stack"
            )

    @cached_property
    def _sample(self) -> Observation:
        """The twin's first period that has a UE."""
        twin = build_plant(self.scenarios[0]).twin
        for obs in iter(twin.observe, None):
            if len(obs.ues):
                return obs
        raise UserError("no UE joins before the scenario ends; raise its seconds")

    def _answer(self, obs: Observation) -> object:
        """All that the agent's functions make of an observation, or None if that is not numbers."""
        view, answers = fresh("view", self.observe, VIEWS), []
        view(self._sample)  # for one that looks at changes
        if callable(self.action) or self.action == "needs":
            act = fresh("action", self.action, ACTIONS)
            answers = [act(obs, action) for action in self._actions]
        vector = as_vector(view(obs))
        return (vector.tobytes(), repr(answers)) if is_finite(vector) else None

    @cached_property
    def _actions(self) -> list[Any]:
        space = copy.deepcopy(self.action_space)
        space.seed(0)
        return [space.sample() for _ in range(3)]

    def _start(self, scenario: Scenario, seed: int) -> Vector:
        self._reward = reward_function(self.reward)
        self.episode: CellEpisode | VideoEpisode
        if scenario.video:
            self._observe = fresh("view", self.observe, {}) if callable(self.observe) else None
            self.episode = VideoEpisode(scenario, self.np_random)
            return self._view()
        self._observe = fresh("view", self.observe, VIEWS)
        cells = single_cells(scenario.model_copy(update={"seed": seed}))
        drawn = self.np_random.integers(sum(plan.copies for plan in scenario.cells))
        _, scenario = next(islice(cells, int(drawn), None))
        plan = scenario.cells[0]
        if (key := (plan.traces, plan.days)) not in self._libraries:
            self._libraries[key] = library_of(plan)
        ues = build_ues(scenario, self._libraries[key])
        scenario, ues = self._vary.draw(scenario, ues, self.np_random)
        act, preset = fresh("action", self.action, ACTIONS), isinstance(self.action, str)
        self.episode = CellEpisode(scenario, ues, act, preset, self._cpu)
        return self._view()

    def _view(self) -> Vector:
        episode = self.episode
        view = as_vector(self._observe(episode.seen) if self._observe else episode.planes)
        if self._cpu and isinstance(episode, CellEpisode):
            view = np.append(view, as_vector(episode.planes))
        if not is_finite(view):
            raise UserError(self._why_not_finite(episode.seen))
        if view.shape != (self._shape or view.shape):
            raise UserError(
                f"the view's shape went from {self._shape} to {view.shape}; UEs come and go, so "
                "sum them by slice or pad them"
            )
        return view

    def _why_not_finite(self, seen: object) -> str:
        if isinstance(seen, Observation) and len(seen.ues):
            filled = replace(seen, kpis=np.nan_to_num(seen.kpis, nan=1))
            if read := inputs_read(self._answer, filled, set(NAMES) - inputs_in(seen)):
                return f"the view reads {', '.join(read)}, which this cell lacks; leave that out"
        return "the view returned NaN or infinity; mind empty slices and idle UEs"

    def _view_space(self, video: bool, shape: tuple[int, ...]) -> spaces.Space[Vector]:
        if callable(self.observe):
            return spaces.Box(-np.inf, np.inf, shape)
        if self.observe != "paper" or self._cpu:
            return spaces.Box(0, 1 if video else _VIEW_CEILING, shape)
        high = np.array([MAX_UES] * len(self.cell.slices) + [self.cell.rbgs] * 2, np.float32)
        return spaces.Box(np.zeros_like(high), high)


_UNLIKE = "an environment's cells need the same slices, period, sharing and stack; give such"


def preset_actions(name: str, cell: Cell, cpu: bool = False) -> spaces.Space[Any]:
    if name not in ACTIONS:
        raise unknown("action", name, ACTIONS)
    if name in ("split", "paper"):
        cell.check_split(cell.start_split)
    if name == "paper":
        return spaces.Discrete(len(mdp.ACTIONS))
    return spaces.Box(-1, 1, (len(cell.slices) * (1 + (name == "shares") + cpu),))


def reward_function(reward: View) -> Callable[[Any, dict[str, Any]], Any] | None:
    """A fresh one that takes the observation and ``info``, or None for the default."""
    if (function := fresh("reward", reward, REWARDS)) is None:
        return None
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return function
    return lambda observation, _: function(observation)


def one_number(reward: Any) -> float:
    with suppress(TypeError, ValueError):
        if math.isfinite(number := np.asarray(reward, float).item()):
            return float(number)
    raise UserError(f"the reward function returned {reward!r}; return one number, and no NaN")


def _usual_action(cell: Cell, plain: bool) -> str:
    """Random shares starve slices so often that a learner gets little from them."""
    rated = any(sla and sla.mbps for one in cell.slices for sla in (one.downlink, one.uplink))
    return "split" if not cell.sharing else "needs" if rated and not plain else "shares"


def _kinds(scenario: Scenario) -> set[object]:
    cells = map(scenario.shape, scenario.cells)
    return {
        (cell.names, cell.period_ms, cell.sharing, scenario.video, stack_of(scenario))
        for cell in cells
    }
