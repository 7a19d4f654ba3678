"""The ``[radio]`` table of SCOPE base stations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from sliceloop.core.cell import Cell, Split
from sliceloop.experiment.scenario.plants import Cells, RadioTable, check_one_each
from sliceloop.loop.live.base import LivePlant
from sliceloop.ran.scope.config import GAP_MS, ScopeConfig
from sliceloop.ran.scope.controls import Dialect
from sliceloop.system.address import LOOPBACK

#: Where ColO-RAN's connector dials.
CONNECTOR = f"{LOOPBACK}:4200"

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str | Path) else value)


class Scope(RadioTable):
    """SCOPE base stations, reached through ColO-RAN's connector or through their own files.

    >>> Scope(files="scope_config", numbering="coloran").plant
    'scope'

    Attributes:
        listen: For each cell in order, the ``HOST:PORT`` that its connector dials. With no
            ``files``, it is 127.0.0.1:4200 by default.
        files: For each cell in order, its ``radio_code/scope_config`` folder, in place of a RIC.
        dialect: That of the E2 termination. Controls need it, since a wrong one can crash it.
        numbering: The slices that have SCOPE's ids 0, 1 and so on: ``tractor``
            (``mmtc,urllc,embb``), ``coloran`` (``embb,mmtc,urllc``), or names joined by commas. By
            default, the scenario's order.
        gap_ms: Between two messages, so that the connector never reads them as one.
        resting_split: What to leave behind if the KPIs never showed the whole first split.
    """

    plant: Literal["scope"] = "scope"
    listen: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    files: Annotated[tuple[Path, ...], _ONE_OR_MORE] = ()
    dialect: Dialect | None = None
    numbering: str | None = None
    gap_ms: float = GAP_MS
    resting_split: Split | None = None

    @property
    def routes(self) -> list[dict[str, Any]]:
        routes: list[dict[str, Any]] = [{"listen": address} for address in self.listen]
        return routes + [{"files": folder} for folder in self.files] or [{"listen": CONNECTOR}]

    def complete(self, cell: Cell) -> Cell:
        """The same cell, once it is known to be one that SCOPE can run."""
        self._config(cell, self.routes[0])
        return cell

    def connect(self, cells: Cells, control: bool) -> Sequence[LivePlant]:
        from sliceloop.ran.scope.plant import ScopePlant

        check_one_each(cells, self.routes, "listen addresses or files folders")
        pairs = zip(cells, self.routes, strict=True)
        return [
            ScopePlant(self._config(cell, route), name, control) for (name, cell), route in pairs
        ]

    def _config(self, cell: Cell, route: dict[str, Any]) -> ScopeConfig:
        shared = self.model_dump(exclude={"plant", "listen", "files"})
        return ScopeConfig(cell=cell, **shared, **route)
