"""RL-Loop's Algorithm 1: Stable-Baselines3's PPO, learning as it controls."""

from collections import deque
from typing import Any

import numpy as np

from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec
from sliceloop.cpu.ppo import PpoPolicy, paper_state
from sliceloop.cpu.reward import paper_limit, reward
from sliceloop.system.extras import needs_extra

with needs_extra("train"):
    import gymnasium
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger

#: Section III-D. Everything else is Stable-Baselines3's default.
LEARNING_RATE, DISCOUNT, STEPS_PER_UPDATE = 3e-4, 0.99, 32


class _Spaces(gymnasium.Env[Any, Any]):
    """Only tells PPO its shapes. Experience arrives through ``PpoLearner.decide``."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))


class PpoLearner:
    """Samples an action each period, and updates the policy after every 32.

    It is a controller like any other, so one class learns from a replayed log, the simulator and
    a live process. An action's reward compares it with the load of the following period.
    """

    def __init__(self, spec: CpuSpec, start: PpoPolicy | None = None, seed: int = 0) -> None:
        torch.set_num_threads(1)  # Networks this small are slower on several threads.
        self._spec = spec
        self._ppo = PPO(
            "MlpPolicy",
            _Spaces(),
            learning_rate=LEARNING_RATE,
            gamma=DISCOUNT,
            n_steps=STEPS_PER_UPDATE,
            batch_size=STEPS_PER_UPDATE,
            seed=seed,
            device="cpu",
        )
        self._ppo.set_logger(Logger(None, []))
        self.steps = 0
        self._rewards: deque[float] = deque(maxlen=900)
        self._last: tuple[Any, Any, torch.Tensor, torch.Tensor, float] | None = None
        if start is not None:
            weights = {name: torch.tensor(array) for name, array in start.weights.items()}
            self._ppo.policy.load_state_dict(weights)
            self.steps = start.meta["steps"]

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        state = np.array([paper_state(self._spec, obs)], dtype=np.float32)
        if obs.stale or np.isnan(state).any():
            self._last = None
            return CpuCommand(self._spec.high)
        if self._last is not None:
            self._learn(obs, torch.from_numpy(state), *self._last)
        with torch.no_grad():
            action, value, log_probability = self._ppo.policy(torch.from_numpy(state))
        limit = paper_limit(self._spec, action.item())
        self._last = state, action.numpy(), value, log_probability, limit
        return CpuCommand(limit)

    def policy(self) -> PpoPolicy:
        """The policy as it is now."""
        weights = self._ppo.policy.state_dict().items()
        mean = float(np.mean(self._rewards)) if self._rewards else None
        return PpoPolicy(
            {name: tensor.numpy().astype(float) for name, tensor in weights},
            {"steps": self.steps, "reward": mean, "cost": self._spec.cost},
        )

    def _learn(
        self,
        obs: CpuObservation,
        next_state: torch.Tensor,
        state: Any,
        action: Any,
        value: torch.Tensor,
        log_probability: torch.Tensor,
        limit: float,
    ) -> None:
        earned = reward(self._spec, limit, obs)
        self._rewards.append(earned)
        self.steps += 1
        buffer, unending = self._ppo.rollout_buffer, np.zeros(1)
        buffer.add(state, action, np.array([earned]), unending, value, log_probability)
        if buffer.full:
            with torch.no_grad():
                next_value = self._ppo.policy.predict_values(next_state)
            buffer.compute_returns_and_advantage(next_value, unending)
            self._ppo.train()
            buffer.reset()
