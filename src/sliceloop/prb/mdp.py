"""The decision process of TRACTOR+ (section 5.2): its state and its seven actions."""

import numpy as np

from sliceloop.core.arrays import Array, Ints
from sliceloop.core.cell import Cell, Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import EMBB, MMTC, URLLC
from sliceloop.prb.base import current_split

#: Table III: the slice that gives one RBG and the slice that gets it. Action 0 keeps the split.
ACTIONS = (
    None,
    (MMTC, URLLC),
    (MMTC, EMBB),
    (URLLC, MMTC),
    (URLLC, EMBB),
    (EMBB, MMTC),
    (EMBB, URLLC),
)
KEEP = 0
DISCOUNT = 0.99

_KEY_PLACES = 2048 ** np.arange(4, -1, -1)


def need_paper_slices(cell: Cell, what: str) -> None:
    """Refuse a cell on which the paper's states and actions mean nothing."""
    if not cell.is_paper:
        raise UserError(
            f"{what} works only on the slices mmtc, urllc and embb, not {', '.join(cell.names)}; "
            "use the policy default or proportional"
        )


def paper_state(observation: Observation) -> tuple[int, int, int, int, int]:
    """UEs in the mMTC, URLLC and eMBB slices, then the RBGs of mMTC and URLLC."""
    need_paper_slices(observation.cell, "the paper's state")
    count, split = observation.slices.tolist().count, current_split(observation)
    return count(MMTC), count(URLLC), count(EMBB), split[MMTC], split[URLLC]


def take_action(split: Split, action: int) -> Split:
    """The split after an action. One that would empty a slice changes nothing."""
    move = ACTIONS[action]
    if move is None or split[move[0]] <= 1:
        return split
    after = list(split)
    after[move[0]] -= 1
    after[move[1]] += 1
    return tuple(after)


def action_towards(split: Split, goal: Split) -> int:
    """Move an RBG from the slice furthest above its goal to the one furthest below, if any is."""
    gaps = [wanted - held for held, wanted in zip(split, goal, strict=True)]
    move = gaps.index(min(gaps)), gaps.index(max(gaps))
    return ACTIONS.index(move) if min(gaps) < 0 < max(gaps) else KEEP


def state_keys(states: Array) -> Ints:
    """One integer for each row of ``paper_state``s, in the same order."""
    return np.asarray(states.astype(np.int64) @ _KEY_PLACES)
