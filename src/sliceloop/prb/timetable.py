"""Shares by the clock, such as those that a log shows."""

from bisect import bisect_right
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.prb.base import Answer

TITLE = "# sliceloop timetable 1"
COLUMNS = ("time_s", "slice", "min_share", "max_share")


def is_timetable(policy: object) -> bool:
    return isinstance(policy, str | Path) and str(policy).lower().endswith(".csv")


class Timetable:
    """Each row of its file gives a slice's shares from so many seconds after the run's start."""

    downlink_only = True

    def __init__(self, path: Path) -> None:
        from sliceloop.files.tables import Column, read_own_table

        columns = [Column(n, (), "text" if n == "slice" else "number", True) for n in COLUMNS]
        table = read_own_table(path, TITLE, columns)
        if not len(table):
            raise UserError(f"{path}: has no rows; give each slice's shares from a time_s on")
        times, least, most = (table.numbers(name).tolist() for name in COLUMNS if name != "slice")
        self._times, self._shares = list[float](), [dict[str, tuple[float, float]]()]
        for row, name in enumerate(table.frame["slice"]):
            ordered = 0 <= least[row] <= most[row] <= 1 and times[row] >= times[max(row - 1, 0)]
            if not (name and ordered):
                raise UserError(
                    f"{path}: line {table.lines[row]} needs a time_s that does not fall, a slice, "
                    "and 0 <= min_share <= max_share <= 1"
                )
            self._times.append(times[row])
            changed = {name.strip().lower(): (least[row], most[row])}
            self._shares.append(self._shares[-1] | changed)
        self._start: float | None = None

    def decide(self, observation: Observation, now: float) -> Answer:
        if self._start is None:
            self._start = now - observation.cell.period_s
        return self._shares[bisect_right(self._times, now - self._start + 1e-6)] or None
