"""``sliceloop cpu run``, ``restore``, ``testbed`` and ``load``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.cpu import options
from sliceloop.cli.live import (
    Dashboard,
    DashboardAt,
    LogJson,
    Metrics,
    dashboard_for,
    run_and_print,
)
from sliceloop.cli.options import Force, Json, Out, Seed, options_of
from sliceloop.system.signals import Stop, stopping_on_signals

if TYPE_CHECKING:
    from sliceloop.hosts.host import Host


def _host(
    cgroup: Annotated[Path | None, typer.Option(help="Target: a cgroup, v1 or v2.")] = None,
    pid: Annotated[int | None, typer.Option(help="Target: a process with its own cgroup.")] = None,
    unit: Annotated[str | None, typer.Option(help="Target: a systemd unit.")] = None,
    container: Annotated[str | None, typer.Option(help="Target: a Docker container.")] = None,
    pod: Annotated[str | None, typer.Option(help="Target: NAMESPACE/POD[/CONTAINER].")] = None,
    docker_socket: Path = Path("/var/run/docker.sock"),
    kubeconfig: Annotated[Path | None, typer.Option(help="[default: kubectl's]")] = None,
    tun: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Signal: a TUN device, such as ogstun.")
    ] = None,
    tun_pid: Annotated[
        int | None, typer.Option(help="A process in the device's network namespace.")
    ] = None,
    constant_rate: Annotated[
        bool, typer.Option("--constant-rate", help="Senders ignore loss, so drops reveal demand.")
    ] = False,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Signal: a metrics page that counts sessions.")
    ] = None,
    sessions_metric: str = "fivegs_upffunction_upf_sessionnbr",
    mbps_per_session: Annotated[
        float | None, typer.Option(help="Each session's target throughput.")
    ] = None,
    capture: Annotated[
        Path | None, typer.Option(help="Signal: throughput from a capture that is being written.")
    ] = None,
    lower_request: Annotated[
        bool,
        typer.Option(
            "--lower-request",
            help="Let a pod's request fall with its limit. Other pods may then take the CPU for "
            "good.",
        ),
    ] = False,
    period: Annotated[float, typer.Option(help="Seconds between decisions.")] = 1.0,
    watch: Annotated[int, typer.Option(help="Periods to watch before the first cut.")] = 10,
    cut: Annotated[
        float, typer.Option(help="The share by which a limit may go below those lately tried.")
    ] = 0.3,
    control: Annotated[
        bool, typer.Option("--control", help="Set limits. Without this, only observe.")
    ] = False,
) -> "Host":
    fields = dict(locals())
    from sliceloop.hosts.host import Host

    return Host(elastic=not fields.pop("constant_rate"), period_s=fields.pop("period"), **fields)


@options_of("host", _host)
def run(
    host: "Host",
    out: Out,
    controller: Annotated[
        str, typer.Option(metavar="NAME", help="As in compare, a model file or module:Class.")
    ] = "default",
    setting: Annotated[
        float | None, typer.Option(help="A baseline's one setting, such as static's millicores.")
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Let a PPO policy go on learning, and save it.")
    ] = False,
    beta: options.Beta = 0.01,
    wait_ms: Annotated[
        float | None, typer.Option(help="Add headroom, so that work waits no longer for CPU.")
    ] = None,
    floor: options.Floor = None,
    low: options.Low = None,
    high: Annotated[
        float | None,
        typer.Option(
            help="The greatest limit, and the safe one.  "
            "[default: the target's own limit, or else all cores]"
        ),
    ] = None,
    safe_range: options.SafeRange = None,
    step: options.Step = 0,
    start: Annotated[
        float | None, typer.Option(help="The first limit, with no watch.  [default: --high]")
    ] = None,
    cost: Annotated[
        float, typer.Option(help="Nominal millicores per Mbps, for load, ppo and the reward.")
    ] = 1.3,
    delay: Annotated[
        int, typer.Option(help="Periods before a new limit is in force, if more than is measured.")
    ] = 0,
    seconds: Annotated[float | None, typer.Option(help="[default: until Ctrl-C]")] = None,
    seed: Seed = 0,
    metrics: Metrics = None,
    log_json: LogJson = False,
    dashboard: Dashboard = False,
    dashboard_at: DashboardAt = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Size a real process's CPU limit as its load changes. Its original limit returns on exit."""
    from sliceloop.core.userplane import CpuSpec
    from sliceloop.experiment.cpu.live import KIND, CpuRun

    limits, suggested = options.limit_range(low, high, safe_range)
    preset = CpuRun(
        host=host,
        spec=CpuSpec(
            beta=beta,
            floor_mbps=floor,
            step=step,
            cost=cost,
            delay=delay,
            wait_ms=wait_ms,
            **limits,
        ),
        controller=controller,
        setting=setting,
        learn=learn,
        seconds=seconds,
        start=suggested if start is None else start,
        seed=seed,
    )
    with dashboard_for(out, dashboard, dashboard_at):
        run_and_print(preset.scenario(), KIND, out, host.control, force, json, metrics, log_json)


def restore(json: Json = False) -> None:
    """Put back the limits that killed runs left changed."""
    from sliceloop.cli.restore import print_outcomes
    from sliceloop.hosts.lease import restore_all

    print_outcomes(restore_all(), json)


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
