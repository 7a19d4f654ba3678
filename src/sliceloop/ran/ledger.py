"""What was asked of a base station, what it answered, and what it must get back."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sliceloop.core.arrays import Bools, Floats, Ints
from sliceloop.core.cell import Cell, Shares, Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Status
from sliceloop.core.slices import Snssai
from sliceloop.ran.effects import Use
from sliceloop.ran.ratios import FREE, Bounds, obstacle_to_ratios, slice_bounds
from sliceloop.system.originals import Claim

log = logging.getLogger(__name__)

ANSWER_SECONDS = 3.0
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1.0, 30.0

Key = TypeVar("Key")


@dataclass
class _Entry:
    """One slice or UE. ``standing`` is the best knowledge of the bounds in force."""

    wanted: Bounds
    standing: Bounds | None = None
    confirmed: bool = False
    inherited: bool = False
    flying: Bounds | None = None
    trouble: str = ""
    retry_at: float = 0.0
    pause: float = _FIRST_RETRY_SECONDS

    @property
    def settled(self) -> bool:
        return self.confirmed and self.standing == self.wanted and self.flying is None


class Ledger(Generic[Key]):
    """Bounds by S-NSSAI or UE id, with at most one request in flight for each.

    Args:
        label: Names a key in messages.
        counts: Where acknowledgements, refusals, mismatches and silences are counted.
    """

    def __init__(self, label: Callable[[Key], str], counts: Counter[str]) -> None:
        self.label, self._counts = label, counts
        self._entries: dict[Key, _Entry] = {}
        self._requests: dict[int, tuple[float, list[Key]]] = {}

    def want(self, bounds: Mapping[Key, Bounds]) -> None:
        for key, wanted in bounds.items():
            self._entries.setdefault(key, _Entry(wanted)).wanted = wanted

    def inherit(self, bounds: Mapping[Key, Bounds]) -> None:
        """Want these back from a killed run, which may have left any bounds in force."""
        self._entries |= {key: _Entry(wanted, inherited=True) for key, wanted in bounds.items()}

    def keep(self, keys: Collection[Key]) -> None:
        """Forget every other key."""
        self._entries = {key: entry for key, entry in self._entries.items() if key in keys}

    def due(self, now: float) -> dict[Key, Bounds]:
        """What to request now. Requests that have waited too long are given up first."""
        for token in [token for token, (limit, _) in self._requests.items() if now >= limit]:
            for key, entry, asked in self._land(token):
                entry.standing, entry.confirmed = asked, False
                self._fail(key, now, "unanswered", f"{asked} was not answered")
        return {
            key: entry.wanted
            for key, entry in self._entries.items()
            if not entry.settled and entry.flying is None and now >= entry.retry_at
        }

    def sent(self, token: int, bounds: Mapping[Key, Bounds], now: float) -> None:
        self._requests[token] = now + ANSWER_SECONDS, list(bounds)
        for key, asked in bounds.items():
            self._entries[key].flying = asked

    def acknowledged(
        self, token: int, now: float, outcome: Mapping[Key, Bounds | str] = {}
    ) -> None:
        """Record an acceptance, whose ``outcome`` may give a key's bounds or why it failed."""
        for key, entry, asked in self._land(token):
            result = outcome.get(key, asked)
            if isinstance(result, str):
                self._fail(key, now, "refusals", f"{asked} was refused: {result}")
                continue
            entry.standing, entry.confirmed = result, True
            if result == asked:
                entry.trouble, entry.pause = "", _FIRST_RETRY_SECONDS
                self._counts["acknowledged"] += 1
            else:
                trouble = f"{asked} was acknowledged, but {result} is in force"
                self._fail(key, now, "mismatches", trouble)

    def refused(self, token: int, now: float, reason: str) -> None:
        self.acknowledged(token, now, dict.fromkeys(self._entries, reason))

    def link_lost(self) -> None:
        """Doubt everything, since the base station may have restarted."""
        for token in list(self._requests):
            for _, entry, asked in self._land(token):
                entry.standing = asked
        for entry in self._entries.values():
            entry.confirmed, entry.retry_at = False, 0.0

    def restore(self, resting: Callable[[Key], Bounds]) -> None:
        """Want ``resting`` bounds, without delay, wherever a request may have had effect."""
        self.keep({k for k, e in self._entries.items() if e.standing or e.flying or e.inherited})
        for key, entry in self._entries.items():
            entry.wanted, entry.retry_at = resting(key), 0.0

    @property
    def settled(self) -> bool:
        return all(entry.settled for entry in self._entries.values())

    @property
    def waiting(self) -> bool:
        return bool(self._requests)

    @property
    def wanted(self) -> dict[Key, Bounds]:
        return {key: entry.wanted for key, entry in self._entries.items()}

    @property
    def confirmed(self) -> dict[Key, Bounds]:
        return {key: e.standing for key, e in self._entries.items() if e.confirmed and e.standing}

    @property
    def pending(self) -> tuple[str, ...]:
        """What is wanted but not in force, in words."""
        return tuple(
            f"{self.label(key)}: {entry.trouble or entry.wanted}"
            for key, entry in self._entries.items()
            if not entry.settled
        )

    def _land(self, token: int) -> list[tuple[Key, _Entry, Bounds]]:
        landed = []
        for key in self._requests.pop(token, (0, []))[1]:
            if (entry := self._entries.get(key)) and entry.flying:
                landed.append((key, entry, entry.flying))
                entry.flying = None
        return landed

    def _fail(self, key: Key, now: float, kind: str, trouble: str) -> None:
        entry = self._entries[key]
        if trouble != entry.trouble:
            log.warning("%s: %s", self.label(key), trouble, extra={"event": kind})
        self._counts[kind] += 1
        entry.trouble, entry.retry_at = trouble, now + entry.pause
        entry.pause = min(2 * entry.pause, _LAST_RETRY_SECONDS)


