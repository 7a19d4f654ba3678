"""A compiled parser for CSV text that holds nothing but short plain numbers."""

from collections.abc import Sequence

import numpy as np

from sliceloop.core.arrays import Array, Floats, Ints, kernel
from sliceloop.files.csv_text import Column, Header, locate

_NEWLINE, _RETURN, _PLUS, _MINUS, _POINT, _ZERO, _EXPONENT = b"\n\r+-.0e"
_LOWER_CASE = 0x20

# A whole number of up to 15 digits and these powers are exact, so one operation rounds rightly.
_MOST_DIGITS = 15
_POWERS = np.array([float(10**k) for k in range(23)])


def plain_values(body: Array, header: Header, columns: Sequence[Column]) -> Floats | None:
    """The (rows, columns) array, or None if any line needs a more tolerant reader."""
    places = locate(header.cells, columns)
    targets = np.full(len(header.cells), -1)
    rows = int(np.count_nonzero(body == _NEWLINE))
    if len(body) < rows * len(targets):  # mostly empty lines, which must not size the array
        return None
    values = np.empty((len(columns), rows))
    for index, column in enumerate(columns):
        if column.name in places:
            targets[places[column.name]] = index
        else:
            values[index] = np.nan
    return values.T if _parse(body, ord(header.separator), targets, values) else None


@kernel
def _parse(body: Array, separator: int, targets: Ints, values: Floats) -> bool:
    """Fill ``values``, or give up at the first thing that is not a short plain number."""
    at, last, one = np.uint64(0), len(targets) - 1, np.uint64(1)  # unsigned: no check for < 0
    for row in range(values.shape[1]):
        filled = False
        for cell in range(last + 1):
            value = np.nan
            if body[at] == _ZERO and body[at + one] == separator:  # half of a real log's cells
                value, at, filled = 0.0, at + one, True
            elif body[at] != separator and body[at] > _RETURN:
                value, at = _number(body, at)
                if value != value:
                    return False
                filled = True
            if cell == last and body[at] == _RETURN:
                at += one
            if body[at] != (_NEWLINE if cell == last else separator):
                return False
            at += one
            if targets[cell] >= 0:
                values[targets[cell], row] = value
        if not filled:
            return False
    return True


@kernel
def _number(body: Array, at: np.uint64) -> tuple[float, np.uint64]:
    """The number at ``at``, or NaN, and where it ends."""
    one = np.uint64(1)
    negative = body[at] == _MINUS
    first = at + np.uint64(negative)
    whole, at = _digits(body, first, 0)
    digits, power = int(np.int64(at - first)), 0
    if body[at] == _POINT:
        first = at + one
        whole, at = _digits(body, first, whole)
        power = -int(np.int64(at - first))
        digits -= power
    if body[at] | _LOWER_CASE == _EXPONENT:
        sign = body[at + one]
        first = at + one + np.uint64(sign in (_MINUS, _PLUS))
        exponent, at = _digits(body, first, 0)
        power += -exponent if sign == _MINUS else exponent
        digits = digits if 0 < at - first < 4 else 0
    if not 0 < digits <= _MOST_DIGITS or abs(power) >= len(_POWERS):
        return np.nan, at
    value = whole / _POWERS[-power] if power < 0 else whole * _POWERS[power]
    return -value if negative else value, at


@kernel
def _digits(body: Array, at: np.uint64, whole: int) -> tuple[int, np.uint64]:
    while _ZERO <= body[at] <= _ZERO + 9:
        whole = 10 * whole + (body[at] - _ZERO)
        at += np.uint64(1)
    return whole, at
