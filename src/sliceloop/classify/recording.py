"""One UE's labelled KPI rows, and the rules that say which are learned from and scored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES, CTRL, MMTC, UNKNOWN, URLLC
from sliceloop.kpi.schema import MODEL_INPUTS, NAMES, Kpi

#: Downlink and uplink rates that keep-alives stay under, given SCOPE's floor on the uplink.
KEEP_ALIVE_MBPS = (0.01, 0.15)

#: The label of test traffic, which a model learns to call unknown. ``UNKNOWN`` is no label at all.
UNLIKE = -2

ACTIVE_MS = 4000
_CALL_REACH_MS = 4000
_CALL_MBPS = 0.15
_CALL_SHARE = 25 / 33
_SESSION_SHARE = 0.5

_JITTER = 0.05
_AVERAGED = [Kpi.TX_BRATE, Kpi.RX_BRATE]
_SUMMED = [
    Kpi.DL_N_SAMPLES,
    Kpi.TX_PKTS,
    Kpi.UL_N_SAMPLES,
    Kpi.RX_PKTS,
    Kpi.SUM_REQUESTED_PRBS,
    Kpi.SUM_GRANTED_PRBS,
]

#: ``files`` gives every row its file's class, as TRACTOR+ does. ``calls`` leaves the background
#: traffic before and after a URLLC session unlabelled.
Labelling = Literal["calls", "files"]

_MOSTLY_CALLS = 0.25


@dataclass(frozen=True, eq=False)
class Recording:
    """One UE carrying one class of traffic.

    Spans of time below are TRACTOR+'s row counts at 250 ms, scaled to the period.

    Attributes:
        label: An index into ``classes``, which is the same for all recordings of a corpus.
        group: Recordings of one group, such as a capture day, stay on one side of a split.
        kpis: Shape (rows, 31). NaN is missing.
        fresh: True at the first row and after each gap, where a classifier starts afresh.
        simulated: Whether the rows came from the twin.
    """

    name: str
    label: int
    group: str
    kpis: Floats
    fresh: Bools
    period_ms: int = 250
    simulated: bool = False
    classes: tuple[str, ...] = CLASSES

    @classmethod
    def of_twin(
        cls, name: str, label: int, group: str, kpis: Floats, period_ms: int = 250
    ) -> "Recording":
        return cls(name, label, group, kpis, np.arange(len(kpis)) == 0, period_ms, simulated=True)

    def __len__(self) -> int:
        return len(self.kpis)

    @cached_property
    def active(self) -> Bools:
        """Rows that end 4 s of log in which some row was not idle."""
        span = self.rows_in(ACTIVE_MS)
        active = busy_within(self.kpis, span)
        active[: span - 1] = False
        return active

    @cached_property
    def in_call(self) -> Bools:
        """Active rows; for URLLC, only if uplink tops 0.15 Mbit/s in 25 of the 33 around."""
        if self.label != URLLC:
            return self.active
        return self.active & self._mostly(self.kpis[:, Kpi.RX_BRATE] > _CALL_MBPS, _CALL_SHARE)

    @cached_property
    def in_session(self) -> Bools:
        """Rows amid 8 s in which the link is in use half the time.

        Looser than ``in_call``: it keeps muted calls and bursty AR, and drops only the
        background traffic before and after them.
        """
        rates = self.kpis[:, [Kpi.TX_BRATE, Kpi.RX_BRATE]]
        return self._mostly(np.count_nonzero(rates > 0, axis=1) > 0, _SESSION_SHARE)

    def rows_in(self, milliseconds: float) -> int:
        return max(1, round(milliseconds / self.period_ms))

    def _mostly(self, flags: Bools, share: float) -> Bools:
        reach = self.rows_in(_CALL_REACH_MS)
        return _sums(flags, reach, reach) >= share * (2 * reach + 1) - 1e-9


def merged(labels: Ints | int) -> Ints:
    """With ``ctrl`` as mMTC: an idle phone is one whose background traffic has paused."""
    return np.where(labels == CTRL, MMTC, labels)


def preferably_real(recordings: Sequence[Recording]) -> list[Recording]:
    """The real recordings, or the twin's where there is none."""
    return [one for one in recordings if not one.simulated] or list(recordings)


