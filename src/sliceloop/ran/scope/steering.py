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

from sliceloop.core.cell import Cell, Split
from sliceloop.core.radio import Status
from sliceloop.kpi.readback import as_rbgs, whole_split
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

    @property
    def begun(self) -> bool:
        return self.first_sent < math.inf

    def sent(self, now: float) -> None:
        self.first_sent, self.retry_at = min(self.first_sent, now), now + self.pause
        self.pause = min(2 * self.pause, _LAST_PAUSE_S)


class Steering:
    """One cell's controls, with its slices in SCOPE's order.

    Args:
        base: The schedulers to set, and the split to send with a move while no other is known.
        hints: Why a split, and why a move, may have no effect on this route.

    Attributes:
        split: The split in force, as far as it is known.
    """

    def __init__(
        self, name: str, cell: Cell, base: Control, hints: tuple[str, str], counts: Counter[str]
    ) -> None:
        self._name, self._cell, self._base, self._counts = name, cell, base, counts
        self._split_hint, self._move_hint = hints
        self._now = 0.0
        self._wanted: Split | None = None
        self._flying: dict[Split, float] = {}  # when first sent; the last sent comes last
        self._attempt = _Attempt()
        self._moves: dict[tuple[int, int], _Attempt] = {}
        self._slices: Mapping[int, int] = {}
        self.split: Split | None = None
        self.status: Status = "unconfirmed"

    def see(self, now: float, slices: Mapping[int, int], prbs: Mapping[int, int]) -> None:
        """Take in one period: each UE's slice, and the PRBs of each slice that reported."""
        self._now, self._slices = now, slices
        self._see_split(as_rbgs(self._cell, prbs))
        self._see_moves()

    def want(self, split: Split | None, moves: Mapping[int, int]) -> None:
        self._wanted = split
        self._moves = {move: self._moves.get(move) or _Attempt() for move in moves.items()}

    def insist(self, now: float) -> None:
        """Want the base control, and send all of it even if it seems to be in force."""
        self._now, self._flying = now, {self._base.split: now}
        self.want(self._base.split, self._base.moves)

    def resend(self) -> None:
        """Make everything that is unconfirmed due, as after a reconnection."""
        for attempt in (self._attempt, *self._moves.values()):
            attempt.retry_at, attempt.pause = -math.inf, _FIRST_PAUSE_S

    def due(self, most_moves: int) -> Control | None:
        """The next control to send, if any. UEs that have waited longest go first."""
        waiting = [move for move, attempt in self._moves.items() if attempt.retry_at <= self._now]
        moves = heapq.nsmallest(most_moves, waiting, key=lambda move: self._moves[move].retry_at)
        expected = next(reversed(self._flying), self.split)
        repeat = bool(self._flying) and self._attempt.retry_at <= self._now
        if moves or (self._wanted and (self._wanted != expected or repeat)):
            split = self._wanted or expected or self._base.split
            return Control(self._base.schedulers, split, dict(moves))
        return None

    def sent(self, control: Control) -> None:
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
        """Whether all that is wanted has been sent, and has shown in every UE that is present."""
        waiting = (ue in self._slices or not a.begun for (ue, _), a in self._moves.items())
        return not (self._flying or any(waiting)) and self._wanted in (None, self.split)

    @property
    def pending(self) -> tuple[str, ...]:
        """Controls sent and not yet seen in effect, in words."""
        sent = [(_move_words(*move), a) for move, a in self._moves.items() if a.begun]
        if self._flying:
            sent.insert(0, (_split_words(next(reversed(self._flying))), self._attempt))
        return tuple(words + " (no effect)" * a.overdue for words, a in sent[:_MOST_PENDING])

    def _see_split(self, seen: Mapping[int, int]) -> None:
        def fits(split: Split | None) -> bool:
            return split is not None and all(split[index] == rbgs for index, rbgs in seen.items())

        whole = whole_split(self._cell, seen)
        landed = next(filter(fits, reversed(self._flying)), None) if seen else None
        if landed and self._attempt.begun:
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
        if seen and self._flying and self._now - min(self._flying.values()) > PATIENCE_S:
            shown_rbgs = ",".join(str(seen.get(i, "?")) for i in range(len(self._cell.slices)))
            words = _split_words(next(reversed(self._flying)))
            self._report(self._attempt, words, f"the KPIs show {shown_rbgs}", self._split_hint)

    def _see_moves(self) -> None:
        slices = self._slices
        patience = PATIENCE_S + _REREADS * len(slices) * self._cell.period_s
        for (ue, target), attempt in list(self._moves.items()):
            if attempt.begun and slices.get(ue) == target:
                del self._moves[ue, target]
                self._counts["moves confirmed"] += 1
            elif ue in slices and self._now - attempt.first_sent > patience:
                evidence = f"it is in slice {slices[ue]}"
                self._report(attempt, _move_words(ue, target), evidence, self._move_hint)

    def _report(self, attempt: _Attempt, asked: str, evidence: str, hint: str) -> None:
        if not attempt.overdue:
            attempt.overdue = True
            self._counts["controls without effect"] += 1
            message = "%s: %s was not applied: %s. Still repeating it; %s"
            log.warning(message, self._name, asked, evidence, hint, extra={"event": "mismatch"})


def _split_words(split: Split) -> str:
    return f"split {','.join(map(str, split))}"


def _move_words(ue: int, target: int) -> str:
    return f"moving UE {ue} to slice {target}"
