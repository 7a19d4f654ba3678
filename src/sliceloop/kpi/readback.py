"""What the UEs' ``slice_prb`` reveals of the split in force."""

import math
from collections.abc import Mapping

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell, Split
from sliceloop.core.slices import SLICES

#: The slices that have SCOPE's ids 0, 1 and 2, in TRACTOR+ and in ColO-RAN.
NUMBERINGS = {"tractor": SLICES, "coloran": ("embb", "mmtc", "urllc")}


def prbs_seen(slices: Ints, prbs: Floats) -> dict[int, int]:
    """The PRBs of each slice that holds a UE."""
    pairs = zip(slices.tolist(), prbs.tolist(), strict=True)
    return {index: int(count) for index, count in pairs if index >= 0 and count >= 1}


def as_rbgs(cell: Cell, prbs: Mapping[int, int]) -> dict[int, int]:
    return {index: math.ceil(count / cell.rbg_size) for index, count in prbs.items()}


def rbgs_seen(cell: Cell, slices: Ints, prbs: Floats) -> dict[int, int]:
    """The RBGs of each slice that holds a UE."""
    return as_rbgs(cell, prbs_seen(slices, prbs))


def whole_split(cell: Cell, seen: Mapping[int, int]) -> Split | None:
    """The split, if at most one slice is unseen: that one has what is left."""
    count = len(cell.slices)
    split = tuple(seen.get(index, cell.rbgs - sum(seen.values())) for index in range(count))
    fits = len(seen) >= max(1, count - 1) and min(split) > 0 and sum(split) <= cell.rbgs
    return split if fits else None
