"""A PettingZoo environment with one agent for each slice."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from sliceloop.core.errors import UserError
from sliceloop.envs.episodes import CellEpisode
from sliceloop.envs.slicing import SlicingEnv, reward_function
from sliceloop.prb.views import Vector, View
from sliceloop.system.extras import needs_extra

with needs_extra("rl"):
    from pettingzoo import ParallelEnv

_ByName = dict[str, Any]


class SliceAgents(ParallelEnv):  # type: ignore[misc]
    """``sliceloop/Slicing-v0`` as a PettingZoo parallel environment, with an agent for each slice.

    An agent has its slice's name, and its slice's part of the action, of the reward and of
    ``info["service"]``. It sees its own row of the view, and ``state()`` is the whole view.

    Args:
        observe: As in that environment. If a function gives no row for each slice, every agent
            sees all of it.
        reward: As in that environment. A function gives a number for each slice, or one for all.
        options: ``action``, ``stack`` and ``vary``.

    Attributes:
        env: The same task for one agent, which ``save_agent`` and ``as_policy`` take.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "slicing_v0", "render_modes": []}
    render_mode = None

    def __init__(
        self, scenario: Any, observe: View | None = None, reward: View = "sla", **options: Any
    ) -> None:
        self.env = env = SlicingEnv(scenario, observe, **options)
        if (
            env.action not in ("needs", "shares", "split")
            or options.get("cpu")
            or env.scenarios[0].video
        ):
            raise UserError("an agent for each slice takes needs, shares or split, and no CPU")
        self.possible_agents, self.agents = list(env.cell.names), list[str]()
        count, self.state_space = len(self.possible_agents), env.observation_space
        whole, (width,) = self.state_space.shape or (), env.action_space.shape or ()
        self._rewarding, self._reward = reward, reward_function(reward)
        if callable(env.observe):
            self._own_rows = len(whole) > 1 and whole[0] == count
            self._shape = whole[1:] if self._own_rows else whole
        else:
            self._own_rows = env.observe != "paper"
            self._shape = (whole[0] // count,) if self._own_rows else whole
        names = self.possible_agents
        self.observation_spaces = {n: spaces.Box(-np.inf, np.inf, self._shape) for n in names}
        self.action_spaces = {name: spaces.Box(-1, 1, (width // count,)) for name in names}

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Box:
        return self.action_spaces[agent]

    def state(self) -> Vector:
        return self._view

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[_ByName, _ByName]:
        self._view, info = self.env.reset(seed=seed)
        self.agents, self._reward = list(self.possible_agents), reward_function(self._rewarding)
        return self._views(), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> tuple[_ByName, ...]:
        names = self.possible_agents
        if self.agents and actions.keys() != set(names):
            raise UserError(f"give an action for each of {', '.join(names)}")
        joint = [value for name in self.agents for value in np.ravel(actions[name])]
        self._view, _, _, ended, info = self.env.step(joint)
        episode = self.env.episode
        assert isinstance(episode, CellEpisode)
        earned = self._reward(episode.observation, info) if self._reward else episode.judge.parts
        if earned is None or np.shape(earned) not in ((), (len(names),)):
            raise UserError(f"the reward function returned {earned!r}; give one, or one a slice")
        rewards = dict(zip(names, (np.zeros(len(names)) + earned).tolist(), strict=True))
        self.agents = [] if ended else self.agents
        flags = dict.fromkeys(names, False), dict.fromkeys(names, ended)
        return self._views(), rewards, *flags, self._infos(info)

    def _views(self) -> _ByName:
        names = self.possible_agents
        rows = self._view.reshape(-1, *self._shape) if self._own_rows else [self._view] * len(names)
        return dict(zip(names, rows, strict=True))

    def _infos(self, info: _ByName) -> _ByName:
        infos: _ByName = {
            name: {key: float(values[index]) for key, values in info["service"].items()}
            for index, name in enumerate(self.possible_agents)
        }
        for name, figures in info.get("slices", {}).items():
            # PettingZoo's checker takes NaN as a difference, so missing figures are left out.
            infos[name]["summary"] = {key: one for key, one in figures.items() if one == one}
        return infos
