"""A reader for each way in which stacks write their KPIs. The content decides which."""

import re
from pathlib import Path

from sliceloop.files.blocks import Blocks
from sliceloop.files.labels import TABLE_SUFFIXES, suffix
from sliceloop.files.tables import NoHeaderError
from sliceloop.kpi.formats import console, frames, tables
from sliceloop.kpi.formats.reports import GIVE_A_LOG, Reports

#: A console's table may follow a long start-up, and a scheduler's report many of other layers.
_TABLE_HEAD, _TEXT_HEAD = 1 << 14, 1 << 22

#: Files that people take for KPI logs: how each is known, what it is, and what to give instead.
_OTHER_FILES = (
    (
        rb"\A(\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\xa1\xb2\x3c\x4d|\n\r\r\n)",
        "is a packet capture",
        "read it with 'sliceloop trace info'",
    ),
    (rb"\A(PK\x03\x04|\xd0\xcf\x11\xe0)", "is a workbook or an archive", "save the table as CSV"),
    (rb"\ASQLite format 3", "is an SQLite database", "export its KPM table as CSV"),
    (rb"\APAR1", "is Parquet", "save the table as CSV"),
    (
        rb"dlsch_rounds \d",
        "is OAI's MAC statistics, whose totals have no times",
        "record KPM measurements, as 'sliceloop xapp e2' does",
    ),
    (
        rb"(?m)^\d{4}-\S+ \[[\w -]+\] \[[DIWE]\]",
        "is srsRAN's or OCUDU's event log",
        "save its JSON metrics or its console's table, or record with 'sliceloop xapp ocudu'",
    ),
    (
        rb"(?i)\bNetworkMode\b|\bNetworkTech\b",
        "is G-NetTrack's log of one phone",
        "give it as a channel, as in 'sliceloop simulate --channel FILE'",
    ),
)


def read_reports(path: Path, period_ms: int | None) -> Reports:
    """One file's rows, or a ``NoHeaderError`` that says what it is instead."""
    size = _TABLE_HEAD if suffix(path) in TABLE_SUFFIXES else _TEXT_HEAD
    head = next(iter(Blocks(path, size)), b"")
    if frames.is_frames(head):
        return frames.read_frames(path, head, period_ms)
    if console.is_console(head):
        return console.read_console(path, period_ms)
    try:
        return tables.read_columns(path, head[:_TABLE_HEAD], period_ms)
    except NoHeaderError as error:
        for pattern, cause, fix in _OTHER_FILES:
            if re.search(pattern, head[:_TABLE_HEAD]):
                raise NoHeaderError(path, cause, fix) from None
        if "JSON" in error.cause:
            raise NoHeaderError(path, "is JSON with no ue_list", frames.ENABLE) from None
        if "no known column" in error.cause:
            raise NoHeaderError(path, error.cause, GIVE_A_LOG) from None
        raise
