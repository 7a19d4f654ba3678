"""Accuracy, steadiness and reaction time, each defined once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sliceloop.classify.model import Model
from sliceloop.classify.recording import Recording, merged, spans
from sliceloop.classify.splice import transferring
from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.slices import CLASSES, CTRL, EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.experiment.classifier.outcomes import Predictions, UserModel

_CONFIDENCE_BINS = 10

_LEAD_MS, _CALL_MS, _TAIL_MS = 120_000, 60_000, 60_000
_SETTLED_MS = 2_000

#: Seconds to notice that some traffic has begun, and that it has ended.
Delays = tuple[float, float]


@dataclass(frozen=True)
class Scores:
    """A class with no test rows is left out of the means. Saying unknown counts as a miss.

    Attributes:
        accuracy: Mean recall of the classes over active rows.
        in_call_accuracy: The same, with URLLC rows counted only during calls.
        moves_per_minute: Class changes per UE-minute; NaN unless whole recordings were tested.
        calibration_error: The mean gap between confidence and accuracy, over ten bins of in-call
            rows, with the classes weighed equally.
        unknown_share: The share of active rows called unknown, with the classes weighed equally.
        confusion: Active rows by true class, then by predicted class and last unknown.
    """

    accuracy: float
    in_call_accuracy: float
    recall: dict[str, float]
    in_call_recall: dict[str, float]
    moves_per_minute: float
    calibration_error: float
    unknown_share: float
    classes: tuple[str, ...]
    confusion: list[list[int]]


def score(outcomes: Sequence[Predictions]) -> Scores:
    classes = outcomes[0].recording.classes if outcomes else CLASSES
    active = confusion(outcomes, lambda recording: recording.active)
    plain = recall(active, classes)
    in_call = recall(confusion(outcomes, lambda recording: recording.in_call), classes)
    return Scores(
        mean(plain),
        mean(in_call),
        plain,
        in_call,
        _moves_per_minute(outcomes),
        _calibration_error(outcomes, len(classes)),
        mean(
            {
                name: active[classes.index(name), UNKNOWN] / active[classes.index(name)].sum()
                for name in plain
            }
        ),
        classes,
        active.tolist(),
    )


def confusion(outcomes: Sequence[Predictions], rows: Callable[[Recording], Bools]) -> Ints:
    size = len(outcomes[0].recording.classes if outcomes else CLASSES)
    counts = np.zeros((size, size + 1), np.int64)
    for outcome in outcomes:
        predicted = outcome.classes[outcome.tested & rows(outcome.recording)]
        counts[outcome.recording.label] += np.bincount(predicted % (size + 1), minlength=size + 1)
    return counts


def recall(counts: Ints, classes: Sequence[str]) -> dict[str, float]:
    """``ctrl`` is right for an mMTC UE. Idle logs do not count."""
    said = merged(np.arange(len(classes) + 1))
    return {
        name: float(counts[index, said == index].sum() / counts[index].sum())
        for index, name in enumerate(classes)
        if index != CTRL and counts[index].any()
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
    known = (merged(one.classes[one.classes != UNKNOWN]) for one in whole)
    moves = sum(np.count_nonzero(np.diff(classes)) for classes in known)
    minutes = sum(len(one.recording) * one.recording.period_ms for one in whole) / 60_000
    return moves / minutes if minutes else math.nan


def _calibration_error(outcomes: Sequence[Predictions], classes: int) -> float:
    gaps = np.zeros((classes, _CONFIDENCE_BINS))
    rows = np.zeros(classes)
    for outcome in outcomes:
        if (label := outcome.recording.label) != CTRL:
            counted = outcome.tested & outcome.recording.in_call
            confidence = outcome.confidence[counted]
            right = merged(outcome.classes[counted]) == label
            bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
            gaps[label] += np.bincount(bins, confidence - right, _CONFIDENCE_BINS)
            rows[label] += len(bins)
    tested = rows > 0
    if not tested.any():
        return math.nan
    return float(np.abs((gaps[tested] / rows[tested, None]).mean(0)).sum())


@dataclass(frozen=True)
class Reaction:
    """Seconds, over ``splices`` calls. A change that is never noticed counts as 60."""

    splices: int
    recognise_median_s: float
    recognise_p95_s: float
    release_median_s: float
    release_p95_s: float
    release_max_s: float


def splice_delays(
    model: Model | UserModel, recordings: Sequence[Recording], per_call: int = 40, seed: int = 0
) -> list[Delays]:
    """Put a minute of call between two minutes of mMTC or eMBB and one more, and time the model.

    The call is a random in-call stretch, and the others are random stretches. A verdict counts
    once it has held for 2 s, and is dated from the end of its first period.
    """
    random = np.random.default_rng(seed)
    by_class = ([one for one in recordings if one.label == label] for label in (MMTC, EMBB))
    others = [group for group in by_class if group]
    delays = []
    for call in recordings if others else ():
        length = call.rows_in(_CALL_MS)
        starts = [s for a, b in spans(call.in_call) for s in range(a, b - length + 1)]
        for start in random.choice(starts, per_call) if starts and call.label == URLLC else ():
            lead, tail = (_stretch(others, ms, random) for ms in (_LEAD_MS, _TAIL_MS))
            kpis = np.concatenate((lead, call.kpis[start : start + length], tail))
            urllc = model.run(kpis, np.arange(len(kpis)) == 0).classes[len(lead) :] == URLLC
            delays.append((_delay(urllc[:length], call), _delay(~urllc[length:], call)))
    return delays


def handover_delays(
    model: Model, recordings: Sequence[Recording], count: int = 40, seed: int = 0
) -> list[Delays]:
    """Seconds to follow mMTC into two minutes of eMBB, and that back into ten minutes of mMTC."""
    random = np.random.default_rng(seed)
    mmtc, embb = ([[one for one in recordings if one.label == label]] for label in (MMTC, EMBB))
    delays = []
    for _ in range(count if mmtc[0] and embb[0] else 0):
        lead, video = (_stretch(group, _LEAD_MS, random) for group in (mmtc, embb))
        video = video[np.argmax(transferring(video)) :]
        tail = [_stretch(mmtc, _LEAD_MS, random) for _ in range(5)]
        kpis = np.concatenate((lead, video, *tail))
        is_embb = model.run(kpis, np.arange(len(kpis)) == 0).classes[len(lead) :] == EMBB
        first = mmtc[0][0]
        delays.append((_delay(is_embb[: len(video)], first), _delay(~is_embb[len(video) :], first)))
    return delays


def summarise(delays: Sequence[Delays]) -> Reaction:
    recognise, release = np.array(delays or [(math.nan, math.nan)]).T
    quantiles = (*np.quantile(recognise, (0.5, 0.95)), *np.quantile(release, (0.5, 0.95, 1)))
    return Reaction(len(delays), *map(float, quantiles))


def _stretch(
    groups: list[list[Recording]], milliseconds: int, random: np.random.Generator
) -> Floats:
    group = groups[random.integers(len(groups))]
    recording = group[random.integers(len(group))]
    length = recording.rows_in(milliseconds)
    start = random.integers(max(len(recording) - length, 0) + 1)
    return recording.kpis[start : start + length]


def _delay(right: Bools, recording: Recording) -> float:
    settled = recording.rows_in(_SETTLED_MS)
    rows = next((a + 1 for a, b in spans(right) if b - a >= settled), len(right))
    return rows * recording.period_ms / 1000
