"""Slices as 5G base stations name them, and shares as the percentages that they take."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from sliceloop.core.cell import Cell, Shares, percentages
from sliceloop.core.config import Config
from sliceloop.core.slices import UNKNOWN, URLLC, Share

#: OCUDU's usual 20 MHz carrier, reporting at its default period.
NR_CELL = Cell(prbs=51, radio="nr30", period_ms=1000)

#: The service type of each of the paper's slices (3GPP TS 23.501 table 5.15.2.2-1).
STANDARD_SST = {"embb": 1, "urllc": 2, "mmtc": 3}

_MHZ = (5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90, 100)
#: A carrier's PRBs by its bandwidth in MHz (3GPP TS 38.104 table 5.3.2-1).
NR_PRBS = {
    "nr15": dict(zip(_MHZ, (25, 52, 79, 106, 133, 160, 188, 216, 242, 270), strict=False)),
    "nr30": dict(
        zip(_MHZ, (11, 24, 38, 51, 65, 78, 92, 106, 119, 133, 162, 189, 217, 245, 273), strict=True)
    ),
}

#: ``auto`` is slice ratios where an E2 node takes them, and per-UE bounds elsewhere.
Via = Literal["auto", "slices", "ues", "both"]


class Bounds(NamedTuple):
    """The least and the most PRBs, in percent of the carrier."""

    low: int
    high: int

    @property
    def share(self) -> Share:
        return Share(self.low / 100, self.high / 100)

    def __str__(self) -> str:
        return f"{self.low}-{self.high}%"


FREE = Bounds(0, 100)


class Slicing(Config):
    """What a base station does not report, beyond the cell's own slices.

    Attributes:
        plmn: The MCC and MNC.
        ue_slices: The ids of the UEs that are known to be in each slice, by its name.
        f1ap: The gNB's F1AP capture or its log, which tells the slices of the other UEs.
    """

    plmn: str = "00101"
    ue_slices: dict[str, tuple[int, ...]] = {}  # noqa: RUF012 (Pydantic copies defaults)
    f1ap: Path | None = None

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        if not re.fullmatch(r"[0-9]{5,6}", self.plmn):
            raise ValueError(f"PLMN {self.plmn!r} is not an MCC and MNC; write it as in 00101")
        homes: dict[int, str] = {}
        for name, ues in self.ue_slices.items():
            for ue in ues:
                if homes.setdefault(ue, name) != name:
                    raise ValueError(
                        f"UE {ue} is in both {homes[ue]} and {name}, but its reports cannot be "
                        "divided; give it to the slice that carries its traffic"
                    )
        return self

    def homes(self, cell: Cell) -> dict[int, int]:
        """The index of each known UE's slice."""
        indices = {name: cell.index(name) for name in self.ue_slices}
        return {ue: indices[name] for name, ues in self.ue_slices.items() for ue in ues}


def slice_bounds(shares: Shares) -> list[Bounds]:
    return list(map(Bounds._make, percentages(shares)))


def obstacle_to_ratios(cell: Cell) -> str | None:
    """Why commanding this cell's ratios would do lasting harm, if it would."""
    if unnamed := [one.name for one in cell.slices if one.snssai is None]:
        return (
            f"no S-NSSAI is given for {', '.join(unnamed)}, and a gNB cannot report its slices or "
            "ratios; give its YAML with --gnb-config, or each slice's snssai in a scenario"
        )
    if dedicated := [one.name for one in cell.slices if one.dedicated_share]:
        return (
            f"a ratio command would erase the dedicated ratio of {', '.join(dedicated)} until the "
            "gNB restarts; remove ded_prb_policy_ratio from the gNB, or only observe"
        )
    return None


def ue_bounds(
    cell: Cell,
    shares: Shares,
    classes: Sequence[int],
    slices: Sequence[int],
    lending: Collection[int] = (),
) -> list[Bounds]:
    """A cap of at least one RBG for each UE, from the slice of its class or else its own.

    A cap cannot lend what goes unused. So in a cell with sharing it only keeps a UE out of the
    minimums of other slices that have UEs and either an SLA or the URLLC class. Without sharing,
    UEs divide their slice's share, and the shares of empty slices go to the rest. Minimums stay
    0, because to OCUDU a UE's minimum is the smallest grant allowed, not a reservation.

    Args:
        lending: The slices that do not need their minimums now.
    """
    of_class = (*cell.slice_of_class, UNKNOWN)
    targets = [
        own if of_class[label] == UNKNOWN else of_class[label]
        for label, own in zip(classes, slices, strict=True)
    ]
    present, bounds = Counter(i for i in targets if i != UNKNOWN), slice_bounds(shares)
    guarded = [i for i in present if cell.slices[i].has_sla or i == of_class[URLLC]]
    used = sum(shares[i].least for i in present)

    def cap(target: int) -> int:
        if not cell.sharing and target != UNKNOWN and used:
            return int(100 * shares[target].least / (used * present[target]) + 1e-9)
        spare = 100 - sum(bounds[i].low for i in guarded if i != target and i not in lending)
        return spare if target == UNKNOWN else min(spare, bounds[target].high)

    least = math.ceil(100 * cell.rbg_size / cell.prbs)
    caps = {target: Bounds(0, max(least, cap(target))) for target in set(targets)}
    return [caps[target] for target in targets]
