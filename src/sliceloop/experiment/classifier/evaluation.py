"""Judges ways of training by cross-validation, and trained models as they are."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.classify.load import load_model
from sliceloop.classify.recipes import Recipe, StreamRecipe, WindowRecipe
from sliceloop.classify.recording import Labelling, merged, preferably_real
from sliceloop.core.slices import Slice
from sliceloop.experiment.classifier.corpus import Corpus, numbered_alike
from sliceloop.experiment.classifier.outcomes import (
    Predictions,
    UserModel,
    network_outcomes,
    predict,
    with_itr,
)
from sliceloop.experiment.classifier.scores import score, splice_delays, summarise
from sliceloop.experiment.classifier.splits import Fold, SplitName, held_out, shuffled
from sliceloop.experiment.classifier.training import train_stream
from sliceloop.system import plugins
from sliceloop.system.signals import Progress, no_progress

#: A model's ``Scores`` by name, its results by recording, and its ``Reaction`` where timed.
Result = dict[str, Any]


def evaluate(
    corpus: Corpus,
    recipes: Sequence[Recipe],
    split: SplitName = "recordings",
    folds: int = 5,
    labelling: Labelling = "calls",
    cache: Path | str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Train and test each recipe on the same folds.

    Under the ``paper`` split every model is trained the paper's way: on file labels, with no
    spliced or varied rows.

    Args:
        cache: A folder that keeps the networks' results, so that a stopped run resumes.
    """
    corpus.require_two_classes()
    if split == "paper":
        parts = [shuffled(corpus.recordings, recipes[0].seed)]
    else:
        parts = held_out(corpus.recordings, folds, labelling)
    models = {}
    for index, recipe in enumerate(recipes):

        def step(done: float, total: float, index: int = index) -> None:
            progress(index + done / total, len(recipes))

        if isinstance(recipe, WindowRecipe):
            result = _network(parts, corpus.kpis, recipe, Path(cache) if cache else None, step)
        else:
            result = _stream(
                parts, corpus.kpis, recipe.plain() if split == "paper" else recipe, step
            )
        models[recipe.name] = result
    tested = {one.group for part in parts for one, _ in part.tests}
    return {
        "split": split,
        "folds": len(parts),
        "never_held_out": sorted({one.group for one in corpus.recordings} - tested),
        "models": models,
    }


def evaluate_trained(corpus: Corpus, classifiers: Sequence[plugins.Spec]) -> dict[str, Any]:
    """Score built-in, saved or your own classifiers. Only input that they never saw is fair."""
    models, period_ms = {}, corpus.recordings[0].period_ms
    for spec in classifiers:
        model = (
            UserModel(spec, period_ms, corpus.recordings[0].classes)
            if plugins.is_plugin(spec)
            else load_model(str(spec), corpus.kpis, period_ms)
        )
        said = () if isinstance(model, UserModel) else model.card.classes
        outcomes = [predict(model, one) for one in numbered_alike(corpus.recordings, said)]
        reaction = asdict(summarise(splice_delays(model, preferably_real(corpus.recordings))))
        name = str(spec) if isinstance(spec, Path) else plugins.describe(spec)
        models[name] = describe(outcomes) | {"reaction": reaction}
    return {"split": "none", "folds": 0, "never_held_out": [], "models": models}


def slice_recall(result: Result, slices: Sequence[Slice]) -> dict[str, float]:
    """For each slice, the share of its classes' active rows that were given one of its classes."""
    counts, found = np.array(result["confusion"]), {}
    for one in slices:
        own = [index for index, name in enumerate(result["classes"]) if name in one.classes]
        if counts[own].any():
            found[one.name] = float(counts[own][:, own].sum() / counts[own].sum())
    return found


def describe(outcomes: Sequence[Predictions]) -> Result:
    """Scores over the real recordings, or the twin's where none is real."""
    counted = set(preferably_real([one.recording for one in outcomes]))
    outcomes = [one for one in outcomes if one.recording in counted]
    by_name: dict[tuple[str, int], list[Predictions]] = {}
    for outcome in outcomes:
        by_name.setdefault((outcome.recording.name, outcome.recording.label), []).append(outcome)
    return {
        **asdict(score(outcomes)),
        "simulated": all(one.simulated for one in counted),
        "recordings": [_by_recording(by_name[key]) for key in sorted(by_name)],
    }


def _by_recording(outcomes: Sequence[Predictions]) -> dict[str, Any]:
    recording, scores = outcomes[0].recording, score(outcomes)
    predicted = np.array(scores.confusion[recording.label])
    right = predicted[merged(np.arange(len(predicted))) == merged(recording.label)].sum()
    return {
        "name": recording.name,
        "class": recording.classes[recording.label],
        "group": recording.group,
        "active_rows": int(predicted.sum()),
        "recall": float(right / predicted.sum()) if predicted.any() else np.nan,
        "unknown_share": scores.unknown_share,
        "in_call_recall": scores.in_call_accuracy,
        "moves_per_minute": scores.moves_per_minute,
    }


def _network(
    folds: Sequence[Fold],
    kpis: Sequence[str],
    recipe: WindowRecipe,
    cache: Path | None,
    progress: Progress,
) -> Result:
    outcomes = []
    for done, fold in enumerate(folds):
        raw, _ = network_outcomes(fold, kpis, recipe, cache)
        outcomes += [with_itr(one, recipe.window) for one in raw]
        progress(done + 1, len(folds))
    return describe(outcomes) | {"kind": recipe.kind, "window": recipe.window}


def _stream(
    folds: Sequence[Fold], kpis: Sequence[str], recipe: StreamRecipe, progress: Progress
) -> Result:
    outcomes, delays = [], []
    for done, fold in enumerate(folds):
        model = train_stream(fold, kpis, recipe)
        outcomes += [predict(model, one, rows) for one, rows in fold.tests]
        unseen = [one for one, rows in fold.tests if rows.all()]
        delays += splice_delays(model, preferably_real(unseen))
        progress(done + 1, len(folds))
    return describe(outcomes) | {"kind": recipe.kind, "reaction": asdict(summarise(delays))}
