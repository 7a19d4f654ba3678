"""What the default policy is asked to achieve."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError

#: The delay past which the default policy's training counted a packet as late.
TRAINED_BUDGET_MS = 50

#: In UE scores, the cost of a dropped mMTC packet, a late URLLC one and a dropped eMBB one.
PACKET_PRICES = (0.25, 0.03, 0.01)

_EXAMPLE = "write as in delay_budget_ms=30,weights=1:2:1"


class Goals(Config):
    """The default policy's settings.

    Attributes:
        delay_budget_ms: How long a packet may queue in a slice that has a deadline or carries
            URLLC. By default it is the slice's own deadline.
        weights: How much each slice's losses count where slices are hard. By default all alike.
    """

    delay_budget_ms: float | None = Field(default=None, ge=1, le=10_000)
    weights: tuple[Annotated[float, Field(ge=0, le=1000)], ...] | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Goals":
        """From the settings in ``default,delay_budget_ms=30,weights=1:2:1``."""
        values = dict(settings)
        if "weights" in values:
            values["weights"] = str(values["weights"]).split(":")
        try:
            return cls(**values)
        except UserError as error:
            raise UserError(f"{error}; {_EXAMPLE}") from None

    def weights_on(self, cell: Cell) -> tuple[float, ...]:
        """A weight for each of the cell's slices."""
        if self.weights and len(self.weights) != len(cell.slices):
            raise UserError(f"give a weight for each of {', '.join(cell.names)}; {_EXAMPLE}")
        return self.weights or (1.0,) * len(cell.slices)

    def name(self, policy: str = "default") -> str:
        """The name under which ``load_policy`` gives ``policy`` these goals."""
        if self.delay_budget_ms:
            policy += f",delay_budget_ms={self.delay_budget_ms:g}"
        if self.weights:
            policy += ",weights=" + ":".join(f"{weight:g}" for weight in self.weights)
        return policy
