"""Reads what a run recorded of one cell, even while it is being written."""

import io
import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Service
from sliceloop.core.slices import SLICES, class_table
from sliceloop.loop.layout import CELL, KPI_LOG, MANIFEST, PERIODS

_log = logging.getLogger(__name__)

#: A line of ``periods.jsonl``. ``docs/formats.md`` has the keys.
Period = dict[str, Any]

_INTS, _FLOATS = pl.List(pl.Int64), pl.List(pl.Float64)
#: The keys that come from ``Observation.service``.
SERVICE = ("offered", "dropped", "late", "delay_sum_ms", "delay_max_ms")
#: Each list that has a value for every UE, and its column in ``CellRecording.ues``.
_PER_UE = {
    "ues": ("ue", _INTS),
    "slices": ("slice", _INTS),
    "homes": ("home", _INTS),
    "classes": ("class", _INTS),
    "labels": ("label", _INTS),
    "confidence": ("confidence", _FLOATS),
    "scores": ("score", _FLOATS),
    "mbps": ("mbps", _FLOATS),
    "uplink_mbps": ("uplink_mbps", _FLOATS),
    "queue_bytes": ("queue_bytes", _FLOATS),
    **{key: (key, _INTS) for key in SERVICE},
}
SCHEMA = pl.Schema(
    {"time": pl.Float64(), "status": pl.String()}
    | dict.fromkeys(("pending", "slas"), pl.List(pl.String))
    | dict.fromkeys(("split", "asked"), _INTS)
    | dict.fromkeys(("shares", "asked_shares"), pl.List(_FLOATS))
    | {key: kind for key, (_, kind) in _PER_UE.items()}
)
_CPU_HEADER = b"time_s,usage_millicores,"
_CPU_KINDS = {"degraded": pl.Int64, "stale": pl.Int64, "status": pl.String}


