"""From labelled recordings to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sliceloop.classify.load import KPI_SETS
from sliceloop.classify.model import Model
from sliceloop.classify.recipes import LEAST_STEPS, Recipe, StreamRecipe, WindowRecipe
from sliceloop.classify.recording import Examples, Labelling
from sliceloop.classify.stream import StreamModel
from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CTRL, SLICE_OF_CLASS
from sliceloop.experiment.classifier.corpus import Corpus
from sliceloop.experiment.classifier.outcomes import Predictions, predict
from sliceloop.experiment.classifier.splits import Fold, deal_groups, whole
from sliceloop.system.signals import Progress, no_progress

_TEMPERATURES = np.geomspace(0.5, 4, 43)


def train(
    corpus: Corpus, recipe: Recipe, labelling: Labelling = "calls", progress: Progress = no_progress
) -> Model:
    """Learn from every recording."""
    corpus.require_two_classes()
    fold = whole(corpus.recordings, labelling)
    if isinstance(recipe, WindowRecipe):
        from sliceloop.classify.fit_windows import fit_windows

        examples = Examples.of(fold.training, fold.labels)
        return fit_windows(examples, corpus.kpis, fold.training[0].period_ms, recipe, progress)
    return train_stream(fold, corpus.kpis, recipe, progress)


def train_stream(
    fold: Fold, kpis: Sequence[str], recipe: StreamRecipe, progress: Progress = no_progress
) -> StreamModel:
    """Fit ``default``, then calibrate it with smaller copies that each lack some of its groups."""
    if lacking := [kpi for kpi in KPI_SETS["kpm"] if kpi not in kpis]:
        raise UserError(f"the default model needs {' and '.join(lacking)}; add that to --kpis")
    if len({SLICE_OF_CLASS[one.label] for one in fold.training}) < 2:
        raise UserError("mmtc and ctrl share a slice; give urllc or embb traffic too")
    from sliceloop.classify.fit_stream import fit_stream

    inner = deal_groups(fold.training, recipe.calibration_folds)
    model = fit_stream(fold.training, fold.labels, kpis, recipe)
    smaller = recipe.changed(
        spliced_rows=recipe.spliced_rows // 3, steps=max(recipe.steps // 2 + 1, LEAST_STEPS)
    )
    outcomes: list[Predictions] = []
    for done, groups in enumerate(inner):
        progress(done + 2, len(inner) + 2)
        kept = [i for i, one in enumerate(fold.training) if one.group not in groups]
        copy = fit_stream(
            [fold.training[i] for i in kept], [fold.labels[i] for i in kept], kpis, smaller
        )
        outcomes += [predict(copy, one) for one in fold.training if one.group in groups]
    record = {**model.card.training, "calibration_folds": len(inner)}
    card = replace(model.card, training=record)
    return replace(model, card=card, temperature=fit_temperature(outcomes))


def fit_temperature(outcomes: Sequence[Predictions]) -> float:
    """The one with the least log loss of being right, over in-call rows and balanced slices."""
    by_slice: dict[int, list[Floats]] = {}
    for outcome in outcomes:
        label, rows = outcome.recording.label, outcome.recording.in_call
        if label != CTRL and rows.any():
            confidence = outcome.confidence[rows].clip(1e-6, 1 - 1e-6)
            right = np.take(SLICE_OF_CLASS, outcome.classes[rows]) == label
            margins = np.log(confidence / (1 - confidence)) * np.where(right, 1, -1)
            by_slice.setdefault(label, []).append(margins)
    total = np.zeros(len(_TEMPERATURES))
    for margins in map(np.concatenate, by_slice.values()):
        total += [np.logaddexp(0, -margins / one).mean() for one in _TEMPERATURES]
    return float(_TEMPERATURES[total.argmin()]) if by_slice else 1.0
