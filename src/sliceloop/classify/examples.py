"""Rows to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sliceloop.classify.recording import Recording
from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.slices import UNKNOWN, URLLC

#: ``files`` gives every row its file's class, as TRACTOR+ does. ``calls`` leaves the background
#: traffic before and after a URLLC session unlabelled.
Labelling = Literal["calls", "files"]

_MOSTLY_CALLS = 0.25


@dataclass(frozen=True, eq=False)
class Examples:
    """Runs of KPI rows, end to end.

    Attributes:
        fresh: True where a run starts.
        labels: A class per row. ``UNKNOWN`` rows serve only as history.
    """

    kpis: Floats
    fresh: Bools
    labels: Ints

    @classmethod
    def of(cls, recordings: Sequence[Recording], labels: Sequence[Ints]) -> "Examples":
        return cls(
            np.concatenate([recording.kpis for recording in recordings]),
            np.concatenate([recording.fresh for recording in recordings]),
            np.concatenate(labels),
        )


def row_labels(recordings: Sequence[Recording], labelling: Labelling) -> list[Ints]:
    """A class per row of each recording.

    If hardly any URLLC traffic looks like a session, it is of some sparser kind, such as control
    messages, and keeps all its labels.
    """
    urllc = [recording for recording in recordings if recording.label == URLLC]
    in_session = sum(int((one.in_session & one.active).sum()) for one in urllc)
    active = sum(int(one.active.sum()) for one in urllc)
    trim = labelling == "calls" and in_session >= _MOSTLY_CALLS * active
    return [
        np.where(one.in_session, URLLC, UNKNOWN)
        if trim and one.label == URLLC
        else np.full(len(one), one.label)
        for one in recordings
    ]


def balanced_draw(rows: Ints, labels: Ints, count: int, random: np.random.Generator) -> Ints:
    """Draw about ``count`` of ``rows`` with replacement, equally many of each label, shuffled."""
    pools = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    drawn = [random.choice(pool, -(-count // len(pools))) for pool in pools]
    return random.permutation(np.concatenate(drawn))
