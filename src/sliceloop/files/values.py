"""Numbers, units and times from cells of text, however a spreadsheet spelled them."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.errors import UserError


def _units(factors: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split("|")}


#: The units of a ``Column`` of seconds, of Mbit/s and of millicores.
SECONDS = _units(
    {
        "s|sec|secs|second|seconds": 1,
        "ms|msec|millis|milliseconds": 1e-3,
        "us|\u00b5s|\u03bcs|microseconds": 1e-6,
        "ns|nanoseconds": 1e-9,
        "min|mins|minute|minutes": 60,
        "h|hr|hrs|hour|hours": 3600,
        "day|days": 86_400,
    }
)
MBPS = {
    prefix + unit: scale * bits
    for prefix, scale in _units({"": 1e-6, "k|K": 1e-3, "m|M": 1, "g|G": 1e3}).items()
    for unit, bits in _units({"bps|b/s|bit/s|bits/s|bits/sec": 1, "Bps|B/s|bytes/s": 8}).items()
}
MILLICORES = _units(
    {
        "m|mc|mcpu|millicore|millicores|millicpu": 1,
        "core|cores|vcpu|vcpus|cpus": 1000,
        "u|microcores": 1e-3,
        "n|nanocores": 1e-6,
        "% of one core": 10,
    }
)

PERCENT = ("%", "percent", "pct")

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]
_NUMBER = r"^(?<number>[-+]?[\d.,]+(?:[eE][-+]?\d+)?)(?<unit>[\pL%][\pL/]*)?$"
_DOTTED = r"^(\d{4})\.(\d\d)\.(\d\d)_(\d\d)\.(\d\d)\.(\d\d)"  # G-NetTrack's date and time
_DAY_NS = 86_400 * 10**9

_CLOCKS = ("%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M", "%I:%M %p")
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y/%j", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%b %d, %Y", "%B %d, %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y"),
)


def usual_units(units: Mapping[str, float]) -> str:
    """Some of ``units``, as a header would end with them."""
    usual = ("s", "ms", "min", "h", "Mbit/s", "kbit/s", "bit/s", "bytes/s", "millicores", "cores")
    *most, last = (f"({unit})" for unit in (*usual, "% of one core") if unit in units)
    return f"{', '.join(most)} or {last}"


def to_numbers(cells: pl.Series, decimal: str) -> tuple[pl.Series, pl.Series]:
    """Floats, and the unit written after each. Empty cells give null, and other text NaN."""
    text = cells.str.replace_all("[\\s'\u2019]", "").str.replace("\u2212", "-", literal=True)
    parts = text.str.extract_groups(_NUMBER).struct.unnest()
    number, group = pl.col("number"), "." if decimal == "," else ","
    grouped = rf"^[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?$"
    number = (
        pl.when(number.str.contains(grouped))
        .then(number.str.replace_all(rf"\{group}", ""))
        .otherwise(number)
    )
    value = number.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    filled = ~text.str.to_lowercase().is_in(_MISSING)
    return parts.select(pl.when(filled).then(value.fill_null(np.nan))).to_series(), parts["unit"]


def is_clock(cells: pl.Series) -> bool:
    """Whether a column holds dates or times of day rather than numbers."""
    return 2 * cells.str.contains(rf"\d:\d\d|{_DOTTED}").sum() > (cells.str.len_bytes() > 0).sum()


def to_times(path: Path, cells: pl.Series, unit: str = "") -> pl.Series:
    """Datetimes from dates with times, or from times of day, which roll over at midnight.

    Args:
        unit: What the header says in brackets, such as ``mm:ss``.
    """
    text = cells.str.strip_chars().str.replace(_DOTTED, "$1-$2-$3 $4:$5:$6")
    text = text.str.replace(r"(:\d\d),(\d)", "$1.$2")
    text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"Z$", "+00:00")
    text = text.str.replace(r"(:\d\d(?:\.\d+)?) (?:[A-Z]{3,5}|[A-Z][a-z]+ .*)$", "$1")
    text = text.str.replace_all(r"\s+", " ")
    sample = text.filter(text.str.contains(r"\d:\d\d"))[:1]
    dated = re.match(r"\d+:", sample[0]) is None
    if re.fullmatch(r"\d+:\d\d(\.\d+)?", sample[0]) and unit.lower() not in ("hh:mm", "mm:ss"):
        raise UserError(
            f"{path}: the time {sample[0]!r} may be hours and minutes, or minutes and seconds; "
            "write HH:MM:SS, or head the column 'time (hh:mm)' or 'time (mm:ss)'"
        )
    if not dated:
        start = "1970-01-01 00:" if unit.lower() == "mm:ss" else "1970-01-01 "
        text, sample = start + text, start + sample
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
        turn = _DAY_NS // 24 if unit.lower() == "mm:ss" else _DAY_NS
        turns = (best.forward_fill().diff() < -turn // 2).fill_null(False).cum_sum()
        best += turns.cast(pl.Int64) * turn
    return best.cast(pl.Datetime("ns"))


def _parse(text: pl.Series, layout: str) -> pl.Series:
    """Nanoseconds since 1970, or null. A two-digit year does not pass for a four-digit one."""
    micros = text.str.to_datetime(layout, time_unit="us", strict=False)
    sane = text.set(~micros.dt.year().is_between(1900, 2200).fill_null(False), None)
    return sane.str.to_datetime(layout, time_unit="ns", strict=False).dt.epoch("ns")
