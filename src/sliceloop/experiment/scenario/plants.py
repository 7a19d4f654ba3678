"""A scenario's two plant tables. Changing them moves it from the twin to a testbed."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuSpec
from sliceloop.hosts.host import Host
from sliceloop.loop.cpu_setup import Setup, find_workload
from sliceloop.twin.settings import LikeCells, TwinSettings
from sliceloop.twin.workload import Workload

#: Each cell's name and shape.
Cells = Sequence[tuple[str, Cell]]


class RadioTable(Config):
    """What every ``[radio]`` table can say."""

    def defaults(self) -> dict[str, Any]:
        """Fields of ``Cell`` for a scenario that leaves them out, such as the carrier."""
        return {}

    def complete(self, cell: Cell) -> Cell:
        """The cell with all else that this table knows of it, such as its slices' S-NSSAIs."""
        return cell

    def inputs(self) -> list[Path]:
        """The files that it reads."""
        return []


class TwinRadio(RadioTable, TwinSettings):
    """A simulated cell. This is the default plant."""

    plant: Literal["twin"] = "twin"

    def inputs(self) -> list[Path]:
        return [Path(one.samples) for one in self.interferers if one.samples]


class NoRadio(RadioTable):
    """For a run of user planes alone."""

    plant: Literal["none"] = "none"


def check_one_each(cells: Cells, routes: Sequence[object], what: str) -> None:
    if len(cells) != len(routes):
        raise UserError(f"[radio] has {len(routes)} {what} for {len(cells)} cells; give one each")


class Limits(CpuSpec):
    """The range of a user plane's CPU limits, and the promise that they should keep.

    The default β is RL-Loop's, and the floor is low enough to matter to a nearly idle slice."""

    low: float = Field(default=50, ge=10)
    beta: float = Field(default=0.1, ge=1e-6, le=0.5)


class _Planes(Config):
    """What most ``[user_plane]`` tables can say.

    Attributes:
        limits: The range of CPU limits, and the promise to keep.
    """

    limits: Limits = Limits()


class TwinPlanes(_Planes, LikeCells):
    """A simulated user plane for each slice, in front of the cell."""

    plant: Literal["twin"] = "twin"


class HostPlanes(_Planes):
    """A real user plane for any of the slices, by name.

    Attributes:
        hosts: Each slice's process, container or pod.
        start: The limit until the first decision, or None for the safe one.
    """

    plant: Literal["host"] = "host"
    hosts: dict[str, Host] = Field(min_length=1)
    start: float | None = Field(default=None, gt=0)


class VideoPlanes(Config):
    """Simulated user planes with no cell, which serve RL-Loop's video users.

    Attributes:
        workload: A table, a JSON file of one, or ``drift``, ``steady``, ``jump`` or ``few``.
        limits: As for other user planes, but by default ``low`` is 500 and ``beta`` 0.01.
        slices: User planes on the host, each with its own load and controller.
        budget: Millicores that their limits may add up to.
    """

    plant: Literal["video"] = "video"
    workload: Workload = Workload()
    limits: CpuSpec = CpuSpec()
    slices: int = 1
    budget: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_workload(cls, table: Any) -> Any:
        """A workload may be a name or a file. Its cost is the nominal one, unless that is given."""
        if not isinstance(table, dict) or "workload" not in table:
            return table
        named, limits = table["workload"], table.get("limits", {})
        workload = (
            find_workload(named) if isinstance(named, str) else Workload.model_validate(named)
        )
        limits = limits.given() if isinstance(limits, CpuSpec) else limits
        limits = {"cost": workload.cost} | limits if isinstance(limits, dict) else limits
        return table | {"workload": workload, "limits": limits}

    def setup(self, seconds: float, spec: CpuSpec) -> Setup:
        host: dict[str, Any] = {key: getattr(self, key) for key in ("workload", "slices", "budget")}
        return Setup(seconds=math.ceil(seconds), spec=spec, **host)


class NoPlanes(_Planes):
    """No user plane is simulated or controlled."""

    plant: Literal["none"] = "none"
