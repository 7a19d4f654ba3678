"""Follows the capture or the log in which a gNB saves its F1AP messages."""

import logging
import math
import os
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import UNKNOWN
from sliceloop.ran.f1ap import text
from sliceloop.ran.f1ap.contexts import Contexts, Ie, Message, Procedure

log = logging.getLogger(__name__)

_PIECE_BYTES = 1 << 16
_HEAD_BYTES = 64  # these hold a time, in a capture and in a log
_BUDGET_S = 0.02
_PATIENCE_S = 10.0
_CAPTURES = (b"\xd4\xc3", b"\x4d\x3c", b"\xa1\xb2", b"\x0a\x0d", b"\x1f\x8b")
_HINTS = {
    True: "OCUDU holds back the last 8 kB of a capture, so give its log instead",
    False: "the log needs f1ap_level: debug, and metrics.enable_log to push its last 4 kB out",
}


class F1apFile:
    """It reads what the file holds at once, and refuses a file of another kind.

    The file may come later, and it may start again, as it does with the gNB.

    Args:
        kind: The id by which the caller knows UEs.
    """

    def __init__(self, path: Path, kind: Ie, cell: Cell) -> None:
        self._path, self._kind = path, kind
        self._indices = {one.snssai: index for index, one in enumerate(cell.slices) if one.snssai}
        if not self._indices:
            raise UserError(f"{path}: names slices by S-NSSAI; give each slice its snssai")
        if path.exists() and not path.is_file():
            raise UserError(f"{path}: is no plain file; give the gNB's F1AP capture or its log")
        self._trouble = ""
        self._ues: dict[int, tuple[int, float]] = {}
        self._start_afresh()
        try:
            self._read(math.inf)
        except FileNotFoundError:
            log.info("%s: waiting for the gNB to write it", path)
        except (OSError, UserError) as error:
            raise UserError(f"{path}: {getattr(error, 'strerror', error)}") from None

    def slices(self, ues: Collection[int], now: float) -> dict[int, int]:
        """The index of each UE's slice. One that is being released stays in its last."""
        try:
            self._read(_BUDGET_S)
            self._trouble = ""
        except (OSError, UserError) as error:
            if self._trouble != (trouble := str(getattr(error, "strerror", error))):
                log.warning("%s: %s", self._path, trouble, extra={"event": "unknown slices"})
            self._trouble = trouble
        before, self._ues = self._ues, {}
        for ue in ues:
            index, warn_at = before.get(ue, (UNKNOWN, now + _PATIENCE_S))
            if snssais := self._contexts.slices(self._kind, ue):
                first, *others = snssais
                index = UNKNOWN if others else self._indices.get(first, UNKNOWN)
            if index == UNKNOWN and now >= warn_at:
                named = " and ".join(sorted(map(str, snssais)))
                warn_at, cause = math.inf, f"has no bearer there; {_HINTS[self._is_capture]}"
                if len(snssais) > 1:
                    cause = f"is in {named}, but its reports cannot be divided; give --ue-slice"
                elif snssais:
                    cause = f"is in {named}, which no slice has as its snssai"
                log.warning(
                    "%s: UE %d %s", self._path, ue, cause, extra={"event": "unknown slices"}
                )
            self._ues[ue] = index, warn_at
        return {ue: index for ue, (index, _) in self._ues.items()}

    def _start_afresh(self) -> None:
        self._contexts, self._ues, self._is_capture = Contexts(), {}, False
        self._head, self._rest, self._offset = b"", b"", 0
        self._split: Callable[[bytes], tuple[list[Message | None], bytes]] = text.split

    def _read(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        with self._path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            if not head.startswith(self._head) or os.fstat(file.fileno()).st_size < self._offset:
                self._start_afresh()
            if len(head) == _HEAD_BYTES:
                self._read_on(file, head, end)

    def _read_on(self, file: BinaryIO, head: bytes, end: float) -> None:
        if not self._head and head.startswith(_CAPTURES):
            from sliceloop.ran.f1ap import capture

            capture.check_header(head[: capture.HEADER_BYTES])
            self._split, self._offset, self._is_capture = capture.split, capture.HEADER_BYTES, True
        self._head = head
        file.seek(self._offset)
        while piece := file.read(_PIECE_BYTES):
            messages, self._rest = self._split(self._rest + piece)
            self._offset += len(piece)
            for message in filter(None, messages):
                if message.procedure == Procedure.F1_SETUP:
                    self._contexts, self._ues = Contexts(), {}
                else:
                    self._contexts.take(message)
            if None in messages:
                log.warning("%s: left out an F1AP message that cannot be read", self._path)
            if time.monotonic() > end:
                return
