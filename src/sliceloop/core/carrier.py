"""A cell's radio: its bandwidth, numerology and duplexing, and how often it reports."""

from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from sliceloop.core.config import Config

Radio = Literal["lte", "nr15", "nr30"]

_LTE_RBG_SIZES = {6: 1, 15: 2, 25: 2, 50: 3, 75: 4, 100: 4}  # 3GPP TS 36.213 table 7.1.6.1-1
_NR_RBG_SIZES = ((36, 2), (72, 4), (144, 8), (275, 16))  # 3GPP TS 38.214 table 5.1.2.2.1-1
_LEAST_NR_PRBS = 11
#: The sizes that an LTE carrier can have.
LTE_PRBS = tuple(_LTE_RBG_SIZES)


class Carrier(Config):
    """The defaults are those of TRACTOR+.

    Attributes:
        prbs: 6, 15, 25, 50, 75 or 100 for LTE; 11 to 275 for NR.
        radio: ``nr15`` and ``nr30`` are NR at 15 and 30 kHz subcarrier spacing.
        sharing: Whether a slice's unused PRBs go to the others, which makes a split a set of
            minimums. By default NR cells share, as OCUDU does, and LTE cells do not, as SCOPE.
        period_ms: Time between KPI reports, and so between decisions.
    """

    prbs: int = Field(default=50, ge=1, le=275)
    radio: Radio = "lte"
    sharing: bool = Field(default_factory=lambda given: given.get("radio") != "lte")
    period_ms: int = Field(default=250, ge=10, le=10_000)

    @model_validator(mode="after")
    def _check_bandwidth(self) -> Self:
        if self.radio == "lte" and self.prbs not in LTE_PRBS:
            raise ValueError(f"an LTE cell has 6, 15, 25, 50, 75 or 100 PRBs, not {self.prbs}")
        if self.radio != "lte" and self.prbs < _LEAST_NR_PRBS:
            raise ValueError(f"an NR cell has {_LEAST_NR_PRBS} to 275 PRBs, not {self.prbs}")
        return self

    @cached_property
    def period_s(self) -> float:
        return self.period_ms / 1000

    @cached_property
    def slots_per_ms(self) -> int:
        return 2 if self.radio == "nr30" else 1

    @cached_property
    def rbg_size(self) -> int:
        """PRBs per resource block group (RBG). The last RBG holds what is left."""
        if self.radio == "lte":
            return _LTE_RBG_SIZES[self.prbs]
        return next(size for most, size in _NR_RBG_SIZES if self.prbs <= most)

    @cached_property
    def rbgs(self) -> int:
        return -(-self.prbs // self.rbg_size)
