"""RL-Loop's trained policy, run with NumPy alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec
from sliceloop.cpu.reward import load_estimate
from sliceloop.files.models import StoredModel

KIND = "cpu/ppo"
_ACTOR = ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net")


def paper_state(spec: CpuSpec, obs: CpuObservation) -> tuple[float, float]:
    """RL-Loop's observation (section III-A): load and CPU usage, each scaled to [0, 1]."""
    return load_estimate(spec, obs), min(obs.usage / spec.high, 1.0)


@dataclass(frozen=True)
class PpoPolicy:
    """Stable-Baselines3's default actor and critic: two tanh layers of 64 each.

    Attributes:
        weights: By Stable-Baselines3's names. The critic is kept so that learning can go on.
        meta: How it was trained: ``steps``, the last 900's mean ``reward``, the nominal ``cost``.
    """

    weights: Mapping[str, Floats]
    meta: Mapping[str, Any]

    @classmethod
    def from_stored(cls, model: StoredModel) -> "PpoPolicy":
        needed = {
            "log_std",
            *(f"{layer}.{part}" for layer in _ACTOR for part in ("weight", "bias")),
        }
        if model.kind != KIND or not needed <= model.arrays.keys():
            raise UserError("not a PPO policy; give a file that `sliceloop cpu train` wrote")
        return cls({name: array.astype(float) for name, array in model.arrays.items()}, model.meta)

    def to_stored(self) -> StoredModel:
        arrays = {name: array.astype(np.float32) for name, array in self.weights.items()}
        return StoredModel(KIND, self.meta, arrays)


class Ppo:
    """A frozen policy. The limit is ``gain × a × spec.high + offset``.

    With a ``seed``, actions are sampled, as in the paper's Algorithm 1. Without, each is the mean.
    """

    def __init__(
        self,
        spec: CpuSpec,
        policy: PpoPolicy,
        seed: int | None = None,
        gain: float = 1.0,
        offset: float = 0.0,
    ) -> None:
        self._spec, self._gain, self._offset = spec, gain, offset
        self._layers = [
            (policy.weights[f"{layer}.weight"], policy.weights[f"{layer}.bias"]) for layer in _ACTOR
        ]
        self._deviation = math.exp(policy.weights["log_std"].item())
        self._rng = None if seed is None else np.random.default_rng(seed)

    def mean_action(self, state: tuple[float, float]) -> float:
        (w1, b1), (w2, b2), (w3, b3) = self._layers
        hidden = np.tanh(w2.dot(np.tanh(w1.dot(state) + b1)) + b2)
        return float(w3[0].dot(hidden) + b3[0])

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        action = self.mean_action(paper_state(self._spec, obs))
        if self._rng is not None:
            action += self._deviation * self._rng.standard_normal()
        share = min(max(action, 0.0), 1.0)
        return CpuCommand(self._gain * share * self._spec.high + self._offset)
