"""Choosing a split when each slice's worth depends on its own size alone."""

import numpy as np

from sliceloop.core.arrays import Floats, Ints, jit
from sliceloop.core.cell import Split


def best_split(values: Floats) -> Split:
    """The split of every RBG with the highest total of ``values``, indexed [slice, RBGs].

    No slice is left empty. Of equals, the one that leaves most to the last slices wins.
    """
    return tuple(_best_split(values).tolist())


@jit
def _best_split(values: Floats) -> Ints:
    slices, rbgs = len(values), values.shape[1] - 1
    # best[s, n] is the most that slices s and up can get from n RBGs, when s takes size[s, n].
    best, size = values.copy(), np.ones(values.shape, np.int64)
    size[-1] = np.arange(rbgs + 1)
    for s in range(slices - 2, -1, -1):
        later = slices - 1 - s
        for left in range(later + 1, rbgs + 1):
            best[s, left] = -np.inf
            for own in range(1, left - later + 1):
                total = values[s, own] + best[s + 1, left - own]
                if total > best[s, left]:
                    best[s, left], size[s, left] = total, own
    split = np.zeros(slices, np.int64)
    for s in range(slices):
        split[s] = size[s, rbgs - split.sum()]
    return split


def covering_splits(rbgs: int) -> list[Split]:
    """Few splits, among which each of three slices has every size: 24 of the 120 for 17 RBGs."""
    splits: list[Split] = []
    for small in range(1, (rbgs + 1) // 2):
        sizes = (rbgs - 1 - small, small, 1)
        splits += [sizes[turn:] + sizes[:turn] for turn in range(len(sizes))]
    return list(dict.fromkeys(splits))
