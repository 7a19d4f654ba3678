"""The files in SCOPE's ``scope_config`` folder that set its slices."""

import re
import shutil
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

from sliceloop.core.cell import Split
from sliceloop.files.output import replacing
from sliceloop.ran.scope.controls import Control, move_line

METRICS = Path("metrics", "csv")
SLICING = Path("slicing")

_MASK_WIDTH = 25
_SETTING = re.compile(r"^(\d+)::(\d)[ \t\r]*$", re.MULTILINE)


class SlicingFiles:
    """Each file is replaced in one step, since the base station's reader hangs on an empty one."""

    def __init__(self, root: Path, slices: int) -> None:
        folder = root / SLICING
        self._masks = [folder / f"slice_allocation_mask_tenant_{n}.txt" for n in range(slices)]
        self._schedulers = folder / "slice_scheduling_policy.txt"
        self._ues = folder / "ue_imsi_slice.txt"

    def write(self, control: Control) -> None:
        ends = accumulate(control.split)
        for path, rbgs, end in zip(self._masks, control.split, ends, strict=True):
            _replace(path, ("0" * (end - rbgs) + "1" * rbgs).ljust(_MASK_WIDTH, "0") + "\n")
        schedulers = enumerate(control.schedulers)
        _set(self._schedulers, {index: f"{index}::{code}" for index, code in schedulers})
        if control.moves:
            _set(self._ues, {imsi: move_line(imsi, to) for imsi, to in control.moves.items()})

    def read_split(self) -> Split:
        """The RBGs in each mask's first line."""
        return tuple(_text(path).partition("\n")[0].count("1") for path in self._masks)

    def read_slices(self) -> dict[int, int]:
        """The slice of each UE whose IMSI is written as SCOPE matches it."""
        found = _SETTING.findall(_text(self._ues))
        return {int(a): int(b) for a, b in found if f"{a}::{b}" == move_line(int(a), int(b))}

    def save(self) -> dict[Path, str]:
        """The text of the masks and schedulers. A file that is absent has none."""
        return {path: _text(path) for path in (*self._masks, self._schedulers)}

    def restore(self, saved: Mapping[Path, str]) -> None:
        for path, text in saved.items():
            if text:
                _replace(path, text)


def _set(path: Path, lines: dict[int, str]) -> None:
    """Change or add ``key::value`` lines, and keep every other line."""
    keys = set()

    def change(match: re.Match[str]) -> str:
        keys.add(int(match[1]))
        return lines.get(int(match[1]), match[0])

    text = _SETTING.sub(change, _text(path))
    text += "\n" if text and not text.endswith("\n") else ""
    _replace(path, text + "".join(f"{line}\n" for key, line in lines.items() if key not in keys))


def _text(path: Path) -> str:
    return path.read_bytes().decode("latin-1") if path.exists() else ""


def _replace(path: Path, text: str) -> None:
    if text != _text(path):
        with replacing(path) as draft:
            draft.write_bytes(text.encode("latin-1"))
            if path.exists():
                shutil.copymode(path, draft)
