"""The radio loop and the CPU loops together."""

from collections.abc import Sequence
from dataclasses import dataclass

from sliceloop.core.joint import JointCommand, JointObservation
from sliceloop.core.userplane import CpuController
from sliceloop.loop.controller import SliceController


@dataclass
class JointController:
    """One radio controller, and a CPU controller for each slice."""

    radio: SliceController
    cpu: Sequence[CpuController]

    def decide(self, observation: JointObservation, now: float) -> JointCommand:
        command = self.radio.decide(observation.radio, now)
        pairs = zip(self.cpu, observation.planes, strict=False)
        return JointCommand(command, [controller.decide(obs, now) for controller, obs in pairs])
