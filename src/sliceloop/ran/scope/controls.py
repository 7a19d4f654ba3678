"""SCOPE's control messages, in the dialects of its E2 terminations."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple

from sliceloop.core.cell import Split

#: ``paper`` is the fork as TRACTOR+ pinned it, ``fork`` its revisions that crash on ``END``, and
#: ``stock`` the original, which cannot move a UE.
Dialect = Literal["paper", "fork", "stock"]

#: The connector makes one control request of each read of at most this many bytes.
READ_BYTES = 256
#: The base station's ``MAX_SLICING_TENANTS``, and what every E2 termination writes.
MAX_SLICES = 10

_MASK_WIDTH = 25
_MESSAGE = re.compile(r"\n*([012](?:,[012])*)\n+(\d+(?:,\d+)*)(?:\n+(\d+)::(\d))?(\n*)")


class Control(NamedTuple):
    """Lines are positional, so a message that moves a UE must repeat the other two settings.

    Attributes:
        schedulers: Indices into ``sliceloop.core.slices.SCHEDULERS``, one per slice.
        moves: The wanted slice by IMSI. A message holds at most one.
    """

    schedulers: tuple[int, ...]
    split: Split
    moves: Mapping[int, int] = {}


@lru_cache(maxsize=1024)
def masks_of(split: Split) -> tuple[tuple[int, str], ...]:
    """Each slice with its mask, one character per RBG. The slices lie side by side."""
    pairs = zip(accumulate(split, initial=0), split, strict=False)
    masks = (("0" * start + "1" * rbgs).ljust(_MASK_WIDTH, "0") for start, rbgs in pairs)
    return tuple(enumerate(masks))


def move_line(imsi: int, target: int) -> str:
    """SCOPE matches an IMSI as text of 15 digits, though it reports it with no leading zeros."""
    return f"{imsi:015d}::{target}"


def encode(control: Control, dialect: Dialect) -> bytes:
    lines = [",".join(map(str, values)) for values in (control.schedulers, control.split)]
    lines += [move_line(*move) for move in control.moves.items()]
    if dialect == "paper":
        lines += [""] * (4 - len(lines)) + ["END"]
    return "\n".join(lines).encode()


def decode(message: bytes, dialect: Dialect) -> Control:
    """What that E2 termination makes of one read. ``ValueError`` is a refusal or a crash."""
    text = message.decode("ascii", "replace")
    if dialect == "paper":
        text = text.partition("END")[0]  # a second message in the same read is lost
    match = _MESSAGE.fullmatch(text)
    if match is None or (dialect == "stock" and (match[3] or match[5])):
        raise ValueError(f"not a message of the {dialect} dialect")
    schedulers, split = (tuple(map(int, line.split(","))) for line in (match[1], match[2]))
    padded = match[3] and f"{match[3]}::{match[4]}" == move_line(int(match[3]), int(match[4]))
    return Control(schedulers, split, {int(match[3]): int(match[4])} if padded else {})
