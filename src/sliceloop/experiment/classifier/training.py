"""From labelled recordings to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np

from sliceloop.classify.load import KPI_SETS
from sliceloop.classify.model import Model
from sliceloop.classify.recipes import (
    LEAST_STEPS,
    Budget,
    Recipe,
    StreamRecipe,
    WindowRecipe,
    make_recipes,
)
from sliceloop.classify.recording import Examples, Labelling, cut_down, merged
from sliceloop.classify.stream import StreamModel
from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import CTRL, EMBB, parse_class
from sliceloop.experiment.classifier.corpus import Corpus, read_recordings
from sliceloop.experiment.classifier.outcomes import Predictions, predict
from sliceloop.experiment.classifier.splits import Fold, deal_groups, whole
from sliceloop.files.labels import listed_files
from sliceloop.files.output import check_output
from sliceloop.system.signals import Progress, no_progress

_TEMPERATURES = np.geomspace(0.5, 4, 43)


def train_classifier(
    sources: Sequence[Path | str] | Path | str,
    out: Path | str,
    model: str = "default",
    *,
    window: int = 16,
    ues: Mapping[int, str] | None = None,
    kpis: str | None = None,
    period_ms: int | None = None,
    labels: Labelling = "calls",
    budget: Budget = "full",
    seed: int = 0,
    force: bool = False,
    progress: Progress = no_progress,
) -> Path:
    """Train a classifier on labelled logs, captures or runs, and return the file that holds it.

    Args:
        model: ``default``, or ``cnn`` or ``transformer``, which read ``window`` rows.
        ues: Each UE's class by its id, where the input has no labels.
        kpis: ``scope``, ``ocudu``, ``kpm``, or names joined by commas. By default, all there are.
        period_ms: Merge rows into reports of this period.
        labels: ``calls`` trains on a URLLC log only during its calls, and ``files`` on every row.
    """
    paths = list(map(Path, [sources] if isinstance(sources, str | PathLike) else sources))
    for what, value, kind in (("labelling", labels, Labelling), ("budget", budget, Budget)):
        if value not in get_args(kind):
            raise unknown(what, value, get_args(kind))
    if (out := Path(out)).is_dir():
        raise UserError(f"{out}: is a folder; give a file name")
    check_output(out, [file for path in paths for file in (path, *listed_files(path))], force)
    (recipe,) = make_recipes([model], [window], budget, seed)
    classes = {ue: parse_class(name) for ue, name in (ues or {}).items()}
    corpus = Corpus.of(read_recordings(paths, classes, seed, progress), kpis, period_ms)
    trained = train(corpus, recipe, labels, progress)
    trained.save(out, recordings=len(corpus.recordings), rows=sum(map(len, corpus.recordings)))
    return out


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
    if len({int(merged(one.label)) for one in fold.training}) < 2:
        raise UserError("mmtc and ctrl share a slice; give traffic of another class too")
    from sliceloop.classify.fit_stream import fit_stream
    from sliceloop.experiment.classifier.twin_logs import unlike_recordings

    period_ms = fold.training[0].period_ms
    tcp = all(one.label != EMBB for one in fold.training)  # or else a bulk transfer is eMBB
    flows = unlike_recordings(recipe.test_flows, period_ms, tcp, recipe.seed)
    unlike = [cut_down(one, kpis, one.period_ms) for one in flows]
    inner = deal_groups(fold.training, recipe.calibration_folds)
    model = fit_stream(fold.training, fold.labels, kpis, recipe, unlike)
    smaller = recipe.changed(
        spliced_rows=recipe.spliced_rows // 3, steps=max(recipe.steps // 2 + 1, LEAST_STEPS)
    )
    outcomes: list[Predictions] = []
    for done, groups in enumerate(inner):
        progress(done + 2, len(inner) + 2)
        kept = [i for i, one in enumerate(fold.training) if one.group not in groups]
        copy = fit_stream(
            [fold.training[i] for i in kept], [fold.labels[i] for i in kept], kpis, smaller, unlike
        )
        outcomes += [predict(copy, one) for one in fold.training if one.group in groups]
    record = {**model.card.training, "calibration_folds": len(inner)}
    card = replace(model.card, training=record)
    return replace(model, card=card, temperature=fit_temperature(outcomes))


def fit_temperature(outcomes: Sequence[Predictions]) -> float:
    """The one with the least log loss of being right, over in-call rows and balanced classes."""
    by_class: dict[int, list[Floats]] = {}
    for outcome in outcomes:
        label, rows = outcome.recording.label, outcome.recording.in_call
        if label != CTRL and rows.any():
            confidence = outcome.confidence[rows].clip(1e-6, 1 - 1e-6)
            right = merged(outcome.classes[rows]) == label
            margins = np.log(confidence / (1 - confidence)) * np.where(right, 1, -1)
            by_class.setdefault(label, []).append(margins)
    total = np.zeros(len(_TEMPERATURES))
    for margins in map(np.concatenate, by_class.values()):
        total += [np.logaddexp(0, -margins / one).mean() for one in _TEMPERATURES]
    return float(_TEMPERATURES[total.argmin()]) if by_class else 1.0
