"""The route without a RIC: SCOPE's own metrics and slicing files."""

import logging
import os
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.ran.scope.controls import Control
from sliceloop.ran.scope.periods import MAX_UES
from sliceloop.ran.scope.reports import MAX_LINE_BYTES, Lines, first_of
from sliceloop.ran.scope.slicing import METRICS, SLICING, SlicingFiles

log = logging.getLogger(__name__)

_POLL_S = 0.01
_READ_BYTES = 1024  # a few rows, so that the UEs of a backlog stay abreast


@dataclass
class _Tail:
    inode: int
    offset: int
    lines: Lines


class FileRoute:
    """Follows ``metrics/csv`` from where it ends now, and writes ``slicing``."""

    most_moves = MAX_UES
    connected = reporting = True
    descriptor = None
    hints = (
        "check that slicing is enabled, and that nothing else writes the slicing files",
        "stock SCOPE reads a UE's slice only when it attaches, so give --dialect stock there",
    )

    def __init__(self, root: Path, slices: int, counts: Counter[str]) -> None:
        self.address, self._root, self._counts = str(root), root, counts
        self.slicing = SlicingFiles(root, slices)
        self._tails: dict[str, _Tail] = {}
        self._held: deque[list[bytes]] = deque()

    def open(self) -> None:
        if not (self._root / SLICING).is_dir():
            raise UserError(
                f"{self._root}: has no {SLICING} folder; give SCOPE's radio_code/scope_config"
            )
        for path, status in self._logs().items():
            with Path(path).open("rb") as file:
                start = file.seek(max(0, status.st_size - MAX_LINE_BYTES))
                end = start + file.read(MAX_LINE_BYTES).rfind(b"\n") + 1
            self._tails[path] = _Tail(status.st_ino, end, Lines(self._counts))

    def __str__(self) -> str:
        return f"following {self._root / METRICS}"

    def close(self) -> None:
        """Nothing is held open."""

    def gather(self, seconds: float, last: bool = False) -> bool:
        """Read on in every log that has grown, and say whether any had."""
        lines, logs = [], self._logs()
        self._tails = {path: tail for path, tail in self._tails.items() if path in logs}
        grown = False
        for path, status in logs.items():
            tail = self._tails.get(path)
            if tail is None or tail.inode != status.st_ino or tail.offset > status.st_size:
                tail = self._tails[path] = _Tail(status.st_ino, 0, Lines(self._counts))
            if tail.offset < status.st_size:
                with suppress(FileNotFoundError), Path(path).open("rb") as file:
                    data = os.pread(file.fileno(), _READ_BYTES, tail.offset)
                    tail.offset, grown = tail.offset + len(data), True
                    lines += tail.lines.feed(data)
        if grown:
            self._held.append(sorted(lines))  # by timestamp, which comes first
        elif not self._held:
            time.sleep(min(seconds, _POLL_S))
        return grown

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def take(self) -> list[bytes] | None:
        return self._held.popleft() if self._held else None

    def trust(self) -> bool:
        return False

    def send(self, control: Control) -> bool:
        try:
            self.slicing.write(control)
        except OSError as error:
            if first_of(self._counts, "blocked controls"):
                log.warning("%s: %s; controls wait", self._root / SLICING, error.strerror)
            return False
        return True

    def _logs(self) -> dict[str, os.stat_result]:
        logs = {}
        # SCOPE empties this folder whenever it starts.
        with suppress(FileNotFoundError), os.scandir(self._root / METRICS) as entries:
            for entry in entries:
                if entry.name.removesuffix("_metrics.csv").isdigit():
                    with suppress(FileNotFoundError):
                        logs[entry.path] = entry.stat()
        return logs
