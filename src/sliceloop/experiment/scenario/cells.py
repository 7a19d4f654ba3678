"""A scenario's cells and their UEs. ``docs/keys.md`` is written from these docstrings."""

import math
from collections.abc import Sized
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from sliceloop.core.carrier import LTE_PRBS, Carrier
from sliceloop.core.config import Config, Name
from sliceloop.core.slices import SLICES
from sliceloop.traffic.play import Phase

MAX_CELLS = 10_000

_Count = Annotated[int, Field(ge=0)]


def _as_phases(traffic: Any) -> Any:
    listed = traffic if isinstance(traffic, list | tuple) else [traffic]
    return [{"play": str(one)} if isinstance(one, str | Path) else one for one in listed]


def _three(users: Any) -> Any:
    if isinstance(users, Sized) and len(users) != len(SLICES):
        raise ValueError("count mMTC, URLLC and eMBB UEs, as in [1, 3, 4]")
    return users


class UePlan(Config):
    """``count`` like UEs, each with its own draws of traffic and channel.

    Attributes:
        traffic: What each plays: one name or file, or a list of phases timed from its joining.
        slice: The slice that they subscribe to, and never leave. Without it they belong in the
            slice of their traffic's class, and the classifier places them.
        count: How many there are.
        join_s: When they attach.
        leave_s: When they detach, if before the end.
        channel: In place of the one in ``radio``.
        queue_packets: The limit of their queues, in place of the cell's.
    """

    traffic: Annotated[tuple[Phase, ...], BeforeValidator(_as_phases), Field(min_length=1)]
    slice: str | None = Field(default=None, min_length=1)
    count: int = Field(default=1, ge=1)
    join_s: float = Field(default=0, ge=0)
    leave_s: float | None = None
    channel: Annotated[str | None, BeforeValidator(lambda name: name and str(name))] = None
    queue_packets: int | None = Field(default=None, ge=1, le=16_384)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if any(a.start_s >= b.start_s for a, b in pairwise(self.traffic)):
            raise ValueError(
                "each part of a UE's traffic needs a later start_s than the one before; "
                "for traffic on both links at once, give each link a UE"
            )
        if (math.inf if self.leave_s is None else self.leave_s) <= self.join_s:
            raise ValueError("leave_s must be after join_s")
        return self


class CellPlan(Carrier):
    """``copies`` cells of one carrier, each with its own draws of traffic and channel.

    Attributes:
        name: Names its folder in a run.
        copies: How many such cells there are.
        users: mMTC, URLLC and eMBB UEs, whose traffic is drawn from ``traces`` or is built in.
        traces: A folder of traces or captures.
        days: Draw only the traces of these recording days, or of these groups of a manifest.
        ues: UEs whose traffic and slice you state.
    """

    name: Name = "cell"
    copies: int = Field(default=1, ge=1, le=MAX_CELLS)
    users: Annotated[tuple[_Count, _Count, _Count], BeforeValidator(_three)] = (0, 0, 0)
    traces: Path | None = None
    days: tuple[str, ...] = ()
    ues: tuple[UePlan, ...] = ()

    @property
    def ue_count(self) -> int:
        return sum(self.users) + sum(ue.count for ue in self.ues)

    def as_lte(self) -> Self:
        """In place of an NR carrier, the usual LTE one, or that with as many PRBs."""
        if self.radio == "lte":
            return self
        dropped = (
            Carrier.model_fields.keys() - {"prbs"}
            if self.prbs in LTE_PRBS
            else Carrier.model_fields
        )
        return type(self)(
            **{key: value for key, value in self.given().items() if key not in dropped}
        )
