"""What a scenario file may hold. ``docs/scenarios.md`` explains each table."""

import math
import sys
import tomllib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES, SLICES, Scheduler
from sliceloop.experiment.scenario.plants import (
    RadioPlant,
    SliceName,
    TwinPlanes,
    TwinRadio,
    UserPlanePlant,
)
from sliceloop.files.output import files_among
from sliceloop.twin.config import MAX_SECONDS, MAX_UES

MAX_CELLS = 10_000

#: Names become folders.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]{0,63}$")]
Count = Annotated[int, Field(ge=0)]
PerSlice = tuple[float, float, float]

_URLLC_HEADROOM = 1.75
_FILE_KEYS = {"traces", "play", "traffic", "channel", "policy", "classifier", "cpu", "files"}
_FILE_KEYS |= {"kubeconfig", "capture", "samples"}


class Phase(Config):
    """From ``start_s`` after it joins, a UE plays a built-in application or a trace file."""

    play: str
    start_s: float = Field(default=0, ge=0)
    true_class: Literal["mmtc", "urllc", "embb", "ctrl"] | None = None


def _as_phases(traffic: Any) -> Any:
    return [{"play": traffic}] if isinstance(traffic, str) else traffic


class UePlan(Config):
    traffic: Annotated[tuple[Phase, ...], BeforeValidator(_as_phases), Field(min_length=1)]
    count: int = Field(default=1, ge=1)
    join_s: float = Field(default=0, ge=0)
    leave_s: float | None = None
    channel: str | None = None

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if any(a.start_s >= b.start_s for a, b in pairwise(self.traffic)):
            raise ValueError(
                "each part of a UE's traffic needs a later start_s than the one before"
            )
        if (math.inf if self.leave_s is None else self.leave_s) <= self.join_s:
            raise ValueError("leave_s must be after join_s")
        return self


class CellPlan(Config):
    """``copies`` cells of one shape, each with its own draws of traffic and channel."""

    name: Name = "cell"
    copies: int = Field(default=1, ge=1, le=MAX_CELLS)
    prbs: int = 50
    radio: Literal["lte", "nr15", "nr30"] = "lte"
    sharing: bool = False
    period_ms: int = 250
    users: tuple[Count, Count, Count] = (0, 0, 0)
    traces: Path | None = None
    ues: tuple[UePlan, ...] = ()

    @property
    def ue_count(self) -> int:
        return sum(self.users) + sum(ue.count for ue in self.ues)


class SlicePlan(Config):
    """One slice's departures from the defaults.

    Attributes:
        beta: Its user plane's target, in place of the one in ``user_plane.limits``.
        headroom: In a joint loop, multiplies the CPU limit while the slice has UEs.
    """

    scheduler: Scheduler | None = None
    beta: float | None = Field(default=None, gt=0, le=0.5)
    headroom: float | None = Field(default=None, ge=1, le=10)


class Controllers(Config):
    """Names are those of the command line.

    Attributes:
        joint: Whether the two loops inform each other.
        cpu_setting: For each slice, a baseline's one setting, such as ``static``'s millicores.
        cpu_offset: For each slice, millicores added to what the controller asks.
    """

    classifier: str = "default"
    policy: str = "default"
    cpu: str = "default"
    joint: bool = True
    cpu_setting: PerSlice | None = None
    cpu_offset: PerSlice = (0, 0, 0)


class Scenario(Config):
    """A whole scenario.

    Attributes:
        record: How many cells get logs. All of them count in the summary.
        compare: In place of ``controllers``, named sets that each meet the same traffic.
    """

    seconds: float = Field(default=120, gt=0, le=MAX_SECONDS)
    seed: int = Field(default=0, ge=0)
    record: int = Field(default=10, ge=0)
    cells: tuple[CellPlan, ...] = Field(default=(CellPlan(),), min_length=1)
    slices: dict[SliceName, SlicePlan] = Field(default_factory=dict)
    radio: RadioPlant = TwinRadio()
    user_plane: UserPlanePlant = TwinPlanes()
    controllers: Controllers = Controllers()
    compare: dict[Name, Controllers] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(plan.copies for plan in self.cells) > MAX_CELLS:
            raise ValueError(f"a scenario takes at most {MAX_CELLS} cells")
        names = [name.lower() for name, _ in self.each_cell()]
        if len(set(names)) < len(names):
            raise ValueError("two cells have the same name; give each its own")
        if self.compare and self.controllers != Controllers():
            raise ValueError("[compare.NAME] tables replace [controllers]; keep one kind")
        if self.user_plane.plant == ("host" if self.simulated else "twin"):
            raise ValueError(
                "only real traffic loads a real user plane, and only simulated traffic a "
                'simulated one; change both plants, or set user_plane.plant = "none"'
            )
        if self.compare and not self.simulated:
            raise ValueError(
                "only the twin can repeat its traffic; use [controllers], not [compare]"
            )
        for plan in self.cells:
            self.shape(plan)
            if self.simulated and not 1 <= plan.ue_count <= MAX_UES:
                raise ValueError(
                    f"{plan.name} needs 1 to {MAX_UES} UEs, from users or [[cells.ues]]"
                )
        return self

    @property
    def simulated(self) -> bool:
        return self.radio.plant == "twin"

    def each_cell(self) -> Iterator[tuple[str, CellPlan]]:
        for plan in self.cells:
            for copy in range(plan.copies):
                yield (f"{plan.name}-{copy + 1}" if plan.copies > 1 else plan.name), plan

    def shape(self, plan: CellPlan) -> Cell:
        own = (self._slice(index).scheduler for index in range(len(SLICES)))
        slices = [
            s.changed(scheduler=o or s.scheduler) for o, s in zip(own, PAPER_SLICES, strict=True)
        ]
        carrier = plan.model_dump(include={"prbs", "radio", "sharing", "period_ms"})
        return Cell(slices=tuple(slices), **carrier)

    def beta(self, index: int) -> float:
        return self._slice(index).beta or self.user_plane.limits.beta

    def headroom(self, index: int) -> float:
        return self._slice(index).headroom or (_URLLC_HEADROOM if SLICES[index] == "urllc" else 1)

    def _slice(self, index: int) -> SlicePlan:
        return next((p for name, p in self.slices.items() if name == SLICES[index]), SlicePlan())


def read_scenario(path: Path) -> Scenario:
    """Read and check a file. Its paths and ``module:Class`` names start from its own folder."""
    folder = path.resolve().parent
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        scenario = Scenario(**_anchored(tables, folder))
    except (UserError, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UserError(f"{path}: {error}") from None
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return scenario


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    if key in _FILE_KEYS and isinstance(value, str):
        place = folder / Path(value).expanduser()
        # A folder named like a built-in, such as a run called `default`, must not stand in for it.
        if files_among([place]) or key in ("traces", "files", "capture"):
            return str(place)
    return value
