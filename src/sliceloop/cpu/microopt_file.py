"""A fitted MicroOpt model with its promise, as a file."""

from dataclasses import dataclass
from functools import cached_property

from sliceloop.core.errors import UserError
from sliceloop.cpu.microopt import Plan
from sliceloop.cpu.qos_model import QosModel
from sliceloop.files.models import StoredModel

KIND = "cpu/microopt"


@dataclass(frozen=True)
class FittedMicroOpt:
    """A QoS model, and the throughput per user and β that it plans for."""

    model: QosModel
    threshold_mbps: float
    beta: float

    @cached_property
    def plan(self) -> Plan:
        return Plan.solve(self.model, self.threshold_mbps, self.beta)

    @property
    def safe_range(self) -> tuple[float, float]:
        """From what the lightest measured load needs, to the greatest measured limit."""
        return float(self.plan.millicores[0]), float(self.model.most[1])

    @property
    def start(self) -> float:
        """A limit to start from: what the heaviest measured load needs."""
        return float(self.plan.millicores[-1])

    @classmethod
    def from_stored(cls, stored: StoredModel) -> "FittedMicroOpt":
        if stored.kind != KIND:
            raise UserError("not a MicroOpt model; give a file that `sliceloop cpu microopt` wrote")
        return cls(QosModel(**stored.arrays), stored.meta["threshold_mbps"], stored.meta["beta"])

    def to_stored(self) -> StoredModel:
        meta = {"threshold_mbps": self.threshold_mbps, "beta": self.beta}
        return StoredModel(KIND, meta, self.model.arrays())
