"""Slices, their service-level agreements (SLAs), and the traffic classes that belong in them."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sliceloop.core.config import Config, Name
from sliceloop.core.errors import UserError

Direction = Literal["downlink", "uplink"]
#: In the order of every array that is indexed by link.
DIRECTIONS: tuple[Direction, Direction] = ("downlink", "uplink")
Scheduler = Literal["round-robin", "water-filling", "proportional"]
#: In the order of SCOPE's ``scheduling_policy`` codes.
SCHEDULERS: tuple[Scheduler, ...] = ("round-robin", "water-filling", "proportional")

#: The built-in traffic classes. The first three are also the indices of ``PAPER_SLICES``.
CLASSES = ("mmtc", "urllc", "embb", "ctrl")
MMTC, URLLC, EMBB, CTRL = range(4)
#: The index and the name of a class or slice that is not known.
UNKNOWN, UNKNOWN_NAME = -1, "unknown"
#: A class outside any cell: its index in ``CLASSES``, or the name of one of the user's own.
Label = int | str
MAX_SLICES = 16
#: A packet is late after this long, unless its slice's SLA says otherwise.
LATE_MS = 50.0

_NO_SD = 0xFFFFFF  # 3GPP TS 23.003 section 28.4.2


class Snssai(NamedTuple):
    """A slice's identity: its service type (SST), and its differentiator (SD) if it has one."""

    sst: int
    sd: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``SST`` or ``SST:SD``.

        An SD of six characters is hexadecimal, as cores write it (3GPP TS 29.571), and so is one
        that starts with 0x. Any other is decimal, as in OCUDU's configuration.

        >>> Snssai.parse("1:010203")
        Snssai(sst=1, sd=66051)
        """
        match = re.fullmatch(r"(0x[0-9a-f]+|\d+)(?::(0x[0-9a-f]+|[0-9a-f]{6}|\d+))?", _bare(text))
        if match is None:
            raise UserError(f"{text!r} is no S-NSSAI; write SST or SST:SD, as in 1:00002a")
        sst, sd = int(match[1], 16 if "x" in match[1] else 10), match[2]
        if sd is None:
            return cls(sst)
        if re.fullmatch(r"[1-9]\d{5}", sd):
            raise UserError(
                f"the SD {sd} could be hexadecimal or decimal; write 0x{sd} if a core wrote it, "
                f"or 0x{int(sd):06x} if it is decimal"
            )
        value = int(sd, 16 if "x" in sd or len(sd) == 6 else 10)
        return cls(sst, None if value == _NO_SD else value)

    @property
    def octets(self) -> bytes:
        return bytes([self.sst]) + (_NO_SD if self.sd is None else self.sd).to_bytes(3)

    def __str__(self) -> str:
        return f"SST {self.sst}" + ("" if self.sd is None else f" SD {self.sd}")


def _bare(text: str) -> str:
    return "".join(text.lower().split())


def _as_snssai(value: Any) -> Any:
    return Snssai.parse(str(value)) if isinstance(value, str | int) else value


def _as_class(name: str) -> str:
    return class_name(parse_class(name))


class Share(NamedTuple):
    """The least and the greatest part of a cell's PRBs that a slice gets, each from 0 to 1."""

    least: float = 0.0
    most: float = 1.0