class SliceLedger(Ledger[Snssai]):
    """A ledger of slices, whose minimums share one carrier.

    Attributes:
        resting: The configured ratios, since a base station's own cannot be read.
    """

    def __init__(self, station: str, cell: Cell, plmn: str, counts: Counter[str]) -> None:
        names = {one.snssai: f"{one.name} ({one.snssai})" for one in cell.slices}
        super().__init__(lambda snssai: f"{station}: {names.get(snssai, snssai)}", counts)
        self.plmn, self.snssais = plmn, [one.snssai for one in cell.slices if one.snssai]
        pairs = zip(cell.slices, slice_bounds(cell.configured), strict=True)
        self.resting = {one.snssai: bounds for one, bounds in pairs if one.snssai}
        self._station, self._cell, self._obstacle = station, cell, obstacle_to_ratios(cell)

    def want_shares(self, shares: Shares) -> bool:
        """Want these, unless that would do lasting harm. Say whether they are wanted."""
        if self._obstacle is None:
            self.want(dict(zip(self.snssais, slice_bounds(shares), strict=True)))
        else:
            self.withhold(self._obstacle)
        return self._obstacle is None

    def withhold(self, reason: str) -> None:
        if not self._counts["commands not sent"]:
            log.warning("%s: decisions are advice, because %s", self._station, reason)
        self._counts["commands not sent"] += 1

    def original(self) -> dict[str, Any]:
        """What must be put back, as JSON."""
        ratios = [[*snssai, *self.resting[snssai]] for snssai in self._entries]
        return {"plmn": self.plmn, "ratios": ratios}

    def resume(self, original: Mapping[str, Any]) -> None:
        """Take on a killed run's ``original``. This cell's configuration is newer, so it wins."""
        left = {Snssai(sst, sd): Bounds(low, high) for sst, sd, low, high in original["ratios"]}
        if left and original["plmn"] != self.plmn:
            raise UserError(
                f"{self._station}: a killed run changed ratios in PLMN {original['plmn']}; "
                "run `sliceloop restore` first"
            )
        self.resting = left | self.resting
        self.inherit({snssai: self.resting[snssai] for snssai in left})

    def affordable(self, due: Mapping[Snssai, Bounds]) -> dict[Snssai, Bounds]:
        """Hold back each raised minimum until the others' reductions have made room for it."""
        claims = {snssai: rest.low for snssai, rest in self.resting.items()}
        for key, entry in self._entries.items():
            claims[key] = max((entry.standing or self.resting[key]).low, (entry.flying or FREE).low)
        allowed = {}
        for key, bounds in due.items():
            raised = max(0, bounds.low - claims[key])
            if not raised or sum(claims.values()) + raised <= 100:
                claims[key] += raised
                allowed[key] = bounds
        return allowed

    def uses(self, slices: Ints, percent: Floats, backlogged: Bools | None = None) -> list[Use]:
        """Each slice's use, from the slice and the percentage of the PRBs of each UE."""
        confirmed, uses = self.confirmed, []
        for index, one in enumerate(self._cell.slices):
            if one.snssai and (members := slices == index).any():
                waits = backlogged is not None and bool(backlogged[members].any())
                total = float(percent[members].sum())
                uses.append(Use(self.label(one.snssai), confirmed.get(one.snssai), total, waits))
        return uses

    def in_force(self) -> tuple[Split | None, Shares | None, Status]:
        """The standing ratios, or else the configured ones, and the split that they amount to."""
        cell, standing = self._cell, {key: e.standing for key, e in self._entries.items()}
        if len(self.snssais) < len(cell.slices):
            return None, None, "unconfirmed"
        shares = tuple((standing.get(key) or self.resting[key]).share for key in self.snssais)
        split = tuple(round(share.least * cell.rbgs) for share in shares)
        fits = min(split) >= 1 and sum(split) <= cell.rbgs
        known = self.confirmed.keys() >= set(self.snssais)
        return split if fits else None, shares, "acknowledged" if known else "unconfirmed"


class Custody:
    """Sole control of a base station, and what it had, on disk until that is acknowledged again.

    Args:
        key: Tells it from the others of its kind.
        address: How ``sliceloop restore`` reaches it.
        resume: Takes the original that a killed run left.
    """

    def __init__(
        self, kind: str, key: str, name: str, address: str, resume: Callable[[Any], None]
    ) -> None:
        self._kind, self._name, self._address, self._resume = kind, name, address, resume
        self._key = f"{kind} {key}"
        self._claim: Claim | None = None
        self._held = ExitStack()

    def take(self, claim: Claim | None = None) -> Claim:
        """Claim the base station, unless that is done already or ``claim`` is the caller's."""
        if self._claim is None:
            with ExitStack() as held:
                claim = claim or held.enter_context(Claim(self._kind, self._key, self._name))
                if claim.original:
                    self._resume(claim.original.value)
                    log.info("%s: putting back what an earlier run left changed", self._name)
                self._claim, self._held = claim, held.pop_all()
        return self._claim

    def keep(self, original: Mapping[str, Any]) -> None:
        """Call before the request that changes anything in ``original``."""
        claim = self.take()
        if claim.original is None or claim.original.value != original:
            claim.keep(self._address, original)

    def release(self, pending: Sequence[str]) -> None:
        """Give up control. The original stays on disk if anything is ``pending``."""
        if pending:
            log.warning("not restored: %s; run `sliceloop restore`", "; ".join(pending))
        elif self._claim:
            self._claim.forget()
        self._claim = None
        self._held.close()
