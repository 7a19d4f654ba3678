"""Trains on a fold and predicts its test rows, keeping slow results so that a run can resume."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sliceloop.classify.base import Verdict, checked_verdict
from sliceloop.classify.load import load_classifier
from sliceloop.classify.model import Model
from sliceloop.classify.recipes import WindowRecipe
from sliceloop.classify.recording import Examples, Recording, busy_within
from sliceloop.classify.windows import WindowModel
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Observation
from sliceloop.core.slices import CLASSES, CTRL, UNKNOWN, Slice
from sliceloop.experiment.classifier.splits import Fold
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES
from sliceloop.system.plugins import Spec


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's verdicts on a recording, as indices into the recording's classes.

    Attributes:
        rows: Those under test, if not all.
    """

    recording: Recording
    classes: Ints
    confidence: Floats
    rows: Bools | None = None

    @property
    def tested(self) -> Bools:
        return np.ones(len(self.classes), bool) if self.rows is None else self.rows


@dataclass(frozen=True)
class Effort:
    """What training and testing one network took."""

    windows: int
    cpu_seconds: float


@dataclass(frozen=True)
class UserModel:
    """A user's classifier, run on recordings as a trained model is."""

    spec: Spec
    period_ms: int
    classes: tuple[str, ...] = CLASSES

    def run(self, kpis: Floats, fresh: Bools) -> Verdict:
        cell, ues = Cell(period_ms=self.period_ms), np.zeros(1, np.int64)
        if own := self.classes[len(CLASSES) :]:
            cell = cell.changed(slices=[*cell.slices, Slice(name="own", classes=own)])
        verdict = Verdict(np.empty(len(kpis), np.int64), np.empty(len(kpis)))
        for row in range(len(kpis)):
            if fresh[row] or not row:
                classifier, label = load_classifier(self.spec), CTRL
            now, placed = (row + 1) * cell.period_s, np.array([cell.slice_of_class[label]])
            observation = Observation(now, cell, ues, kpis[row : row + 1], placed, None)
            (predicted,), (confidence,) = checked_verdict(classifier, observation, now)
            label = label if predicted == UNKNOWN else predicted
            verdict.classes[row] = predicted
            verdict.confidence[row] = np.nan_to_num(confidence).clip(0, 1)
        return verdict


def predict(
    model: Model | UserModel, recording: Recording, rows: Bools | None = None
) -> Predictions:
    """The model's verdicts at ``rows``, or everywhere."""
    rows = np.ones(len(recording), bool) if rows is None else rows
    outcome = Predictions(recording, np.full(len(rows), UNKNOWN), np.zeros(len(rows)), rows)
    if isinstance(model, WindowModel):
        verdict = model.run_at(recording.kpis, recording.fresh, np.flatnonzero(rows))
        outcome.classes[rows], outcome.confidence[rows] = verdict
    else:
        classes, confidence = model.run(recording.kpis, recording.fresh)
        outcome.classes[rows], outcome.confidence[rows] = classes[rows], confidence[rows]
    if isinstance(model, Model):
        outcome.classes[:] = model.card.renumbering(recording.classes)[outcome.classes]
    return outcome


def with_itr(outcome: Predictions, window: int) -> Predictions:
    """Idle Traffic Removal after the fact: a window of idle rows is ``ctrl``."""
    idle = outcome.tested & ~busy_within(outcome.recording.kpis, window)
    return Predictions(
        outcome.recording,
        np.where(idle, CTRL, outcome.classes),
        np.where(idle, 1, outcome.confidence),
        outcome.rows,
    )


def network_outcomes(
    fold: Fold, kpis: Sequence[str], recipe: WindowRecipe, cache: Path | None = None
) -> tuple[list[Predictions], Effort]:
    """One of the paper's networks on one fold. Idle Traffic Removal is left to the scoring."""
    examples = Examples.of(fold.training, fold.labels)
    file = cache and cache / f"{recipe.kind}-{recipe.window}-{_key(examples, fold, kpis, recipe)}"
    if file and file.is_file():
        result = StoredModel.load(file, "outcomes")
    else:
        result = _train_and_test(examples, fold, kpis, recipe)
        if file:
            result.save(file)
    ends = np.cumsum([len(recording) for recording, _ in fold.tests])[:-1]
    columns = (np.split(result.arrays[name], ends) for name in ("classes", "confidence"))
    outcomes = [
        Predictions(recording, classes.astype(np.int64), confidence.astype(float), rows)
        for (recording, rows), classes, confidence in zip(fold.tests, *columns, strict=True)
    ]
    return outcomes, Effort(**result.meta)


def _train_and_test(
    examples: Examples, fold: Fold, kpis: Sequence[str], recipe: WindowRecipe
) -> StoredModel:
    from sliceloop.classify.fit_windows import fit_windows

    start = time.process_time()
    model = replace(fit_windows(examples, kpis, fold.training[0].period_ms, recipe), itr=False)
    outcomes = [predict(model, recording, rows) for recording, rows in fold.tests]
    arrays: dict[str, Array] = {
        "classes": np.concatenate([one.classes for one in outcomes], dtype=np.int16),
        "confidence": np.concatenate([one.confidence for one in outcomes], dtype=np.float16),
    }
    windows = model.card.training["windows_seen"]
    effort = {"windows": windows, "cpu_seconds": time.process_time() - start}
    return StoredModel("outcomes/network", effort, arrays)


def _key(examples: Examples, fold: Fold, kpis: Sequence[str], recipe: WindowRecipe) -> str:
    columns = [NAMES.index(name) for name in kpis]
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    for array in (examples.kpis[:, columns], examples.fresh, examples.labels):
        digest.update(array.tobytes())
    for recording, rows in fold.tests:
        digest.update(recording.kpis[:, columns].tobytes() + rows.tobytes())
    return digest.hexdigest()[:16]
