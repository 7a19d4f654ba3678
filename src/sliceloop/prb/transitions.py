"""Transitions of the paper's decision process, and how much of it they cover."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sliceloop.core.arrays import Array, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import SLICES
from sliceloop.kpi.scores import period_score
from sliceloop.prb.mdp import ACTIONS, need_paper_slices, state_keys, take_action

_STEPS = np.array([take_action((2, 2, 2), action) for action in range(len(ACTIONS))]) - 2


@dataclass(frozen=True, eq=False)
class Transitions:
    """Rows of (state, action, reward, next state), as a rule those of one trial.

    Attributes:
        states: Shape (rows, 5), as ``paper_state`` gives them.
        actions: The change that was applied, which need not be the one that was asked for.
        rewards: The next period's score.
        rbgs: The cell's.
        jumps: Periods left out because the split changed by more than any one action.
    """

    states: Array
    actions: Array
    rewards: Array
    next_states: Array
    rbgs: int
    jumps: int = 0

    def __len__(self) -> int:
        return len(self.rewards)

    @classmethod
    def between(cls, before: Ints, after: Ints, rewards: Floats, rbgs: int) -> "Transitions":
        """From rows of three UE counts and three RBG counts. Those with no reward are left out."""
        change = after[:, len(SLICES) :] - before[:, len(SLICES) :]
        matches = (change[:, None] == _STEPS).all(axis=2)
        known = np.isfinite(rewards) & (np.minimum(before, after)[:, len(SLICES) :] > 0).all(axis=1)
        keep = known & matches.any(axis=1)
        return cls(
            before[keep, :-1].astype(np.int16),
            matches[keep].argmax(axis=1).astype(np.int8),
            rewards[keep].astype(np.float32),
            after[keep, :-1].astype(np.int16),
            rbgs,
            int(known.sum() - keep.sum()),
        )

    @classmethod
    def of_periods(
        cls, rows: Ints, scores: Floats, times: Floats, period_s: float, rbgs: int
    ) -> "Transitions":
        """From each period to the one that directly follows it."""
        rewards = np.where(follows(times, period_s), scores[1:], np.nan)
        return cls.between(rows[:-1], rows[1:], rewards, rbgs)

    @classmethod
    def observed(cls, periods: Sequence[Observation]) -> "Transitions":
        """From one or more observations. A split that was only sent counts as unknown."""
        need_paper_slices(periods[0].cell, "the paper's method")
        rows = [
            (*map(seen.slices.tolist().count, range(len(SLICES))), *known_split(seen))
            for seen in periods
        ]
        scores = np.array([period_score(seen) for seen in periods])
        times, cell = np.array([seen.time for seen in periods]), periods[0].cell
        return cls.of_periods(np.array(rows), scores, times, cell.period_s, cell.rbgs)

    @classmethod
    def join(cls, trials: Sequence["Transitions"]) -> "Transitions":
        if len(sizes := sorted({trial.rbgs for trial in trials})) > 1:
            raise UserError(f"the data comes from cells of {sizes} RBGs; train on one size")
        names = ("states", "actions", "rewards", "next_states")
        arrays = {name: np.concatenate([getattr(one, name) for one in trials]) for name in names}
        return cls(**arrays, rbgs=sizes[0], jumps=sum(trial.jumps for trial in trials))

    def coverage(self) -> dict[str, Any]:
        """Which states and actions the data holds, of those possible for its user tuples."""
        keys, first, state = np.unique(state_keys(self.states), True, True)
        tuples, states = np.unique(self.states[first, : len(SLICES)], axis=0, return_counts=True)
        splits = math.comb(self.rbgs - 1, len(SLICES) - 1)
        moves = (len(ACTIONS) - 1) * math.comb(self.rbgs - 2, len(SLICES) - 1)
        return {
            "transitions": len(self),
            "jumps": self.jumps,
            "states": len(keys),
            "possible_states": len(tuples) * splits,
            "state_actions": len(np.unique(state * len(ACTIONS) + self.actions)),
            "possible_state_actions": len(tuples) * (splits + moves),
            "actions": np.bincount(self.actions, minlength=len(ACTIONS)).tolist(),
            "states_by_tuple": {
                ",".join(map(str, users)): count
                for users, count in zip(tuples.tolist(), states.tolist(), strict=True)
            },
        }


def known_split(seen: Observation) -> tuple[int, ...]:
    """The split that the cell confirmed, or zeros."""
    return (
        seen.split if seen.split and seen.status != "unconfirmed" else (0,) * len(seen.cell.slices)
    )


def follows(times: Floats, period_s: float) -> Array:
    """Whether each period but the first comes directly after the one before it."""
    return np.asarray(abs(np.diff(times) - period_s) < period_s / 2)
