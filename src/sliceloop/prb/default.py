"""The ``default`` policy, which is one of two, by what the cell does with a command."""

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.prb.base import Answer, Policy
from sliceloop.prb.goals import Goals
from sliceloop.prb.keeper import SlaKeeper
from sliceloop.prb.planner import LossModel, Planner


def plans_rbgs(cell: Cell) -> bool:
    """Whether the default uses its learned model on this cell."""
    return cell.radio == "lte" or not cell.sharing


class Default:
    """Keeps SLAs by few commands on an NR cell that shares PRBs. Elsewhere it plans every RBG."""

    downlink_only = True

    def __init__(self, model: LossModel, goals: Goals) -> None:
        self._model, self._goals = model, goals
        self._cell: Cell | None = None
        self._policy: Policy

    def on(self, cell: Cell) -> Policy:
        """The policy for one cell, or a refusal of settings that mean nothing there."""
        if plans_rbgs(cell):
            return Planner(self._model, self._goals, cell)
        if self._goals.weights:
            raise UserError("weights are for hard slices; on this cell give each slice a priority")
        return SlaKeeper(cell, self._goals.delay_budget_ms)

    def decide(self, observation: Observation, now: float) -> Answer:
        cell = observation.cell
        if cell is not self._cell and cell != self._cell:
            self._policy = self.on(cell)
        self._cell = cell
        return self._policy.decide(observation, now)
