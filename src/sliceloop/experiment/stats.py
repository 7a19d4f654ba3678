"""The statistics that comparisons report."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from sliceloop.core.arrays import Floats


@dataclass(frozen=True)
class Estimate:
    """A mean over trials.

    Attributes:
        ci95: Half the width of Student's 95% interval; NaN for a single trial.
        cv: The sample standard deviation over the mean.
    """

    mean: float
    ci95: float
    cv: float
    trials: int


def estimate(values: ArrayLike) -> Estimate:
    """Summarise the independent trials that have a value. For paired ones, pass differences."""
    sample = np.asarray(values, dtype=float)
    sample = sample[~np.isnan(sample)]
    count, mean = sample.size, float(sample.mean()) if sample.size else math.nan
    if count < 2:
        return Estimate(mean, math.nan, math.nan, count)
    deviation = float(sample.std(ddof=1))
    half_width = float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
    return Estimate(mean, half_width, deviation / abs(mean) if mean else math.nan, count)


def contributions(values: ArrayLike, wholes: ArrayLike | None = None) -> Floats:
    """Each trial's part in a figure, such that their mean is the figure over all trials.

    A share weighs each trial by its whole, so it is a ratio of sums, and the parts are the terms of
    that ratio's first-order expansion. Subtract two arms' parts for a paired difference.
    """
    shares = np.asarray(values, dtype=float)
    if wholes is None:
        return shares
    weights = np.where(np.isnan(shares), 0.0, np.asarray(wholes, dtype=float))
    if not weights.any():
        return np.full(len(shares), math.nan)
    parts = np.nan_to_num(shares) * weights
    pooled = parts.sum() / weights.sum()
    return np.asarray(pooled + (parts - pooled * weights) / weights.mean())
