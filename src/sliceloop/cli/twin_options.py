"""The options that describe a simulated cell. They build a ``Scenario``, or change a file's."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sliceloop.cli.options import given
from sliceloop.core.errors import UserError

if TYPE_CHECKING:
    from sliceloop.core.cell import Cell
    from sliceloop.experiment.scenario.schema import Scenario


Users = Annotated[
    str | None, typer.Option(metavar="M,U,E", help="mMTC, URLLC and eMBB UEs with random traffic.")
]
Traces = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Traces to draw from, in place of the built-in traffic."),
]
Prbs = Annotated[int, typer.Option(help="The cell's PRBs.")]
Speed = Annotated[
    float | None,
    typer.Option(help="Multiple of real time. [default: 1 with a dashboard, else unlimited]"),
]
Workers = Annotated[int | None, typer.Option(help="Local processes. [default: one a core]")]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
POLICIES = (
    "default, none, configured, priority, static, expert, a split such as 3,5,9, a model file or "
    "module:Class, with any settings after it, as in mine:Backlog,gain=2."
)
Policy = Annotated[str | None, typer.Option(metavar="NAME", help=POLICIES)]
Classifier = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="default, a model file, module:Class, or none to place UEs by class."
    ),
]


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@dataclass(frozen=True)
class Flags:
    """Each is None unless it was given."""

    scenario: Annotated[
        Path | None, _option("FILE", "A scenario file, which the options below change.")
    ] = None
    ue: Annotated[
        list[str] | None,
        _option(
            "CLASS=FILE",
            "A UE that plays a trace or capture from its beginning; repeat for more. For FILE, "
            "video, download, browsing, call and background name built-in traffic.",
        ),
    ] = None
    users: Annotated[
        list[str] | None, _option("M,U,E", "mMTC, URLLC and eMBB UEs with random traffic.")
    ] = None
    traces: Traces = None
    days: Annotated[
        list[str] | None, _option("A,B", "Only these recording days, or groups of the manifest.")
    ] = None
    channel: Annotated[
        str | None,
        _option("NAME", "testbed, fading, cqi1 to cqi15, a file or folder, or FILE,row_ms=N."),
    ] = None
    interference: Annotated[
        list[str] | None, _option("SPEC", "An interferer, as in chirp,link=uplink,power_db=-10.")
    ] = None
    seconds: Annotated[float | None, _option("S", "Simulated time.")] = None
    prbs: Annotated[int | None, _option("N", "The cell's PRBs.")] = None
    radio: Annotated[
        Literal["lte", "nr15", "nr30"] | None, typer.Option(help="NR at 15 or 30 kHz spacing.")
    ] = None
    sharing: Annotated[
        bool | None, typer.Option(help="Lend a slice's unused PRBs. [default: on NR only]")
    ] = None
    period_ms: Annotated[int | None, _option("MS", "Time between reports and decisions.")] = None
    command_delay_ms: Annotated[int | None, _option("MS", "Time until a command takes effect.")] = (
        None
    )
    seed: Annotated[int | None, _option("N", "Equal seeds give equal results.")] = None

    def build(
        self, cell: "Cell | None" = None, users: str | None = None, **defaults: Any
    ) -> "Scenario":
        """The scenario that the options describe.

        Args:
            cell: The command's carrier and slices, for a scenario that gives none.
            users: Its UEs, and ``defaults`` its other values, where there is no file.
        """
        from sliceloop.core.carrier import Carrier
        from sliceloop.core.slices import parse_users
        from sliceloop.experiment.scenario.schema import Scenario
        from sliceloop.experiment.simulate import ue_plans
        from sliceloop.traffic.interference import Interferer

        if len(self.users or ()) > 1:
            raise UserError("this command takes one cell; give --users once")
        counts = self.users[0] if self.users else None if self.ue or self.scenario else users
        if not (counts or self.ue or self.scenario):
            raise UserError("no UE to simulate; give --ue CLASS=FILE, --users M,U,E or --scenario")
        if self.traces and not (counts or self.scenario):
            raise UserError("--traces is where --users draws from; give --users M,U,E too")
        plan = self._given("traces", *Carrier.model_fields)
        if counts or self.ue:
            plan |= {"users": parse_users(counts) if counts else (0, 0, 0)}
            plan |= {"ues": ue_plans(self.ue or ())}
        if self.days:
            plan["days"] = [day.strip() for day in ",".join(self.days).split(",")]
        radio = self._given("channel", "command_delay_ms")
        if self.interference:
            radio["interferers"] = list(map(Interferer.parse, self.interference))
        tables: dict[str, Any] = {"user_plane": {"plant": "none"}, **defaults}
        plans: list[dict[str, Any]] = [{}]
        if self.scenario:
            read = Scenario.read(self.scenario)
            tables = (read if read.simulated else read.written_out()).given()
            plans = [one.given() for one in tables["cells"]]
            if not read.simulated:  # its twin stands in for the testbed
                del tables["radio"]
                tables["user_plane"] = {"plant": "none"}
        if cell:
            carrier = {k: v for k, v in cell.given().items() if k in Carrier.model_fields}
            plans = [one if "radio" in one else carrier | one for one in plans]
            tables.setdefault("slices", cell.slices)
        tables["cells"] = [one | plan for one in plans]
        tables["radio"] = (tables["radio"].given() if "radio" in tables else {}) | radio
        tables |= self._given("seconds", "seed")
        return read.changed(**tables) if self.scenario else Scenario(**tables)

    def _given(self, *names: str) -> dict[str, Any]:
        return given(**{name: getattr(self, name, None) for name in names})
