"""What every PRB policy looks like from the loop."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from sliceloop.core.cell import Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command, Observation

_Pair = tuple[float, float]
#: For each slice, in order or by name: its RBGs, or its least and greatest share of the cell.
#: A slice that is left out of shares by name keeps its configured ones. None changes nothing.
Answer = Sequence[int] | Sequence[_Pair] | Mapping[str, int] | Mapping[str, _Pair] | None


class Policy(Protocol):
    """Called once per period, for one cell.

    A class that sets ``downlink_only = True`` lets trials skip the uplink, whose KPIs are then NaN.
    """

    def decide(self, observation: Observation, now: float, /) -> Answer:
        """RBGs are at least one each, and at most ``observation.cell.rbgs`` in all."""


def command_of(answer: Any, observation: Observation) -> Command:
    """A policy's answer as a command, once it is checked against the cell."""
    cell = observation.cell
    if answer is None:
        return Command()
    if isinstance(answer, Mapping):
        given = {cell.index(str(name)): value for name, value in answer.items()}
        counts = not all(hasattr(value, "__len__") for value in given.values())
        if counts and (missing := [n for i, n in enumerate(cell.names) if i not in given]):
            raise UserError(f"the policy returned {answer!r}; give RBGs to {missing[0]} too")
        answer = [given.get(index, share) for index, share in enumerate(cell.configured)]
    try:
        pairs = hasattr(answer[0], "__len__") and not isinstance(answer, str)
    except (TypeError, LookupError):
        raise UserError(
            f"the policy returned {answer!r}; return RBGs or (least, most) shares for each slice"
        ) from None
    return Command(shares=cell.check_shares(answer)) if pairs else Command(cell.check_split(answer))


def current_split(observation: Observation) -> Split:
    """The split in force, or the cell's starting one where nothing has revealed it."""
    return observation.split or observation.cell.start_split
