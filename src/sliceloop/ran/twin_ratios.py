"""The twin as a 5G base station: ratios by S-NSSAI, caps by UE, and RLC's counters."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sliceloop.core.arrays import Floats
from sliceloop.core.radio import Command, Observation, Service
from sliceloop.core.slices import Snssai
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.ratios import STANDARD_SST, Bounds, slice_bounds
from sliceloop.twin.cell import Twin
from sliceloop.twin.queues import FIRST_RNTI

log = logging.getLogger(__name__)


class TwinRlc:
    """Counts as OCUDU's RLC does, which knows the bytes that come in and not those that leave."""

    def __init__(self) -> None:
        self._queued: dict[int, float] = {}

    def counts(self, obs: Observation) -> Floats:
        """For each UE, the packets offered and dropped, their summed delay and the bytes queued."""
        assert obs.service is not None
        ues, queued = obs.ues.tolist(), obs.kpis[:, Kpi.DL_BUFFER]
        grown = queued - [self._queued.get(ue, 0) for ue in ues]
        self._queued = dict(zip(ues, queued.tolist(), strict=True))
        packets = obs.service[:, [Service.OFFERED, Service.DROPPED, Service.DELAY_SUM_MS]]
        size = (obs.service[:, Service.DELIVERED_BYTES] + grown).clip(0)
        return np.column_stack([packets, size * (packets[:, 0] > packets[:, 1])])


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

    def announce(self, ids: Sequence[int], f1ap: Path | None = None) -> None:
        """Log what an xApp must be told, given the id by which it will know each UE.

        Args:
            f1ap: Where to write a capture that tells each UE's slice.
        """
        cell, ues = self._twin.cell, self._twin.ues
        homes = [ue.home_as(ue.traffic.label, cell) for ue in ues]
        if f1ap:
            from sliceloop.ran.f1ap.capture import write_attaches

            snssais = ((*self.snssais, None)[home] for home in homes)
            write_attaches(f1ap, list(enumerate(snssais, FIRST_RNTI)))
        options = []
        for index, (name, snssai) in enumerate(zip(cell.names, self.snssais, strict=True)):
            if snssai:
                sd = "" if snssai.sd is None else f":{snssai.sd:#x}"
                options.append(f"--slice {name}={snssai.sst}{sd}")
            if members := [str(ue) for ue, home in zip(ids, homes, strict=True) if home == index]:
                options.append(f"--ue-slice {name}={','.join(members)}")
        log.info("in an xApp's terms, this cell has %s", " ".join(options))
