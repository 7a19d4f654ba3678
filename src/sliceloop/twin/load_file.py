"""A user's own load: a CSV file of users or Mbps over time."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.files.seconds import OFFERED, THROUGHPUT, TIME, USERS, amounts, elapsed, read_rows
from sliceloop.files.tables import Column

#: Ten weeks.
_LONGEST_S = 6_048_000
_MOST_USERS = 1_000_000
#: srsENB's total for the downlink, in bit/s.
_SRSENB = Column("dl_brate")


def read_load(path: Path | str, bitrate: float) -> tuple[Ints, Floats]:
    """Users and Mbps in each second. Whichever the file lacks follows from ``bitrate``.

    Rows within one second are averaged, and seconds between rows are interpolated.
    """
    return _read(Path(path), bitrate, Path(path).stat().st_mtime_ns)


@lru_cache(maxsize=2)  # every trial draws from the same file
def _read(path: Path, bitrate: float, modified: int) -> tuple[Ints, Floats]:
    table = read_rows(path, [TIME, USERS, OFFERED, THROUGHPUT, _SRSENB])
    times = elapsed(table)
    if times.max() > _LONGEST_S:
        raise UserError(f"{path}: spans over ten weeks; give times in seconds, or a part of it")
    offered = amounts(table, OFFERED)
    served = (
        amounts(table, THROUGHPUT) if THROUGHPUT.name in table else amounts(table, _SRSENB) / 1e6
    )
    mbps = _each_second(times, np.where(np.isnan(offered), served, offered))
    users = _each_second(times, amounts(table, USERS))
    if mbps is None:
        if users is None:
            raise UserError(f"{path}: has no load; name a column users or mbps")
        mbps = users.round() * bitrate
    users = np.maximum((mbps / bitrate if users is None else users).round(), mbps > 0)
    if not 0 < users.max() <= _MOST_USERS or not mbps.any():
        raise UserError(f"{path}: needs a peak of 1 to {_MOST_USERS:,} users; are rates in Mbps?")
    return users.astype(np.int64), mbps


def _each_second(times: Floats, values: Floats) -> Floats | None:
    if not (known := ~np.isnan(values)).any():
        return None
    # A logger's jitter puts a row just before its second as often as just after.
    seconds = (times + 0.25).astype(np.int64)
    found, group = np.unique(seconds[known], return_inverse=True)
    means = np.bincount(group, values[known]) / np.bincount(group)
    return np.interp(np.arange(seconds.max() + 1), found, means)
