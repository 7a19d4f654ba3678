"""What an xApp is told of one SCOPE cell."""

from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError, unknown
from sliceloop.kpi.readback import NUMBERINGS
from sliceloop.ran.scope.controls import MAX_SLICES, Dialect
from sliceloop.system.address import parse_address

GAP_MS = 50.0


class ScopeConfig(Config):
    """One cell of a ``Scope`` table, which explains the keys. Give ``listen`` or ``files``."""

    listen: str | None = None
    files: Path | None = None
    dialect: Dialect | None = None
    cell: Cell = Cell()
    numbering: str | None = None
    gap_ms: float = Field(default=GAP_MS, ge=0, le=10_000)
    resting_split: Split | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        cell = self.cell
        if (self.listen is None) == (self.files is None):
            raise ValueError("a SCOPE cell needs either an address to listen on or its files")
        if self.listen is not None:
            parse_address(self.listen)
        if cell.radio != "lte" or cell.sharing:
            raise ValueError("SCOPE's cells are LTE, and their slices lend no PRBs to each other")
        if len(cell.slices) > MAX_SLICES:
            raise ValueError(f"SCOPE has up to {MAX_SLICES} slices, not {len(cell.slices)}")
        if (
            self.numbering
            and self.numbering not in (*NUMBERINGS, *cell.names)
            and "," not in self.numbering
        ):
            raise unknown("slice numbering", self.numbering, [*NUMBERINGS, "NAME,NAME,..."])
        if sorted(self.order) != list(range(len(cell.slices))):
            raise ValueError(f"the numbering must name each of {', '.join(cell.names)} once")
        cell.check_split(self.resting_split or cell.start_split)
        return self

    @cached_property
    def order(self) -> tuple[int, ...]:
        """For each of SCOPE's slice ids, the index in ``cell.slices``."""
        given = self.numbering
        names = (NUMBERINGS.get(given) or given.split(",")) if given else self.cell.names
        return tuple(self.cell.index(name.strip()) for name in names)

    def by_id(self, split: Split) -> Split:
        """A split in the order of SCOPE's ids."""
        return tuple(split[index] for index in self.order)

    def check_controllable(self) -> None:
        if self.listen and not self.dialect:
            raise UserError(
                "controls need the E2 termination's dialect; give --dialect paper, fork or stock"
            )
