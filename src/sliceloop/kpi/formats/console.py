"""The table that srsRAN's and OCUDU's base stations print after ``t`` is pressed.

Its columns differ by release, so they are read from its own header. It has no times, and rounds
each rate to two or three digits.
"""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats
from sliceloop.files.tables import NoHeaderError, read_lines
from sliceloop.kpi.formats.reports import USUAL_PERIOD_MS, Reports, assumed_period, from_fields
from sliceloop.kpi.schema import Kpi

_HEADER = r"(?:rat +)?(?:pci +)?rnti[ |]+cqi +(?:ri +)?mcs +brate .*"
#: The key in ``ue_list`` of each heading. The uplink's columns start with its SNR.
_KEYS = {"pusch": "pusch_snr_db", "snr": "pusch_snr_db", "phr": "last_phr"}
_ON_BOTH_LINKS = {"ri": "ri", "mcs": "mcs", "brate": "brate", "ok": "nof_ok", "nok": "nof_nok"}
_UNSEEN = r"\x1b\[[\d;]*[A-Za-z]|\x00"  # a terminal's colours
_NOT_NUMBERS = ("n/a", "ovl")
_POWERS = {"k": "e3", "M": "e6", "G": "e9"}


def is_console(head: bytes) -> bool:
    return b"rnti" in head and re.search(_HEADER.encode(), head) is not None


def read_console(path: Path, period_ms: int | None) -> Reports:
    lines = read_lines(path).str.replace_all(_UNSEEN, "")
    headers = lines.str.extract(f"({_HEADER})").forward_fill().backward_fill()
    frame = pl.DataFrame({"text": lines, "header": headers}).with_row_index("line")
    frame = frame.filter(pl.col("text").str.contains(r"\d%[ |]+\S+[ |]+\S"))
    parts = [_rows(part, header) for (header,), part in frame.group_by("header")]
    if not sum(map(len, parts)):
        raise NoHeaderError(path, "has the console's header but no row", "attach a UE, and press t")
    rows = pl.concat(parts, how="diagonal").sort("line")

    def column(key: str) -> Floats:
        return rows[key].to_numpy() if key in rows else np.full(len(rows), np.nan)

    kpis = from_fields(np.zeros(len(rows)), column)
    period = period_ms or USUAL_PERIOD_MS
    kpis[:, Kpi.TIMESTAMP] = period * _report_numbers(kpis[:, Kpi.IMSI])
    lte = any(header.startswith(("rat", "rnti")) for header in frame["header"].unique())
    return Reports(
        "console",
        kpis,
        period_ms=period,
        skipped=Counter({"wrong number of fields": len(frame) - len(rows)}),
        warnings=assumed_period(period_ms),
        carrier={} if lte and not frame["text"].str.contains(r"\bnr ").all() else {"radio": "nr30"},
    )


def _rows(part: pl.DataFrame, header: str) -> pl.DataFrame:
    """The rows under one header. A line may start with more, such as a container's name."""
    link, shapes = "dl", []
    for heading in header.replace("|", " ").split():
        link = "ul" if heading in ("pusch", "snr") else link
        key = f"{link}_{_ON_BOTH_LINKS[heading]}" if heading in _ON_BOTH_LINKS else heading
        shapes.append(None if heading in ("(%)", "bler") else _KEYS.get(key, key))
    keys = {key: at - len(shapes) for at, key in enumerate(shapes) if key and key != "rat"}
    cells = pl.col("text")
    whole = [cells.list.len() >= len(shapes)]
    for at in (at - len(shapes) for at, key in enumerate(shapes) if key is None):
        whole.append(cells.list.get(at, null_on_oob=True).str.ends_with("%"))
    rows = part.with_columns(cells.str.extract_all(r"[^\s|]+")).filter(*whole)
    return rows.select("line", **{key: _value(key, cells.list.get(at)) for key, at in keys.items()})


def _value(key: str, text: pl.Expr) -> pl.Expr:
    if key == "rnti":
        return text.str.to_integer(base=16, strict=False).cast(pl.Float64)
    # Between 999.5 and 1,000 of a unit the stack prints 1e+03k.
    number = text.str.replace("1e+03", "1000", literal=True).str.replace_many(_POWERS)
    junk = pl.when(~text.is_in(_NOT_NUMBERS)).then(np.inf)
    return number.cast(pl.Float64, strict=False).fill_null(junk)


def _report_numbers(ues: Floats) -> Floats:
    """Each row's report, from 1. A report ends where one of its UEs comes again."""
    numbers, seen, number = [], set[float](), 1.0
    for ue in ues.tolist():
        if ue in seen:
            seen, number = set(), number + 1
        seen.add(ue)
        numbers.append(number)
    return np.array(numbers)
