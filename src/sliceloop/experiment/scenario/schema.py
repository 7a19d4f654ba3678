"""The one description of a run. ``docs/keys.md`` is written from these docstrings."""

import math
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from sliceloop.core.carrier import Carrier
from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config, Name
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import CLASSES, PAPER_SLICES, SLICES, UNKNOWN, Slice
from sliceloop.core.userplane import CpuSpec
from sliceloop.experiment.scenario.a1 import with_a1
from sliceloop.experiment.scenario.cells import MAX_CELLS, CellPlan
from sliceloop.experiment.scenario.nr import E2, Ocudu
from sliceloop.experiment.scenario.plants import (
    HostPlanes,
    NoPlanes,
    NoRadio,
    TwinPlanes,
    TwinRadio,
    VideoPlanes,
)
from sliceloop.experiment.scenario.scope import Scope
from sliceloop.experiment.scenario.tables import (
    check_numbering,
    has_traffic,
    listed_slices,
    with_paths_from,
)
from sliceloop.system.plugins import Spec, files_of
from sliceloop.traffic.models import APPLICATIONS
from sliceloop.twin.settings import MAX_SECONDS, MAX_UES

Radio = TwinRadio | Scope | Ocudu | E2 | NoRadio
UserPlane = TwinPlanes | VideoPlanes | HostPlanes | NoPlanes
#: A number for each slice in order, or for some of them by name.
_PerSlice = tuple[float, ...] | dict[str, float]


class Controllers(Config):
    """Each is a name with any settings, an object, a class or a function.

    Attributes:
        classifier: Sorts UEs into slices by their traffic.
        policy: Shares the cell's PRBs among the slices.
        cpu: Sets the CPU limit of each slice's user plane.
        joint: Whether a slice's CPU limit gets the headroom that its delay SLA calls for.
        cpu_setting: For each slice, a baseline's one setting, such as ``static``'s millicores.
        cpu_offset: For each slice, millicores added to what the controller asks.
        cpu_learn: On a testbed, whether a PPO controller goes on learning.
        safe_split: On a testbed, the RBGs to fall back to, in place of the cell's configuration.
        stale_s: On a testbed, fall back after this long without KPIs.
    """

    classifier: Spec = "default"
    policy: Spec = "default"
    cpu: Spec = "default"
    joint: bool = True
    cpu_setting: _PerSlice | None = None
    cpu_offset: _PerSlice | None = None
    cpu_learn: bool = False
    safe_split: Split | None = None
    stale_s: float = Field(default=2.0, gt=0)


