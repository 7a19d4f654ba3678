"""A trained policy of the paper's kind: the best action of each state that its data held."""

import logging
from dataclasses import dataclass
from functools import cached_property

from sliceloop.core.arrays import Array
from sliceloop.core.cell import Split
from sliceloop.core.radio import Observation
from sliceloop.files.models import StoredModel
from sliceloop.prb.base import current_split
from sliceloop.prb.mdp import action_towards, need_paper_slices, paper_state, take_action

_log = logging.getLogger(__name__)

KIND = "prb/table"


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """In any other state it takes the safe action: a step towards the expert's split.

    Attributes:
        states: Shape (states, 5), as ``paper_state`` gives them.
        actions: For each state, an index into ``ACTIONS``.
        rbgs: Of the cell that it was trained on. It has seen no state of any other.
        method: ``tabular`` or ``dqn``.
    """

    downlink_only = True
    states: Array
    actions: Array
    rbgs: int
    method: str

    def decide(self, observation: Observation, now: float) -> Split:
        need_paper_slices(observation.cell, self.method)
        split, cell = current_split(observation), observation.cell
        known = self._lookup if cell.rbgs == self.rbgs else self._nothing
        action = known.get(paper_state(observation))
        if action is None:
            action = action_towards(split, cell.start_split)
        return take_action(split, action)

    def stored(self) -> StoredModel:
        arrays = {"states": self.states, "actions": self.actions}
        return StoredModel(KIND, {"rbgs": self.rbgs, "method": self.method}, arrays)

    @classmethod
    def from_stored(cls, model: StoredModel) -> "TablePolicy":
        return cls(**model.arrays, rbgs=model.meta["rbgs"], method=model.meta["method"])

    @cached_property
    def _lookup(self) -> dict[tuple[int, ...], int]:
        return dict(zip(map(tuple, self.states.tolist()), self.actions.tolist(), strict=True))

    @cached_property
    def _nothing(self) -> dict[tuple[int, ...], int]:
        _log.warning(
            "the %s policy was trained on a cell of %d RBGs, so on this one it holds the expert's "
            "split; train one here with 'sliceloop prb improve'",
            self.method,
            self.rbgs,
        )
        return {}
