"""A cell's radio: its bandwidth, numerology and duplexing, and how often it reports."""

import re
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from sliceloop.core.config import Config

Radio = Literal["lte", "nr15", "nr30"]
Modulation = Literal["qam64", "qam256"]

_LTE_RBG_SIZES = {6: 1, 15: 2, 25: 2, 50: 3, 75: 4, 100: 4}  # 3GPP TS 36.213 table 7.1.6.1-1
_NR_RBG_SIZES = ((36, 2), (72, 4), (144, 8), (275, 16))  # 3GPP TS 38.214 table 5.1.2.2.1-1
_LEAST_NR_PRBS = 11
_LTE_ONLY = {"tdd": "fdd", "modulation": "qam64", "layers": 1, "bler": 0}
#: The sizes that an LTE carrier can have.
LTE_PRBS = tuple(_LTE_RBG_SIZES)


class Carrier(Config):
    """An LTE cell schedules as SCOPE does, and an NR cell as OCUDU. The default is TRACTOR+'s.

    Attributes:
        prbs: The cell's width: 6, 15, 25, 50, 75 or 100 for LTE; 11 to 275 for NR.
        radio: ``nr15`` and ``nr30`` are NR at 15 and 30 kHz subcarrier spacing.
        sharing: Whether a slice's unused PRBs go to the others, which makes a split a set of
            minimums. By default NR cells share, as OCUDU does, and LTE cells do not, as SCOPE.
        period_ms: Time between KPI reports, and so between decisions.
        tdd: ``fdd``, or the slots' repeating pattern of up to 80 letters: D for downlink, U for
            uplink and S for special. By default ``DDDDDDSUUU`` on ``nr30``, and else ``fdd``. This
            and the rest are for NR only, and their defaults are OCUDU's.
        special_symbols: The downlink symbols of an S slot.
        modulation: The MCS table of both links. By default ``qam256``, in which a CQI is worth
            more.
        layers: The downlink's MIMO layers. The uplink has one.
        bler: The share of blocks that fail and are sent again: by default 0.01.
    """

    prbs: int = Field(default=50, ge=1, le=275)
    radio: Radio = "lte"
    sharing: bool = Field(default_factory=lambda given: given.get("radio") != "lte")
    period_ms: int = Field(default=250, ge=10, le=10_000)
    tdd: str = Field(
        default_factory=lambda given: "DDDDDDSUUU" if given.get("radio") == "nr30" else "fdd"
    )
    special_symbols: int = Field(default=8, ge=5, le=13)
    modulation: Modulation = Field(
        default_factory=lambda given: "qam64" if given.get("radio") == "lte" else "qam256"
    )
    layers: int = Field(default=1, ge=1, le=4)
    bler: float = Field(
        default_factory=lambda given: 0.0 if given.get("radio") == "lte" else 0.01, ge=0, le=0.5
    )

    @model_validator(mode="after")
    def _check_carrier(self) -> Self:
        if self.radio == "lte" and self.prbs not in LTE_PRBS:
            raise ValueError(
                f"an LTE cell has 6, 15, 25, 50, 75 or 100 PRBs, not {self.prbs}; for NR, set "
                "radio to nr15 or nr30"
            )
        if self.radio != "lte" and self.prbs < _LEAST_NR_PRBS:
            raise ValueError(f"an NR cell has {_LEAST_NR_PRBS} to 275 PRBs, not {self.prbs}")
        if self.tdd != "fdd" and not re.fullmatch(r"(?=.*[DS])(?=.*U)[DSU]{2,80}", self.tdd):
            raise ValueError(
                f"tdd {self.tdd!r} is no pattern; write fdd, or up to 80 of the letters D, S and "
                "U with both links among them, as in DDDSU"
            )
        for name, value in _LTE_ONLY.items():
            if self.radio == "lte" and getattr(self, name) != value:
                raise ValueError(f"an LTE cell has {name} {value}; for others set radio to nr30")
        return self

    @cached_property
    def period_s(self) -> float:
        return self.period_ms / 1000

    @cached_property
    def slots_per_ms(self) -> int:
        return 2 if self.radio == "nr30" else 1

    @cached_property
    def downlink_slots(self) -> float:
        """The slots of one period that have downlink symbols, by which OCUDU divides PRBs."""
        return (1 - self.tdd.count("U") / len(self.tdd)) * self.period_ms * self.slots_per_ms

    @cached_property
    def rbg_size(self) -> int:
        """PRBs per resource block group (RBG). The last RBG holds what is left."""
        if self.radio == "lte":
            return _LTE_RBG_SIZES[self.prbs]
        return next(size for most, size in _NR_RBG_SIZES if self.prbs <= most)

    @cached_property
    def rbgs(self) -> int:
        """How many resource block groups (RBGs) it has."""
        return -(-self.prbs // self.rbg_size)
