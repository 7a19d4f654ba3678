"""The statistics that comparisons report."""

import math
from dataclasses import dataclass, replace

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


def estimate_pooled(ours: Floats, theirs: Floats | None = None) -> Estimate:
    """Summarise an arm, or its paired difference from another. Each is by [member, trial].

    An arm's members, such as one agent's training seeds, are a second sample beside its trials.
    The variances of the two means are added, with Welch's degrees of freedom. That counts their
    interaction twice, so the interval errs on the wide side.
    """
    arms = [ours] if theirs is None else [ours, theirs]
    by_trial = _means(ours) - (0 if theirs is None else _means(theirs))
    found = estimate(by_trial)
    samples = [by_trial, *(_means(arm.T) for arm in arms if len(arm) > 1)]
    samples = [sample[~np.isnan(sample)] for sample in samples]
    if len(samples) == 1 or min(map(len, samples)) < 2:
        return found
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not variances.any():
        return found
    freedom = variances.sum() ** 2 / (variances**2 / [len(one) - 1 for one in samples]).sum()
    return replace(found, ci95=float(stdtrit(freedom, 0.975)) * math.sqrt(variances.sum()))


def _means(table: Floats) -> Floats:
    """Of each column's numbers."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(table, axis=0) / (~np.isnan(table)).sum(axis=0))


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
