"""The two ways to keep test rows from training: whole groups, or the paper's shuffle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sliceloop.classify.recording import Labelling, Recording, preferably_real, row_labels
from sliceloop.core.arrays import Bools, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.slices import UNKNOWN

#: ``recordings`` holds out whole groups. ``paper`` is TRACTOR+ section 4.1: a random fifth of the
#: overlapping windows, so that test windows share most of their rows with training windows.
SplitName = Literal["recordings", "paper"]

_PAPER_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Fold:
    """What one model learns from, and what it is tested on.

    Attributes:
        labels: A class or ``UNKNOWN`` per row of each of ``training``.
        tests: Recordings, each with the rows to score.
    """

    training: Sequence[Recording]
    labels: Sequence[Ints]
    tests: Sequence[tuple[Recording, Bools]]


def whole(recordings: Sequence[Recording], labelling: Labelling = "calls") -> Fold:
    """Learn from everything."""
    return Fold(recordings, row_labels(recordings, labelling), [])


def held_out(
    recordings: Sequence[Recording], count: int = 5, labelling: Labelling = "calls"
) -> list[Fold]:
    """Up to ``count`` folds of whole groups. A class's only group is never tested."""
    folds = []
    for groups in deal_groups(recordings, count):
        training = [one for one in recordings if one.group not in groups]
        tests = [(one, np.ones(len(one), bool)) for one in recordings if one.group in groups]
        folds.append(Fold(training, row_labels(training, labelling), tests))
    if not folds:
        raise UserError(
            "no recording can be held out without losing a class; "
            "give two or more recordings of each class, or pass --split paper"
        )
    return folds


def shuffled(recordings: Sequence[Recording], seed: int = 0) -> Fold:
    """The paper's protocol. Every row has its file's class; simulated rows are left out."""
    random = np.random.default_rng(seed)
    real = preferably_real(recordings)
    tests = [(one, random.random(len(one)) < _PAPER_TEST_SHARE) for one in real]
    return Fold(real, [np.where(rows, UNKNOWN, one.label) for one, rows in tests], tests)


def deal_groups(recordings: Sequence[Recording], count: int) -> list[set[str]]:
    """Deal groups, largest first, each to the fold that has least of its classes so far."""
    rows: dict[str, Counter[int]] = {}
    for one in preferably_real(recordings):
        rows.setdefault(one.group, Counter())[one.label] += len(one)
    totals = sum(rows.values(), Counter[int]())
    folds: list[tuple[set[str], Counter[int]]] = [(set(), Counter()) for _ in range(count)]
    for group, own in sorted(rows.items(), key=lambda item: (-item[1].total(), item[0])):
        room = [fold for fold in folds if all(fold[1][c] + own[c] < totals[c] for c in own)]
        if room:
            groups, held = min(room, key=lambda fold: (sum(fold[1][c] for c in own), len(fold[0])))
            groups.add(group)
            held.update(own)
    return [groups for groups, _ in folds if groups]
