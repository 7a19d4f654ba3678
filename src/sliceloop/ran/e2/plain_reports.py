"""Reads ``KpmReports`` straight from aligned PER, in the form in which nodes answer our requests.

Each UE has one record, and repeats the requested list of measurements or leaves it out. Only the
values change from one report to the next, so the ASN.1 library sees each UE's head just once.
"""

import math
from functools import lru_cache
from typing import Any

from sliceloop.ran.e2 import asn

_INTEGER, _REAL, _NO_VALUE = range(3)
#: The first byte of a REAL in base 2 with a one-byte exponent, and its sign.
_SIGNS = {0x80: 1, 0xC0: -1}
_MOST_HEAD_BYTES = 128
_MOST_VALUES = 127  # a longer count takes a second byte


def read_plain(
    body: bytes, names: tuple[str, ...], echo: bytes
) -> list[tuple[Any, dict[str, float]]] | None:
    """Each UE's identity and values, or None if the reports have another form or are damaged.

    Args:
        echo: The encoded list of ``names``, which begins and ends on a byte.
    """
    if body[:1] != b"\0" or not 0 < len(names) <= _MOST_VALUES:
        return None
    head_end, at, ues = bytes([0, 0, 0, len(names)]), 3, []
    try:
        for _ in range(int.from_bytes(body[1:3]) + 1):
            start, head = at, None
            while head is None:  # an identity may hold the bytes that end a head
                at = body.index(head_end, at, start + _MOST_HEAD_BYTES) + 1
                head = _head(body[start : at + 3])
            identity, has_echo, has_period = head
            values, at, bit = _record(body, at + 3, names)
            if has_echo:
                at, bit = at + (bit > 0) + len(echo), 0
                if not body.startswith(echo, at - len(echo)):
                    return None
            if bit:
                return None
            if has_period:
                at += 2 + (body[at] >> 6)
            ues.append((identity, values))
    except (LookupError, ValueError):
        return None
    return ues if at <= len(body) else None


@lru_cache(maxsize=1 << 14)
def _head(data: bytes) -> tuple[Any, bool, bool] | None:
    """The identity, and whether the list and the period follow, if ``data`` is exactly a head."""
    try:
        head = asn.decode("ReportHead", data)
        with asn.reading("ReportHead"):
            exact = asn.encode("ReportHead", head) == data
    except asn.MalformedError:
        return None
    return (
        (head["ue"], "measurements" in head["report"], "period" in head["report"])
        if exact
        else None
    )


def _record(body: bytes, at: int, names: tuple[str, ...]) -> tuple[dict[str, float], int, int]:
    """The values that begin at a byte, and the byte and bit at which they end."""
    values, bit = {}, 0
    for name in names:
        # Three bits choose the kind, and an integer's size follows in two. Contents are aligned.
        tag = (body[at] << 8 | body[at + 1]) >> (11 - bit) & 31 if bit else body[at] >> 3
        if (kind := tag >> 2) == _INTEGER:
            start = at + 1 + (bit > 3)
            at, bit = start + 1 + (tag & 3), 0
            values[name] = float(int.from_bytes(body[start:at]))
        elif kind == _REAL:
            start = at + 2 + (bit > 5)
            size = body[start - 1]
            at, bit = start + size, 0
            if 2 < size < 12:
                mantissa = _SIGNS[body[start]] * int.from_bytes(body[start + 2 : at])
                values[name] = math.ldexp(mantissa, (body[start + 1] ^ 128) - 128)
            elif size:
                raise ValueError("a REAL of another form")
            else:
                values[name] = 0.0
        elif kind == _NO_VALUE:
            at, bit = at + (bit > 4), (bit + 3) & 7
            values[name] = math.nan
        else:
            raise ValueError("a value of another kind")
    return values, at, bit
