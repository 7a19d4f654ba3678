"""The log of a live run, as lines of JSON."""

import io
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

EVENTS = "events.jsonl"

_LONGEST_LINE = 1 << 20


class JsonLines(logging.Formatter):
    """``time`` (Unix seconds), ``level``, ``event`` and ``message``."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", "log"),
            "message": record.getMessage(),
        }
        return json.dumps(line)


class HeldFile(io.StringIO):
    """Text on its way to the end of a file. It is held until there is a file, and room in it."""

    path: Path | None = None

    def flush(self) -> None:
        if self.path is None:
            return
        with suppress(OSError), self.path.open("ab", buffering=0) as file:
            size, text = file.tell(), self.getvalue().encode()
            if file.write(text) < len(text):
                file.truncate(size)
            else:
                self.truncate(self.seek(0))


class _EventLog(logging.StreamHandler[HeldFile]):
    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        # Python prints warnings by itself only while there is no handler, and this is one.
        if record.levelno >= logging.WARNING and not logging.root.handlers and logging.lastResort:
            logging.lastResort.handle(record)


@contextmanager
def logging_events() -> Iterator[HeldFile]:
    """Copy what sliceloop logs, at the level that its logger has, to the file that this yields."""
    logger, handler = logging.getLogger("sliceloop"), _EventLog(HeldFile())
    handler.setLevel(logging.INFO)
    handler.setFormatter(JsonLines())
    logger.addHandler(handler)
    try:
        yield handler.stream
    finally:
        logger.removeHandler(handler)
        handler.flush()


def cut_to_whole_lines(path: Path) -> None:
    """Remove the half line that a failed write left, so that later lines do not join it."""
    try:
        with path.open("r+b") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
            size = file.truncate(start + file.read(_LONGEST_LINE).rfind(b"\n") + 1)
        if not size:
            path.unlink()
    except OSError:
        return  # it was never made, or its disk has gone
