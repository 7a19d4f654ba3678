"""A reader for each way in which stacks write their KPIs. The content decides which."""

from pathlib import Path

from sliceloop.files.blocks import Blocks
from sliceloop.files.kinds import KPI_LOG, kind_of
from sliceloop.files.labels import TABLE_SUFFIXES, suffix
from sliceloop.files.tables import NoHeaderError
from sliceloop.kpi.formats import console, frames, tables
from sliceloop.kpi.formats.reports import GIVE_A_LOG, Reports

#: A console's table may follow a long start-up, and a scheduler's report many of other layers.
_TABLE_HEAD, _TEXT_HEAD = 1 << 14, 1 << 22


def read_reports(path: Path, period_ms: int | None) -> Reports:
    """One file's rows, or a ``NoHeaderError`` that says what it is instead."""
    size = _TABLE_HEAD if suffix(path) in TABLE_SUFFIXES else _TEXT_HEAD
    head = next(iter(Blocks(path, size)), b"")
    if frames.is_frames(head):
        return frames.read_frames(path, head, period_ms)
    if console.is_console(head):
        return console.read_console(path, period_ms)
    try:
        if len(head) == _TEXT_HEAD and (kind_of(path) or ("",))[0] != KPI_LOG:
            # Event logs of gigabytes often lie beside the metrics.
            raise NoHeaderError(path, "starts with no KPIs", GIVE_A_LOG)
        return tables.read_columns(path, head[:_TABLE_HEAD], period_ms)
    except NoHeaderError as error:
        if (kind := kind_of(path)) and kind[0] != KPI_LOG:
            raise NoHeaderError(path, *kind) from None
        if "JSON" in error.cause:
            raise NoHeaderError(path, "is JSON with no ue_list", frames.ENABLE) from None
        if "no known column" in error.cause:
            raise NoHeaderError(path, error.cause, GIVE_A_LOG) from None
        raise
