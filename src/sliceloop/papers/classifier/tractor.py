"""The TRACTOR and TRACTOR+ datasets, grouped by day, and the shipped models trained on them."""

from pathlib import Path

from sliceloop.classify.load import KPI_SETS, PERIODS_MS, default_file
from sliceloop.classify.recipes import Budget, Recipe, stream_recipe, window_recipe
from sliceloop.classify.recording import Recording
from sliceloop.core.errors import UserError
from sliceloop.core.slices import class_from_prefix
from sliceloop.experiment.classifier.corpus import Corpus, file_recordings
from sliceloop.experiment.classifier.training import train
from sliceloop.experiment.classifier.twin_logs import tcp_recordings
from sliceloop.files.days import capture_of, recording_day
from sliceloop.files.labels import Labelled, data_files
from sliceloop.files.output import check_output
from sliceloop.system.signals import Progress, no_progress

CREDIT = "the TRACTOR and TRACTOR+ datasets, by Groen et al. (arXiv 2312.07896)"

_CLEANED = "_clean"
_TCP_FLOWS, _TCP_S = 48, 120


def logged(data: Path) -> list[Recording]:
    return file_recordings(tractor_logs(data))


def replayed(data: Path) -> list[Recording]:
    return file_recordings(tractor_traces(data)) + tcp_recordings(_TCP_FLOWS, _TCP_S)


def is_scored(recording: Recording) -> bool:
    """Figures score Trial 7, whose logs are whole, keep their timestamps and cover every day."""
    return not recording.simulated and _CLEANED not in recording.name


def tractor_logs(data: Path) -> list[Labelled]:
    """Trial 7's logs, and the cleaned logs of the trials on 14 and 18 PRBs.

    The raw logs of those trials are left out: they hold several captures under one name.
    """
    folder = data / "tractor" / "logs" / "SingleUE"
    if not folder.is_dir():
        raise UserError(f"{data}: has no tractor/logs/SingleUE; see 'sliceloop data --help'")
    files = data_files(folder)
    return _by_day([p for p in files if _CLEANED in p.name or "Trial7" in p.parts])


def tractor_traces(data: Path) -> list[Labelled]:
    """The whole traces, and TRACTOR+'s chunks of the captures that have no whole trace."""
    folders = (data / "tractor" / "raw", data / "tractor_plus" / "chunks")
    whole, chunks = (data_files(folder) if folder.is_dir() else [] for folder in folders)
    captures = set(map(capture_of, whole))
    return _by_day(whole + [path for path in chunks if capture_of(path) not in captures])


def _by_day(paths: list[Path]) -> list[Labelled]:
    labels = ((path, class_from_prefix(path.name)) for path in paths)
    return [
        Labelled(path, label, recording_day(path)) for path, label in labels if label is not None
    ]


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
