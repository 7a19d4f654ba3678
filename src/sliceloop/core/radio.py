"""What a cell and its controller say to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell, Shares, Split

#: ``applied`` was read back; ``acknowledged`` was only accepted; ``unconfirmed`` was only sent.
Status = Literal["applied", "acknowledged", "unconfirmed"]


@dataclass(frozen=True, slots=True, repr=False)
class Observation:
    """One period of one cell. Row ``i`` of every array is the same UE.

    It is read-only, arrays included, so that no controller can change what is recorded or scored.

    Attributes:
        time: Seconds at the period's end, on the plant's own rising clock.
        cell: Its carrier, and its slices with their SLAs.
        ues: A stable id per UE: the IMSI where the plant reports one.
        kpis: Shape (UEs, 31), with a column for each ``Kpi``. NaN is missing.
        slices: The index in ``cell.slices`` of the slice that each UE is in, or -1 if unknown.
        split: The RBGs per slice now in force, or None if they are unknown or make no split.
        status: Whether ``split`` and ``shares`` were read back (``applied``), only
            ``acknowledged``, or are ``unconfirmed``.
        labels: Each UE's true class in ``cell.classes``, if known. For scoring, not deciding.
        service: Shape (UEs, 7): the downlink's packets offered, dropped, late and delivered, the
            bytes delivered, and the sum and the maximum of the delays in ms. A base station has NaN
            for what it does not report, or None.
        pending: Commands sent but not yet seen in effect, in words.
        shares: Each slice's least and greatest share now in force, where the plant has such.
        homes: The slice that each UE belongs in, where the plant knows it. Service counts there.
        counters: By name, what else a base station measures of each UE: ``dl_offered_bytes``,
            ``dl_delay_ms`` (a mean) and ``dl_drop_ratio`` (packets dropped for each one queued).
    """

    time: float
    cell: Cell
    ues: Ints
    kpis: Floats
    slices: Ints
    split: Split | None
    status: Status = "applied"
    labels: Ints | None = None
    service: Floats | None = None
    pending: tuple[str, ...] = ()
    shares: Shares | None = None
    homes: Ints | None = None
    counters: Mapping[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        known = self.labels, self.service, self.homes, *self.counters.values()
        for array in (self.ues, self.kpis, self.slices, *known):
            if array is not None:
                array.setflags(write=False)

    def __repr__(self) -> str:
        return f"Observation(time={self.time:g}, {len(self.ues)} UEs, split={self.split})"


class Service(IntEnum):
    """Columns of ``Observation.service``: downlink counts over one period."""

    OFFERED = 0
    DROPPED = 1
    LATE = 2
    DELIVERED = 3
    DELIVERED_BYTES = 4
    DELAY_SUM_MS = 5
    DELAY_MAX_MS = 6


@dataclass(slots=True)
class Command:
    """What a controller wants after one observation.

    Attributes:
        split: RBGs per slice, or None to leave them.
        moves: The wanted slice of each UE that is not in it yet, by id.
        classes: Each UE's index in ``cell.classes``, or ``UNKNOWN``. Plants that cannot move UEs
            use it for per-UE bounds, or only record it.
        confidence: The probability of each of ``classes``.
        shares: In place of ``split``, a least and a greatest share for each slice.
    """

    split: Split | None = None
    moves: Mapping[int, int] = field(default_factory=dict)
    classes: Ints | None = None
    confidence: Floats | None = None
    shares: Shares | None = None

    def as_split(self, cell: Cell) -> Split | None:
        """What it asks of a base station that takes RBG masks."""
        return self.split if self.shares is None else cell.split_of(self.shares)

    def as_shares(self, cell: Cell) -> Shares | None:
        """What it asks of a base station that takes ratios."""
        return self.shares if self.split is None else cell.shares_of(self.split)


#: Sees each period and its command, after the command has gone.
Watcher = Callable[[Observation, Command], object]


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a plant reports and what it obeys.

    Attributes:
        kpis: Names from ``sliceloop.kpi.schema.NAMES``. The rest are always NaN.
        split: Whether it takes a PRB share per slice.
        moves: Whether it can move a UE to another slice.
        ue_bounds: Whether it takes a PRB bound per UE.
    """

    kpis: frozenset[str]
    split: bool
    moves: bool
    ue_bounds: bool = False
