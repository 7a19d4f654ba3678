"""The ``[radio]`` table of SCOPE base stations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from sliceloop.experiment.scenario.plants import Cells, RadioTable, check_one_each
from sliceloop.loop.live.base import LivePlant
from sliceloop.ran.scope.controls import Dialect


class Scope(RadioTable):
    """For each cell in order, an address for its connector to dial, or its own files."""

    plant: Literal["scope"] = "scope"
    listen: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    dialect: Dialect | None = None

    def connect(self, cells: Cells, control: bool) -> Sequence[LivePlant]:
        from sliceloop.ran.scope.plant import ScopeConfig, ScopePlant

        routes: list[dict[str, Any]] = [{"listen": address} for address in self.listen]
        routes += [{"files": folder} for folder in self.files]
        check_one_each(cells, routes, "listen addresses or files folders")
        plants = []
        for (name, cell), route in zip(cells, routes, strict=True):
            config = ScopeConfig(cell=cell, dialect=self.dialect, **route)
            if control:
                config.check_controllable()
            plants.append(ScopePlant(config, name))
        return plants
