"""``sliceloop cpu compare`` and ``train``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.cli.common import Force, Json, Seed, print_json, print_table, progress
from sliceloop.cli.cpu import options

if TYPE_CHECKING:
    from sliceloop.loop.cpu_setup import Setup


def setup(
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
) -> "Setup":
    from sliceloop.loop.cpu_setup import describe_setup

    limits = {**options.limit_range(low, high, safe_range)[0], "step": step, "delay": delay}
    return describe_setup(workload, load, fit, limits, seconds=seconds)


def compare(
    setup: "Setup",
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
        Path | None,
        typer.Option(
            "--out", "-o", metavar="DIR", help="Also plot CPU against β, in a run folder."
        ),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compare controllers at equal β on the simulator. Baselines are tuned on other seeds."""
    from sliceloop.experiment.cpu import compare as api
    from sliceloop.experiment.executor import Executor
    from sliceloop.report.cpu import comparison_table

    spec = setup.spec.changed(beta=beta, floor_mbps=floor)
    comparison = api.Comparison(
        controllers=tuple(controller or api.USUAL),
        setup=setup.changed(spec=spec, slices=slices, budget=budget),
        trials=trials,
        seed=seed,
        curves=out is not None,
    )
    with Executor(workers) as executor, progress("Tuning and testing") as update:
        summary = api.compare(comparison, out, force, executor, update)
    if json:
        print_json(summary)
    else:
        print_table(*comparison_table(summary["controllers"]))


def train(
    setup: "Setup",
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
    from sliceloop.cpu.load import load_ppo
    from sliceloop.experiment.cpu.train import Training, train_ppo
    from sliceloop.files.output import check_output
    from sliceloop.system.signals import Stop, stopping_on_signals

    check_output(out, [*(log or ()), setup.workload.load], force)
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
