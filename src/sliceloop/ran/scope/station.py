"""The twin behind SCOPE's two routes, with the habits that an xApp must cope with."""

import logging
import random
import socket
import threading
from collections import deque
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Self

from pydantic import Field

from sliceloop.core.cell import Split
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import SCHEDULERS
from sliceloop.kpi.write import append_logs, scope_rows
from sliceloop.ran.scope.controls import MAX_SLICES, READ_BYTES, Control, Dialect, decode
from sliceloop.ran.scope.reports import ACK, STOCK_MARKER, chunks, is_idle
from sliceloop.ran.scope.slicing import METRICS, SlicingFiles
from sliceloop.system.address import parse_address
from sliceloop.twin.cell import Twin

log = logging.getLogger(__name__)

_MARK = "simulated"  # a real base station's folder must never be taken over
_REDIAL_S = 0.2
_SEND_TIMEOUT_S = 10.0


class Quirks(Config):
    """How the base station behaves.

    Attributes:
        dialect: Controls in any other are refused, where the real code would often crash.
            ``stock`` also leaves out idle rows, and moves no UE that is attached.
        repeats: Reports per period. The fork sends about ten.
        slow_moves: Reread one random UE's slice per period, as the fork does.
    """

    dialect: Dialect = "paper"
    repeats: int = Field(default=2, ge=1, le=100)
    slow_moves: bool = False


class _Scheduler:
    """The part of SCOPE that rereads its settings once per period."""

    def __init__(self, twin: Twin, quirks: Quirks) -> None:
        if len(twin.cell.slices) > MAX_SLICES:
            raise UserError(f"SCOPE has up to {MAX_SLICES} slices, not {len(twin.cell.slices)}")
        self._twin, self._slow, self._stock = twin, quirks.slow_moves, quirks.dialect == "stock"
        self._random = random.Random(twin.config.seed)
        self._slices: dict[int, int] = {}
        self._split = self._asked = twin.split

    def set(self, split: Split, moves: dict[int, int]) -> None:
        cell = self._twin.cell
        if not self._stock:
            self._slices |= {ue: to for ue, to in moves.items() if to < len(cell.slices)}
        if split != self._asked:
            self._asked = split
            edges = (min(edge, cell.rbgs) for edge in accumulate(split, initial=0))
            try:  # SCOPE ignores the bits of a mask that lie past its last RBG
                self._split = cell.check_split([end - start for start, end in pairwise(edges)])
            except UserError as error:
                log.warning("ignored: %s", error)

    def reread(self) -> None:
        ues = [self._random.choice(self._twin.imsis)] if self._slow else self._twin.imsis
        moves = {ue: self._slices.pop(ue) for ue in ues if ue in self._slices}
        self._twin.apply(Command(self._split, moves))


class ConnectorStation:
    """Dials an xApp as ColO-RAN's connector does, except that it dials until it is answered."""

    def __init__(self, twin: Twin, address: str, quirks: Quirks | None = None) -> None:
        self._address, self._quirks = parse_address(address), quirks or Quirks()
        self._scheduler = _Scheduler(twin, self._quirks)
        self._socket: socket.socket | None = None
        self._closing = threading.Event()
        self.reads: deque[bytes] = deque(maxlen=10_000)
        self._previous: dict[int, bytes] = {}
        self._last_move: dict[int, int] = {}

    def __enter__(self) -> Self:
        log.info("dialling the xApp at %s:%d", *self._address)
        self._thread = threading.Thread(target=self._converse, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._hang_up(socket.SHUT_WR)  # the xApp gets the last rows, and may read them
        self._thread.join(_REDIAL_S)
        self._hang_up(socket.SHUT_RDWR)
        self._thread.join(_REDIAL_S)

    @property
    def connected(self) -> bool:
        return self._socket is not None

    def obey(self) -> None:
        while self.reads:
            message = self.reads.popleft()
            try:
                control = decode(message, self._quirks.dialect)
            except ValueError as error:
                log.warning("refused %r: %s", message, error)
                continue
            moves = dict(control.moves)
            self._scheduler.set(control.split, {} if moves == self._last_move else moves)
            self._last_move = moves or self._last_move
        self._scheduler.reread()

    def publish(self, observation: Observation, /) -> None:
        """Send each UE's last two rows, in chunks, several times over."""
        lines = scope_rows(observation.kpis).splitlines(keepends=True)
        stock = self._quirks.dialect == "stock"
        if stock:
            pairs = zip(lines, is_idle(observation.kpis), strict=True)
            lines = [b"" if idle else line.replace(b",,", b",") for line, idle in pairs]
        rows = dict(zip(observation.ues.tolist(), lines, strict=True))
        report = b"".join(self._previous.get(ue, b"") + row for ue, row in rows.items())
        self._previous = rows
        try:
            for chunk in chunks(report, STOCK_MARKER if stock else b"m") * self._quirks.repeats:
                if link := self._socket:
                    link.sendall(chunk)
        except OSError:
            self._hang_up(socket.SHUT_RDWR)

    def _converse(self) -> None:
        while not self._closing.is_set():
            with (
                suppress(OSError),
                socket.create_connection(self._address, _SEND_TIMEOUT_S) as link,
            ):
                if link.getsockname() != link.getpeername():  # on loopback, TCP can dial itself
                    self._listen(link)
            if self._socket and not self._closing.is_set():
                log.warning("the xApp disconnected; dialling again")
            self._socket = None
            self._closing.wait(_REDIAL_S)

    def _listen(self, link: socket.socket) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(ACK)
        self._socket = link
        log.info("connected")
        while True:
            with suppress(TimeoutError):
                if not (message := link.recv(READ_BYTES)):
                    return
                self.reads.append(message)

    def _hang_up(self, how: int) -> None:
        with suppress(OSError):
            if link := self._socket:
                link.shutdown(how)


class FileStation:
    """Keeps a ``scope_config`` folder: it appends to the metrics and rereads the slicing."""

    connected = True

    def __init__(self, twin: Twin, root: Path, quirks: Quirks | None = None) -> None:
        self._twin, self._root = twin, root
        self._scheduler = _Scheduler(twin, quirks or Quirks())
        self._files = SlicingFiles(root, len(twin.cell.slices))

    def __enter__(self) -> Self:
        if any(self._root.glob("*")) and not (self._root / _MARK).exists():
            raise UserError(f"{self._root}: holds other files; choose a new or empty folder")
        (self._root / METRICS).mkdir(parents=True, exist_ok=True)
        (self._root / _MARK).touch()
        schedulers = tuple(SCHEDULERS.index(one.scheduler) for one in self._twin.cell.slices)
        self._files.write(Control(schedulers, self._twin.split))
        log.info("keeping SCOPE's files in %s", self._root)
        return self

    def __exit__(self, *_: object) -> None:
        """The files stay."""

    def obey(self) -> None:
        masks = dict(reversed(self._files.read_masks()))  # each file's first line
        split = tuple(
            masks.get(index, "").count("1") for index in range(len(self._twin.cell.slices))
        )
        self._scheduler.set(split, self._files.read_slices())
        self._scheduler.reread()

    def publish(self, observation: Observation, /) -> None:
        if len(observation.ues):
            append_logs(self._root / METRICS, observation.ues, observation.kpis)
