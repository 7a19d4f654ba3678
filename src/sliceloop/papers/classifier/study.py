"""TRACTOR+'s classifier experiments, and the default's, on the authors' logs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.classify.load import KPI_SETS, PERIODS_MS
from sliceloop.classify.recipes import (
    PAPER_WINDOWS,
    Budget,
    StreamRecipe,
    WindowRecipe,
    stream_recipe,
    window_recipe,
)
from sliceloop.classify.recording import Recording, busy_within, cut_down
from sliceloop.classify.windows import ARCHITECTURES
from sliceloop.core.arrays import Bools
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CTRL, PAPER_TUPLES
from sliceloop.experiment.classifier.corpus import Corpus
from sliceloop.experiment.classifier.evaluation import Result, describe
from sliceloop.experiment.classifier.outcomes import (
    Predictions,
    network_outcomes,
    predict,
    with_itr,
)
from sliceloop.experiment.classifier.scores import (
    class_recall,
    confusion,
    handover_delays,
    score,
    splice_delays,
    summarise,
)
from sliceloop.experiment.classifier.splits import Fold, held_out, shuffled, whole
from sliceloop.experiment.classifier.training import train_stream
from sliceloop.loop.folder import Run
from sliceloop.papers.classifier import closed_loop
from sliceloop.papers.classifier.costs import measure_costs
from sliceloop.papers.classifier.tractor import (
    is_scored,
    logged,
    replayed,
    tractor_logs,
    tractor_traces,
)
from sliceloop.system.signals import Progress, no_progress
from sliceloop.traffic.library import TraceLibrary

_QUICK_FOLDS, _QUICK_STRIDE = 2, 25
_STARVED_SPLIT = (1, 5, 11)


def record_study(
    data: Path,
    out: Path,
    budget: Budget = "full",
    cache: Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> Run:
    """Run the study into a run folder."""
    if cache and cache.resolve().is_relative_to(out.resolve()):
        raise UserError(f"{cache}: is inside --out, which a rerun replaces; keep it elsewhere")
    inputs = [file.path for file in tractor_logs(data) + tractor_traces(data)]
    with Run.create(
        out, "classifier study", {"data": data, "budget": budget}, inputs, force
    ) as run:
        run.write_summary(run_study(data, budget, cache, progress))
    return run


def run_study(
    data: Path, budget: Budget = "full", cache: Path | None = None, progress: Progress = no_progress
) -> dict[str, Any]:
    """Everything behind the classifier's published figures, as plain values.

    Args:
        data: A folder with ``tractor/`` and, if possible, ``tractor_plus/`` in it.
        budget: ``quick`` takes two folds, short training and every 25th of the networks' test rows.
        cache: A folder that keeps the networks' results, so that a stopped study resumes.
    """
    real = Corpus.of(logged(data))
    splits = network_splits(real, budget)
    plans = list(product(splits, ARCHITECTURES, PAPER_WINDOWS))
    networks = []
    for done, (split, kind, window) in enumerate(plans):
        recipe = window_recipe(kind, window, budget)
        networks.append({"split": split, **network_result(splits[split], real.kpis, recipe, cache)})
        progress(done + 1, len(plans) + 3)
    return {
        "budget": budget,
        "networks": networks,
        **default_results(data, real, budget),
        "costs": [asdict(cost) for cost in measure_costs()],
    }


def network_splits(real: Corpus, budget: Budget = "full") -> dict[str, list[Fold]]:
    """The folds of each split, as the paper's networks meet them."""
    splits = {
        "recordings": [_scored(fold) for fold in held_out(real.recordings, _fold_count(budget))],
        "paper": [shuffled(real.recordings)],
    }
    if budget == "quick":
        return {name: [_thinned(fold) for fold in folds] for name, folds in splits.items()}
    return splits


def default_results(data: Path, real: Corpus, budget: Budget = "full") -> dict[str, Any]:
    """The default model on held-out days, under the paper's split, and with fewer KPIs."""
    folds = held_out([*real.recordings, *replayed(data)], _fold_count(budget))
    library, recipe = TraceLibrary(tractor_traces(data), str(data)), stream_recipe(budget)
    return {
        "days": [sorted({one.group for one, _ in fold.tests}) for fold in folds],
        "default": _default(folds, library, recipe, 1 if budget == "quick" else 9),
        "paper_split": _paper_split(shuffled(real.recordings), recipe),
        "kpi_sets": list(_kpi_sets(folds, recipe.changed(calibration_folds=0))),
    }


def _fold_count(budget: Budget) -> int:
    return _QUICK_FOLDS if budget == "quick" else 5


def _scored(fold: Fold) -> Fold:
    return replace(fold, tests=[test for test in fold.tests if is_scored(test[0])])


def _thinned(fold: Fold) -> Fold:
    tests = [(one, rows & (np.arange(len(rows)) % _QUICK_STRIDE == 0)) for one, rows in fold.tests]
    return replace(fold, tests=tests)


