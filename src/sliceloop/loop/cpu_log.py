"""The log of a CPU run: a CSV row per period, which training and fitting read back."""

import csv
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec
from sliceloop.cpu.reward import reward

LOG = "cpu.csv"

#: RL-Loop's four logged values (section IV-A) come first, after the time.
COLUMNS = (
    *("time_s", "usage_millicores", "throughput_mbps", "requested_millicores", "reward"),
    *("limit_millicores", "offered_mbps", "users", "throttled", "degraded", "stale", "status"),
    *("peak_millicores", "lag_s"),
)


class CpuLog:
    """A watcher for ``run_loop``. Each row is flushed, so a killed run loses none.

    A row's request was made at its end. Its reward is that of the row before's request.
    """

    def __init__(self, file: TextIO, spec: CpuSpec) -> None:
        self._file, self._spec, self._requested = file, spec, math.nan
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)

    def __call__(self, obs: CpuObservation, command: CpuCommand) -> None:
        last_reward = reward(self._spec, self._requested, obs)
        self._requested = self._spec.snap(command.millicores)
        numbers = [
            obs.time,
            obs.usage,
            obs.served,
            self._requested,
            last_reward,
            obs.limit,
        ]
        numbers += [obs.offered, obs.users, obs.throttled]
        flags = int(self._spec.degraded(obs)), int(obs.stale)
        self._writer.writerow([*_cells(*numbers), *flags, obs.status, *_cells(obs.peak, obs.lag_s)])
        self._file.flush()


def _cells(*numbers: float) -> list[float | str]:
    return [round(number, 4) if math.isfinite(number) else "" for number in numbers]


@contextmanager
def logging_to(path: Path, spec: CpuSpec) -> Iterator[CpuLog]:
    with path.open("w", encoding="utf-8", newline="") as file:
        yield CpuLog(file, spec)


def read_cpu_log(path: Path | str) -> list[CpuObservation]:
    """The rows that have CPU usage, from a log or from the run folder that holds one."""
    from sliceloop.files import seconds as s
    from sliceloop.files.tables import Column

    columns = [s.LIMIT, s.USAGE, s.OFFERED, s.THROUGHPUT, s.USERS, Column("throttled")]
    table = s.read_rows(log_file(path), [s.TIME, *columns])
    values = (s.amounts(table, column).tolist() for column in columns)
    rows = [CpuObservation(*row) for row in zip(s.elapsed(table).tolist(), *values, strict=True)]
    measured = sorted((row for row in rows if row.usage >= 0), key=lambda row: row.time)
    if not measured:
        raise UserError(f"{table.path}: has no CPU usage; name a column usage_millicores")
    return measured


def log_file(path: Path | str) -> Path:
    return Path(path, LOG) if Path(path).is_dir() else Path(path)


class CpuReplay:
    """A plant that plays back observations. Commands change nothing."""

    def __init__(self, rows: Iterable[CpuObservation]) -> None:
        self._rows = iter(rows)

    def observe(self) -> CpuObservation | None:
        return next(self._rows, None)

    def apply(self, command: CpuCommand) -> None:
        pass
