"""The slice scores of TRACTOR+ (section 5.1)."""

import math

import numpy as np

from sliceloop.core.arrays import Floats, Ints, inner, jit
from sliceloop.core.radio import Observation
from sliceloop.core.slices import CLASSES, EMBB, SLICES, UNKNOWN, URLLC
from sliceloop.kpi.schema import Kpi

#: The paper prints 8e-9, an erratum: its scripts and its figures use this.
MEGABITS_PER_BYTE = 8e-6

#: The KPIs that the three scores read.
SCORE_INPUTS = (
    Kpi.TX_BRATE,
    Kpi.DL_BUFFER,
    Kpi.SUM_REQUESTED_PRBS,
    Kpi.SUM_GRANTED_PRBS,
    Kpi.SLICE_PRB,
)


@jit
def embb_score(mbps: float, buffer_bytes: float, period_s: float) -> float:
    """Equation 1: ``(1.5 + megabits sent - megabits queued) / 3``, clipped to [0, 1]."""
    score = (1.5 + mbps * period_s - buffer_bytes * MEGABITS_PER_BYTE) / 3
    return score if math.isnan(score) else min(1.0, max(0.0, score))


@jit
def urllc_score(mbps: float, buffer_bytes: float) -> float:
    """Equation 2: one less the seconds that the queue takes to drain, and at least zero."""
    if math.isnan(mbps + buffer_bytes):
        return math.nan
    if buffer_bytes == 0:
        return 1.0
    return max(0.0, 1 - buffer_bytes * MEGABITS_PER_BYTE / mbps) if mbps > 0 else 0.0


@jit
def mmtc_score(requested: float, granted: float, slice_prbs: float) -> float:
    """Equation 3: the share of requested PRBs granted, or when idle one over the slice's PRBs."""
    if math.isnan(requested + granted):
        return math.nan
    if requested > 0:
        return min(1.0, granted / requested)
    return 1 / slice_prbs if slice_prbs > 0 else math.nan


@inner
def row_score(row: Floats, label: int, period_s: float) -> float:
    """One row of KPIs scored as a class; NaN where a KPI or the class is missing."""
    mbps, queued = row[Kpi.TX_BRATE.value], row[Kpi.DL_BUFFER.value]
    if label == UNKNOWN:
        return math.nan
    if label == EMBB:
        return embb_score(mbps, queued, period_s)
    if label == URLLC:
        return urllc_score(mbps, queued)
    requested, granted = row[Kpi.SUM_REQUESTED_PRBS.value], row[Kpi.SUM_GRANTED_PRBS.value]
    return mmtc_score(requested, granted, row[Kpi.SLICE_PRB.value])


@jit
def score_rows(kpis: Floats, classes: Ints, period_s: float) -> Floats:
    """``row_score`` for each row of (rows, 31) KPIs."""
    scores = np.empty(len(classes))
    for i in range(len(classes)):
        scores[i] = row_score(kpis[i], classes[i], period_s)
    return scores


def scored_classes(observation: Observation) -> Ints:
    """The true class where it is known, so that misclassifying earns nothing; else the slice.

    Only slices that are named as the paper's stand for a class.
    """
    labels, cell, classes = observation.labels, observation.cell, observation.slices
    if not cell.is_paper:
        if not set(cell.names) <= set(SLICES):
            return np.full(len(observation.ues), UNKNOWN)
        classes = np.array([*map(SLICES.index, cell.names), UNKNOWN])[classes]
    if labels is None:
        return classes
    if len(cell.classes) > len(CLASSES):  # the user's own are scored as their slices
        homes = [SLICES.index(cell.names[home]) for home in cell.slice_of_class[len(CLASSES) :]]
        labels = np.array([*range(len(CLASSES)), *homes, UNKNOWN])[labels]
    return np.where(labels == UNKNOWN, classes, labels) if UNKNOWN in labels.tolist() else labels


def period_score(observation: Observation) -> float:
    """The paper's reward: the mean over UEs. NaN if no UE can be scored."""
    return _mean_score(observation.kpis, scored_classes(observation), observation.cell.period_s)


@jit
def _mean_score(kpis: Floats, classes: Ints, period_s: float) -> float:
    total, count = 0.0, 0
    for i in range(len(classes)):
        score = row_score(kpis[i], classes[i], period_s)
        if not math.isnan(score):
            total += score
            count += 1
    return total / count if count else math.nan
