"""The ``[radio]`` tables of 5G base stations."""

from collections.abc import Sequence
from typing import Any, Literal

from sliceloop.experiment.scenario.plants import Cells, RadioTable, check_one_each
from sliceloop.loop.live.base import LivePlant, PlantSource
from sliceloop.ran.ratios import NR_CELL, Slicing


class _NrTable(RadioTable):
    slicing: Slicing = Slicing()

    def defaults(self) -> dict[str, Any]:
        return NR_CELL.given()


class Ocudu(_NrTable):
    """For each cell in order, its gNB's WebSocket."""

    plant: Literal["ocudu"] = "ocudu"
    urls: tuple[str, ...]

    def connect(self, cells: Cells, control: bool) -> Sequence[LivePlant]:
        from sliceloop.ran.ocudu.plant import OcuduPlant

        check_one_each(cells, self.urls, "urls")
        pairs = zip(cells, self.urls, strict=True)
        return [OcuduPlant(url, cell, self.slicing) for (_, cell), url in pairs]


class E2(_NrTable):
    """Every node that connects is taken to have the first cell's shape."""

    plant: Literal["e2"] = "e2"
    listen: str = "127.0.0.1:36421"

    def connect(self, cells: Cells, control: bool) -> PlantSource:
        from sliceloop.ran.e2.endpoint import E2Endpoint
        from sliceloop.ran.e2.sctp import SctpListener

        return E2Endpoint(SctpListener(self.listen), cells[0][1], self.slicing)
