"""Writes a log again, clean: in SCOPE's layout for other tools, or as Parquet for analysis."""

import io
import logging
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.slices import SLICES
from sliceloop.files.blocks import write_blocks
from sliceloop.files.labels import stem, suffix
from sliceloop.files.output import check_output
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.read import COLORAN_FOLDER
from sliceloop.kpi.schema import Kpi
from sliceloop.kpi.write import SCOPE_HEADER, scope_rows

_log = logging.getLogger(__name__)

PARQUET_VERSION = 1
_BATCH = 100_000


def convert(log: KpiLog, out: Path | str, force: bool = False) -> list[Path]:
    """Write one ``.csv``, ``.csv.gz`` or ``.parquet`` file, or else a folder like the log's own.

    Slice ids are written in our numbering, and bad values as empty cells. The log's counters
    follow the KPIs, and so do its slices' names unless they are the paper's.
    """
    out, sources = Path(out), {file.path.resolve() for file in log.files}
    if suffix(out) == ".parquet":
        check_output(out, sources, force)
        _write_parquet(log, out)
        return [out]
    if suffix(out) == ".csv":
        files = {out: slice(None)}
    elif out.suffix and not out.is_dir():
        raise UserError(f"{out}: unknown format; end it with .csv or .parquet, or name a folder")
    else:
        edges = np.searchsorted(log.file_index, np.arange(len(log.files) + 1))
        files = {
            _mirrored(log, f.path, out): slice(*edges[i : i + 2]) for i, f in enumerate(log.files)
        }
        if len(files) < len(log.files):
            raise UserError(f"{log.path}: two logs differ only in their suffix; rename one")
    for path in files:
        if COLORAN_FOLDER.fullmatch(path.absolute().parent.name):
            raise UserError(
                f"{path}: would be read with ColO-RAN's slice ids; choose another folder"
            )
        check_output(path, {log.path} | ({path.resolve()} & sources), force)
    further = _further(log)
    for path, rows in files.items():
        kpis, ues = log.kpis[rows].copy(), log.ues[rows]
        if (ues != ues[0]).any():
            kpis[:, Kpi.IMSI] = ues  # a log with no IMSI would lose track of its UEs
        _write_csv(path, kpis, [column[rows] for column in further])
    if rebuilt := sum(file.rebuilt for file in log.files):
        _log.warning("%s: %d timestamps were rebuilt; only their steps are right", out, rebuilt)
    return list(files)


def _mirrored(log: KpiLog, file: Path, out: Path) -> Path:
    folders = file.relative_to(log.path).parts[:-1]
    # A folder that kept ColO-RAN's name would have its slice ids translated a second time.
    renamed = (f"{name}_converted" if COLORAN_FOLDER.fullmatch(name) else name for name in folders)
    return out.joinpath(*renamed, f"{stem(file)}.csv")


def _further(log: KpiLog) -> list[pl.Series]:
    columns = [pl.Series(name, values, nan_to_null=True) for name, values in log.counters.items()]
    if log.slice_names not in ((), SLICES):
        names = dict(enumerate(log.slice_names))
        ids = pl.Series("slice_name", log.kpis[:, Kpi.SLICE_ID], nan_to_null=True).cast(pl.Int64)
        columns.append(ids.replace_strict(names, default=None, return_dtype=pl.String))
    return columns


def _write_csv(path: Path, kpis: Floats, further: list[pl.Series]) -> None:
    header = ",".join([SCOPE_HEADER.rstrip(), *(column.name for column in further)]) + "\n"
    batches = (slice(start, start + _BATCH) for start in range(0, len(kpis), _BATCH))
    rows = (scope_rows(kpis[at], (column[at] for column in further)) for at in batches)
    write_blocks(path, chain([header.encode()], rows))


def _write_parquet(log: KpiLog, path: Path) -> None:
    names = pl.Series([str(file.path) for file in log.files])
    table = log.table.with_columns(
        *_further(log), segment=log.segment_ids(), file=names.gather(log.file_index)
    )
    content = io.BytesIO()  # Polars would report a full disk as an error of its own
    table.write_parquet(content, metadata={"sliceloop_kpi_format": str(PARQUET_VERSION)})
    write_blocks(path, [content.getvalue()])
