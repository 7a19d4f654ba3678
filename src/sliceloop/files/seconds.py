"""Tables with a row per second, such as a load or a user plane's log."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.files.tables import Column, CsvTable, read_table
from sliceloop.files.values import MBPS, MILLICORES, SECONDS, usual_units

_log = logging.getLogger(__name__)

USERS = Column(
    "users", ("n_users", "num_users", "active_users", "ues", "num_ues", "nof_ue", "sessions")
)
OFFERED = Column(
    "offered_mbps", ("offered", "demand", "load_mbps", "mbps", "kbps", "gbps"), units=MBPS
)
THROUGHPUT = Column(
    "throughput_mbps", ("throughput", "served_mbps", "total_bandwidth_usage"), units=MBPS
)
USAGE = Column("usage_millicores", ("cpu_usage", "usage"), units=MILLICORES)
LIMIT = Column(
    "limit_millicores",
    ("cpu_limit", "cpu_allocation", "allocation", "limit", "cpu"),
    units=MILLICORES,
)
_TIMES = ("time", "timestamp", "elapsed", "elapsed_time", "seconds", "second", "datetime", "date")
TIME = Column("time_s", (*_TIMES, "t", "minutes", "minute", "hours", "hour"), "time", units=SECONDS)

#: With no unit named, CPU that peaks this low may be cores or percent, and such a rate bit/s.
_LOW_MILLICORES, _HIGH_MBPS = 100, 200_000
#: Unix time passes this in the year 5138, so a larger number counts milliseconds.
_MILLISECONDS = 1e11
#: Spreadsheets count days from 1900. Such a number is told from seconds by rows this close.
_SERIAL_DAYS, _SERIAL_GAP = (36_000, 60_000), 0.05


def read_rows(path: Path, columns: Sequence[Column]) -> CsvTable:
    """Read a table that has rows, none of them damaged but perhaps a last one that was cut."""
    table = read_table(path, columns)
    if not len(table):
        raise UserError(f"{path}: has no rows; give one row for each second")
    if table.damaged and table.damaged[0] < table.lines[-1]:
        raise UserError(f"{path}: line {table.damaged[0]} has the wrong number of fields; fix it")
    return table


def amounts(table: CsvTable, column: Column) -> Floats:
    """A column that may not be negative. It is NaN in empty cells, or if the table lacks it."""
    if column.name not in table:
        return np.full(len(table), np.nan)
    cells = table.frame[column.name]
    if (bad := (cells.is_nan() | cells.is_infinite() | (cells < 0)).fill_null(False)).any():
        line = table.lines[bad.arg_true()[0]]
        raise UserError(
            f"{table.path}: line {line} needs a number of 0 or more for {column.name}; fix it"
        )
    values = cells.to_numpy()
    peak = np.nanmax(values, initial=0)
    low = column.units is MILLICORES and 0 < peak <= _LOW_MILLICORES
    if (low or (column.units is MBPS and peak > _HIGH_MBPS)) and column.name not in table.with_unit:
        raise UserError(
            f"{table.path}: {table.heading(column.name)!r} peaks at {peak:g} and names no unit; "
            f"end its header with {usual_units(column.units)}"
        )
    return values


def elapsed(table: CsvTable) -> Floats:
    """Each row's seconds since the earliest. With no time column, rows are a second apart."""
    cells = table.frame.get_column(TIME.name, default=None)
    dates = cells is not None and isinstance(cells.dtype, pl.Datetime)
    has_unit = TIME.name in table.with_unit
    if cells is None or (has_unit and cells.is_nan().all()):
        if table.header.width > len(table.frame.columns) - has_unit:
            _log.warning(
                "%s: no column gives the time, so rows are taken to be a second apart; "
                "if one does, head it time_s, or 'time (min)' and the like",
                table.path,
            )
        return np.arange(len(table), dtype=float)
    times = cells.dt.epoch("us").to_numpy() / 1e6 if dates else cells.to_numpy()
    if (bad := ~np.isfinite(times)).any():
        raise UserError(
            f"{table.path}: line {table.lines[bad.argmax()]} has no readable time in "
            f"{table.heading(TIME.name)!r}; write seconds, or YYYY-MM-DD HH:MM:SS"
        )
    since: Floats = (times - times.min()) * (1 if dates else _unit(times, has_unit))
    return since


def _unit(times: Floats, has_unit: bool) -> float:
    """Seconds per unit of a column of times. Unix time shows its unit by its size."""
    if times.max() > _MILLISECONDS:
        return float(1000.0 ** -np.ceil(np.log10(times.max() / _MILLISECONDS) / 3))
    recent = not has_unit and times.min() > _SERIAL_DAYS[0] and times.max() < _SERIAL_DAYS[1]
    return 86_400 if recent and np.ptp(times) < _SERIAL_GAP * len(times) else 1
