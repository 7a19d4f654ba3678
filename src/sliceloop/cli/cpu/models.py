"""``sliceloop cpu fit`` and ``microopt``."""

from pathlib import Path
from typing import Annotated

import typer

from sliceloop.cli.common import Force, Json, Seed, print_json, print_table
from sliceloop.files.output import check_output, write_json

_Out = Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Save it here.")]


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
