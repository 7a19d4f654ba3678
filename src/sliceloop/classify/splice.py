"""Joins stretches of recordings, so that a UE changes class and starts at any moment.

Each log holds one class throughout, which alone would reward a model that never changes its mind.
Each stretch is also varied, to give plausible traffic that a handful of captures leaves out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sliceloop.classify.recording import UNLIKE, Examples, Recording, idle_rows, merged
from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.slices import CTRL, EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.kpi.schema import Kpi

#: How often idle logs are drawn, against any other class. They are all alike.
IDLE_ODDS = 0.15

_STRETCH_S = (30, 900)
_CHANGE_SHARE = 0.5
_UNPAUSED_SHARE = 0.2
_QUIET_START_SHARE = 0.3
_QUIET_START_S = 20

_DOWN = [Kpi.TX_BRATE, Kpi.DL_BUFFER, Kpi.TX_PKTS]
_UP = [Kpi.RX_BRATE, Kpi.UL_BUFFER, Kpi.RX_PKTS]
_DOWN_VOLUME = [Kpi.TX_BRATE, Kpi.DL_BUFFER, Kpi.SUM_REQUESTED_PRBS]
_UP_VOLUME = [Kpi.RX_BRATE, Kpi.UL_BUFFER]

_UPLOAD_SHARE = 0.1
_VOICE_SHARE = 0.12
_MUTED_VOICE_SHARE = 0.6
_MUTED_SHARE = 0.05
_SHARPER_SHARE, _SHARPER_GAIN = 0.35, 6.0
_LOPSIDED_SHARE, _LOPSIDED_RATIO = 0.4, 12.0
_FASTER_SHARE, _FASTER_GAIN = 0.15, 40.0
_GAIN_DEVIATION = 0.3


class _Change(NamedTuple):
    """Rows just after a change get no label, and the next ones get a greater ``weight``."""

    unlabelled_s: float
    weighted_s: float = 0.0
    weight: float = 1.0


_CALL_BEGINS = _Change(0.5, 4.0, 6.0)
_CALL_ENDS = _Change(6.0, 14.0, 3.0)
_OTHER_BEGINS = _Change(0.0, 4.0, 6.0)
_VIDEO_ENDS = _Change(400.0)  # a player with a full buffer looks like background for minutes


class _Piece(NamedTuple):
    kpis: Floats
    fresh: Bools
    labels: Ints
    weights: Floats


class Splicer:
    """Draws classes evenly, real and simulated rows evenly, and long recordings a little more."""

    def __init__(
        self, recordings: Sequence[Recording], labels: Sequence[Ints], random: np.random.Generator
    ) -> None:
        self._random = random
        self._sources = []
        for recording, its_labels in zip(recordings, labels, strict=True):
            known = its_labels != UNKNOWN
            busy = known & ~idle_rows(recording.kpis)
            if known.any():
                starts = np.flatnonzero(busy if busy.any() else known)
                self._sources.append((recording, known, starts))
        kinds = np.array([2 * (one.label - UNLIKE) + one.simulated for one, _, _ in self._sources])
        odds = np.sqrt([len(starts) for _, _, starts in self._sources])
        odds /= np.bincount(kinds, odds)[kinds]
        odds[[one.label == CTRL for one, _, _ in self._sources]] *= IDLE_ODDS
        self._odds = odds / odds.sum()

    def draw(self, rows: int) -> tuple[Examples, Floats]:
        """At least ``rows`` rows, with ``ctrl`` labelled mMTC, and the weight of each."""
        pieces, before = [], UNKNOWN
        while rows > 0:
            source, known, starts = self._sources[
                self._random.choice(len(self._odds), p=self._odds)
            ]
            piece = self._stretch(source, known, int(self._random.choice(starts)), before)
            piece.fresh[0] = before == UNKNOWN
            if before == UNKNOWN and self._random.random() < _QUIET_START_SHARE:
                pieces.append(self._silence(source))
                piece.fresh[0] = False
            pieces.append(piece)
            rows -= len(piece.kpis)
            goes_on = self._random.random() < _CHANGE_SHARE
            before = int(merged(source.label)) if goes_on else UNKNOWN
        kpis, fresh, labels, weights = map(np.concatenate, zip(*pieces, strict=True))
        return Examples(kpis, fresh, labels), weights

    def _stretch(self, source: Recording, known: Bools, start: int, before: int) -> _Piece:
        label = int(merged(source.label))
        length = source.rows_in(1000 * np.exp(self._random.uniform(*np.log(_STRETCH_S))))
        rows = np.arange(start, len(source))
        if label == EMBB and self._random.random() < _UNPAUSED_SHARE:
            busy = rows[transferring(source.kpis[start:])]
            rows = busy if len(busy) else rows
        if label == UNLIKE:  # it never changes, so a short recording serves for any length
            begins = self._random.random() < 0.5  # with the queue filling, or in mid-stream
            rows = np.concatenate((np.arange(start * begins), np.resize(rows, length)))
        rows = rows[:length]
        change = _change(before, label)
        seconds = np.arange(1, len(rows) + 1) * source.period_ms / 1000
        return _Piece(
            vary(source.kpis[rows], label, self._random),
            source.fresh[rows] & (label != UNLIKE),
            np.where(known[rows] & (seconds > change.unlabelled_s), label, UNKNOWN),
            np.where(seconds <= change.weighted_s, change.weight, 1.0),
        )

    def _silence(self, source: Recording) -> _Piece:
        count = source.rows_in(1000 * self._random.uniform(0, _QUIET_START_S))
        kpis = np.zeros((count, 1)) * source.kpis[0]  # what is missing stays missing
        return _Piece(kpis, np.arange(count) == 0, np.full(count, MMTC), np.ones(count))


def _change(before: int, label: int) -> _Change:
    if label == URLLC:
        return _CALL_BEGINS
    if label not in (MMTC, EMBB):
        return _OTHER_BEGINS
    if before not in (MMTC, EMBB, UNKNOWN):
        return _CALL_ENDS
    return _VIDEO_ENDS if (before, label) == (EMBB, MMTC) else _Change(0.0)


def transferring(kpis: Floats) -> Bools:
    """The rows to keep of bursty video, to make a download that never pauses."""
    return np.asarray((kpis[:, Kpi.TX_BRATE] > 0.1) | (kpis[:, Kpi.RX_BRATE] > 2))


def vary(kpis: Floats, label: int, random: np.random.Generator) -> Floats:
    """Scale each direction at random.

    Some eMBB turns into uploads or gets 5G's rates. Some calls turn into voice, are muted, get
    sharper video, or send less than they receive.
    """
    gains = np.ones(len(Kpi))
    if label == EMBB and random.random() < _UPLOAD_SHARE:
        kpis = kpis.copy()
        kpis[:, _DOWN + _UP] = kpis[:, _UP + _DOWN]
        gains[_DOWN_VOLUME] = 0.05  # acknowledgements
    if label == EMBB and random.random() < _FASTER_SHARE:
        gains[_DOWN_VOLUME + _UP_VOLUME] *= _FASTER_GAIN ** random.random()
    if voice := label == URLLC and random.random() < _VOICE_SHARE:
        gains[_DOWN_VOLUME], gains[Kpi.TX_PKTS] = 0.06, 0.5
    if label == URLLC and random.random() < (_MUTED_VOICE_SHARE if voice else _MUTED_SHARE):
        gains[_UP_VOLUME], gains[Kpi.RX_PKTS] = 0.03, 0.15
    if label == URLLC and not voice and random.random() < _SHARPER_SHARE:
        gain = _SHARPER_GAIN ** random.random()
        gains[_DOWN_VOLUME + _UP_VOLUME] *= gain
        gains[[Kpi.TX_PKTS, Kpi.RX_PKTS]] *= gain**0.5
    if label == URLLC and not voice and random.random() < _LOPSIDED_SHARE:
        down, up = np.nansum(kpis[:, [Kpi.TX_BRATE, Kpi.RX_BRATE]], axis=0) + 1e-9
        tilt = np.clip(_LOPSIDED_RATIO * up / down, 1, 2 * _LOPSIDED_RATIO) ** (random.random() / 2)
        gains[_DOWN_VOLUME] *= tilt
        gains[_UP_VOLUME] /= tilt
    for columns in (_DOWN_VOLUME, _UP_VOLUME, [Kpi.TX_PKTS], [Kpi.RX_PKTS]):
        gains[columns] *= np.exp(random.normal(0, _GAIN_DEVIATION))
    return kpis * gains