@dataclass(frozen=True)
class CellRecording:
    """A folder with one cell's periods and KPI logs, and the logs of its user planes.

    Every reader treats a line that is not whole alike. The last one is left out silently, since
    it is still being written or the run was killed. Any other is left out with a warning.
    """

    folder: Path

    @cached_property
    def cell(self) -> dict[str, Any]:
        """The fields of its ``Cell``. Format 1 kept none, and had only the paper's slices."""
        if (file := self.folder / CELL).is_file():
            try:
                cell = json.loads(file.read_bytes())
                return {**cell, "slices": cell["slices"], "sliced": cell["sliced"]}
            except (ValueError, KeyError, TypeError) as error:
                raise UserError(f"{file}: is damaged, or no run's; restore or move it") from error
        split = next(self.each_period(), {}).get("split")
        return {"slices": [{"name": name} for name in SLICES], "sliced": len(split or SLICES) > 1}

    @property
    def slice_names(self) -> tuple[str, ...]:
        """In the order of every split and slice index."""
        return tuple(one["name"] for one in self.cell["slices"])

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """In the order of every class index."""
        return class_table(name for one in self.cell["slices"] for name in one.get("classes", ()))

    def each_period(self, latest: int | None = None, step: int = 1) -> Iterator[Period]:
        """The periods one at a time, in constant memory.

        Args:
            latest: Give only about so many of the last ones.
            step: Give only one in so many.
        """
        return (period for _, period in self._whole_periods(latest, step))

    def count_periods(self) -> int:
        return sum(1 for _ in _lines(self.folder / PERIODS))

    @property
    def periods(self) -> pl.DataFrame:
        """A row for each period, with the keys of ``periods.jsonl``."""
        text = b"".join(line for line, _ in self._whole_periods(None, 1))
        return pl.read_ndjson(text, schema=SCHEMA) if text else SCHEMA.to_frame()

    @property
    def ues(self) -> pl.DataFrame:
        """A row for each UE in each period, with slices and classes by name."""
        periods = self.periods.filter(pl.col("ues").list.len() > 0)
        blank = pl.col("ues").list.eval(pl.when(pl.element() < 0).then(pl.element()))
        lists = {
            name: pl.col(key).fill_null(blank.cast(kind)) for key, (name, kind) in _PER_UE.items()
        }
        names = dict.fromkeys(("slice", "home"), self.slice_names)
        names |= dict.fromkeys(("class", "label"), self.classes)
        rows = periods.select("time", **lists).explode(list(lists))
        if not self.cell["sliced"]:
            rows = rows.with_columns(slice=pl.lit(None, pl.Int64))
        return rows.with_columns(
            pl.col(key).replace_strict(dict(enumerate(known)), default=None, return_dtype=pl.String)
            for key, known in names.items()
        )

    @property
    def kpi_logs(self) -> dict[int, Path]:
        """Each UE's log, by its id."""
        matches = map(KPI_LOG.fullmatch, sorted(path.name for path in self.folder.iterdir()))
        return {int(match[1]): self.folder / match[0] for match in matches if match}

    @property
    def kpis(self) -> pl.DataFrame:
        """Every UE's KPI rows, as ``read_log`` gives them."""
        from sliceloop.kpi.read import read_log

        return stacked(read_log(path).table for path in self.kpi_logs.values())

    @property
    def cpu_logs(self) -> dict[str, Path]:
        """Each user plane's log, by its slice's name. The name is empty for a lone one."""
        logs = (path for path in sorted(self.folder.glob("cpu*.csv")) if _is_cpu_log(path))
        return {path.stem.removeprefix("cpu").removeprefix("-"): path for path in logs}

    def cpu(self, latest: int | None = None) -> pl.DataFrame:
        """A row for each second of each user plane: all, or about so many of the latest."""
        tables = []
        for name, path in self.cpu_logs.items():
            header = next(_lines(path))
            rows = (line for line in _lines(path, latest) if line != header)
            whole = (row for row in rows if row.count(b",") == header.count(b",") or _skip(path))
            keys = header.decode().strip().split(",")
            kinds = {key: _CPU_KINDS.get(key, pl.Float64) for key in keys}
            table = pl.read_csv(io.BytesIO(header + b"".join(whole)), schema=kinds)
            tables.append(table.select(pl.lit(name).alias("slice"), pl.all()))
        return stacked(tables)

    def _whole_periods(self, latest: int | None, step: int) -> Iterator[tuple[bytes, Period]]:
        for line in islice(_lines(self.folder / PERIODS, latest), 0, None, step):
            try:
                period = json.loads(line)
            except ValueError:
                period = None
            if (isinstance(period, dict) and "ues" in period) or _skip(self.folder / PERIODS):
                yield line, period


def service_of(period: Period) -> Floats:
    """A period's ``Observation.service``, with NaN for what was not recorded."""
    service = np.full((len(period["ues"]), len(Service)), np.nan)
    for key in period.keys() & SERVICE:
        service[:, Service[key.upper()]] = np.array(period[key], float)
    return service


def find_recordings(run: Path) -> dict[str, CellRecording]:
    """The recordings in a run's folder, its arms and their cells, by their path inside it."""
    recordings, level = {}, [run]
    for _ in range(3):
        for folder in level:
            if (folder / PERIODS).is_file() or CellRecording(folder).cpu_logs:
                recordings[folder.relative_to(run).as_posix()] = CellRecording(folder)
        below = (path for folder in level for path in sorted(folder.glob("*/")))
        level = [path for path in below if not (path / MANIFEST).exists()]
    return recordings


def stacked(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Tables one below the other, with every column that any of them has."""
    filled = [table for table in tables if table.width]
    return pl.concat(filled, how="diagonal_relaxed") if filled else pl.DataFrame()


def _lines(path: Path, latest: int | None = None) -> Iterator[bytes]:
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = 0
        if latest is not None:
            width = max(map(len, islice(file, 50)), default=0)
            start = max(path.stat().st_size - width * latest, 0)
        file.seek(start)
        yield from (line for line in islice(file, bool(start), None) if line.endswith(b"\n"))


def _is_cpu_log(path: Path) -> bool:
    return path.is_file() and next(_lines(path), b"").startswith(_CPU_HEADER)


def _skip(path: Path) -> bool:
    _log.warning("%s: left out a damaged line", path)
    return False
