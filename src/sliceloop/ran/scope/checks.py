"""Holds a cell's reports against what the xApp was told of its size and its slices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import median

import numpy as np

from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.carrier import LTE_PRBS, Carrier
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import EMBB, MMTC
from sliceloop.ran.scope.slicing import SlicingFiles, mask_name

_CARRIERS = [Carrier(prbs=prbs) for prbs in LTE_PRBS]
_DOUBT_PERIODS = 3  # a row can be a period behind the masks

_TRAFFIC_PERIODS = 40
_BROADBAND_MBPS = 0.2
_BROADBAND_RATIO = 3


def mask_prbs(mask: str, carrier: Carrier) -> int:
    """The ``slice_prb`` that SCOPE reports for a mask. Bits past the last RBG are ignored."""
    starts = range(0, carrier.prbs, carrier.rbg_size)
    pairs = zip(starts, mask, strict=False)
    return sum(min(carrier.rbg_size, carrier.prbs - start) for start, bit in pairs if bit == "1")


@lru_cache(maxsize=1024)
def _prbs_by_size(mask: str) -> Mapping[int, int]:
    return {carrier.prbs: mask_prbs(mask, carrier) for carrier in _CARRIERS}


class CellCheck:
    """Finds out whether the cell has another size, more slices or another numbering.

    SCOPE never reports a cell's PRBs, but one mask gives another ``slice_prb`` in each size.

    Args:
        files: Where the masks can be read, if they can.

    Attributes:
        problem: Why the cell cannot be the one described, and what to give instead.
        prbs: The size that was described, or the likeliest once the reports rule that out.
        doubts: For how many periods another size has explained the reports better.
        numbered: Whether it is known which slice has which id.
    """

    def __init__(self, cell: Cell, files: SlicingFiles | None, numbered: bool) -> None:
        self._cell, self._files = cell, files
        self.problem: str | None = None
        self.prbs, self.doubts = cell.prbs, 0
        self.numbered = numbered or not cell.is_paper
        self._ruled_out = False
        self._masks: set[tuple[int, str]] = set()
        self._expected: dict[int, set[tuple[int, int]]] = defaultdict(set)  # by size
        self._reported: set[int] = set()
        self._rates: list[tuple[float, float]] = []

    @property
    def size_holds(self) -> bool:
        return not (self._ruled_out or self.doubts)

    def expect(self, masks: Sequence[tuple[int, str]]) -> None:
        """Take in masks that are or will be in force, each with its slice."""
        for index, mask in set(masks) - self._masks:
            self._masks.add((index, mask))
            for size, prbs in _prbs_by_size(mask).items():
                self._expected[size].add((index, prbs))

    def see_masks(self) -> None:
        """Refuse a cell with further slices, whose RBGs our masks would overlap."""
        for index, mask in self._files.read_masks() if self._files else ():
            if self._files and index >= len(self._cell.slices) and mask_prbs(mask, self._cell):
                raise UserError(
                    f"{self._files.folder / mask_name(index)}: {self._unnamed(index)}, or delete "
                    "the file if that slice is unused"
                )

    def see(self, ids: Ints, prbs: Mapping[int, int], mbps: Floats) -> None:
        """Take in one period: each UE's slice and downlink rate, and ``slice_prb`` by slice."""
        if self._ruled_out:
            return
        self._see_size(prbs)
        if not self.problem and (last := int(ids.max())) >= len(self._cell.slices):
            self.problem = self._unnamed(last)
        if not (self.numbered or self.problem) and MMTC in ids and EMBB in ids:
            self._see_traffic(ids, np.nan_to_num(mbps))

    def _unnamed(self, index: int) -> str:
        return (
            f"the cell has a slice with the id {index}, beyond {', '.join(self._cell.names)}; "
            "name every slice in a scenario"
        )

    def _see_size(self, prbs: Mapping[int, int]) -> None:
        new = prbs.keys() - self._reported
        self._reported |= new
        if self._expected[self.prbs].issuperset(prbs.items()):
            self.doubts = 0
            return
        if self._files:
            self.expect(self._files.read_masks())
        # Masks that we have neither read nor sent could be anything, but lie side by side.
        untouched = not (self._files or self._masks)
        sizes = [one.prbs for one in _CARRIERS if _possible(prbs, one, untouched and bool(new))]
        for size in () if self._files else sizes:
            self._expected[size] |= {(i, prbs[i]) for i in (prbs if untouched else new)}
        likely = [size for size in sizes if self._expected[size].issuperset(prbs.items())] or sizes
        self.doubts = 0 if self.prbs in likely else self.doubts + 1
        if self.prbs not in sizes or self.doubts >= _DOUBT_PERIODS:
            shown = ", ".join(f"slice {index} has {prbs[index]}" for index in sorted(prbs))
            self.problem = f"the reported PRBs ({shown}) do not fit a cell of {self.prbs}; " + (
                f"they fit {' or '.join(map(str, likely))}, so give its n_prb as --prbs"
                if likely
                else "if its masks overlap, only --files can put them back"
            )
            self.prbs, self._ruled_out = max(likely, default=self.prbs), True

    def _see_traffic(self, ids: Ints, mbps: Floats) -> None:
        """ColO-RAN's slice 0 is eMBB. That of TRACTOR+ is mMTC, which is silent in most periods."""
        self._rates.append((mbps[ids == MMTC].mean(), mbps[ids == EMBB].mean()))
        if len(self._rates) < _TRAFFIC_PERIODS:
            return
        self.numbered = True
        first, last = map(median, zip(*self._rates, strict=True))
        if first > _BROADBAND_MBPS and first > _BROADBAND_RATIO * last > 0:
            self.problem = (
                f"slice 0 was taken for mMTC, but its UEs receive a steady {first:.2f} Mbit/s and "
                f"those of slice 2 only {last:.2f}; give --numbering coloran if slice 0 is eMBB, "
                "or else --numbering tractor"
            )


def _possible(prbs: Mapping[int, int], carrier: Carrier, side_by_side: bool) -> bool:
    size, short = carrier.rbg_size, carrier.prbs % carrier.rbg_size
    if any(count > carrier.prbs or count % size not in (0, short) for count in prbs.values()):
        return False
    return not side_by_side or sum(-(-count // size) for count in prbs.values()) <= carrier.rbgs
