"""Classifies every row of a log, as a live run would have."""

import numpy as np
import polars as pl

from sliceloop.classify.base import Verdict
from sliceloop.classify.load import load_classifier, load_model
from sliceloop.classify.logs import runs_by_ue
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES, SLICE_OF_CLASS, SLICES
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.replay import LogPlant
from sliceloop.kpi.schema import Kpi
from sliceloop.system.plugins import is_plugin


def predict_log(log: KpiLog, classifier: str = "default") -> pl.DataFrame:
    """A row for each input row: ``timestamp``, ``class``, ``slice``, ``confidence`` and ``ue``.

    Timestamps are milliseconds, rebuilt where the log's were damaged. A line that the reader
    skipped keeps its place as a row of nulls. A folder's rows also have their ``file``.
    """
    classes, confidence = classify_log(log, classifier)
    found = pl.DataFrame(
        {
            "timestamp": np.rint(log.kpis[:, Kpi.TIMESTAMP]).astype(np.int64),
            "class": pl.Series(CLASSES).gather(classes),
            "slice": pl.Series(SLICES).gather(np.take(SLICE_OF_CLASS, classes)),
            "confidence": confidence.round(4),
            "ue": log.ues,
        }
    )
    sizes = [file.input_rows for file in log.files]
    source = np.full(sum(sizes), np.nan)
    source[np.cumsum([0, *sizes])[log.file_index] + log.positions] = np.arange(len(log))
    table = found.select(pl.all().gather(pl.Series(source, nan_to_null=True).cast(pl.Int64)))
    if not log.path.is_dir():
        return table
    # The leading ./ keeps a spreadsheet from reading a name as a formula.
    names = [f"./{file.path.relative_to(log.path).as_posix()}" for file in log.files]
    return table.with_columns(file=pl.Series(np.repeat(names, sizes)))


def classify_log(log: KpiLog, classifier: str = "default") -> Verdict:
    """The verdict on each of ``log.kpis``."""
    verdict = Verdict(np.empty(len(log), np.int64), np.empty(len(log)))
    if classifier == "none" or is_plugin(classifier):
        _replay(log, classifier, verdict)
        return verdict
    for rows, fresh in runs_by_ue(log):
        file = log.files[log.file_index[rows[0]]]
        try:
            model = load_model(classifier, file.reported, file.period_ms)
        except UserError as error:
            raise UserError(f"{file.path}: {error}") from error
        verdict.classes[rows], verdict.confidence[rows] = model.run(log.kpis[rows], fresh)
    return verdict


def _replay(log: KpiLog, name: str, verdict: Verdict) -> None:
    plant, classifier = LogPlant(log), load_classifier(name)
    for observation in plant:
        classes, confidence = classifier.classify(observation, observation.time)
        if len(classes) != len(plant.rows) or not set(classes) <= set(range(len(CLASSES))):
            raise UserError(f"{name} gave {classes}; give each UE an index into {CLASSES}")
        verdict.classes[plant.rows], verdict.confidence[plant.rows] = classes, confidence