def cut_down(recording: Recording, kpis: Collection[str], period_ms: int) -> Recording:
    """What a plant with fewer KPIs or slower reports would have sent.

    Rates are averaged over the longer period and counts summed; the rest is its last row's.
    """
    factor = round(period_ms / recording.period_ms)
    if abs(factor * recording.period_ms / period_ms - 1) > _JITTER:
        raise UserError(
            f"{recording.name}: its rows are {recording.period_ms} ms apart, which makes no "
            f"reports of {period_ms} ms; give --period-ms as a multiple of every log's period"
        )
    count = len(recording) // factor
    blocks = recording.kpis[: count * factor].reshape(count, factor, len(NAMES))
    rows = blocks[:, -1].copy()
    rows[:, _AVERAGED] = blocks[:, :, _AVERAGED].mean(axis=1)
    rows[:, _SUMMED] = blocks[:, :, _SUMMED].sum(axis=1)
    rows[:, [name not in kpis for name in NAMES]] = np.nan
    fresh = recording.fresh[: count * factor].reshape(count, factor).max(axis=1)
    return replace(recording, kpis=rows, fresh=fresh, period_ms=period_ms)


def idle_rows(kpis: Floats) -> Bools:
    """TRACTOR's rule: over 10 of the 17 KPIs are zero. With fewer KPIs: no bit was carried."""
    inputs = kpis[..., MODEL_INPUTS]
    silent = ~(kpis[..., [Kpi.TX_BRATE, Kpi.RX_BRATE]] > 0).any(axis=-1)
    return np.where(np.isnan(inputs).any(axis=-1), silent, (inputs == 0).sum(axis=-1) > 10)


def busy_within(kpis: Floats, rows: int) -> Bools:
    """Whether any of the last ``rows`` rows was not idle."""
    return _sums(~idle_rows(kpis), rows - 1, 0) > 0


def spans(flags: Bools) -> list[tuple[int, int]]:
    """The start and stop of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _sums(flags: Bools, before: int, after: int) -> Ints:
    totals = np.cumsum(np.pad(flags, (before + 1, after)))
    return totals[before + after + 1 :] - totals[: len(flags)]


@dataclass(frozen=True, eq=False)
class Examples:
    """Runs of KPI rows, end to end.

    Attributes:
        fresh: True where a run starts.
        labels: A class per row. ``UNKNOWN`` rows serve only as history.
    """

    kpis: Floats
    fresh: Bools
    labels: Ints
    classes: tuple[str, ...] = CLASSES

    @classmethod
    def of(cls, recordings: Sequence[Recording], labels: Sequence[Ints]) -> "Examples":
        return cls(
            np.concatenate([recording.kpis for recording in recordings]),
            np.concatenate([recording.fresh for recording in recordings]),
            np.concatenate(labels),
            recordings[0].classes,
        )


def row_labels(recordings: Sequence[Recording], labelling: Labelling) -> list[Ints]:
    """A class per row of each recording.

    If hardly any URLLC traffic looks like a session, it is of some sparser kind, such as control
    messages, and keeps all its labels.
    """
    urllc = [recording for recording in recordings if recording.label == URLLC]
    in_session = sum(int((one.in_session & one.active).sum()) for one in urllc)
    active = sum(int(one.active.sum()) for one in urllc)
    trim = labelling == "calls" and in_session >= _MOSTLY_CALLS * active
    return [
        np.where(one.in_session, URLLC, UNKNOWN)
        if trim and one.label == URLLC
        else np.full(len(one), one.label)
        for one in recordings
    ]


def balanced_draw(rows: Ints, labels: Ints, count: int, random: np.random.Generator) -> Ints:
    """Draw about ``count`` of ``rows`` with replacement, equally many of each label, shuffled."""
    pools = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    drawn = [random.choice(pool, -(-count // len(pools))) for pool in pools]
    return random.permutation(np.concatenate(drawn))
