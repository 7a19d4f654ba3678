"""A cell: its carrier and its slices, and the ways in which they can share its PRBs."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

from pydantic import model_validator

from sliceloop.core.carrier import Carrier
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import (
    MAX_SLICES,
    MMTC,
    PAPER_SLICES,
    SLICES,
    UNKNOWN,
    Share,
    Slice,
    class_table,
)

#: Resource block groups (RBGs) per slice.
Split = tuple[int, ...]
#: Each slice's least and greatest share.
Shares = tuple[Share, ...]

_EXPERT_WEIGHTS = (3, 5, 9)
_REMEMBERED_SPLITS = 4096
_SLACK = 1e-6  # shares that were computed in floating point may miss a bound by this


class Cell(Carrier):
    """A ``Carrier`` and its slices. The defaults are those of TRACTOR+.

    >>> Cell().apportion([1, 2, 3])
    (3, 6, 8)

    Attributes:
        slices: In the order of every split and slice index.
        sliced: False is no slicing: all UEs share the whole cell, and ``slices`` only say where
            their service is counted.
    """

    slices: tuple[Slice, ...] = PAPER_SLICES
    sliced: bool = True

    @model_validator(mode="after")
    def _check_slices(self) -> Self:
        if not 1 <= len(self.slices) <= MAX_SLICES:
            raise ValueError(f"a cell has 1 to {MAX_SLICES} slices, not {len(self.slices)}")
        _refuse_repeats("the name", (one.name.lower() for one in self.slices))
        _refuse_repeats("the S-NSSAI", (one.snssai for one in self.slices if one.snssai))
        _refuse_repeats("the class", (name for one in self.slices for name in one.classes))
        if sum(one.min_share for one in self.slices) > 1 + _SLACK:
            raise ValueError("the slices' min_share add up to more than 1; lower them")
        if self.sliced and not self.sharing:
            self._need_an_rbg_each()
        return self

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The slices' names, in the order of every split and slice index."""
        return tuple(one.name for one in self.slices)

    def index(self, name: str) -> int:
        """The index of the slice with this name, in any letter case."""
        lowered = [known.lower() for known in self.names]
        if name.lower() not in lowered:
            raise unknown("slice", name, self.names)
        return lowered.index(name.lower())

    @cached_property
    def is_paper(self) -> bool:
        """Whether it has the three slices of TRACTOR+, which its scores and actions need."""
        return self.names == SLICES

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The four built-in classes, then the slices' own, in the order of every class index."""
        return class_table(name for one in self.slices for name in one.classes)

    @cached_property
    def slice_of_class(self) -> tuple[int, ...]:
        """For each of ``classes``, the slice that it belongs in, or ``UNKNOWN``."""
        homes = {name: i for i, one in enumerate(self.slices) for name in one.classes}
        return tuple(homes.get(name, UNKNOWN) for name in self.classes)

    @cached_property
    def class_of_slice(self) -> tuple[int, ...]:
        """Each slice's first class or ``UNKNOWN``, and last the class of a UE in no known slice."""
        firsts = [self.classes.index(s.classes[0]) if s.classes else UNKNOWN for s in self.slices]
        return (*firsts, MMTC if self.is_paper else UNKNOWN)

    @cached_property
    def configured(self) -> Shares:
        """The shares that the base station is configured with."""
        return tuple(one.share for one in self.slices)

    @cached_property
    def start_split(self) -> Split:
        """The configured shares as RBGs. With none, the paper's slices get (3, 5, 9) of 17."""
        if self.is_paper and set(self.configured) == {Share()}:
            return self.apportion(_EXPERT_WEIGHTS)
        return self.split_of(self.configured)

    def apportion(self, weights: Sequence[float]) -> Split:
        """Share out every RBG in proportion to ``weights``, leaving no slice empty."""
        self._need_an_rbg_each()
        total = sum(weights)
        if not (math.isfinite(total) and min(weights) >= 0):
            raise UserError(f"cannot share RBGs by {list(weights)}; give finite weights from 0 up")
        shares = [self.rbgs * (w / total if total > 0 else 1 / len(weights)) for w in weights]
        split = [max(1, int(share)) for share in shares]
        while sum(split) > self.rbgs:
            split[split.index(max(split))] -= 1
        while sum(split) < self.rbgs:
            split[max(range(len(split)), key=lambda i: shares[i] - split[i])] += 1
        return tuple(split)

    def split_of(self, shares: Shares) -> Split:
        """Shares as masks that lend nothing: each its least, then the rest in turn up to its most.

        No slice gets less than one RBG.
        """
        self._need_an_rbg_each()
        split = [max(1, round(share.least * self.rbgs)) for share in shares]
        while sum(split) > self.rbgs:
            split[split.index(max(split))] -= 1
        most = [round(share.most * self.rbgs) for share in shares]
        while sum(split) < self.rbgs:
            if not (below := [i for i, rbgs in enumerate(split) if rbgs < most[i]]):
                break
            split[min(below, key=lambda i: split[i] - shares[i].least * self.rbgs)] += 1
        return tuple(split)

    def shares_of(self, split: Split) -> Shares:
        """A split as minimums. Without sharing they are the maximums too."""
        leasts = (rbgs / self.rbgs for rbgs in self.check_split(split))
        return tuple(
            Share(least, max(least, one.max_share) if self.sharing else least)
            for least, one in zip(leasts, self.slices, strict=True)
        )

    def slice_prbs(self, split: Sequence[int]) -> tuple[int, ...]:
        """PRBs per slice when the slices lie side by side from the first RBG."""
        edges = (min(edge * self.rbg_size, self.prbs) for edge in accumulate(split, initial=0))
        return tuple(end - start for start, end in pairwise(edges))

    def check_split(self, split: Sequence[int]) -> Split:
        """Return ``split`` as plain integers, or refuse one that the cell cannot hold."""
        try:
            return self._fitting[tuple(split)]
        except (KeyError, TypeError):
            pass
        try:
            checked = tuple(map(int, split))
        except (TypeError, ValueError, OverflowError):
            checked = ()
        fits = len(checked) == len(self.slices) and min(checked) > 0
        if not fits or sum(checked) > self.rbgs or checked != tuple(split):
            raise UserError(
                f"split {split!r} does not fit the cell; give {len(self.slices)} whole RBG "
                f"counts of at least 1 that sum to at most {self.rbgs}, or a (least, most) share "
                "for each slice"
            )
        if len(self._fitting) < _REMEMBERED_SPLITS:
            self._fitting[checked] = checked
        return checked

    def check_shares(self, shares: Iterable[Any]) -> Shares:
        """Return pairs of numbers as ``Shares``, or refuse ones that the cell cannot hold."""
        try:
            checked = tuple(Share(float(least), float(most)) for least, most in shares)
        except (TypeError, ValueError):
            checked = ()
        ordered = all(0 <= least <= most <= 1 + _SLACK for least, most in checked)
        fits = len(checked) == len(self.slices) and ordered
        if not fits or sum(share.least for share in checked) > 1 + _SLACK:
            raise UserError(
                f"shares {shares!r} do not fit the cell; give {len(self.slices)} pairs with "
                "0 <= least <= most <= 1, whose leasts sum to at most 1"
            )
        return checked

    @cached_property
    def _fitting(self) -> dict[Sequence[int], Split]:
        """Splits that have passed, since every period's is checked."""
        return {}

    def _need_an_rbg_each(self) -> None:
        if len(self.slices) > self.rbgs:
            raise UserError(
                f"{self.rbgs} RBGs cannot be split among {len(self.slices)} slices; use shares "
                "on a cell with sharing, or a wider carrier"
            )


def percentages(shares: Shares) -> list[tuple[int, int]]:
    """Shares in whole percent, as 5G base stations take them.

    The largest remainders are rounded up, so that the minimums never exceed 100 in all.
    """
    exact = [100 * share.least for share in shares]
    lows = [int(percent + _SLACK) for percent in exact]
    by_remainder = sorted(range(len(lows)), key=lambda index: lows[index] - exact[index])
    for index in by_remainder[: round(sum(exact)) - sum(lows)]:
        lows[index] += 1
    return [
        (low, low if share.least == share.most else max(low, round(100 * share.most)))
        for low, share in zip(lows, shares, strict=True)
    ]


def _refuse_repeats(what: str, values: Iterable[object]) -> None:
    listed = list(values)
    if repeated := [value for value in listed if listed.count(value) > 1]:
        raise ValueError(f"two slices have {what} {repeated[0]}; give it to one")
