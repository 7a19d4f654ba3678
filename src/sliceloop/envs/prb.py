"""``sliceloop/Prb-v0``: the task of TRACTOR+, as a preset of ``sliceloop/Slicing-v0``."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.radio import Observation
from sliceloop.core.slices import PAPER_TUPLES, SLICES, UserTuple
from sliceloop.envs.slicing import SlicingEnv
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.simulate import Simulation
from sliceloop.prb.actions import ACTIONS
from sliceloop.prb.views import VIEWS, Vector, as_vector
from sliceloop.twin.cell import TwinConfig


class PrbTask(Config):
    """The keyword arguments of ``sliceloop/Prb-v0``. Also the view that a trained agent needs.

    Attributes:
        users: A user tuple, or several to draw from. By default the paper's nine.
        traces: A folder of traces. By default the built-in traffic.
        observation: ``paper``: UEs per slice, then mMTC's and URLLC's RBGs. Or ``kpi``.
        action: ``paper``: the seven of table III. Or ``split``.
    """

    users: UserTuple | tuple[UserTuple, ...] = PAPER_TUPLES
    traces: Path | None = None
    observation: Literal["paper", "kpi"] = "paper"
    action: Literal["paper", "split"] = "paper"
    seconds: float = Field(default=120.0, gt=0)
    channel: str = "testbed"
    command_delay_ms: int | None = None
    cell: Cell = Cell()

    def view(self, observation: Observation) -> Vector:
        """What the agent sees of an observation."""
        return as_vector(VIEWS[self.observation](observation))

    def split_for(self, observation: Observation, action: Any) -> Split:
        """The split that an agent's action asks for."""
        return tuple(ACTIONS[self.action](observation, action))

    def scenarios(self) -> list[Scenario]:
        steps = max(1, round(self.seconds / self.cell.period_s))
        twin = TwinConfig(
            cell=self.cell,
            seconds=(steps + 1) * self.cell.period_s,  # the first period precedes any action
            uplink=False,  # neither view nor score reads it
            **self.model_dump(include={"channel", "command_delay_ms"}, exclude_none=True),
        )
        return [
            Simulation(users=users, traces=self.traces, classifier="none", twin=twin).scenario()
            for users in np.reshape(self.users, (-1, len(SLICES))).tolist()
        ]


class PrbEnv(SlicingEnv):
    """One trial of TRACTOR+ on the twin, with every UE in the slice of its true class.

    Observations and actions: see ``PrbTask``.
    Reward: the score of the period after the action, averaged over UEs, in [0, 1].
    Start: a user tuple, traffic and channel drawn from the seed; the expert's split.
    End: truncated after ``seconds``. The last ``info`` holds late share, bytes and drops.
    Versions: v0 is the first.
    """

    def __init__(self, render_mode: None = None, **options: Any) -> None:
        task = PrbTask(**options)
        super().__init__(task.scenarios(), task.observation, "score", task.action)
