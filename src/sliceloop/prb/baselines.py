"""Policies that ignore demand, and random exploration."""

import random
from dataclasses import dataclass

from sliceloop.core.cell import Split
from sliceloop.core.radio import Observation
from sliceloop.prb.base import Answer, Policy, command_of, current_split
from sliceloop.prb.mdp import ACTIONS, need_paper_slices, take_action
from sliceloop.prb.table import TablePolicy

_FAR_SHARE = 0.3
_NEAR = 0.5  # the deviation of a nearby split's logarithm


@dataclass(frozen=True)
class Fixed:
    """Always the same split, or with None no command at all."""

    downlink_only = True
    split: Split | None

    def decide(self, observation: Observation, now: float) -> Split | None:
        return self.split


class Expert:
    """Always the cell's starting split, which for the paper's slices is (3, 5, 9) of 17 RBGs."""

    downlink_only = True

    def decide(self, observation: Observation, now: float) -> Split:
        return observation.cell.start_split


class RandomWalk:
    """The paper's starting policy: any of the seven actions, with equal chance."""

    downlink_only = True

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def decide(self, observation: Observation, now: float) -> Split:
        need_paper_slices(observation.cell, "random")
        return take_action(current_split(observation), self._random.randrange(len(ACTIONS)))


class Exploring:
    """Replaces some of a policy's decisions, so that training sees what others would bring.

    Under a ``TablePolicy``, the replacement is one of the paper's actions. Otherwise it is a split
    near the policy's or, now and then, any split.
    """

    def __init__(self, policy: Policy, chance: float, seed: int) -> None:
        self.downlink_only = getattr(policy, "downlink_only", False)
        self._policy, self._chance = policy, chance
        self._random = random.Random(seed)
        self._walk = RandomWalk(seed + 1) if isinstance(policy, TablePolicy) else None

    def decide(self, observation: Observation, now: float) -> Answer:
        answer, draw = self._policy.decide(observation, now), self._random
        if draw.random() >= self._chance:
            return answer
        split = command_of(answer, observation).as_split(observation.cell)
        split = split or current_split(observation)
        if self._walk:
            return self._walk.decide(observation, now)
        if draw.random() < _FAR_SHARE:
            return observation.cell.apportion([draw.expovariate(1) for _ in split])
        return observation.cell.apportion([rbgs * draw.lognormvariate(0, _NEAR) for rbgs in split])
