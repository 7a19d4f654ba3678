"""The radio loop and the CPU loops together."""

from collections.abc import Sequence
from dataclasses import dataclass

from sliceloop.core.joint import JointCommand, JointObservation
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import UNKNOWN
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation
from sliceloop.loop.controller import SliceController

_LINGER = 2  # CPU periods; live, a radio period does not end within each one


class Occupancy:
    """A watcher of the radio loop that tells the CPU loops which slices hold UEs.

    Live, their threads share it, and a lost update does no harm.

    Attributes:
        empty_for: The CPU periods since each slice last held a UE.
    """

    def __init__(self, slices: int) -> None:
        self.empty_for = [0] * slices

    def __call__(self, observation: Observation, command: Command) -> None:
        held = set(observation.slices.tolist())
        if UNKNOWN in held and command.classes is not None:
            slice_of = (*observation.cell.slice_of_class, UNKNOWN)
            held.update(slice_of[label] for label in command.classes[observation.slices == UNKNOWN])
        for index in held - {UNKNOWN}:
            self.empty_for[index] = 0


@dataclass
class WithHeadroom:
    """Multiplies a slice's CPU limit while the slice has a UE.

    β counts whole seconds, but a call is late after 50 ms. A quota that suffices for the second
    can still run out within one of its 100 ms periods, and headroom prevents that.
    """

    controller: CpuController
    occupancy: Occupancy
    index: int
    headroom: float

    def decide(self, observation: CpuObservation, now: float) -> CpuCommand:
        command = self.controller.decide(observation, now)
        self.occupancy.empty_for[self.index] += 1
        if self.occupancy.empty_for[self.index] <= _LINGER:
            return CpuCommand(command.millicores * self.headroom)
        return command


@dataclass
class JointController:
    """One radio controller, and a CPU controller for each slice."""

    radio: SliceController
    cpu: Sequence[CpuController]
    occupancy: Occupancy

    def decide(self, observation: JointObservation, now: float) -> JointCommand:
        command = self.radio.decide(observation.radio, now)
        if self.cpu:
            self.occupancy(observation.radio, command)
        pairs = zip(self.cpu, observation.planes, strict=False)
        return JointCommand(command, [controller.decide(obs, now) for controller, obs in pairs])
