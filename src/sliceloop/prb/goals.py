"""What the default policy is asked to achieve."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError

#: The delay past which the default policy's training counted a packet as late.
TRAINED_BUDGET_MS = 50

#: In UE scores, the cost of a dropped mMTC packet, a late URLLC one and a dropped eMBB one.
PACKET_PRICES = (0.25, 0.03, 0.01)

_Weight = Annotated[float, Field(ge=0, le=1000)]


class Goals(Config):
    """The default policy's settings.

    Attributes:
        delay_budget_ms: How long a URLLC packet may queue.
        weights: How much the mMTC, URLLC and eMBB slices' losses count.
    """

    delay_budget_ms: float = Field(default=TRAINED_BUDGET_MS, ge=1, le=10_000)
    weights: tuple[_Weight, _Weight, _Weight] = (1.0, 1.0, 1.0)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Goals":
        """From the settings in ``default,delay_budget_ms=30,weights=1:2:1``."""
        values = dict(settings)
        if "weights" in values:
            values["weights"] = str(values["weights"]).split(":")
        try:
            return cls(**values)
        except UserError as error:
            raise UserError(f"{error}; write as in delay_budget_ms=30,weights=1:2:1") from None

    def name(self, policy: str = "default") -> str:
        """The name under which ``load_policy`` gives ``policy`` these goals."""
        weights = ":".join(f"{weight:g}" for weight in self.weights)
        return f"{policy},delay_budget_ms={self.delay_budget_ms:g},weights={weights}"
