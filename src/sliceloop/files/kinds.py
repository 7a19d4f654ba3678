"""What a file is, for telling a user who gave it to a command that cannot read it."""

import re
from pathlib import Path

from sliceloop.files.blocks import Blocks

KPI_LOG = "is a KPI log"
_HEAD = 1 << 14

#: How each kind is known, what it is, and what to do.
_KINDS = (
    (
        rb"\A(\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x4d\x3c\xb2\xa1|\xa1\xb2\x3c\x4d|\n\r\r\n)",
        "is a packet capture",
        "give it as a trace, as in 'sliceloop trace info FILE'",
    ),
    (rb"\A(PK\x03\x04|\xd0\xcf\x11\xe0)", "is a workbook or an archive", "save the table as CSV"),
    (rb"\ASQLite format 3", "is an SQLite database", "export its table as CSV"),
    (rb"\APAR1", "is Parquet", "save the table as CSV"),
    (
        rb"dlsch_rounds \d",
        "is OAI's MAC statistics, whose totals have no times",
        "record KPM measurements, as 'sliceloop xapp e2' does",
    ),
    (
        rb"(?m)^\d{4}-\S+ \[[\w -]+\] \[[DIWE]\]",
        "is srsRAN's or OCUDU's event log",
        "record its JSON metrics or its console's table for KPIs, and its N3 capture for traffic",
    ),
    (
        rb"(?i)\bNetwork(Mode|Tech)\b",
        "is G-NetTrack's log of one phone",
        "give it as a channel, as in 'sliceloop simulate --channel FILE'",
    ),
    (
        rb"(?i)[dt][lx]_brate|DRB\.UEThp|rnti[ |]+cqi",
        KPI_LOG,
        "read it with 'sliceloop kpi info', or replay it with 'sliceloop twin fit'",
    ),
    (
        rb"\A(\d+\r?\n){200}",
        "is a list of numbers, such as Mahimahi's delivery times or one UE's CQIs",
        "only CQIs are read, as the channel FILE,row_ms=N",
    ),
)


def kind_of(path: Path) -> tuple[str, str] | None:
    """What the file is and what to do with it, as the two halves of a message, if it is known."""
    head = next(iter(Blocks(path, _HEAD)), b"")
    return next(((kind, fix) for mark, kind, fix in _KINDS if re.search(mark, head)), None)