def network_result(
    folds: Sequence[Fold], kpis: Sequence[str], recipe: WindowRecipe, cache: Path | None
) -> Result:
    """``all_windows`` and ``itr`` are the paper's recalls by class; the rest is ``Scores``."""
    runs = [network_outcomes(fold, kpis, recipe, cache) for fold in folds]
    outcomes = [outcome for found, _ in runs for outcome in found]

    def kept_by_itr(one: Recording) -> Bools:
        return busy_within(one.kpis, recipe.window) | (one.label == CTRL)

    filtered = [with_itr(one, recipe.window) for one in outcomes]
    # Below T = 16 an active row's window can be idle, and the network's own guess may beat ctrl.
    scores = (score([o for o in side if is_scored(o.recording)]) for side in (outcomes, filtered))
    return {
        "kind": recipe.kind,
        "window": recipe.window,
        "all_windows": class_recall(confusion(outcomes, lambda one: np.ones(len(one), bool))),
        "itr": class_recall(confusion(filtered, kept_by_itr)),
        **asdict(max(scores, key=lambda found: found.in_call_accuracy)),
        "windows_seen": round(np.mean([effort.windows for _, effort in runs])),
        "cpu_seconds": sum(effort.cpu_seconds for _, effort in runs),
    }


def _default(
    folds: Sequence[Fold], library: TraceLibrary, recipe: StreamRecipe, tuples: int
) -> Result:
    outcomes, delays, handovers = [], [], []
    pairs: dict[str, list[closed_loop.OpenAndClosed]] = {
        "default policy": [],
        "mMTC on one RBG": [],
    }
    for number, fold in enumerate(folds):
        model = train_stream(fold, KPI_SETS["scope"], recipe)
        outcomes += [predict(model, one) for one, _ in fold.tests]
        scored = [one for one, _ in _scored(fold).tests]
        delays += splice_delays(model, scored)
        handovers += handover_delays(model, scored)
        days = {one.group for one in scored}
        traces = TraceLibrary([e for e in library.entries if e.group in days], library.name)
        have = {entry.label for entry in traces.entries}
        for seed, users in enumerate(PAPER_TUPLES[-tuples:], 100 * number):
            mmtc, urllc, embb = (n * (label in have) for label, n in enumerate(users))
            for name, split in zip(pairs, (None, _STARVED_SPLIT), strict=True):
                if mmtc + urllc + embb:
                    pairs[name] += closed_loop.run_pairs(
                        model, traces, (mmtc, urllc, embb), seed, split
                    )
    others = [one for one in outcomes if not is_scored(one.recording)]
    return {
        **describe([one for one in outcomes if is_scored(one.recording)]),
        "sliced_logs": asdict(score([one for one in others if not one.recording.simulated])),
        "twin_logs": asdict(score([one for one in others if one.recording.simulated])),
        "reaction": asdict(summarise(delays)),
        "handover_median_s": dict(
            zip(("to_embb", "to_mmtc"), np.median(handovers, 0), strict=True)
        ),
        "closed_loop": {name: asdict(closed_loop.compare(runs)) for name, runs in pairs.items()},
    }


def _paper_split(fold: Fold, recipe: StreamRecipe) -> Result:
    results = {}
    for name, own in (("plain", recipe.plain()), ("shipped", recipe.changed(calibration_folds=0))):
        model = train_stream(fold, KPI_SETS["scope"], own)
        results[name] = asdict(score([predict(model, *test) for test in _scored(fold).tests]))
    return results


def _kpi_sets(folds: Sequence[Fold], recipe: StreamRecipe) -> Iterator[Result]:
    """The smaller defaults, on LTE logs cut down to their input, scored on the same 250 ms rows."""
    for (name, kpis), period_ms in list(product(KPI_SETS.items(), PERIODS_MS))[1:]:
        outcomes: list[Predictions] = []
        delays = []
        for fold in folds:
            training = Corpus.of(fold.training, name, period_ms).recordings
            model = train_stream(whole(training), kpis, recipe)
            tests = {one: cut_down(one, kpis, period_ms) for one, _ in _scored(fold).tests}
            outcomes += [held(predict(model, cut), one) for one, cut in tests.items()]
            delays += splice_delays(model, list(tests.values()))
        reaction = asdict(summarise(delays))
        yield {
            "kpis": name,
            "period_ms": period_ms,
            **asdict(score(outcomes)),
            "reaction": reaction,
        }


def held(outcome: Predictions, original: Recording) -> Predictions:
    """Verdicts on a cut-down recording, each held over the original's rows until the next."""
    factor = round(outcome.recording.period_ms / original.period_ms)
    reports = np.arange(1, len(original) + 1) // factor
    classes, confidence = np.insert(outcome.classes, 0, CTRL), np.insert(outcome.confidence, 0, 1)
    return Predictions(original, classes[reports], confidence[reports])
