"""Keeps SLAs on a cell whose slices share PRBs, by planning with what OCUDU does with a ratio.

In each slot, every slice with a minimum first gets up to that minimum, and with one busy UE no
more. The other busy slices take what is left in turn, by their configured priority. Only a few
grants fit in a slot, so only a few minimums can be honoured. Both links obey the same ratios.

So a minimum goes only to a slice that its turn would fail. If that is not enough, best effort is
shut out, and if the SLAs still do not fit, they yield by priority and then by their cost.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from sliceloop.core.arrays import Bools, Floats, Ints, jit
from sliceloop.core.cell import Cell, Shares, percentages
from sliceloop.core.link import grants_per_slot
from sliceloop.core.radio import Observation
from sliceloop.core.slices import Share
from sliceloop.prb.needs import Needs, NeedsTracker, promises

_BUSY = 0.01  # of the cell; a slice that wants less takes no grant worth counting
_SLACK = 1e-6
_STEPS = 8  # into which a margin is cut, when not all of it fits
_BLIND_S = 0.5  # with reports this far apart, every spare PRB is a margin that someone needs
_HUNGRY = 0.75  # of its minimum; a slice that wants less has it for a deadline, and costs no bytes
_CLEARLY = 1.1  # times as good a channel, or as large a share, for a slice to be favoured
_LEFT_TO_OTHERS = 0.5  # of an equal share, which margins must leave to slices with no SLA


class SlaKeeper:
    """Leaves one cell as it is configured for as long as that keeps every SLA with a margin.

    No slice is given more than its configured maximum. One with no SLA keeps its minimum, unless
    that only caps it, and it then gets at least as much by its turns.
    """

    def __init__(self, cell: Cell, delay_budget_ms: float | None = None) -> None:
        slas = promises(cell, delay_budget_ms)
        self._cell, self._tracker = cell, NeedsTracker(cell, slas)
        self._promised = np.array([any(links) for links in zip(*slas, strict=True)])
        self._leasts, self._mosts = np.array(cell.configured, float).T.copy()
        self._floors = self._leasts * ~self._promised
        # A command would erase a dedicated share, so such a minimum is never lifted.
        self._liftable = [
            0 < s.min_share < s.max_share and not s.dedicated_share for s in cell.slices
        ]
        self._lifted = np.zeros(len(cell.slices), bool)
        self._tiers = np.array([one.scheduler_priority for one in cell.slices])
        self._ranks = np.array([one.priority or math.inf for one in cell.slices])
        self._minimums = max(grants_per_slot(cell) - 1, 1)  # one grant is for the other slices
        self._sent = cell.configured

    def decide(self, observation: Observation, now: float) -> Shares | None:
        shares = self._cell.configured
        if self._promised.any():
            needs = self._tracker.update(observation)
            for index in np.flatnonzero(self._liftable).tolist():
                self._lifted[index] = self._only_caps(index, needs.wanted)
            if self._lifted.any() or not self._is_safe(needs):
                shares = tuple(map(Share, *(side.round(6).tolist() for side in self._plan(needs))))
        sent, self._sent = self._sent, shares
        in_force = observation.shares or sent
        if shares == sent and (in_force == shares or percentages(in_force) == percentages(shares)):
            return None
        return shares

    def _only_caps(self, index: int, wanted: Floats) -> bool:
        """Whether a slice wants more than its configured minimum, and would get more with none."""
        own = np.arange(len(self._leasts)) == index
        levels = (self._leasts + _BUSY) * own * np.ones_like(wanted)
        short = _neediest(wanted, levels, self._leasts * ~own, self._mosts, self._tiers) >= 0
        return bool(wanted[:, index].max() > self._leasts[index] and not short)

    def _is_safe(self, needs: Needs) -> bool:
        """Whether the configuration gives each slice an ample share, or all that it could get."""
        leasts, ample = self._leasts, np.minimum(needs.ample, self._mosts)
        if leasts.any():
            crowded = ((leasts > 0) & (needs.wanted > _BUSY)).sum(axis=1) > self._minimums
            if (crowded & ample.any(axis=1)).any() or ((leasts > 0) & (ample > leasts)).any():
                return False
        levels = np.maximum(ample, needs.turns) - _BUSY
        return _neediest(needs.wanted, levels, leasts, self._mosts, self._tiers) < 0

    def _plan(self, needs: Needs) -> tuple[Floats, Floats]:
        """Each slice's least and greatest share."""
        wanted = needs.wanted
        order = np.lexsort((needs.least.max(axis=0), self._ranks, ~self._promised))
        kept = self._kept(needs, order)
        least, due, ample, turns = np.minimum(needs[1:], self._mosts) * kept
        # An aim holds the minimums that would do, and the shares that would do without them.
        aim, timed = np.array([least, least]), turns > 0
        best = np.array([ample, np.maximum(ample, turns)])

        # A late packet cannot be made up for, so deadlines get their margins before shortfalls.
        mosts = np.where(kept, self._mosts, self._floors)
        for goal in (best * timed, due):
            aim = _towards(aim, goal, lambda tried: self._fit(wanted, tried, mosts) is not None)

        # Shut out as few as will do, and the busy ones first.
        mosts, idle = self._mosts.copy(), wanted.max(axis=0)[order] <= _BUSY
        for index in (*order[~idle][::-1], *order[idle][::-1]):
            if not kept[index]:
                if self._fit(wanted, aim, mosts) is not None:
                    break
                mosts[index] = self._floors[index]

        # Margins on rates shut no one out, and leave the others part of their turn.
        busy = (wanted > _BUSY).sum(axis=1, keepdims=True).clip(1)
        others = np.minimum(wanted, _LEFT_TO_OTHERS / busy) * ~kept

        def leaves_enough(tried: Floats) -> bool:
            leasts = self._fit(wanted, tried, mosts)
            return leasts is not None and _neediest(wanted, others, leasts, mosts, self._tiers) < 0

        aim = _towards(aim, best * ~timed, leaves_enough)
        leasts = self._fit(wanted, aim, mosts)
        assert leasts is not None
        levels = np.maximum(aim[1], others)
        leasts = self._raised(needs, levels, kept & (leasts > 0), leasts, mosts)
        if self._cell.period_s < _BLIND_S:
            leasts = self._favoured(wanted, levels, leasts, mosts)
        return leasts, mosts

    def _kept(self, needs: Needs, order: Ints) -> Bools:
        """The SLAs that fit, taken in order, if every other slice is shut out."""
        aim = np.array([needs.least, needs.least])

        def fit(kept: Bools) -> bool:
            mosts = np.where(kept, self._mosts, self._floors)
            return self._fit(needs.wanted, aim * kept, mosts) is not None

        possible: Bools = self._promised & (needs.least.max(axis=0) <= self._mosts)
        if fit(possible):
            return possible
        kept = np.zeros_like(possible)
        for index in order[possible[order]]:
            kept[index] = True
            kept[index] = fit(kept)
        return kept

    def _fit(self, wanted: Floats, aim: Floats, mosts: Floats) -> Floats | None:
        """As few minimums as meet an aim, or None if none do."""
        leasts, cell = self._floors * ~self._lifted, (self._tiers, self._minimums, self._cell.prbs)
        sizes, levels = np.maximum(aim, self._floors - leasts)
        return leasts if _fit(wanted, sizes, levels, leasts, mosts, *cell) else None

    def _raised(
        self, needs: Needs, levels: Floats, helped: Bools, leasts: Floats, mosts: Floats
    ) -> Floats:
        """Raise minimums by what the other slices can spare, since a minimum is a cap as well.

        A slice with a deadline uses more only during a burst, so it gets all but what the others
        need. Any other gets only what would go unused.
        """
        wanted = np.minimum(needs.wanted, mosts) * (leasts == 0)
        level = (levels * (leasts == 0)).max(axis=1, keepdims=True)
        for links, reserved in (
            (helped & (needs.turns > 0), np.minimum(wanted, level)),
            (helped & (needs.wanted > leasts), wanted),
        ):
            if (group := links.any(axis=0)).any():
                spare = 1 - leasts.sum() - reserved[links.any(axis=1)].sum(axis=1).max()
                more = math.floor(100 * max(spare, 0) / group.sum() + _SLACK) / 100
                leasts = np.minimum(leasts + group * more, mosts)
        return leasts

    def _favoured(self, wanted: Floats, levels: Floats, leasts: Floats, mosts: Floats) -> Floats:
        """Give what no one needs to the busy slice with the best channel.

        That wins back part of the bytes which the PRBs of a weak channel's minimum do not carry.
        """
        busy = (wanted >= 1) & (leasts == 0) & (mosts == 1)
        link = int(busy.sum(axis=1).argmax())
        rivals = np.flatnonzero(busy[link])
        if len(rivals) < 2 or np.count_nonzero(leasts) >= self._minimums or self._tiers.any():
            return leasts
        costs, left = self._tracker.cost[link, rivals], 100 * (1 - leasts.sum())
        held = self._promised & (leasts > 0) & (wanted[link] >= _HUNGRY * leasts)
        if not (self._tracker.cost[link, held] > _CLEARLY * costs.min()).any():
            return leasts
        best = np.arange(len(leasts)) == rivals[costs.argmin()]

        def harms(percent: int) -> bool:
            return _neediest(wanted, levels, leasts + best * percent / 100, mosts, self._tiers) >= 0

        # A minimum that is less than its turn would only cap it.
        percents = range(math.ceil(_CLEARLY * left / len(rivals)), int(left) + 1)
        harmless = percents[: bisect_left(percents, True, key=harms)]
        if not harmless or _CLEARLY * costs.min() > costs.mean():
            return leasts
        return np.asarray(leasts + best * harmless[-1] / 100)


