"""``sliceloop/Cpu-v0``: RL-Loop's task on the simulated user plane."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec, SlicesObservation
from sliceloop.cpu.ppo import paper_state
from sliceloop.cpu.reward import paper_limit, reward
from sliceloop.loop.cpu_setup import Setup, describe_setup
from sliceloop.twin.userplane import SimulatedHost
from sliceloop.twin.workload import Workload, draw_load

_State = NDArray[np.float32]


class CpuEnv(gymnasium.Env[_State, Any]):
    """Each second, set every slice's CPU limit.

    Actions:
        For each slice, RL-Loop's a in [0, 1]: the limit as a share of ``spec.high``. It is rounded
        up to an allowed limit, and cut if the slices together exceed the budget.

    Observations:
        For each slice, the load estimate d and then the CPU usage, both in [0, 1].

    Reward:
        RL-Loop's equation 1: one less the mean over slices of ``|a - d|``, with the next d.

    Start:
        The load is in its steady state, and every limit is ``spec.low``, as in the paper.

    End:
        Truncated after ``seconds`` steps. It never terminates.

    Info:
        Per slice: ``limit``, ``usage``, ``offered``, ``served``, ``users``, ``stalled`` and
        ``degraded``, as in ``CpuObservation``.

    Args:
        workload: A built-in workload's name, a JSON file, or a ``Workload``.
        load: A CSV file of users or Mbps, in place of the arrival process.
        fit: A user plane's log, which sets the CPU cost and, without ``load``, the load.
        options: ``seconds``, ``slices`` and ``budget``, as in ``Setup``.

    Version history:
        v0: The first version.
    """

    def __init__(
        self,
        workload: str | Workload = "drift",
        spec: CpuSpec | None = None,
        load: str | Path | None = None,
        fit: str | Path | None = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        limits = spec.model_dump(exclude_unset=True) if spec else {}
        load_file, log = (None if path is None else Path(path) for path in (load, fit))
        self.setup: Setup = describe_setup(workload, load_file, log, limits, **options)
        self.action_space = gymnasium.spaces.Box(0, 1, (self.setup.slices,))
        self.observation_space = gymnasium.spaces.Box(0, 1, (2 * self.setup.slices,))
        self._host: SimulatedHost | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_State, dict[str, Any]]:
        super().reset(seed=seed)
        setup = self.setup
        seconds = setup.seconds + 1
        loads = [draw_load(setup.workload, seconds, self.np_random) for _ in range(setup.slices)]
        budget = setup.budget or math.inf
        self._host = SimulatedHost(setup.workload, loads, setup.spec, budget, setup.spec.low)
        return self._describe(self._advance([]))

    def step(self, action: Any) -> tuple[_State, float, bool, bool, dict[str, Any]]:
        spec = self.setup.spec
        shares = np.ravel(action).tolist()
        if len(shares) != self.setup.slices or math.isnan(sum(shares)):
            raise UserError(f"an action is {self.setup.slices} numbers in [0, 1], not {action!r}")
        asked = [paper_limit(spec, share) for share in shares]
        obs = self._advance(asked)
        earned = sum(map(partial(reward, spec), asked, obs.slices)) / len(asked)
        state, info = self._describe(obs)
        return state, earned, False, obs.time > self.setup.seconds, info

    def _advance(self, limits: list[float]) -> SlicesObservation:
        if self._host is not None and limits:
            self._host.apply([CpuCommand(limit) for limit in limits])
        if self._host is None or (obs := self._host.observe()) is None:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset")
        return obs

    def _describe(self, obs: SlicesObservation) -> tuple[_State, dict[str, Any]]:
        spec, slices = self.setup.spec, obs.slices
        names = ("limit", "usage", "offered", "served", "users", "stalled")
        info = {name: tuple(getattr(one, name) for one in slices) for name in names}
        info["degraded"] = tuple(map(spec.degraded, slices))
        return np.array([paper_state(spec, one) for one in slices], np.float32).ravel(), info