class Sla(Config):
    """What a slice is promised on one link.

    Attributes:
        mbps: The rate that the slice as a whole is guaranteed.
        delay_ms: A packet's deadline. Without one, a packet counts as late after 50 ms.
        reliability: The share of packets that must meet the deadline.
    """

    mbps: float | None = Field(default=None, gt=0, le=1e6)
    delay_ms: float | None = Field(default=None, gt=0, le=60_000)
    reliability: float = Field(default=0.99, gt=0, le=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mbps is None and self.delay_ms is None:
            raise ValueError("an SLA needs mbps, delay_ms or both")
        if self.delay_ms is None and self.reliability != Sla.model_fields["reliability"].default:
            raise ValueError("reliability is the share of packets within delay_ms; give that too")
        return self


class Slice(Config):
    """One slice of a cell. With no SLA it is best effort.

    >>> Slice(name="robots", snssai="2:000001", downlink=Sla(mbps=1, delay_ms=15)).late_ms()
    15.0

    Attributes:
        name: In a file, the name of its table.
        snssai: ``SST`` or ``SST:SD``. An SD of six characters is hexadecimal, as cores write it,
            and so is one with ``0x``. A shorter one is decimal. Six decimal digits with no leading
            zero are refused as ambiguous.
        classes: The traffic classes whose UEs a classifier moves here: ``mmtc``, ``urllc``,
            ``embb``, ``ctrl`` (idle), or any name of your own.
        downlink: Its SLA on the downlink.
        uplink: Its SLA on the uplink.
        priority: When not all SLAs fit, 1 yields last.
        min_share: Its minimum, as configured in the base station.
        max_share: Its maximum, likewise.
        dedicated_share: The part of its minimum that is never lent to another slice.
        scheduler_priority: As configured in the base station, which serves the highest first.
        scheduler: How SCOPE shares the slice among its UEs.
        beta: Its user plane's target, in place of the one in ``user_plane.limits``.
        headroom: Multiplies its CPU limit, in place of the headroom that its delay SLA sets.
    """

    name: Name
    snssai: Annotated[Snssai | None, BeforeValidator(_as_snssai)] = None
    classes: tuple[Annotated[str, AfterValidator(_as_class)], ...] = ()
    downlink: Sla | None = None
    uplink: Sla | None = None
    priority: int | None = Field(default=None, ge=1, le=254)
    min_share: float = Field(default=0, ge=0, le=1)
    max_share: float = Field(default=1, ge=0, le=1)
    dedicated_share: float = Field(default=0, ge=0, le=1)
    scheduler_priority: int = Field(default=0, ge=0, le=254)
    scheduler: Scheduler = "round-robin"
    beta: float | None = Field(default=None, ge=1e-6, le=0.5)
    headroom: float | None = Field(default=None, ge=1, le=10)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.dedicated_share <= self.min_share <= self.max_share:
            raise ValueError(f"{self.name} needs dedicated_share <= min_share <= max_share")
        if self.snssai and not (0 <= self.snssai.sst < 256 and 0 <= (self.snssai.sd or 0) < _NO_SD):
            raise ValueError(f"{self.name} has {self.snssai}; an SST is 0-255, an SD 0-0xfffffe")
        return self

    @property
    def share(self) -> Share:
        """Its configured minimum and maximum."""
        return Share(self.min_share, self.max_share)

    @property
    def has_sla(self) -> bool:
        return self.downlink is not None or self.uplink is not None

    @property
    def cpu_wait_ms(self) -> float | None:
        """How long its packets may wait for CPU. The radio keeps two thirds of the deadline."""
        deadlines = [sla.delay_ms for sla in (self.downlink, self.uplink) if sla and sla.delay_ms]
        if not deadlines and "urllc" in self.classes:
            deadlines = [LATE_MS]
        return min(deadlines) / 3 if deadlines and self.headroom is None else None

    def sla(self, direction: Direction) -> Sla | None:
        return self.downlink if direction == "downlink" else self.uplink

    def late_ms(self, direction: Direction = "downlink") -> float:
        """The delay beyond which one of its packets is late."""
        sla = self.sla(direction)
        return sla.delay_ms if sla and sla.delay_ms else LATE_MS


#: mMTC, URLLC and eMBB UEs.
UserTuple = tuple[int, int, int]

#: The tuples that TRACTOR+ uses in every round (section 3.5).
PAPER_TUPLES: tuple[UserTuple, ...] = (
    (0, 1, 2),
    (0, 2, 2),
    (1, 1, 2),
    (1, 1, 4),
    (1, 2, 1),
    (1, 2, 3),
    (1, 2, 5),
    (1, 3, 4),
    (3, 2, 3),
)

_PREFIXES = {"mmtc": MMTC, "urll": URLLC, "embb": EMBB}
_PREFIXES |= dict.fromkeys(("ctrl", "cntrl", "null", "silent"), CTRL)


def class_from_prefix(name: str, own: Iterable[str] = ()) -> Label | None:
    """The class that a file or folder name starts with, if any: one of ``own``, or a built-in."""
    lowered = "_".join(name.lower().split())
    if found := [one for one in own if re.match(rf"{re.escape(one)}(?![^\W\d_])", lowered)]:
        return max(found, key=len)
    return next((label for key, label in _PREFIXES.items() if lowered.startswith(key)), None)


def parse_class(name: str) -> Label:
    """The class that the user typed, in any letter case.

    >>> parse_class("eMBB"), parse_class("Cloud gaming")
    (2, 'cloud_gaming')
    """
    lowered = "_".join(name.lower().split())
    if lowered in CLASSES:
        return CLASSES.index(lowered)
    if lowered in _PREFIXES:
        return _PREFIXES[lowered]
    close = difflib.get_close_matches(lowered, SLICES, 1, 0.75)
    if close and re.fullmatch("[a-z]{,6}", lowered):
        raise UserError(
            f"unknown class {name!r}; did you mean {close[0]!r}? Give your own a less similar name"
        )
    if lowered == UNKNOWN_NAME or not re.fullmatch(r"(?!\d+$)\w[\w-]{0,63}", lowered):
        raise UserError(
            f"{name!r} cannot name a class; use {', '.join(CLASSES)}, or a word of your own with "
            "up to 64 letters, digits, _ and -"
        )
    return lowered


def class_name(label: Label) -> str:
    return label if isinstance(label, str) else CLASSES[label]


def class_table(labels: Iterable[Label]) -> tuple[str, ...]:
    """The built-in classes, then the user's own among ``labels``. Arrays hold indices into it."""
    return tuple(dict.fromkeys([*CLASSES, *map(class_name, labels)]))


def class_index(label: Label | None, table: Sequence[str]) -> int:
    """A class's index in a ``class_table``, or ``UNKNOWN``."""
    if isinstance(label, str):
        return table.index(label) if label in table else UNKNOWN
    return UNKNOWN if label is None else label


def parse_users(text: str) -> UserTuple:
    """Read ``M,U,E``."""
    match = re.fullmatch(r"\(?\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*\)?", text.strip())
    if match is None or not any(map(int, match.groups())):
        raise UserError(f"{text!r} is no user tuple; count mMTC, URLLC and eMBB UEs, as in 1,3,4")
    return int(match[1]), int(match[2]), int(match[3])


#: The slices of TRACTOR+. Idle UEs share the mMTC slice.
PAPER_SLICES = (
    Slice(name="mmtc", classes=("mmtc", "ctrl"), scheduler="round-robin"),
    Slice(name="urllc", classes=("urllc",), scheduler="water-filling"),
    Slice(name="embb", classes=("embb",), scheduler="proportional"),
)
#: The names of ``PAPER_SLICES``, and the slice of each class among them.
SLICES = CLASSES[:CTRL]
SLICE_OF_CLASS = (MMTC, URLLC, EMBB, MMTC)