class Scenario(Config):
    """Cells, slices, traffic, plants, controllers and a seed. Tables may be given as dicts.

    >>> scenario = Scenario(
    ...     seconds=10,
    ...     slices={"robots": {"downlink": {"delay_ms": 15}}, "internet": {}},
    ...     cells=[{"ues": [{"slice": "robots", "traffic": "call", "count": 2}]}],
    ... )
    >>> scenario
    Scenario(10 s, 1 cell, 2 UEs, slices robots, internet, on twin)

    Attributes:
        seconds: The run's length. None runs a testbed until it is stopped.
        seed: Fixes the traffic and the channels.
        tolerance: The share of seconds in which a slice may violate its SLA and still meet it.
        record: How many cells get logs, besides the one that fares worst. All count in the summary.
        slices: By name, or as a list. Naming none, or only slices of TRACTOR+, gives its three.
        a1: Files of O-RAN A1 slice SLA policies, which give slices their SLAs by S-NSSAI.
        cells: Their carriers and their UEs.
        radio: The twin, or real base stations.
        user_plane: By default it is simulated where the twin has the slices of TRACTOR+ and only
            traces or built-in applications, with no SLA or subscribed UE. Otherwise there is none.
        controllers: What decides.
        compare: In place of ``controllers``, named sets that each meet the same traffic.
    """

    seconds: float | None = Field(default=120, gt=0)
    seed: int = Field(default=0, ge=0)
    tolerance: float = Field(default=0.01, ge=0, lt=1)
    record: int = Field(default=10, ge=0)
    slices: tuple[Slice, ...] = PAPER_SLICES
    a1: tuple[Path, ...] = ()
    cells: tuple[CellPlan, ...] = Field(default=(CellPlan(),), min_length=1)
    radio: Radio = Field(default=TwinRadio(), discriminator="plant")
    user_plane: UserPlane = Field(
        default_factory=lambda given: _usual_planes(given), discriminator="plant"
    )
    controllers: Controllers = Controllers()
    compare: dict[Name, Controllers] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | str, plant: str = "twin") -> Self:
        """Read a TOML file. Its paths and ``module:Class`` names start from its own folder.

        Args:
            plant: The radio plant of a file that names none and has no UEs to simulate.
        """
        path = Path(path)
        try:
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            if plant != "twin" and not has_traffic(tables):
                tables.setdefault("radio", {"plant": plant})
            scenario = cls(**with_paths_from(tables, path.resolve().parent))
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from None
        except UnicodeError:
            raise UserError(f"{path}: is not UTF-8; save it as UTF-8") from None
        except (UserError, tomllib.TOMLDecodeError) as error:
            raise UserError(f"{path}: {error}") from None
        scenario._file = path.resolve()
        return scenario

    _file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_tables(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        tables = dict(values)
        planes = tables.get("user_plane")
        if isinstance(planes, VideoPlanes) or (
            isinstance(planes, dict) and planes.get("plant") == "video"
        ):
            tables = {"radio": {"plant": "none"}, "slices": {"all": {}}, "cells": [{}]} | tables
        for key in ("radio", "user_plane"):
            if isinstance(tables.get(key), str):
                raise ValueError(f'{key} is a table; write [{key}] and then, say, plant = "twin"')
            if isinstance(tables.get(key), dict):
                tables[key] = {"plant": "twin", **tables[key]}
        if isinstance(tables.get("slices"), Mapping):
            check_numbering(list(tables["slices"]), dict(tables.get("radio", {})))
            tables["slices"] = listed_slices(tables["slices"])
        return tables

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
        if isinstance(self.user_plane, VideoPlanes):
            return self._check_video(self.user_plane)
        if self.simulated and (self.seconds or math.inf) > MAX_SECONDS:
            raise ValueError(f"a simulation needs seconds, up to {MAX_SECONDS:,}")
        for plan in self.cells:
            cell = self.shape(plan)
            for name in filter(None, (ue.slice for ue in plan.ues)):
                cell.index(name)
            if self.simulated and not 1 <= plan.ue_count <= MAX_UES:
                raise ValueError(
                    f"{plan.name} needs 1 to {MAX_UES} UEs, from users or [[cells.ues]]; "
                    f"it has {plan.ue_count}"
                )
        for chosen in self.arms.values():
            self.per_slice(chosen.cpu_setting), self.per_slice(chosen.cpu_offset)
        return self

    def _check_video(self, planes: VideoPlanes) -> Self:
        cells = [plan for _, plan in self.each_cell()]
        if self.radio.plant != "none" or len(self.slices) + len(cells) > 2 or cells[0].ue_count:
            raise ValueError("video users reach no cell; leave out radio, cells and slices")
        if any(chosen.cpu_offset or chosen.policy != "default" for chosen in self.arms.values()):
            raise ValueError('video takes no policy or cpu_offset; write as cpu = "load,offset=70"')
        if self.seconds is None:
            raise ValueError("a simulation needs seconds")
        planes.setup(self.seconds, self.cpu_spec(0))
        return self

    def changed(self, **values: Any) -> Self:
        """A checked copy with some values replaced, which may be any of ``Controllers`` too.

        Those go to every set in ``compare``, except that a new policy takes the sets' place.
        """
        if self.video and "policy" in values:  # With no cell, the policy is the CPU's.
            values["cpu"] = values.pop("policy")
        if chosen := {key: values.pop(key) for key in Controllers.model_fields if key in values}:
            arms = {name: one.changed(**chosen) for name, one in self.compare.items()}
            if "policy" in chosen or not values.get("compare", arms):
                values = {"controllers": self.controllers.changed(**chosen), "compare": {}} | values
            else:
                values = {"compare": arms} | values
        copy = super().changed(**values)
        copy._file = self._file
        return copy

    def on(self, radio: Radio, user_plane: UserPlane | None = None) -> Self:
        """The same cells, slices and controllers on other plants. On SCOPE the cells are LTE."""
        same = self if self.simulated else self.written_out()
        lte = {"cells": [plan.as_lte() for plan in same.cells]} if isinstance(radio, Scope) else {}
        return same.changed(radio=radio, user_plane=user_plane or NoPlanes(), **lte)

    @property
    def simulated(self) -> bool:
        return self.radio.plant == "twin" or self.video

    @property
    def video(self) -> bool:
        """Whether it is of simulated user planes alone."""
        return self.user_plane.plant == "video"

    @property
    def arms(self) -> dict[str, Controllers]:
        """Each set of controllers by its name, which is empty if there is only one."""
        return self.compare or {"": self.controllers}

    @property
    def classifier(self) -> Spec:
        """The classifier in use. The default has nothing to do unless a slice takes its classes."""
        idle = set(self.shape().slice_of_class[: len(CLASSES)]) == {UNKNOWN}
        named = self.controllers.classifier
        return "none" if idle and named == "default" else named

    def each_cell(self) -> Iterator[tuple[str, CellPlan]]:
        for plan in self.cells:
            for copy in range(plan.copies):
                yield (f"{plan.name}-{copy + 1}" if plan.copies > 1 else plan.name), plan

    def shape(self, plan: CellPlan | None = None) -> Cell:
        """A cell, by default the first. What the scenario leaves out, its radio plant gives."""
        given = (plan or self.cells[0]).given()
        carrier = {key: given[key] for key in Carrier.model_fields if key in given}
        slices = {"slices": self.slices} if "slices" in self.model_fields_set else {}
        values: dict[str, Any] = self.radio.defaults() | carrier | slices
        cell = self.radio.complete(Cell(**values))
        return cell.changed(slices=with_a1(cell.slices, self.a1)) if self.a1 else cell

    def per_slice(self, values: _PerSlice | None) -> list[float | None]:
        """A controller's numbers in the order of the slices, with None for any left out."""
        names = self.shape().names
        if isinstance(values, tuple):
            if len(values) != len(names):
                raise UserError(f"{list(values)} needs a number for each of {', '.join(names)}")
            return list(values)
        for name in (values or {}).keys() - names:
            raise unknown("slice", name, names)
        return [(values or {}).get(name) for name in names]

    def cpu_spec(self, index: int) -> CpuSpec:
        """The limits and the target of one slice's user plane."""
        one, limits = self.shape().slices[index], self.user_plane.limits
        if self.controllers.joint and one.cpu_wait_ms and not limits.wait_ms:
            limits = limits.changed(wait_ms=one.cpu_wait_ms)
        return limits if one.beta is None else limits.changed(beta=one.beta)

    def inputs(self) -> list[Path]:
        """Every file that a run of it reads, the user's own code included."""
        from sliceloop.cpu.load import model_files

        files = [*filter(None, [self._file]), *self.a1, *self.radio.inputs()]
        for chosen in self.arms.values():
            files += [*files_of(chosen.policy), *files_of(chosen.classifier)]
            files += model_files([chosen.cpu])
        if isinstance(self.user_plane, VideoPlanes):
            files += filter(None, [self.user_plane.workload.load])
        if isinstance(self.radio, TwinRadio):
            from sliceloop.experiment.scenario.build import traffic_files

            files += traffic_files(self.cells, self.radio.channel)
        return list(dict.fromkeys(files))

    def record_of(self) -> dict[str, Any]:
        """It as a run folder stores it."""
        return self.written_out().model_dump(mode="json")

    def written_out(self) -> Self:
        """A copy that states the carriers and slices which its radio plant gave."""
        cells = [plan.changed(**_carrier_of(self.shape(plan))) for plan in self.cells]
        return self.changed(cells=cells, slices=self.shape().slices, a1=())

    def __repr__(self) -> str:
        if self.video:
            return f"Scenario({self.seconds:g} s of video on simulated user planes)"
        cells = sum(plan.copies for plan in self.cells)
        parts = [
            f"{self.seconds:g} s" if self.seconds else "until stopped",
            f"{cells} cell{'s' * (cells != 1)}",
            f"{sum(plan.copies * plan.ue_count for plan in self.cells)} UEs",
            f"slices {', '.join(self.shape().names)}",
            f"on {self.radio.plant}",
        ]
        return f"Scenario({', '.join(parts)})"

    __str__ = __repr__


read_scenario = Scenario.read


def as_scenario(scenario: Scenario | Path | str) -> Scenario:
    """A scenario, or the one in a file."""
    if not isinstance(scenario, Scenario | Path | str):
        raise UserError("give a Scenario or its file; Scenario(**tables) makes one from a dict")
    return scenario if isinstance(scenario, Scenario) else Scenario.read(scenario)


def _carrier_of(cell: Cell) -> dict[str, Any]:
    return {key: getattr(cell, key) for key in Carrier.model_fields}


def _usual_planes(given: Mapping[str, Any]) -> UserPlane:
    """The planes' like cells are sized for the papers' traffic, and would throttle any other."""
    slices = given.get("slices", ())
    ues = [ue for plan in given.get("cells", ()) for ue in plan.ues]
    phases = (phase for ue in ues for phase in ue.traffic)
    papers = (
        tuple(one.name for one in slices) == SLICES
        and not (given.get("a1") or any(one.has_sla for one in slices) or any(u.slice for u in ues))
        and all(phase.file or phase.play in APPLICATIONS for phase in phases)
    )
    return TwinPlanes() if papers and isinstance(given.get("radio"), TwinRadio) else NoPlanes()
