"""Numbers and times from cells of text, however a spreadsheet spelled them."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.errors import UserError

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]
_DAY_NS = 86_400 * 10**9

_CLOCKS = ("%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M", "%I:%M %p")
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y/%j", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%b %d, %Y", "%B %d, %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y"),
)


def to_numbers(path: Path, cells: pl.DataFrame) -> pl.DataFrame:
    """Floats from columns of text: null where a cell is empty, NaN where it is no number.

    The decimal mark is whichever one the file's own cells prove. Where every marked cell reads
    both ways, as ``1,234`` does, the file is refused.
    """
    cells = cells.select(
        pl.all().str.replace_all("[\\s'\u2019%]", "").str.replace("\u2212", "-", literal=True)
    )
    decimal, group = (",", ".") if _has_decimal_commas(path, cells) else (".", ",")
    text = pl.all()
    plain = pl.when(text.str.contains(_grouped(group, decimal)))
    number = plain.then(text.str.replace_all(group, "", literal=True)).otherwise(text)
    number = number.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return cells.select(
        pl.when(~text.str.to_lowercase().is_in(_MISSING)).then(number.fill_null(np.nan))
    )


def _grouped(group: str, decimal: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?$"


def _has_decimal_commas(path: Path, cells: pl.DataFrame) -> bool:
    marked = pl.concat([c.filter(c.str.contains(r"^[-+]?\d*[.,][\d.,eE+-]+$")) for c in cells])
    if not marked.str.contains(",", literal=True).any():
        return False
    votes = {}
    for decimal, group in (",.", ".,"):
        plain = marked.str.contains(rf"^[-+]?\d*\{decimal}\d+([eE][-+]?\d+)?$")
        votes[decimal] = (plain | marked.str.contains(_grouped(group, decimal))).sum()
    if votes[","] == votes["."] > 0:
        example = marked.filter(marked.str.contains(",", literal=True))[0]
        raise UserError(
            f"{path}: the comma in {example!r} may mark decimals or thousands; "
            "save it with decimal points and no thousands separator"
        )
    return votes[","] > votes["."]


def is_clock(cells: pl.Series) -> bool:
    """Whether a column holds dates or times of day rather than numbers."""
    return 2 * cells.str.contains(r"\d:\d\d").sum() > (cells.str.len_bytes() > 0).sum()


def to_times(path: Path, cells: pl.Series) -> pl.Series:
    """Datetimes from dates with times, or from times of day, which roll over at midnight."""
    text = cells.str.strip_chars().str.replace(r"(:\d\d),(\d)", "$1.$2")
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"Z$", "+00:00")
    text = text.str.replace(r"(:\d\d(?:\.\d+)?) (?:[A-Z]{3,5}|[A-Z][a-z]+ .*)$", "$1")
    text = text.str.replace_all(r"\s+", " ")
    sample = text.filter(text.str.contains(r"\d:\d\d"))[:1]
    dated = re.match(r"\d+:", sample[0]) is None
    if not dated:
        text, sample = "1970-01-01 " + text, "1970-01-01 " + sample
    zone = "%#z" if re.search(r":\d\d(\.\d+)? ?[-+]\d\d", sample[0]) else ""
    layouts = [f"{date} {clock}{zone}" for date in _DATES for clock in _CLOCKS]
    layouts += [layout.replace("%Y", "%y") for layout in layouts if not layout.startswith("%Y")]
    readings = [_parse(text, f) for f in layouts if not _parse(sample, f).null_count()]
    if not readings:
        raise UserError(f"{path}: cannot read the time {sample[0]!r}; write YYYY-MM-DD HH:MM:SS")
    fewest = min(reading.null_count() for reading in readings)
    best, *others = (reading for reading in readings if reading.null_count() == fewest)
    if any(not other.diff().equals(best.diff()) for other in others):
        raise UserError(
            f"{path}: {sample[0]!r} may have the day or the month first; write dates as YYYY-MM-DD"
        )
    if not dated:
        midnights = (best.forward_fill().diff() < -_DAY_NS // 2).fill_null(False).cum_sum()
        best += midnights.cast(pl.Int64) * _DAY_NS
    return best.cast(pl.Datetime("ns"))


def _parse(text: pl.Series, layout: str) -> pl.Series:
    """Nanoseconds since 1970, or null. A two-digit year does not pass for a four-digit one."""
    micros = text.str.to_datetime(layout, time_unit="us", strict=False)
    sane = text.set(~micros.dt.year().is_between(1900, 2200).fill_null(False), None)
    return sane.str.to_datetime(layout, time_unit="ns", strict=False).dt.epoch("ns")
