"""Decides which controls to send, from what is wanted and what the KPIs show to be in force.

SCOPE acknowledges nothing. Time here is the KPIs' own, so a control is repeated or reported
only once later reports have failed to show it.
"""

import heapq
import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell, Split
from sliceloop.core.radio import Status
from sliceloop.core.slices import SCHEDULERS
from sliceloop.kpi.readback import rbgs_seen, whole_split
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.scope.controls import Control

log = logging.getLogger(__name__)

PATIENCE_S = 3.0

_FIRST_PAUSE_S, _LAST_PAUSE_S = 1.0, 8.0
_REREADS = 3  # the fork rereads one random UE's slice per period, so moves take longer
_MOST_PENDING = 20


@dataclass(slots=True)
class _Attempt:
    first_sent: float = math.inf
    retry_at: float = -math.inf
    pause: float = _FIRST_PAUSE_S
    overdue: bool = False

    def sent(self, now: float) -> None:
        self.first_sent, self.retry_at = min(self.first_sent, now), now + self.pause
        self.pause = min(2 * self.pause, _LAST_PAUSE_S)


class Steering:
    """One cell's controls.

    Args:
        resting: The split to go back to if the KPIs never revealed the one in force.

    Attributes:
        split: The split in force, as far as it is known.
        found: What ``put_back`` will ask for.
        touched: Whether any control has been sent.
    """

    def __init__(self, name: str, cell: Cell, resting: Split, counts: Counter[str]) -> None:
        self._name, self._cell, self._counts = name, cell, counts
        self._schedulers = tuple(SCHEDULERS.index(one.scheduler) for one in cell.slices)
        self._now = 0.0
        self._wanted: Split | None = None
        self._flying: dict[Split, float] = {}  # when first sent; the last sent comes last
        self._attempt = _Attempt()
        self._moves: dict[tuple[int, int], _Attempt] = {}
        self.split: Split | None = None
        self.status: Status = "unconfirmed"
        self.found = Control(self._schedulers, resting)
        self.touched = False

    def see(self, now: float, ues: Ints, slices: Ints, kpis: Floats) -> None:
        """Take in one period's rows."""
        self._now = now
        self._see_split(rbgs_seen(self._cell, slices, kpis[:, Kpi.SLICE_PRB]))
        if self._moves:
            self._see_moves(dict(zip(ues.tolist(), slices.tolist(), strict=True)))
        if not self.touched:
            codes = dict(zip(slices.tolist(), kpis[:, Kpi.SCHEDULING_POLICY].tolist(), strict=True))
            schedulers = tuple(
                int(codes[index]) if codes.get(index) in range(len(SCHEDULERS)) else known
                for index, known in enumerate(self.found.schedulers)
            )
            self.found = Control(schedulers, self.split or self.found.split)

    def want(self, split: Split | None, moves: Mapping[int, int]) -> None:
        self._wanted = split
        self._moves = {move: self._moves.get(move) or _Attempt() for move in moves.items()}

    def put_back(self) -> None:
        """Want what was there at the start, and ask for it even if it seems to be in force."""
        if self.found.schedulers != self._schedulers or self.status != "applied":
            self._flying.setdefault(self.found.split, self._now)
        self._schedulers, self._attempt = self.found.schedulers, _Attempt()
        self.want(self.found.split, {})

    def resend(self) -> None:
        """Make everything that is unconfirmed due, as after a reconnection."""
        for attempt in (self._attempt, *self._moves.values()):
            attempt.retry_at, attempt.pause = -math.inf, _FIRST_PAUSE_S

    def restart(self) -> None:
        """Forget what was wanted and sent, but not what was found."""
        self.want(None, {})
        self._flying, self._attempt, self.split = {}, _Attempt(), None

    def due(self, most_moves: int) -> Control | None:
        """The next control to send, if any. UEs that have waited longest go first."""
        waiting = [move for move, attempt in self._moves.items() if attempt.retry_at <= self._now]
        moves = heapq.nsmallest(most_moves, waiting, key=lambda move: self._moves[move].retry_at)
        expected = next(reversed(self._flying), self.split)
        repeat = bool(self._flying) and self._attempt.retry_at <= self._now
        if moves or (self._wanted and (self._wanted != expected or repeat)):
            split = self._wanted or expected or self.found.split
            return Control(self._schedulers, split, dict(moves))
        return None

    def sent(self, control: Control) -> None:
        self.touched = True
        self._counts["controls sent"] += 1
        for move in control.moves.items():
            self._moves[move].sent(self._now)
        if control.split != next(reversed(self._flying), self.split):
            self._flying[control.split] = self._flying.pop(control.split, self._now)
            self._attempt.pause = _FIRST_PAUSE_S
            self._attempt.sent(self._now)
        elif self._flying and self._attempt.retry_at <= self._now:
            self._attempt.sent(self._now)

    @property
    def settled(self) -> bool:
        return not (self._flying or self._moves) and self._wanted in (None, self.split)

    @property
    def pending(self) -> tuple[str, ...]:
        """Controls sent and not yet seen in effect, in words."""
        sent = [
            (_move_words(*move), a) for move, a in self._moves.items() if a.first_sent < math.inf
        ]
        if self._flying:
            sent.insert(0, (_split_words(next(reversed(self._flying))), self._attempt))
        return tuple(words + " (no effect)" * a.overdue for words, a in sent[:_MOST_PENDING])

    def _see_split(self, seen: Mapping[int, int]) -> None:
        def fits(split: Split | None) -> bool:
            return split is not None and all(split[index] == rbgs for index, rbgs in seen.items())

        whole = whole_split(self._cell, seen)
        landed = next(filter(fits, reversed(self._flying)), None) if seen else None
        if landed:
            # A change in slices that hold no UE shows in no row.
            shown = whole or (self.split and not fits(self.split))
            self.split, self.status = landed, "applied" if shown else "unconfirmed"
            order = list(self._flying)
            self._flying = {
                split: self._flying[split] for split in order[order.index(landed) + 1 :]
            }
            self._attempt.overdue = False
        elif not fits(self.split):
            self.split, self.status = whole, "applied" if whole else "unconfirmed"
        elif whole:
            self.status = "applied"
        if self._flying and self._now - min(self._flying.values()) > PATIENCE_S:
            shown_rbgs = ",".join(str(seen.get(i, "?")) for i in range(len(self._schedulers)))
            words = _split_words(next(reversed(self._flying)))
            self._report(self._attempt, words, f"the KPIs show {shown_rbgs}")

    def _see_moves(self, slices: Mapping[int, int]) -> None:
        patience = PATIENCE_S + _REREADS * len(slices) * self._cell.period_s
        for (ue, target), attempt in list(self._moves.items()):
            if slices.get(ue) == target:
                del self._moves[ue, target]
                self._counts["moves confirmed"] += attempt.first_sent < math.inf
            elif ue in slices and self._now - attempt.first_sent > patience:
                self._report(attempt, _move_words(ue, target), f"it is in slice {slices[ue]}")

    def _report(self, attempt: _Attempt, asked: str, evidence: str) -> None:
        if not attempt.overdue:
            attempt.overdue = True
            self._counts["controls without effect"] += 1
            log.warning(
                "%s: %s was not applied: %s. Still repeating it; check the dialect, and that "
                "slicing is enabled",
                *(self._name, asked, evidence),
                extra={"event": "mismatch"},
            )


def _split_words(split: Split) -> str:
    return f"split {','.join(map(str, split))}"


def _move_words(ue: int, target: int) -> str:
    return f"moving UE {ue} to slice {target}"
