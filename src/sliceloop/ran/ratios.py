"""Slices as 5G base stations name them, and splits as the percentages that they take."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from sliceloop.core.arrays import Ints
from sliceloop.core.cell import Cell, Split, percentages
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import SLICE_OF_CLASS, SLICES, UNKNOWN, URLLC, Snssai

#: OCUDU's usual 20 MHz carrier, reporting at its default period.
NR_CELL = Cell(prbs=51, radio="nr30", sharing=True, period_ms=1000)

_NO_SD = 0xFFFFFF  # 3GPP 23.003 section 28.4.2
_NUMBER = r"(0x[0-9a-f]+|\d+)"


class Bounds(NamedTuple):
    """The least and the most PRBs, in percent of the carrier."""

    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.low}-{self.high}%"


FREE = Bounds(0, 100)


class Slicing(Config):
    """What a base station does not report about its slices. Tuples are in slice order.

    Attributes:
        plmn: The MCC and MNC.
        snssais: By default 3GPP's service types for mMTC, URLLC and eMBB, each with SD 1.
        resting: The ratios to leave on exit, since a base station's own cannot be read.
        ue_slices: The slice of each UE whose subscription the user knows, by UE id.
    """

    plmn: str = "00101"
    snssais: tuple[Snssai, Snssai, Snssai] = (Snssai(3, 1), Snssai(2, 1), Snssai(1, 1))
    resting: tuple[Bounds, Bounds, Bounds] = (FREE, FREE, FREE)
    ue_slices: dict[int, int] = {}  # noqa: RUF012 (Pydantic copies defaults)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not re.fullmatch(r"[0-9]{5,6}", self.plmn):
            raise ValueError(f"PLMN {self.plmn!r} is not an MCC and MNC; write it as in 00101")
        for name, snssai, rest in zip(SLICES, self.snssais, self.resting, strict=True):
            if not (0 <= snssai.sst <= 255 and 0 <= (snssai.sd or 0) < _NO_SD):
                raise ValueError(f"{name} has {snssai}; an SST is 0-255 and an SD is 0-0xfffffe")
            if self.snssais.count(snssai) > 1:
                raise ValueError(f"two slices have {snssai}; give each its own with --slice")
            if not 0 <= rest.low <= rest.high <= 100:
                raise ValueError(f"{name} rests at {rest}; give MIN-MAX within 0-100")
        if sum(rest.low for rest in self.resting) > 100:
            raise ValueError("the resting minimums add up to over 100%; lower them")
        if not all(0 <= index < len(SLICES) for index in self.ue_slices.values()):
            raise ValueError("a UE's slice is 0, 1 or 2")
        return self

    @classmethod
    def parse(
        cls,
        plmn: str = "00101",
        slices: Iterable[str] = (),
        resting: Iterable[str] = (),
        ues: Iterable[str] = (),
    ) -> Self:
        """Read ``embb=SST[:SD]``, ``embb=MIN-MAX`` and ``embb=UE,UE`` over the defaults."""
        default = cls()
        snssais, rests = list(default.snssais), list(default.resting)
        ue_slices: dict[int, int] = {}
        for text in slices:
            index, (sst, *sd) = _setting(text, rf"{_NUMBER}(:{_NUMBER})?", "embb=1:42")
            snssais[index] = Snssai(sst, sd[0] if sd and sd[0] != _NO_SD else None)
        for text in resting:
            index, numbers = _setting(text, r"\d+-\d+%?", "embb=10-80")
            rests[index] = Bounds(*numbers)
        for text in ues:
            index, numbers = _setting(text, rf"{_NUMBER}(,{_NUMBER})*", "embb=0x4601,0x4602")
            ue_slices |= dict.fromkeys(numbers, index)
        return default.changed(plmn=plmn, snssais=snssais, resting=rests, ue_slices=ue_slices)

    def slices_of(self, ues: Sequence[int], revealed: Mapping[int, int] = {}) -> Ints:
        """Each UE's slice as the user gave it, else as the base station revealed it."""
        return np.array([self.ue_slices.get(ue, revealed.get(ue, UNKNOWN)) for ue in ues], np.int64)

    def __str__(self) -> str:
        named = (f"{name} is {snssai}" for name, snssai in zip(SLICES, self.snssais, strict=True))
        return f"in PLMN {self.plmn}, {', '.join(named)}"


def _setting(text: str, pattern: str, example: str) -> tuple[int, list[int]]:
    name, _, value = text.lower().replace(" ", "").partition("=")
    if not re.fullmatch(pattern, value):
        raise UserError(f"cannot read {text!r}; write it as in {example}")
    if name not in SLICES:
        raise unknown("slice", name, SLICES)
    numbers = [int(n, 16 if "x" in n else 10) for n in re.findall(_NUMBER, value)]
    return SLICES.index(name), numbers


def slice_bounds(cell: Cell, split: Split) -> dict[int, Bounds]:
    """Each slice's share as its minimum, and also as its maximum in a cell without sharing."""
    return dict(enumerate(map(Bounds._make, percentages(cell.shares_of(split)))))


def rbgs_of(cell: Cell, percent: int) -> int:
    """The nearest whole number of RBGs, which undoes ``slice_bounds``."""
    return round(percent * cell.rbgs / 100)


def ue_bounds(
    cell: Cell, split: Split, ues: Sequence[int], classes: Sequence[int]
) -> dict[int, Bounds]:
    """A cap for each UE from its class, of no less than one RBG.

    A cap cannot lend what goes unused. So in a cell with sharing it only keeps each other UE
    out of URLLC's share, while there is a URLLC UE. Without sharing, UEs divide their class's
    share, and the shares of absent classes go to the rest. Minimums stay 0, because to OCUDU a
    UE's minimum is the smallest grant allowed, not a reservation.
    """
    slices = [SLICE_OF_CLASS[label] for label in classes]
    present, split = Counter(slices), cell.check_split(split)
    if cell.sharing:
        reserved = slice_bounds(cell, split)[URLLC].low if URLLC in present else 0
        caps = {index: 100 if index == URLLC else 100 - reserved for index in present}
    else:
        used = sum(split[index] for index in present)
        caps = {index: 100 * split[index] // (used * count) for index, count in present.items()}
    least = math.ceil(100 * cell.rbg_size / cell.prbs)
    return {ue: Bounds(0, max(least, caps[i])) for ue, i in zip(ues, slices, strict=True)}
