"""A log as a plant: its UEs joined on time, a period at a time."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell, Split
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.core.slices import UNKNOWN, class_index
from sliceloop.files.labels import label_of
from sliceloop.kpi.log import KpiLog
from sliceloop.kpi.logged_cell import LoggedCell, logged_cell
from sliceloop.kpi.readback import rbgs_seen, whole_split
from sliceloop.kpi.schema import Kpi

_BETWEEN_RECORDINGS_S = 10.0  # longer than the pauses that controllers bridge


class LogPlant:
    """Replays a log. Commands change nothing, since the past cannot be steered.

    A UE is absent from the periods that it missed. Wherever the whole cell falls silent or
    another recording begins, one empty observation comes between, so no state spans a gap.

    Args:
        cell: By default the one that the log shows.

    Attributes:
        doubt: Why the cell's size is not known. Then no observation has a split.
        rows: The log's row for each UE of the latest observation.
    """

    def __init__(self, log: KpiLog, cell: Cell | None = None) -> None:
        self.log = log
        found = logged_cell(log) if cell is None else LoggedCell(cell, None)
        self.cell, self.doubt = found.cell, found.doubt
        self.capabilities = Capabilities(log.reported, split=False, moves=False)
        self.rows: Ints = np.empty(0, np.int64)
        self._observations = self._walk()

    def observe(self) -> Observation | None:
        return next(self._observations, None)

    def apply(self, command: Command, /) -> None:
        """Do nothing."""

    def __iter__(self) -> Iterator[Observation]:
        return self._observations

    def _walk(self) -> Iterator[Observation]:
        log, cell = self.log, self.cell
        found = [label_of(file.path) for file in log.files]
        labels = np.array([class_index(label, cell.classes) for label in found])
        ids = log.kpis[:, Kpi.SLICE_ID]
        sliced = (log.kpis[:, Kpi.SLICING_ENABLED] != 0) & (ids < len(cell.slices))
        slices = np.where(sliced, ids, UNKNOWN).astype(np.int64)
        time, shift, split = -math.inf, 0.0, None
        for rows in periods(log):
            kpis = log.kpis[rows]
            if len(rows):
                stamp = max(kpis[:, Kpi.TIMESTAMP].tolist()) / 1000
                if stamp + shift <= time:  # the next recording's clock starts earlier
                    shift = time + (1e-3 if len(self.rows) else _BETWEEN_RECORDINGS_S) - stamp
                time = stamp + shift
                if not self.doubt:
                    split = _split(cell, slices[rows], kpis[:, Kpi.SLICE_PRB], split)
            else:
                time, split = time + cell.period_s / 2, None
            self.rows = rows
            known = labels[log.file_index[rows]] if None not in found else None
            yield Observation(time, cell, log.ues[rows], kpis, slices[rows], split, labels=known)


def periods(log: KpiLog) -> Iterator[Ints]:
    """The log's rows for each period in turn, ordered by UE. An empty array marks a gap."""
    segment = log.segment_ids()
    for number, rows in enumerate(_recordings(log)):
        if number:
            yield rows[:0]
        rows = rows[np.argsort(log.kpis[rows, Kpi.TIMESTAMP], kind="stable")]
        period = log.files[log.file_index[rows[0]]].period_ms
        before: dict[int, int] = {}
        for members in _join(rows, log.ues[rows], log.kpis[rows, Kpi.TIMESTAMP], period):
            now = {ue: segment[row] for ue, row in members.items()}
            broken = any(before.get(ue, index) != index for ue, index in now.items())
            if broken or (before and before.keys().isdisjoint(now)):
                yield rows[:0]
            before = now
            yield np.array([members[ue] for ue in sorted(members)])


def _join(rows: Ints, ues: Ints, stamps: Floats, period: int) -> Iterator[dict[int, int]]:
    """Group rows that are sorted by time. No grid is used, so clocks may jitter and drift."""
    members: dict[int, int] = {}
    start = latest = stamps[0]
    for row, ue, stamp in zip(rows.tolist(), ues.tolist(), stamps.tolist(), strict=True):
        # SCOPE reports a reconnecting UE twice at one time, and the second row is the live one.
        if (ue in members and stamp != latest) or stamp - start > 0.75 * period:
            yield members
            members, start = {}, stamp
        members[ue], latest = row, stamp
    yield members


def _recordings(log: KpiLog) -> list[Ints]:
    """Sets of rows that can share a cell: from one folder, with no UE in two places at once."""
    order = np.lexsort((log.ues, log.file_index))
    stamps = log.kpis[order, Kpi.TIMESTAMP]
    changes = (np.diff(log.file_index[order]) != 0) | (np.diff(log.ues[order]) != 0)
    taken: dict[tuple[Path, int], list[tuple[float, float, int]]] = defaultdict(list)
    recordings: dict[tuple[Path, int], list[Ints]] = defaultdict(list)
    for rows in np.split(order, np.flatnonzero(changes | (np.diff(stamps) < 0)) + 1):
        folder = log.files[log.file_index[rows[0]]].path.parent
        first, last = log.kpis[rows[[0, -1]], Kpi.TIMESTAMP]
        spans = taken[folder, int(log.ues[rows[0]])]
        take = 1 + max((t for a, b, t in spans if a <= last and first <= b), default=-1)
        spans.append((first, last, take))
        recordings[folder, take].append(rows)
    return [np.concatenate(recordings[key]) for key in sorted(recordings)]


def _split(cell: Cell, slices: Ints, prbs: Floats, last: Split | None) -> Split | None:
    """The split that the UEs' ``slice_prb`` reveals. One slice without UEs has what is left."""
    obs = rbgs_seen(cell, slices, prbs)
    if obs and last and all(last[index] == rbgs for index, rbgs in obs.items()):
        return last
    return whole_split(cell, obs)
