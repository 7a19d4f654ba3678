"""Classifies every row of a log, as a live run would have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from sliceloop.classify.base import Verdict, checked_verdict
from sliceloop.classify.load import load_classifier, load_model
from sliceloop.classify.model import GRACE_S
from sliceloop.core.arrays import Bools, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES, UNKNOWN_NAME, Slice
from sliceloop.kpi.log import KpiLog, Segment
from sliceloop.kpi.replay import LogPlant
from sliceloop.kpi.schema import Kpi
from sliceloop.system.plugins import Spec, is_plugin


def predict_log(
    log: KpiLog, classifier: Spec = "default", slices: Sequence[Slice] = PAPER_SLICES
) -> pl.DataFrame:
    """A row for each input row: ``timestamp``, ``class``, ``slice``, ``confidence`` and ``ue``.

    Timestamps are milliseconds, rebuilt where the log's were damaged. A line that the reader
    skipped keeps its place as a row of nulls. A folder's rows also have their ``file``.

    Args:
        slices: Say which slice takes each class, as a scenario's ``slices`` do.
    """
    (classes, confidence), names = classify_log(log, classifier, slices)
    homes = {name: one.name for one in slices for name in one.classes}
    verdicts = pl.DataFrame(
        {
            "timestamp": np.rint(log.kpis[:, Kpi.TIMESTAMP]).astype(np.int64),
            "class": pl.Series([*names, UNKNOWN_NAME]).gather(classes),
            "slice": pl.Series([*map(homes.get, names), None], dtype=pl.String).gather(classes),
            "confidence": confidence.round(4),
            "ue": log.ues,
        }
    )
    sizes = [file.input_rows for file in log.files]
    source = np.full(sum(sizes), np.nan)
    source[np.cumsum([0, *sizes])[log.file_index] + log.positions] = np.arange(len(log))
    table = verdicts.select(pl.all().gather(pl.Series(source, nan_to_null=True).cast(pl.Int64)))
    if not log.path.is_dir():
        return table
    # The leading ./ keeps a spreadsheet from reading a name as a formula.
    files = [f"./{file.path.relative_to(log.path).as_posix()}" for file in log.files]
    return table.with_columns(file=pl.Series(np.repeat(files, sizes)))


def classify_log(
    log: KpiLog, classifier: Spec = "default", slices: Sequence[Slice] = PAPER_SLICES
) -> tuple[Verdict, tuple[str, ...]]:
    """The verdict on each of ``log.kpis``, and the classes that it indexes."""
    verdict = Verdict(np.empty(len(log), np.int64), np.empty(len(log)))
    if classifier == "none" or is_plugin(classifier):
        return verdict, _replay(log, classifier, slices, verdict)
    for rows, fresh in runs_by_ue(log):
        file = log.files[log.file_index[rows[0]]]
        try:
            model = load_model(str(classifier), file.reported, file.period_ms)
        except UserError as error:
            raise UserError(f"{file.path}: {error}") from error
        verdict.classes[rows], verdict.confidence[rows] = model.run(log.kpis[rows], fresh)
    return verdict, model.card.table


def _replay(log: KpiLog, spec: Spec, slices: Sequence[Slice], verdict: Verdict) -> tuple[str, ...]:
    plant, classifier = LogPlant(log), load_classifier(spec)
    if slices != PAPER_SLICES:
        plant = LogPlant(log, plant.cell.changed(slices=slices))
    for observation in plant:
        answer = checked_verdict(classifier, observation, observation.time)
        verdict.classes[plant.rows], verdict.confidence[plant.rows] = answer
    return plant.cell.classes


def runs_by_ue(log: KpiLog) -> Iterator[tuple[Ints, Bools]]:
    """Each UE's rows in each file, and where a ``Tracker`` would start that UE afresh."""
    runs: dict[tuple[int, int], list[Segment]] = defaultdict(list)
    for segment in log.segments(bridge_s=GRACE_S):
        runs[log.file_index[segment.rows[0]], segment.ue].append(segment)
    for segments in runs.values():
        rows = np.concatenate([segment.rows for segment in segments])
        yield rows, np.concatenate([np.arange(len(segment)) == 0 for segment in segments])
