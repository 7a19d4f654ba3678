"""Tables with a row per second, such as a load or a user plane's log."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.files.tables import Column, Table, read_table

USERS = Column("users", ("n_users", "num_users", "active_users", "ues", "num_ues", "sessions"))
OFFERED = Column("offered_mbps", ("demand_mbps", "load_mbps", "mbps"))
THROUGHPUT = Column("throughput_mbps", ("throughput", "served_mbps", "total_bandwidth_usage"))
USAGE = Column("usage_millicores", ("cpu_usage", "cpu_usage_millicores", "cpu_usage_mc", "usage"))
LIMIT = Column("limit_millicores", ("cpu_limit", "cpu_allocation", "allocation", "limit", "cpu"))
TIME = Column("time_s", ("time", "timestamp", "seconds", "second", "datetime", "date", "t"), "time")

#: Unix time passes this in the year 5138, so a larger number counts milliseconds.
_MILLISECONDS = 1e11
#: Spreadsheets count days from 1900. Such a number is told from seconds by rows this close.
_SERIAL_DAYS, _SERIAL_GAP = (36_000, 60_000), 0.05


def read_rows(path: Path, columns: Sequence[Column]) -> Table:
    """Read a table that has rows, none of them damaged but perhaps a last one that was cut."""
    table = read_table(path, columns)
    if not len(table):
        raise UserError(f"{path}: has no rows; give one row for each second")
    if table.damaged and table.damaged[0] < table.lines[-1]:
        raise UserError(f"{path}: line {table.damaged[0]} has the wrong number of fields; mend it")
    return table


def amounts(table: Table, column: Column) -> Floats:
    """A column that may not be negative. It is NaN in empty cells, or if the table lacks it."""
    if column.name not in table:
        return np.full(len(table), np.nan)
    cells = table.frame[column.name]
    if (bad := (cells.is_nan() | cells.is_infinite() | (cells < 0)).fill_null(False)).any():
        line = table.lines[bad.arg_true()[0]]
        raise UserError(
            f"{table.path}: line {line} needs a number of 0 or more for {column.name}; mend it"
        )
    return cells.to_numpy()


def elapsed(table: Table) -> Floats:
    """Each row's seconds since the earliest. With no time column, rows are a second apart."""
    if TIME.name not in table:
        return np.arange(len(table), dtype=float)
    cells = table.frame[TIME.name]
    if isinstance(cells.dtype, pl.Datetime):
        times = cells.dt.epoch("us").to_numpy() / 1e6
    else:
        times = cells.to_numpy()
    if (bad := ~np.isfinite(times)).any():
        raise UserError(f"{table.path}: line {table.lines[bad.argmax()]} has no time; mend it")
    since: Floats = (times - times.min()) * _unit(times)
    return since


def _unit(times: Floats) -> float:
    """Seconds per unit of a column of times."""
    if times.max() > _MILLISECONDS:
        return 1e-3
    recent = times.min() > _SERIAL_DAYS[0] and times.max() < _SERIAL_DAYS[1]
    return 86_400 if recent and np.ptp(times) < _SERIAL_GAP * len(times) else 1
