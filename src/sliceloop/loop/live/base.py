"""What the live runtime is told, and what it needs of a base station."""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from pydantic import Field

from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.system.plugins import is_plugin


class LiveConfig(Config):
    """A live run, whatever the base station.

    Attributes:
        policy: ``none`` only classifies.
        control: Whether to send commands. Without it they are only recorded.
        seconds: When to stop; by default, at a signal.
        safe_split: What to fall back to; by default, the cell's starting split.
        stale_s: KPIs are stale after this long a silence, or four periods if that is longer.
        metrics: ``HOST:PORT`` on which to serve Prometheus metrics.
    """

    policy: str = "default"
    classifier: str = "default"
    control: bool = False
    seconds: float | None = Field(default=None, gt=0)
    seed: int = Field(default=0, ge=0)
    safe_split: Split | None = None
    stale_s: float = Field(default=2.0, gt=0)
    metrics: str | None = None

    @property
    def has_plugin(self) -> bool:
        return is_plugin(self.policy) or is_plugin(self.classifier)

    def patience_s(self, period_s: float) -> float:
        return max(self.stale_s, 4 * period_s)


class LivePlant(Protocol):
    """One cell of a base station. Leaving its ``with`` block undoes what commands changed.

    Only ``stop`` and ``counts`` are used from a second thread. An observation whose time is
    not after the one before holds rows that came late: they are recorded, and not decided on.

    Attributes:
        name: Names its folder and labels its metrics.
        counts: Events worth reporting, such as dropped rows and refusals. No key names a UE.
    """

    name: str
    counts: Counter[str]

    @property
    def cell(self) -> Cell: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def __enter__(self) -> object: ...

    def __exit__(self, *_: object) -> None: ...

    def wait(self, seconds: float, /) -> bool:
        """Serve the link until ``observe`` would not block, or give up after about ``seconds``."""

    def observe(self) -> Observation | None: ...

    def apply(self, command: Command, /) -> None: ...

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
