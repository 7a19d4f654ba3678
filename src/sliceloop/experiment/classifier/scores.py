"""Accuracy and steadiness, each defined once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sliceloop.classify.recording import Recording
from sliceloop.core.arrays import Bools, Ints
from sliceloop.core.slices import CLASSES, CTRL, SLICE_OF_CLASS, SLICES
from sliceloop.experiment.classifier.outcomes import Predictions

Rows = Callable[[Recording], Bools]

_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class Scores:
    """Recalls are by slice. A slice with no test rows is left out of the means.

    Attributes:
        accuracy: Mean recall of the slices over active rows.
        in_call_accuracy: The same, with URLLC rows counted only during calls.
        moves_per_minute: Slice changes per UE-minute; NaN unless whole recordings were tested.
        calibration_error: The mean gap between confidence and accuracy, over ten bins of in-call
            rows, with the slices weighed equally.
        confusion: Active rows by true class, then by predicted class, in the order of ``CLASSES``.
    """

    accuracy: float
    in_call_accuracy: float
    recall: dict[str, float]
    in_call_recall: dict[str, float]
    moves_per_minute: float
    calibration_error: float
    confusion: list[list[int]]


def score(outcomes: Sequence[Predictions]) -> Scores:
    active = confusion(outcomes, lambda recording: recording.active)
    plain = slice_recall(active)
    in_call = slice_recall(confusion(outcomes, lambda recording: recording.in_call))
    return Scores(
        mean(plain),
        mean(in_call),
        plain,
        in_call,
        _moves_per_minute(outcomes),
        _calibration_error(outcomes),
        active.tolist(),
    )


def confusion(outcomes: Sequence[Predictions], rows: Rows) -> Ints:
    counts = np.zeros((len(CLASSES), len(CLASSES)), np.int64)
    for outcome in outcomes:
        said = outcome.classes[outcome.tested & rows(outcome.recording)]
        counts[outcome.recording.label] += np.bincount(said, minlength=len(CLASSES))
    return counts


def slice_recall(counts: Ints) -> dict[str, float]:
    """``ctrl`` is right for an mMTC UE, since it means the same slice. Idle logs do not count."""
    return {
        name: float(counts[index, np.equal(SLICE_OF_CLASS, index)].sum() / counts[index].sum())
        for index, name in enumerate(SLICES)
        if counts[index].any()
    }


def class_recall(counts: Ints) -> dict[str, float]:
    """The paper's measure, in which ``ctrl`` is a class of its own."""
    return {
        name: float(counts[index, index] / counts[index].sum())
        for index, name in enumerate(CLASSES)
        if counts[index].any()
    }


def mean(recall: dict[str, float]) -> float:
    return sum(recall.values()) / len(recall) if recall else math.nan


def _moves_per_minute(outcomes: Sequence[Predictions]) -> float:
    whole = [one for one in outcomes if one.tested.all()]
    moves = sum(np.count_nonzero(np.diff(np.take(SLICE_OF_CLASS, one.classes))) for one in whole)
    minutes = sum(len(one.recording) * one.recording.period_ms for one in whole) / 60_000
    return moves / minutes if minutes else math.nan


def _calibration_error(outcomes: Sequence[Predictions]) -> float:
    gaps = np.zeros((len(SLICES), _CONFIDENCE_BINS))
    rows = np.zeros(len(SLICES))
    for outcome in outcomes:
        if (label := outcome.recording.label) != CTRL:
            counted = outcome.tested & outcome.recording.in_call
            confidence = outcome.confidence[counted]
            right = np.take(SLICE_OF_CLASS, outcome.classes[counted]) == label
            bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
            gaps[label] += np.bincount(bins, confidence - right, _CONFIDENCE_BINS)
            rows[label] += len(bins)
    seen = rows > 0
    return float(np.abs((gaps[seen] / rows[seen, None]).mean(0)).sum()) if seen.any() else math.nan
