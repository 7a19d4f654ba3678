"""The twin under a 5G base station's controls: ratios by S-NSSAI, and caps by UE."""

import logging
from collections.abc import Mapping

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command
from sliceloop.core.slices import SLICES, Snssai
from sliceloop.ran.ratios import Bounds, Slicing, rbgs_of, slice_bounds
from sliceloop.twin.cell import Twin

log = logging.getLogger(__name__)


class TwinRatios:
    """Percentages that any thread may set, and that ``obey`` turns into the twin's whole RBGs.

    Attributes:
        slices: The ratios by slice index. They start as the twin's split.
        ues: The bounds of each UE that was given any, by IMSI.
    """

    def __init__(self, twin: Twin, slicing: Slicing) -> None:
        if len(twin.split) != len(SLICES):
            raise UserError(f"this protocol needs a cell of 3 slices, not {len(twin.split)}")
        self._twin, self._slicing = twin, slicing
        self.slices = slice_bounds(twin.cell, twin.split)
        self.ues: dict[int, Bounds] = {}

    def set_slices(self, plmn: str, ratios: Mapping[Snssai, Bounds]) -> None:
        """As in OCUDU, a slice that the cell lacks or a minimum over the maximum is only logged."""
        known, changed = self._slicing.snssais, {}
        for snssai, bounds in ratios.items():
            if plmn == self._slicing.plmn and snssai in known and bounds.low <= bounds.high:
                changed[known.index(snssai)] = bounds
            else:
                log.warning("ignored %s for PLMN %s %s; %s", bounds, plmn, snssai, self._slicing)
        self.slices = self.slices | changed

    def set_ue(self, imsi: int, bounds: Bounds) -> None:
        self.ues = self.ues | {imsi: bounds}

    def obey(self) -> None:
        """Call between periods, from the thread that steps the twin. Nothing gets under one RBG."""
        twin, cell, slices = self._twin, self._twin.cell, self.slices
        # Without sharing a slice gets nothing beyond its split, so its maximum is what counts.
        split = tuple(self._rbgs(b.low if cell.sharing else b.high) for b in slices.values())
        twin.apply(Command(split if sum(split) <= cell.rbgs else cell.apportion(split)))
        for index, bounds in slices.items():
            twin.limit_slice(index, self._rbgs(bounds.high))
        for imsi, bounds in self.ues.items():
            twin.limit_ue(imsi, self._rbgs(bounds.high))

    def _rbgs(self, percent: int) -> int:
        return min(max(1, rbgs_of(self._twin.cell, percent)), self._twin.cell.rbgs)
