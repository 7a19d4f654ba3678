"""What every classifier looks like from the loop."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import UNKNOWN


class Verdict(NamedTuple):
    """One entry per row of the observation.

    Attributes:
        classes: Indices into the cell's ``classes``, or ``UNKNOWN`` to leave a UE where it is.
        confidence: The probability that the class is right, with ``ctrl`` and mMTC as one.
    """

    classes: Ints
    confidence: Floats


class Classifier(Protocol):
    """Called once per period, for one cell. It keeps state by UE id and forgets UEs that left."""

    def classify(self, observation: Observation, now: float, /) -> Verdict: ...


class TrueClasses:
    """``none``: each UE's true class, or else the first class of the slice that it is in."""

    def classify(self, observation: Observation, now: float, /) -> Verdict:
        labels = observation.labels
        if labels is not None and UNKNOWN not in labels.tolist():
            return Verdict(labels, np.ones(len(labels)))
        placed = np.array(observation.cell.class_of_slice)[observation.slices]
        if labels is None:
            return Verdict(placed, np.zeros(len(placed)))
        known = labels != UNKNOWN
        return Verdict(np.where(known, labels, placed), known.astype(float))


def checked_verdict(classifier: Classifier, observation: Observation, now: float) -> Verdict:
    """A copy of a classifier's answer, once it is known to have a class for every UE."""
    if isinstance(classifier, TrueClasses):
        return classifier.classify(observation, now)
    answer: Any = classifier.classify(observation, now)
    names = observation.cell.classes
    try:
        classes, confidence = np.array(answer[0]), np.array(answer[1], float)
        sound = classes.shape == confidence.shape == observation.ues.shape
        if sound and set(classes.tolist()) <= set(range(UNKNOWN, len(names))):
            return Verdict(classes.astype(np.int64, copy=False), confidence)
    except (TypeError, ValueError, LookupError):
        pass
    raise UserError(
        f"{type(classifier).__name__} gave {answer!r} for {len(observation.ues)} UEs; give each UE "
        f"an index into {names} and a confidence"
    )
