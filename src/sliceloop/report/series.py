"""Long series made short enough to draw, with their peaks and their gaps."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sliceloop.core.arrays import Floats

MOST_POINTS = 2400


def thinned(x: ArrayLike, y: ArrayLike, most: int = MOST_POINTS) -> dict[str, Floats]:
    """A line's ``x`` and ``y``: of each stretch, the lowest, the highest and any missing point.

    >>> thinned(range(8), [1, 9, 2, 3, 4, math.nan, 5, 6], most=4)["y"]
    array([ 1.,  9.,  4., nan,  6.], dtype=float32)
    """
    xs, ys = np.asarray(x, float), np.asarray(y, np.float32)
    if len(ys) > most:
        size = math.ceil(2 * len(ys) / most)
        rows = np.pad(ys, (0, -len(ys) % size), "edge").reshape(-1, size)
        missing = np.isnan(rows)
        lowest = np.where(missing, np.inf, rows).argmin(axis=1)
        highest = np.where(missing, -np.inf, rows).argmax(axis=1)
        gap = np.where(missing.any(axis=1), missing.argmax(axis=1), lowest)
        kept = np.unique(np.array([lowest, highest, gap]) + size * np.arange(len(rows)))
        xs, ys = xs[kept], ys[kept]
    return {"x": xs, "y": ys}


def with_gaps(x: ArrayLike, y: ArrayLike, longest: float) -> tuple[Floats, Floats]:
    """With a missing point wherever ``x`` steps further than ``longest``."""
    xs = np.asarray(x, float)
    after = np.flatnonzero(np.diff(xs) > longest) + 1
    return np.insert(xs, after, xs[after - 1]), np.insert(np.asarray(y, float), after, np.nan)
