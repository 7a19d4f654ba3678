"""Everything about a twin but its UEs."""

import math
from typing import Self

from pydantic import Field, model_validator

from sliceloop.core.cell import Cell
from sliceloop.twin.settings import MAX_SECONDS, TwinSettings


class TwinConfig(TwinSettings):
    """``TwinSettings``, with the cell, the length of the run and the seed."""

    cell: Cell = Cell()
    seconds: float = Field(default=120.0, gt=0, le=MAX_SECONDS)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check_masks(self) -> Self:
        order = sorted(map(self.cell.index, self.mask_order))
        if order and order != list(range(len(self.cell.slices))):
            raise ValueError(f"mask_order must name each of {', '.join(self.cell.names)} once")
        return self

    @property
    def end_ms(self) -> int:
        """``seconds``, rounded up to whole periods."""
        return math.ceil(self.seconds * 1000 / self.cell.period_ms - 1e-9) * self.cell.period_ms

    def window_end(self, start_ms: int) -> int:
        """How far to read traffic from ``start_ms``."""
        periods = max(1, int(self.lookahead_s * 1000) // self.cell.period_ms)
        return min(start_ms + periods * self.cell.period_ms, self.end_ms)
