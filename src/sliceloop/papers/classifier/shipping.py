"""Rebuilds the models that ship in the package."""

from pathlib import Path

from sliceloop.classify.load import KPI_SETS, PERIODS_MS, default_file
from sliceloop.classify.recipes import Budget, Recipe, stream_recipe, window_recipe
from sliceloop.experiment.classifier.corpus import Corpus, Progress, no_progress
from sliceloop.experiment.classifier.training import train
from sliceloop.files.output import check_output
from sliceloop.papers.classifier.tractor import CREDIT, logged, replayed


def rebuild(
    data: Path,
    out: Path,
    budget: Budget = "full",
    force: bool = False,
    progress: Progress = no_progress,
) -> list[Path]:
    """Train every shipped model on all days. The networks see only real logs, as the paper's do.

    The CNN has T = 8, the longest whose file stays under a megabyte.
    """
    plans: dict[str, tuple[Recipe, str | None, int]] = {
        default_file(name, ms): (stream_recipe(budget), name, ms)
        for name in KPI_SETS
        for ms in PERIODS_MS
    }
    plans["cnn.npz"] = window_recipe("cnn", 8, budget), None, 250
    plans["transformer.npz"] = window_recipe("transformer", 16, budget), None, 250
    for name in plans:
        check_output(out / name, (), force)
    real, simulated = logged(data), replayed(data)
    for done, (name, (recipe, kpis, period_ms)) in enumerate(plans.items()):
        model = train(Corpus.of(real + simulated if kpis else real, kpis, period_ms), recipe)
        model.save(out / name, data=CREDIT)
        progress(done + 1, len(plans))
    return [out / name for name in plans]
