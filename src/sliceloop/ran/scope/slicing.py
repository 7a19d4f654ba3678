"""The files in SCOPE's ``scope_config`` folder that set its slices."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from sliceloop.files.output import replacing
from sliceloop.ran.scope.controls import MAX_SLICES, Control, masks_of, move_line

METRICS = Path("metrics", "csv")
SLICING = Path("slicing")

_SCHEDULERS, _UES = "slice_scheduling_policy.txt", "ue_imsi_slice.txt"
_SETTING = re.compile(r"^(\d+)::(\d)[ \t\r]*$", re.MULTILINE)


def mask_name(index: int) -> str:
    return f"slice_allocation_mask_tenant_{index}.txt"


class SlicingFiles:
    """Each file is replaced in one step, since the base station's reader hangs on an empty one."""

    def __init__(self, root: Path, slices: int) -> None:
        self.folder = root / SLICING
        self._names = [*map(mask_name, range(slices)), _SCHEDULERS, _UES]

    def write(self, control: Control) -> None:
        for index, mask in masks_of(control.split):
            self._replace(mask_name(index), mask + "\n")
        schedulers = {index: f"{index}::{code}" for index, code in enumerate(control.schedulers)}
        self._replace(_SCHEDULERS, _with_lines(self._text(_SCHEDULERS), schedulers))
        if control.moves:
            moves = {imsi: move_line(imsi, target) for imsi, target in control.moves.items()}
            self._replace(_UES, _with_lines(self._text(_UES), moves))

    def read_masks(self) -> list[tuple[int, str]]:
        """Every mask of every slice that SCOPE reads. It cycles through a file's lines."""
        texts = ((index, self._text(mask_name(index))) for index in range(MAX_SLICES))
        return [(index, mask) for index, text in texts for mask in text.split()]

    def read_slices(self) -> dict[int, int]:
        """The slice of each UE whose IMSI is written as SCOPE matches it."""
        found = _SETTING.findall(self._text(_UES))
        return {int(a): int(b) for a, b in found if f"{a}::{b}" == move_line(int(a), int(b))}

    def save(self) -> dict[str, str]:
        """The text of each file that ``write`` changes. One that is absent has none."""
        return {name: self._text(name) for name in self._names}

    def restore(self, saved: Mapping[str, str], moved: Collection[int]) -> None:
        """Put back what ``save`` gave, keeping what others have since set for unmoved UEs."""
        before, now = _lines(saved[_UES]), _lines(self._text(_UES))
        theirs = {ue: now[ue] for ue in now if ue not in moved and now[ue] != before.get(ue)}
        ues = _with_lines(saved[_UES], theirs) if theirs else saved[_UES]
        for name, text in saved.items():
            if name != _UES:
                self._replace(name, text)
        if moved:
            self._replace(_UES, ues)

    def _text(self, name: str) -> str:
        path = self.folder / name
        return path.read_bytes().decode("latin-1") if path.exists() else ""

    def _replace(self, name: str, text: str) -> None:
        if text == self._text(name):
            return
        if not text:
            (self.folder / name).unlink()
            return
        with replacing(self.folder / name) as draft:
            draft.write_bytes(text.encode("latin-1"))


def _lines(text: str) -> dict[int, str]:
    return {int(match[1]): match[0] for match in _SETTING.finditer(text)}


def _with_lines(text: str, lines: Mapping[int, str]) -> str:
    """Change or add ``key::value`` lines, and keep every other line."""
    present = _lines(text)
    text = _SETTING.sub(lambda match: lines.get(int(match[1]), match[0]), text)
    text += "\n" if text and not text.endswith("\n") else ""
    return text + "".join(f"{line}\n" for key, line in lines.items() if key not in present)
