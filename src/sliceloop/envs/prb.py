"""``sliceloop/Prb-v0``: splitting a cell's PRBs among three slices."""

from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from sliceloop.core.arrays import Floats, Ints, jit
from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import PAPER_TUPLES, SLICES, UserTuple
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.scores import period_score
from sliceloop.loop.tally import headline
from sliceloop.prb.base import current_split
from sliceloop.prb.mdp import ACTIONS, paper_state, take_action
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.twin.cell import MAX_UES, Twin, TwinConfig
from sliceloop.twin.ue import Ue

Vector = NDArray[np.float32]

_PER_SLICE = 7
_MEGA = 1e6
_KPI_CEILING = 1e4


class PrbTask(Config):
    """The keyword arguments of ``sliceloop/Prb-v0``. Also the view that a trained agent needs.

    Attributes:
        users: A user tuple, or several to draw from. By default the paper's nine.
        traces: A folder of traces. By default the built-in traffic.
        observation: ``paper``: UEs per slice, then mMTC's and URLLC's RBGs. ``kpi``: for each
            slice its UEs, share of RBGs, downlink Mbit/s, queued megabits, mean CQI over 15, and
            requested and granted PRBs as shares of the cell's.
        action: ``paper``: the seven of table III. ``split``: a weight in [-1, 1] per slice, where
            -1 asks for a single RBG.
    """

    users: UserTuple | tuple[UserTuple, ...] = PAPER_TUPLES
    traces: Path | None = None
    observation: Literal["paper", "kpi"] = "paper"
    action: Literal["paper", "split"] = "paper"
    seconds: float = 120.0
    channel: str = "testbed"
    command_delay_ms: int = 0
    cell: Cell = Cell()

    def view(self, seen: Observation) -> Vector:
        """What the agent sees of an observation."""
        if self.observation == "paper":
            return np.array(paper_state(seen), np.float32)
        cell = seen.cell
        shares = np.array(current_split(seen)) / cell.rbgs
        return _slice_view(seen.kpis, seen.slices, shares, cell.prbs * cell.period_ms)

    def split_for(self, seen: Observation, action: Any) -> Split:
        """The split that an agent's action asks for."""
        return self.next_split(seen.cell, current_split(seen), action)

    def next_split(self, cell: Cell, split: Split, action: Any) -> Split:
        if self.action == "paper":
            return take_action(split, int(action))
        return cell.apportion((np.clip(action, -1, 1) + 1).tolist())


class PrbEnv(gymnasium.Env[Vector, Any]):
    """One trial of TRACTOR+ on the twin, with every UE in the slice of its true class.

    Observations and actions: see ``PrbTask``.
    Reward: the score of the period after the action, averaged over UEs, in [0, 1].
    Start: a user tuple, traffic and channel drawn from the seed; the expert's split.
    End: truncated after ``seconds``. The last ``info`` holds late share, bytes and drops.
    Versions: v0 is the first.
    """

    def __init__(self, render_mode: None = None, **task: Any) -> None:
        self.task = PrbTask(**task)
        self._tuples = np.reshape(self.task.users, (-1, len(SLICES))).tolist()
        if not all(min(users) >= 0 and 0 < sum(users) <= MAX_UES for users in self._tuples):
            raise UserError(f"users: a cell takes 1 to {MAX_UES} UEs, counted from 0 up by slice")
        self._library = open_library(self.task.traces)
        cell = self.task.cell
        self.steps = max(1, round(self.task.seconds / cell.period_s))
        if self.task.observation == "paper":
            high = np.array([MAX_UES] * len(SLICES) + [cell.rbgs] * 2, np.float32)
            self.observation_space = spaces.Box(np.zeros_like(high), high)
        else:
            self.observation_space = spaces.Box(0, _KPI_CEILING, (len(SLICES) * _PER_SLICE,))
        if self.task.action == "paper":
            self.action_space = spaces.Discrete(len(ACTIONS))
        else:
            self.action_space = spaces.Box(-1, 1, (len(SLICES),))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.twin = Twin(*self.draw_episode())
        self._left = self.steps
        self._observe()
        return self.task.view(self._seen), {}

    def step(self, action: Any) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        self.twin.apply(Command(self.task.split_for(self._seen, action)))
        self._observe()
        self._left -= 1
        info = {} if self._left else headline(self.twin.service())
        return self.task.view(self._seen), period_score(self._seen), False, not self._left, info

    def draw_episode(self) -> tuple[list[Ue], TwinConfig]:
        task = self.task
        users = self._tuples[self.np_random.integers(len(self._tuples))]
        config = TwinConfig(
            cell=task.cell,
            seconds=(self.steps + 1) * task.cell.period_s,  # the first period precedes any action
            seed=int(self.np_random.integers(2**31)),
            channel=task.channel,
            command_delay_ms=task.command_delay_ms,
            uplink=False,  # neither view nor score reads it
        )
        traffic = draw_users(self._library, users, task.seconds, config.seed)
        return [Ue(source) for source in traffic], config

    def _observe(self) -> None:
        if (seen := self.twin.observe()) is None:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        self._seen = seen


@jit
def _slice_view(kpis: Floats, slices: Ints, shares: Floats, period_prbs: int) -> Vector:
    view = np.zeros((len(shares), _PER_SLICE), np.float32)
    for i in range(len(slices)):
        row, out = kpis[i], view[slices[i]]
        out[0] += 1
        out[2] += row[Kpi.TX_BRATE.value]
        out[3] += row[Kpi.DL_BUFFER.value] * 8 / _MEGA
        out[4] += (row[Kpi.DL_CQI.value] / 15 - out[4]) / out[0]
        out[5] += row[Kpi.SUM_REQUESTED_PRBS.value] / period_prbs
        out[6] += row[Kpi.SUM_GRANTED_PRBS.value] / period_prbs
    for s in range(len(shares)):
        view[s, 1] = shares[s]
    return view.ravel()
