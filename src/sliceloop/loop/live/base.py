"""What the live runtime is told, and what it needs of a base station and a user plane."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from pydantic import Field, field_validator

from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation, CpuSpec, CpuWatcher
from sliceloop.loop.folder import Run
from sliceloop.system.plugins import Spec, is_plugin, runs_own_code, split_settings

#: The fields of a ``Slice`` that may change during a run.
PROMISED = ("downlink", "uplink", "priority")

#: Baselines that are configurations of a base station, and what to do in their place.
_NOT_LIVE = {
    "priority": "no command sets a slice's priority; set it in the base station's configuration",
    "static": "it is searched for on the twin; put the shares and priorities that `sliceloop "
    "compare` found in the base station's configuration",
}


class LiveConfig(Config):
    """A live run, whatever the base station.

    Attributes:
        policy: ``none`` only classifies.
        control: Whether to send commands. Without it they are only recorded.
        seconds: When to stop; by default, at a signal.
        safe_split: What to fall back to; by default, the cell's own configuration.
        stale_s: KPIs are stale after this long a silence, or four periods if that is longer.
        metrics: ``HOST:PORT`` on which to serve Prometheus metrics.
    """

    policy: Spec = "default"
    classifier: Spec = "default"
    control: bool = False
    seconds: float | None = Field(default=None, gt=0)
    seed: int = Field(default=0, ge=0)
    safe_split: Split | None = None
    stale_s: float = Field(default=2.0, gt=0)
    metrics: str | None = None

    @field_validator("policy")
    @classmethod
    def _can_be_commanded(cls, policy: Spec) -> Spec:
        if not is_plugin(policy) and (name := split_settings(policy)[0]) in _NOT_LIVE:
            raise ValueError(
                f"{name} cannot run live, as {_NOT_LIVE[name]}, and use the policy configured"
            )
        return policy

    @property
    def has_plugin(self) -> bool:
        return runs_own_code(self.policy) or is_plugin(self.classifier)

    def patience_s(self, period_s: float) -> float:
        return max(self.stale_s, 4 * period_s)


@dataclass
class Promises:
    """What a run is held to. The run's own thread may replace any field at any time.

    Attributes:
        edits: By a slice's name, the values of ``PROMISED`` that replace those it started with.
        changes: A record of each edit.
        refusal: Why the files' latest edit was not taken, if it was not.
    """

    tolerance: float = 0.01
    edits: dict[str, dict[str, Any]] = field(default_factory=dict)
    changes: list[dict[str, Any]] = field(default_factory=list)
    refusal: str = ""


def edited(cell: Cell, edits: dict[str, dict[str, Any]]) -> Cell:
    return cell.changed(slices=[one.changed(**edits.get(one.name, {})) for one in cell.slices])


class Steered(Protocol):
    """What a cell's loop needs of its plant.

    An observation whose time is not after the one before holds rows that came late: they are
    recorded, and not decided on.
    """

    @property
    def cell(self) -> Cell: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def wait(self, seconds: float, /) -> bool:
        """Serve the link until ``observe`` would not block, or give up after about ``seconds``."""

    def observe(self) -> Observation | None: ...

    def apply(self, command: Command, /) -> None: ...


class LivePlant(Steered, Protocol):
    """One cell of a base station. Leaving its ``with`` block undoes what commands changed.

    Only ``stop`` and ``counts`` are used from a second thread.

    Attributes:
        name: Names its folder and labels its metrics.
        cell: Its loop replaces it when SLAs change, and later observations carry the new one.
        counts: Events worth reporting, such as dropped rows and refusals. No key names a UE.
    """

    name: str
    cell: Cell
    counts: Counter[str]

    def __enter__(self) -> object: ...

    def __exit__(self, *_: object) -> None: ...

    def stop(self) -> None:
        """Make ``observe`` hand over what has arrived, and then return None."""


@runtime_checkable
class Pollable(Protocol):
    """A plant that says when ``wait(0)`` is worth calling, so one thread can serve many."""

    @property
    def descriptor(self) -> int | None:
        """Readable when there is input. None if there is no such file."""

    @property
    def wake_at(self) -> float:
        """When it has work to do even without input, on the monotonic clock."""


@runtime_checkable
class PlantSource(Protocol):
    """An endpoint that base stations connect to. It is left after all of its plants."""

    def __enter__(self) -> object: ...

    def __exit__(self, *_: object) -> None: ...

    def plants(self) -> Iterator[LivePlant]:
        """Yield each new plant, waiting for the next, until stopped."""

    def stop(self) -> None: ...


class CpuPlant(Protocol):
    """A real user plane. Leaving its ``with`` block gives it back its own limit."""

    name: str

    @property
    def spec(self) -> CpuSpec:
        """Its range of limits, which entering it may change."""

    @property
    def counts(self) -> Counter[str]: ...

    @property
    def state(self) -> str:
        """One of ``PLANE_STATES``."""

    @property
    def stop(self) -> Callable[[], None]: ...

    def __enter__(self) -> object: ...

    def __exit__(self, kind: object, error: object, trace: object, /) -> None: ...

    def observe(self) -> CpuObservation | None: ...

    def apply(self, command: CpuCommand, /) -> None: ...


@dataclass(frozen=True)
class UserPlane:
    """One CPU loop of a live run.

    Attributes:
        name: Its slice's name, or nothing for a user plane that is the whole run.
        make: Builds the loop's controller from ``controller`` and the plant's range.
        save: Writes what the controller has learnt into the run, once the loop has ended.
    """

    name: str
    plant: CpuPlant
    period_s: float
    controller: Spec
    make: Callable[[Spec, CpuSpec], CpuController]
    watchers: Sequence[CpuWatcher] = ()
    save: Callable[[Run], None] = lambda _: None
