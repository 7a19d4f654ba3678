"""Trains on a fold and predicts its test rows, keeping slow results so that a run can resume."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sliceloop.classify.examples import Examples
from sliceloop.classify.model import Model
from sliceloop.classify.recipes import WindowRecipe
from sliceloop.classify.recording import Recording, heard_within
from sliceloop.classify.windows import WindowModel
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.slices import CTRL, UNKNOWN
from sliceloop.experiment.classifier.splits import Fold
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model's verdicts on a recording. ``classes`` is ``UNKNOWN`` at rows not under test."""

    recording: Recording
    classes: Ints
    confidence: Floats

    @property
    def tested(self) -> Bools:
        return np.asarray(self.classes != UNKNOWN)


@dataclass(frozen=True)
class Effort:
    """What training and testing one network took."""

    windows: int
    cpu_seconds: float


def predict(model: Model, recording: Recording, rows: Bools | None = None) -> Outcome:
    """The model's verdicts at ``rows``, or everywhere."""
    rows = np.ones(len(recording), bool) if rows is None else rows
    outcome = Outcome(recording, np.full(len(rows), UNKNOWN), np.zeros(len(rows)))
    if isinstance(model, WindowModel):
        verdict = model.run_at(recording.kpis, recording.fresh, np.flatnonzero(rows))
        outcome.classes[rows], outcome.confidence[rows] = verdict
    else:
        classes, confidence = model.run(recording.kpis, recording.fresh)
        outcome.classes[rows], outcome.confidence[rows] = classes[rows], confidence[rows]
    return outcome


def with_itr(outcome: Outcome, window: int) -> Outcome:
    """Idle Traffic Removal after the fact: a window of idle rows is ``ctrl``."""
    idle = outcome.tested & ~heard_within(outcome.recording.kpis, window)
    return Outcome(
        outcome.recording,
        np.where(idle, CTRL, outcome.classes),
        np.where(idle, 1, outcome.confidence),
    )


def network_outcomes(
    fold: Fold, kpis: Sequence[str], recipe: WindowRecipe, cache: Path | None = None
) -> tuple[list[Outcome], Effort]:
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
        Outcome(recording, classes.astype(np.int64), confidence.astype(float))
        for (recording, _), classes, confidence in zip(fold.tests, *columns, strict=True)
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
        "classes": np.concatenate([one.classes for one in outcomes], dtype=np.int8),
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