def _towards(start: Floats, goal: Floats, fits: Callable[[Floats], bool]) -> Floats:
    """Raise an aim that fits as far towards a goal as it still does."""
    rise = np.maximum(goal - start, 0)
    if not rise.any() or fits(start + rise):
        return np.asarray(start + rise)
    steps = bisect_left(range(1, _STEPS), True, key=lambda n: not fits(start + rise * (n / _STEPS)))
    return np.asarray(start + rise * (steps / _STEPS))


@jit
def _fit(
    wanted: Floats,
    sizes: Floats,
    levels: Floats,
    leasts: Floats,
    mosts: Floats,
    tiers: Ints,
    minimums: int,
    prbs: int,
) -> bool:
    """Give slices minimums of ``sizes`` in ``leasts``, until turns give the rest their ``levels``.

    Return whether that could be done.
    """
    own = _neediest(wanted, levels, leasts, mosts, tiers)
    while own >= 0:
        # The base station rounds whole percents down to whole PRBs.
        whole = max(math.ceil(max(sizes[0, own], sizes[1, own]) * prbs - _SLACK), 1)
        leasts[own] = min(math.ceil(100 * whole / prbs - _SLACK) / 100, mosts[own])
        for link in range(len(wanted)):
            total, grants = 0.0, 0
            for s in range(len(leasts)):
                total += leasts[s]
                grants += leasts[s] > 0 and wanted[link, s] > _BUSY
            if total > 1 + _SLACK or (grants > minimums and wanted[link, own] > _BUSY):
                return False
        own = _neediest(wanted, levels, leasts, mosts, tiers)
    return True


@jit
def _neediest(wanted: Floats, levels: Floats, leasts: Floats, mosts: Floats, tiers: Ints) -> int:
    """Of the slices with no minimum whose turns fall short of their level, the neediest, or -1."""
    neediest, highest = -1, 0.0
    for link in range(len(wanted)):
        for own in range(len(leasts)):
            level = min(levels[link, own], mosts[own])
            if leasts[own] > 0 or level <= highest:
                continue
            taken = level
            for s in range(len(leasts)):
                if s == own or (tiers[s] < tiers[own] and leasts[s] == 0):
                    continue
                limit = 1.0 if tiers[s] > tiers[own] else leasts[s] if leasts[s] > 0 else level
                taken += min(wanted[link, s], mosts[s], limit)
            if taken > 1 + _SLACK:
                neediest, highest = own, level
    return neediest
