"""What a SCOPE cell had before the first control, kept on disk until it is back."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import Field

from sliceloop.core.cell import Cell, Split
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import SCHEDULERS
from sliceloop.kpi.readback import as_rbgs, whole_split
from sliceloop.ran.scope.controls import Control
from sliceloop.ran.scope.reports import first_of
from sliceloop.ran.scope.slicing import SlicingFiles
from sliceloop.system.originals import Claim

log = logging.getLogger(__name__)


class Found(Config):
    """A cell's own settings, by SCOPE's slice ids. KPIs show only the slices that hold a UE.

    Attributes:
        prbs: Each slice's, which unlike RBGs do not depend on knowing the cell's size.
        homes: The slice that each UE was in.
        files: On the files route, the text of each slicing file.
    """

    prbs: dict[int, int] = Field(default_factory=dict)
    schedulers: dict[int, int] = Field(default_factory=dict)
    homes: dict[int, int] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)

    def split(self, cell: Cell) -> Split | None:
        return whole_split(cell, as_rbgs(cell, self.prbs))

    def control(self, cell: Cell, start: Split, resting: Split | None) -> Control:
        """What puts it back. Of a split that never showed whole, what did show is kept."""
        seen, count = as_rbgs(cell, self.prbs), len(cell.slices)
        each = (cell.rbgs - sum(seen.values())) // max(1, count - len(seen))
        kept = tuple(seen.get(index, each) for index in range(count))
        if each < 1 or all(rbgs == start[index] for index, rbgs in seen.items() if index < count):
            kept = start
        schedulers = tuple(
            self.schedulers.get(index, SCHEDULERS.index(one.scheduler))
            for index, one in enumerate(cell.slices)
        )
        return Control(schedulers, self.split(cell) or resting or kept, self.homes)


class Keeper:
    """Notes a cell's settings from its reports, and saves them before they are changed.

    Attributes:
        owed: Whether the cell has been changed, by this run or by one that was killed.
    """

    def __init__(self, files: SlicingFiles | None, counts: Counter[str]) -> None:
        self._files, self._counts = files, counts
        self.found, self.owed = Found(), False
        self.claim: Claim | None = None
        self._address: Any = None
        self._saved = False
        self._moved: set[int] = set()

    def hold(self, claim: Claim, address: Any) -> None:
        """Take charge of a claimed cell, and of whatever an earlier run left changed."""
        if self._files:
            claim.lock(self._files.folder)
        self.claim, self._address = claim, address
        if claim.original is None:
            return
        name, self.found = claim.original.name, Found(**claim.original.value)
        self._moved = set(self.found.homes)
        if self._files:
            self.restore_files()
            log.info("%s: restored what an earlier run left", name, extra={"event": "restored"})
        elif _shape(claim.original.address) == _shape(address):
            self.owed = True
            log.warning("%s: an earlier run left it changed; this one will put it back", name)
        else:
            log.warning("%s: an earlier run left a cell of another shape there unrestored", name)
            self.forget()

    def see(self, prbs: Mapping[int, int], schedulers: Mapping[int, float]) -> None:
        known = {i: int(code) for i, code in schedulers.items() if code in range(len(SCHEDULERS))}
        self.found.prbs.update(prbs)
        self.found.schedulers.update(known)

    def note_moves(self, ues: Collection[int], slices: Mapping[int, int]) -> None:
        """All UEs' slices are saved together, so that few controls wait for the disk."""
        self._moved.update(ues)
        if any(ue not in self.found.homes for ue in ues):
            self.found.homes.update({**slices, **self.found.homes})
            self._saved = False

    @property
    def changed(self) -> Found:
        """What was found, without the UEs that are known never to have been moved."""
        homes = {ue: home for ue, home in self.found.homes.items() if ue in self._moved}
        return self.found.model_copy(update={"homes": homes})

    def save(self) -> None:
        """Call before each control. A disk that fills later does not stop the control."""
        if self._saved or self.claim is None:
            return
        if self._files and not self.owed:
            self.found.files.update(self._files.save())
        try:
            self.claim.keep(self._address, self.found.model_dump(mode="json"))
        except UserError as error:
            if not self.owed:
                raise
            if first_of(self._counts, "unsaved originals"):
                log.warning("%s", error)
        self._saved = self.owed = True

    def restore_files(self) -> None:
        if self._files:
            self._files.restore(self.found.files, self._moved)
            self.forget()

    def forget(self) -> None:
        if self.claim:
            self.claim.forget()
        self.found, self.owed, self._saved, self._moved = Found(), False, False, set()


def _shape(address: Any) -> tuple[int, int]:
    cell = Cell(**address["cell"])
    return cell.prbs, len(cell.slices)
