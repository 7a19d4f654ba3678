"""The twin under a 5G base station's controls: ratios by S-NSSAI, and caps by UE."""

import logging
from collections.abc import Mapping, Sequence

from sliceloop.core.radio import Command
from sliceloop.core.slices import Snssai
from sliceloop.ran.ratios import STANDARD_SST, Bounds, slice_bounds
from sliceloop.twin.cell import Twin

log = logging.getLogger(__name__)


class TwinRatios:
    """Percentages that any thread may set, and that ``obey`` passes to the twin.

    Args:
        sd: A slice of the paper with no S-NSSAI has its standard service type and this SD.

    Attributes:
        slices: The ratios of each slice. They start as the configured ones.
        ues: The bounds of each UE that was given any, by IMSI.
    """

    def __init__(self, twin: Twin, plmn: str, sd: int | None = 1) -> None:
        self._twin, self._plmn = twin, plmn
        usual = {name: Snssai(sst, sd) for name, sst in STANDARD_SST.items()}
        self.snssais = [one.snssai or usual.get(one.name) for one in twin.cell.slices]
        self.slices = self._obeyed = slice_bounds(twin.cell.configured)
        self.ues: dict[int, Bounds] = {}

    def set_slices(self, plmn: str, ratios: Mapping[Snssai, Bounds]) -> None:
        """As in OCUDU, a slice that the cell lacks or a minimum over the maximum is only logged."""
        slices = list(self.slices)
        for snssai, bounds in ratios.items():
            if plmn == self._plmn and snssai in self.snssais and bounds.low <= bounds.high:
                slices[self.snssais.index(snssai)] = bounds
            else:
                log.warning("ignored %s for %s in PLMN %s", bounds, snssai, plmn)
        self.slices = slices

    def set_ue(self, imsi: int, bounds: Bounds) -> None:
        self.ues = self.ues | {imsi: bounds}

    def obey(self) -> None:
        """Call between periods, from the thread that steps the twin."""
        twin, slices = self._twin, self.slices
        if slices != self._obeyed:
            self._obeyed = slices
            twin.apply(Command(shares=tuple(bounds.share for bounds in slices)))
        for imsi, bounds in self.ues.items():
            twin.cap_ue(imsi, bounds.high / 100)

    def announce(self, ids: Sequence[int]) -> None:
        """Log what an xApp must be told, given the id by which it will know each UE."""
        cell, ues = self._twin.cell, self._twin.ues
        homes = [ue.home_as(ue.traffic.label, cell) for ue in ues]
        options = []
        for index, (name, snssai) in enumerate(zip(cell.names, self.snssais, strict=True)):
            if snssai:
                sd = "" if snssai.sd is None else f":{snssai.sd:#x}"
                options.append(f"--slice {name}={snssai.sst}{sd}")
            if members := [str(ue) for ue, home in zip(ids, homes, strict=True) if home == index]:
                options.append(f"--ue-slice {name}={','.join(members)}")
        log.info("in an xApp's terms, this cell has %s", " ".join(options))
