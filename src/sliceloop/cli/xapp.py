"""``sliceloop xapp``. Each protocol's own options build a scenario, which ``_run`` runs."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli import slicing_options as options
from sliceloop.cli.live import (
    Dashboard,
    DashboardAt,
    LogJson,
    Metrics,
    dashboard_for,
    run_and_print,
)
from sliceloop.cli.options import Force, Json, Out, UeSlices, given, options_of
from sliceloop.core.cell import Split
from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.nr import E2, Ocudu
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.scope import CONNECTOR, Scope
from sliceloop.files.output import check_output
from sliceloop.ran.ratios import Via
from sliceloop.ran.scope.controls import Dialect


def scope(
    scenario: Path | None,
    safe_split: str | None,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Where the connector dials; repeat for more cells. [default: {CONNECTOR}]",
        ),
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="SCOPE's scope_config folder, to run without a RIC."),
    ] = None,
    dialect: Annotated[
        Dialect | None, typer.Option(help="The E2 termination's; --control needs it.")
    ] = None,
    prbs: Annotated[
        int | None, typer.Option(help="The cell's n_prb: 6, 15, 25, 50, 75 or 100. [default: 50]")
    ] = None,
    numbering: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Which slices have the ids 0, 1 and so on: tractor (mmtc,urllc,embb), coloran "
            "(embb,mmtc,urllc), or your slices' names.",
        ),
    ] = None,
    period_ms: Annotated[
        int | None, typer.Option(help="Time between a UE's rows. [default: 250]")
    ] = None,
    gap_ms: Annotated[
        float | None, typer.Option(help="Least time between two control messages. [default: 50]")
    ] = None,
) -> Scenario:
    """Run on SCOPE, behind ColO-RAN's connector or on the base station's own files."""
    base = Scenario.read(scenario, "scope") if scenario else Scenario(radio=Scope())
    base = base if isinstance(base.radio, Scope) else base.on(Scope())
    assert isinstance(base.radio, Scope)
    table = given(
        dialect=dialect, numbering=numbering, gap_ms=gap_ms, resting_split=_parse_split(safe_split)
    )
    if listen or files:
        table |= {"listen": listen or (), "files": files or ()}
    radio = base.radio.changed(**table)
    cells = [plan.changed(**given(prbs=prbs, period_ms=period_ms)) for plan in base.cells]
    if not scenario:
        count = len(radio.routes)
        names = [f"cell{n + 1}" for n in range(count)] if count > 1 else ["scope"]
        cells = [cells[0].changed(name=name) for name in names]
    return base.changed(radio=radio, cells=cells)


def ocudu(
    control: bool,
    scenario: Path | None,
    url: Annotated[
        str | None, typer.Option(metavar="ws://HOST:PORT", help="The gNB's remote_control.")
    ] = None,
    gnb_config: options.GnbConfig = None,
    plmn: options.Plmn = None,
    slices: options.Slices = None,
    resting: options.Resting = None,
    ue_slices: UeSlices = None,
    f1ap: options.F1ap = None,
    sharing: options.Sharing = None,
    prbs: options.Prbs = None,
    radio: options.Radio = None,
    period_ms: Annotated[
        int | None, typer.Option(help="The gNB's du_report_period. [default: measured]")
    ] = None,
) -> Scenario:
    """Run on OCUDU or srsRAN, over its WebSocket interface."""
    ues = options.ue_slices(ue_slices, rntis=True)
    table = {"urls": url, "gnb_config": gnb_config, "plmn": plmn, "ue_slices": ues, "f1ap": f1ap}
    carrier = {"prbs": prbs, "radio": radio, "sharing": sharing, "period_ms": period_ms}
    return options.build(scenario, Ocudu, table, carrier, slices, resting, control)


def e2(
    control: bool,
    force: bool,
    scenario: Path | None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where nodes dial. [default: 127.0.0.1:36421]"),
    ] = None,
    via: Annotated[
        Via | None,
        typer.Option(
            help="Slice ratios (CCC) or per-UE bounds (RC). [default: auto, ratios first]"
        ),
    ] = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the exchange for Wireshark.")
    ] = None,
    gnb_config: options.GnbConfig = None,
    plmn: options.Plmn = None,
    slices: options.Slices = None,
    resting: options.Resting = None,
    ue_slices: UeSlices = None,
    f1ap: options.F1ap = None,
    sharing: options.Sharing = None,
    prbs: options.Prbs = None,
    radio: options.Radio = None,
    period_ms: Annotated[
        int | None,
        typer.Option(help="Time between reports: on OCUDU, its du_report_period. [default: 1000]"),
    ] = None,
) -> Scenario:
    """Take a RIC's place: E2 nodes connect here, and each gets a loop and a folder."""
    table = {
        **{"listen": listen, "via": via, "capture": pcap, "replace_capture": force or None},
        **{"gnb_config": gnb_config, "plmn": plmn, "f1ap": f1ap},
        "ue_slices": options.ue_slices(ue_slices, rntis=False),
    }
    carrier = {"prbs": prbs, "radio": radio, "sharing": sharing, "period_ms": period_ms}
    built = options.build(scenario, E2, table, carrier, slices, resting, control and via != "ues")
    if pcap:
        check_output(pcap, built.inputs(), force)
    return built


def _run(
    built: Scenario,
    out: Out,
    scenario: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the cell, slices and controllers from this file."),
    ] = None,
    control: Annotated[
        bool, typer.Option("--control", help="Send commands. Without it, only record them.")
    ] = False,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="expert, a split such as 3,5,9, a model file, module:Class, or none to only "
            "classify.  [default: default]",
        ),
    ] = None,
    classifier: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A model file, module:Class, or none to move no UE.  [default: default]",
        ),
    ] = None,
    safe_split: Annotated[
        str | None,
        typer.Option(
            metavar="RBGS", help="Fall back to this split.  [default: the cell's configuration]"
        ),
    ] = None,
    stale_s: Annotated[
        float | None, typer.Option(help="Fall back after this long without KPIs.  [default: 2]")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    metrics: Metrics = None,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    log_json: LogJson = False,
    seed: Annotated[int | None, typer.Option(min=0, help="Seeds a random policy.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    chosen = given(policy=policy, classifier=classifier, safe_split=_parse_split(safe_split))
    chosen |= given(stale_s=stale_s, seed=seed, seconds=seconds)
    # With no time given anywhere, an xApp runs until it is stopped.
    built = built.changed(**{"seconds": built.given().get("seconds")} | chosen)
    with dashboard_for(out, dashboard, dashboard_at):
        run_and_print(
            built, f"xapp {built.radio.plant}", out, control, force, json, metrics, log_json
        )


def _parse_split(text: str | None) -> Split | None:
    try:
        return None if text is None else tuple(map(int, text.split(",")))
    except ValueError:
        raise UserError(f"{text!r} is no split; count each slice's RBGs, as in 3,5,9") from None


app = typer.Typer()
for _protocol in (scope, ocudu, e2):
    app.command(_protocol.__name__, help=_protocol.__doc__)(options_of("built", _protocol)(_run))
