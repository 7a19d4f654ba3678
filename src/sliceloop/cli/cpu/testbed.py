"""``sliceloop cpu testbed`` and ``load``."""

from typing import Annotated

import typer

from sliceloop.cli.common import Force, Json, Out, Seed, print_json, print_table
from sliceloop.cli.cpu import options
from sliceloop.system.signals import Stop, stopping_on_signals


def testbed(
    out: Out,
    controller: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeat for each.  [default: default, static, ppo]"),
    ] = None,
    beta: options.Beta = 0.01,
    runs: Annotated[int, typer.Option(help="Loads that each controller meets.")] = 1,
    seconds: Annotated[int, typer.Option(help="The length of a run.")] = 60,
    bitrate: Annotated[float, typer.Option(help="Mbps per user, of 20 to 150 users.")] = 3,
    calibration: Annotated[int, typer.Option(help="Seconds spent measuring the CPU cost.")] = 20,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run controllers in turn on osmo-ggsn, in a private network namespace. Needs root."""
    from sliceloop.experiment.cpu.testbed import Testbed, run_testbed
    from sliceloop.report.cpu import comparison_table
    from sliceloop.report.runs import write_own_report

    described = Testbed(
        controllers=tuple(controller or Testbed().controllers),
        beta=beta,
        runs=runs,
        seconds=seconds,
        bitrate=bitrate,
        calibration_s=calibration,
        seed=seed,
    )
    with stopping_on_signals(stop := Stop()):
        summary = run_testbed(described, out, force, stop)
    write_own_report(out)
    if json:
        print_json(summary)
    elif summary["controllers"]:
        print_table(*comparison_table(summary["controllers"]))


def load(
    url: Annotated[
        str | None, typer.Option(help="Download this large file over HTTP, at the viewers' pace.")
    ] = None,
    udp: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST:PORT", help="Send UDP here instead; repeat for more."),
    ] = None,
    interface: Annotated[
        list[str] | None,
        typer.Option(metavar="DEVICE", help="Bind to this, such as uesimtun0; repeat for more."),
    ] = None,
    workload: options.WorkloadName = "drift",
    load: options.LoadFile = None,
    bitrate: Annotated[float, typer.Option(help="Mbps per user, of 20 to 150 users.")] = 1,
    seconds: int = 900,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Play the video load on your own network, printing a CSV row each second."""
    from sliceloop.experiment.cpu.video import Route, play_video
    from sliceloop.loop.cpu_setup import describe_setup
    from sliceloop.system.address import parse_address

    setup = describe_setup(workload, load, seconds=seconds)
    setup = setup.changed(workload=setup.workload.changed(bitrate=bitrate))
    route = Route(url, [parse_address(address) for address in udp or ()], interface or ())
    columns, rows = ("time_s", "users", "offered_mbps", "throughput_mbps"), []
    with stopping_on_signals(stop := Stop()):
        for row in play_video(setup, route, seed, stop):
            if json:
                rows.append(dict(zip(columns, row, strict=True)))
                continue
            if row[0] == 1:
                print(*columns, sep=",")
            print(*(round(value, 3) for value in row), sep=",", flush=True)
    if json:
        print_json({"seconds": rows})
