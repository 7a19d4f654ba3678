"""The radio loop and the CPU loop, each told what the other knows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sliceloop.core.joint import JointCommand, JointObservation
from sliceloop.core.radio import Observation
from sliceloop.core.slices import SLICES
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.controller import SliceController
from sliceloop.prb.base import Answer, Policy

_TX_BRATE = int(Kpi.TX_BRATE)
_SHORT = 0.98  # a user plane that serves more of its demand than this hides nothing
_LEAST_SERVED = 0.5
_LINGER = 2  # CPU periods; live, a radio period does not end within each one


@dataclass
class Briefing:
    """Each loop's latest news. Live, their threads share it, and a lost update does no harm.

    Attributes:
        empty_for: The CPU periods since each slice last held a UE.
        served: The share of each slice's demand that its user plane passed on.
    """

    empty_for: list[int] = field(default_factory=lambda: [0] * len(SLICES))
    served: list[float] = field(default_factory=lambda: [1.0] * len(SLICES))


@dataclass
class BriefedPolicy:
    """Shows a policy the demand that a starved user plane is keeping from the cell."""

    policy: Policy
    briefing: Briefing

    def decide(self, observation: Observation, now: float) -> Answer:
        slices, served = observation.slices.tolist(), self.briefing.served
        for index in slices:
            self.briefing.empty_for[index] = 0
        if min(served) < 1:
            kpis = observation.kpis.copy()
            kpis[:, _TX_BRATE] /= [served[index] for index in slices]
            observation = replace(observation, kpis=kpis)
        return self.policy.decide(observation, now)


@dataclass
class BriefedCpu:
    """Gives a slice's user plane its class's headroom, while the classifier has a UE there.

    β counts whole seconds, but a call is late after 50 ms. A quota that suffices for the second
    can still run out within one of its 100 ms periods, and headroom prevents that.
    """

    controller: CpuController
    briefing: Briefing
    index: int
    headroom: float

    def decide(self, seen: CpuObservation, now: float) -> CpuCommand:
        short = seen.served < _SHORT * seen.offered
        served = max(seen.served / seen.offered, _LEAST_SERVED) if short else 1.0
        self.briefing.served[self.index] = served
        if seen.slice_class != self.index:
            seen = replace(seen, slice_class=self.index)
        command = self.controller.decide(seen, now)
        self.briefing.empty_for[self.index] += 1
        if self.briefing.empty_for[self.index] <= _LINGER:
            return CpuCommand(command.millicores * self.headroom)
        return command


@dataclass
class JointController:
    """One radio controller, and a CPU controller for each slice."""

    radio: SliceController
    cpu: Sequence[CpuController]

    def decide(self, observation: JointObservation, now: float) -> JointCommand:
        command = self.radio.decide(observation.radio, now)
        if not observation.planes:
            return JointCommand(command, ())
        pairs = zip(self.cpu, observation.planes, strict=True)
        return JointCommand(command, [controller.decide(seen, now) for controller, seen in pairs])
