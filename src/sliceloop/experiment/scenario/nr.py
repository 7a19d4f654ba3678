"""The ``[radio]`` tables of 5G base stations."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator

from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Snssai
from sliceloop.experiment.scenario.plants import Cells, RadioTable, check_one_each
from sliceloop.loop.live.base import LivePlant, PlantSource
from sliceloop.ran.ratios import NR_CELL, Bounds, Slicing, Via, obstacle_to_ratios, slice_bounds

if TYPE_CHECKING:
    from sliceloop.ran.ocudu.config import GnbConfig

log = logging.getLogger(__name__)

_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)


class SliceLists(Config):
    """A ``slicing`` table: the S-NSSAIs and the configured ratios, in the order of the slices."""

    plmn: str | None = None
    snssais: tuple[Snssai, ...] = ()
    resting: tuple[Bounds, ...] = ()


class _NrTable(RadioTable):
    """What no 5G base station reports of itself.

    Attributes:
        gnb_config: The YAML files that an OCUDU gNB is started with. They give the carrier, the
            period, the PLMN, and the slices with their configured ratios.
        plmn: The MCC and MNC: by default those of ``gnb_config``, or else 00101.
        ue_slices: The ids of the UEs that are known to be in each slice, by its name.
        f1ap: For each cell in order, its gNB's log or F1AP capture, which tells UEs' slices.
        slicing: Lists in the slices' order, in place of their own keys: ``snssais``, and
            ``resting`` pairs of the least and the greatest percent.
    """

    gnb_config: Annotated[tuple[Path, ...], _ONE_OR_MORE] = ()
    plmn: str | None = None
    ue_slices: dict[str, tuple[int, ...]] = {}  # noqa: RUF012 (Pydantic copies defaults)
    f1ap: Annotated[tuple[Path, ...], _ONE_OR_MORE] = ()
    slicing: SliceLists = SliceLists()

    def defaults(self) -> dict[str, Any]:
        return (self._gnb.cell if self._gnb else NR_CELL).given()

    def complete(self, cell: Cell) -> Cell:
        columns: tuple[list[dict[str, Any]], ...] = (
            [{"snssai": snssai} for snssai in self.slicing.snssais],
            [
                {"min_share": low / 100, "max_share": high / 100}
                for low, high in self.slicing.resting
            ],
        )
        for column in filter(None, columns):
            if len(column) != len(cell.slices):
                raise UserError(f"radio.slicing needs an entry for each of {', '.join(cell.names)}")
            pairs = zip(cell.slices, column, strict=True)
            cell = cell.changed(slices=[one.changed(**values) for one, values in pairs])
        cell = self._gnb.complete(cell) if self._gnb else cell
        self.network().homes(cell)
        return cell

    def inputs(self) -> list[Path]:
        return list(self.gnb_config)

    def network(self, index: int = 0) -> Slicing:
        """The PLMN, and the UEs of each slice in one of the cells."""
        plmn = self.plmn or self.slicing.plmn or (self._gnb.plmn if self._gnb else "00101")
        f1ap = self.f1ap[index] if self.f1ap else None
        return Slicing(plmn=plmn, ue_slices=self.ue_slices, f1ap=f1ap)

    @cached_property
    def _gnb(self) -> "GnbConfig | None":
        from sliceloop.ran.ocudu.config import read_gnb_config

        return read_gnb_config(self.gnb_config) if self.gnb_config else None

    def _check_ratio_control(self, cell: Cell) -> None:
        """A gNB acknowledges ratios for slices that it lacks, so also say which are meant."""
        if self._gnb and not any(one.snssai for one in self._gnb.cell.slices):
            raise UserError(
                f"{self._gnb.name} lists no slices under cell_cfg.slicing, so ratios would reach "
                "none; add them and restart the gNB, or only observe"
            )
        if obstacle := obstacle_to_ratios(cell):
            raise UserError(f"cannot control this cell: {obstacle}")
        pairs = zip(cell.slices, slice_bounds(cell.configured), strict=True)
        listed = ", ".join(f"{one.name} ({one.snssai}) at {bounds}" for one, bounds in pairs)
        log.info("in PLMN %s, the safe state and what is left: %s", self.network().plmn, listed)
        if not (cell.sharing or self.ue_slices or self.f1ap):
            log.warning(
                "without sharing, a UE whose slice is guessed can be starved; give --ue-slice"
            )


class Ocudu(_NrTable):
    """OCUDU or srsRAN gNBs, over their WebSocket interface.

    >>> Ocudu("ws://127.0.0.1:8001", ue_slices={"urllc": [0x4601]})
    Ocudu(ue_slices={'urllc': (17921,)}, urls=('ws://127.0.0.1:8001',))

    Attributes:
        urls: For each cell in order, its gNB's ``remote_control``.
    """

    plant: Literal["ocudu"] = "ocudu"
    urls: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()

    def __init__(self, /, *urls: str, **values: Any) -> None:
        if urls:
            values["urls"] = urls
        super().__init__(**values)

    def defaults(self) -> dict[str, Any]:
        """With no ``gnb_config`` the period is left out, since the first reports show it."""
        values = super().defaults()
        return {key: values[key] for key in values if self._gnb or key != "period_ms"}

    def connect(self, cells: Cells, control: bool) -> Sequence[LivePlant]:
        from sliceloop.ran.ocudu.plant import OcuduPlant

        check_one_each(cells, self.urls, "urls")
        check_one_each(cells, self.f1ap or cells, "f1ap files")
        plants = [
            OcuduPlant(url, cell, self.network(index), "period_ms" not in cell.given(), control)
            for index, ((_, cell), url) in enumerate(zip(cells, self.urls, strict=True))
        ]
        for plant in plants if control else ():
            self._check_ratio_control(plant.cell)
        return plants


class E2(_NrTable):
    """E2 nodes, which dial in. Each is taken to have the first cell's carrier and slices.

    Attributes:
        listen: The ``HOST:PORT`` that they dial, over SCTP.
        via: Slice ratios, per-UE bounds or both. ``auto`` prefers ratios.
        capture: A file in which to save the exchange for Wireshark.
        replace_capture: Whether that file may exist already.
    """

    plant: Literal["e2"] = "e2"
    listen: str = "127.0.0.1:36421"
    via: Via = "auto"
    capture: Path | None = None
    replace_capture: bool = False

    def connect(self, cells: Cells, control: bool) -> PlantSource:
        from sliceloop.ran.e2.endpoint import E2Endpoint
        from sliceloop.ran.e2.pcap import Capture

        cell = cells[0][1]
        if len(self.f1ap) > 1:
            raise UserError("nodes connect in any order, so f1ap is for the first; give one file")
        if control and self.via != "ues":
            self._check_ratio_control(cell)
        capture = Capture(self.capture, self.replace_capture) if self.capture else None
        return E2Endpoint(self.listen, cell, self.network(), self.via, capture, control)
