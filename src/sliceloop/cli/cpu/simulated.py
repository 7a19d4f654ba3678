"""``sliceloop cpu compare``, ``train``, ``fit`` and ``microopt``, which need no live process."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.cli.common import print_json, print_table, progress
from sliceloop.cli.cpu import options
from sliceloop.cli.options import Force, Json, Seed, options_of, out_option
from sliceloop.files.output import check_output, write_json

if TYPE_CHECKING:
    from sliceloop.loop.cpu_setup import Setup


_Out = Annotated[Path | None, out_option("FILE", "Save it here.")]


def _setup(
    workload: options.WorkloadName = "drift",
    load: options.LoadFile = None,
    fit: Annotated[
        Path | None,
        typer.Option(metavar="LOG", help="Take the CPU cost, and the load, from a measured log."),
    ] = None,
    seconds: Annotated[int, typer.Option(help="The length of a trial or an episode.")] = 900,
    low: options.Low = None,
    high: options.High = None,
    safe_range: options.SafeRange = None,
    step: options.Step = 0,
    delay: Annotated[int, typer.Option(help="Seconds before a new limit is in force.")] = 1,
) -> "tuple[Setup, list[Path]]":
    """The simulated host, and the files that it was read from."""
    from sliceloop.loop.cpu_log import log_file
    from sliceloop.loop.cpu_setup import describe_setup

    limits = {**options.limit_range(low, high, safe_range)[0], "step": step, "delay": delay}
    setup = describe_setup(workload, load, fit, limits, seconds=seconds)
    files = (workload.endswith(".json") and workload, safe_range, fit and log_file(fit))
    return setup, [Path(file) for file in (*files, setup.workload.load) if file]


@options_of("described", _setup)
def compare(
    described: "tuple[Setup, list[Path]]",
    controller: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Repeat for each: default, static, threshold, proportional, load, vpa, "
            "autothrottle, microopt, ppo, ppo-mean, ppo-converged, oracle, all, a model file or "
            "module:Class.  [default: default, static, load, ppo, oracle]",
        ),
    ] = None,
    beta: options.Beta = 0.01,
    floor: options.Floor = None,
    slices: Annotated[int, typer.Option(help="User planes on the host.")] = 1,
    budget: Annotated[
        float | None, typer.Option(help="Millicores that the slices' limits may add up to.")
    ] = None,
    trials: Annotated[int, typer.Option(help="Loads that every controller meets.")] = 12,
    seed: Seed = 0,
    workers: Annotated[int | None, typer.Option(help="Processes.  [default: every core]")] = None,
    out: Annotated[
        Path | None, out_option("DIR", "Also plot CPU against β, in a run folder.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compare controllers at equal β on the simulator. Baselines are tuned on other seeds."""
    from sliceloop.experiment.cpu import compare as api
    from sliceloop.experiment.executor import Executor
    from sliceloop.report.cpu import comparison_table, cpu_answer

    setup, files = described
    spec = setup.spec.changed(beta=beta, floor_mbps=floor)
    comparison = api.Comparison(
        controllers=tuple(controller or api.USUAL),
        setup=setup.changed(spec=spec, slices=slices, budget=budget),
        trials=trials,
        seed=seed,
        curves=out is not None,
    )
    with Executor(workers) as executor, progress("Tuning and testing") as update:
        summary = api.compare(comparison, out, force, executor, update, files)
    if json:
        print_json(summary)
    else:
        print(*cpu_answer(summary["controllers"]))
        print_table(*comparison_table(summary["controllers"]))


@options_of("described", _setup)
def train(
    described: "tuple[Setup, list[Path]]",
    out: options.ModelOut,
    log: Annotated[
        list[Path] | None,
        typer.Option(metavar="CSV", help="Learn offline from this log first; repeat for more."),
    ] = None,
    offline_steps: Annotated[int, typer.Option(min=0, help="Steps on the logs.")] = 39_600,
    steps: Annotated[
        int | None,
        typer.Option(min=0, help="Steps on the simulator.  [default: 39600; 0 after logs]"),
    ] = None,
    cost: Annotated[
        float | None,
        typer.Option(help="Nominal millicores per Mbps, in d.  [default: measured, or simulated]"),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Go on from ppo or a model file.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Train RL-Loop's PPO, offline from logs and online on the simulator."""
    from sliceloop.cpu.load import load_ppo, model_files
    from sliceloop.experiment.cpu.train import Training, train_ppo
    from sliceloop.files.output import check_output
    from sliceloop.system.signals import Stop, stopping_on_signals

    setup, files = described
    check_output(out, [*(log or ()), *files, *model_files([start] if start else [])], force)
    policy = None if start is None else load_ppo(start)
    training = Training(log or (), offline_steps, steps, cost, policy, seed)
    with stopping_on_signals(stop := Stop()), progress("Training") as update:
        trained = train_ppo(setup, training, update, stop)
    trained.to_stored().save(out)
    if json:
        print_json({"model": out, **trained.meta})
    else:
        rows = [(name, f"{value:.5g}") for name, value in trained.meta.items() if value is not None]
        print_table(["model", str(out)], rows)


def fit(
    log: Annotated[
        Path, typer.Argument(help="A log of throughput and CPU usage, or a run folder.")
    ],
    out: _Out = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit the simulator's CPU cost to a log. The saved file goes to --workload."""
    from sliceloop.loop.cpu_setup import describe_setup

    if out is not None:
        check_output(out, [log], force)
    fitted = describe_setup(fit=log).workload.model_dump(include={"cost", "overhead", "noise"})
    if out is not None:
        write_json(out, fitted)
    if json:
        print_json(fitted)
    else:
        header = ["millicores per Mbps", "overhead, mc", "noise"]
        print_table(header, ["{cost:.3f} {overhead:.1f} {noise:.1%}".format(**fitted).split()])


def microopt(
    measurements: Annotated[
        Path, typer.Argument(help="A CSV file of users, CPU limit and QoS, at several limits.")
    ],
    check: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Other measurements to test the model on.")
    ] = None,
    threshold: Annotated[float, typer.Option(help="Mbps per user that counts as degraded.")] = 1.0,
    beta: Annotated[float, typer.Option(help="The share of traffic that may be degraded.")] = 0.1,
    seed: Seed = 0,
    out: _Out = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit MicroOpt's QoS model, and solve for the safe range and a starting limit."""
    from sliceloop.experiment.cpu.microopt import check_microopt, describe_microopt, fit_microopt

    if out is not None:
        check_output(out, [measurements, check], force)
    fitted = fit_microopt(measurements, threshold, beta, seed)
    files = {"fit": measurements} | ({"check": check} if check else {})
    checks = {name: check_microopt(fitted, path) for name, path in files.items()}
    summary = describe_microopt(fitted)
    if out is not None:
        fitted.to_stored().save(out)
    if json:
        return print_json(summary | checks)
    print("Safe range {low:.0f} to {high:.0f} millicores; start at {start:.0f}.".format(**summary))
    plan = zip(*summary["plan"].values(), strict=True)
    print_table(["users", "millicores"], [(f"{users:g}", f"{mc:.0f}") for users, mc in plan])
    rows = [(name, *(f"{value:.5g}" for value in one.values())) for name, one in checks.items()]
    return print_table(["file", *checks["fit"]], rows)
