"""The one loop that simulation, log replay and live runs share."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from sliceloop.core.errors import UserError


class Timed(Protocol):
    @property
    def time(self) -> float: ...


_Observation = TypeVar("_Observation", bound=Timed)
_Command = TypeVar("_Command")
_Gives_co = TypeVar("_Gives_co", covariant=True)
_Takes_contra = TypeVar("_Takes_contra", contravariant=True)


class Controller(Protocol[_Takes_contra, _Gives_co]):
    """Pure: it may remember, but opens no socket or file and reads no clock."""

    def decide(self, observation: _Takes_contra, now: float, /) -> _Gives_co: ...


class Plant(Protocol[_Gives_co, _Takes_contra]):
    """A twin, base station or user plane. One that holds resources is a context manager."""

    def observe(self) -> _Gives_co | None:
        """Wait for the next period and report it, or return None when the run is over."""

    def apply(self, command: _Takes_contra, /) -> None:
        """Ask for a change. Later observations say whether it happened."""


def run_loop(
    plant: Plant[_Observation, _Command],
    controller: Controller[_Observation, _Command],
    *watchers: Callable[[_Observation, _Command], object],
) -> None:
    """Run until the plant ends. Watchers come last, so recording never delays a command."""
    while (observation := plant.observe()) is not None:
        command = controller.decide(observation, observation.time)
        plant.apply(command)
        for watcher in watchers:
            watcher(observation, command)


class Pace:
    """A watcher that lets ``speed`` simulated seconds pass in each real one."""

    def __init__(self, speed: float) -> None:
        if not speed > 0:
            raise UserError(f"cannot run at speed {speed:g}; give a multiple of real time above 0")
        self._speed, self._began = speed, time.monotonic()

    def __call__(self, observation: Timed, command: object) -> None:
        time.sleep(max(self._began + observation.time / self._speed - time.monotonic(), 0))
