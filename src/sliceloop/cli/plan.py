"""``sliceloop plan``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.options import Force, Json, given
from sliceloop.cli.twin_options import Dask, Policy, Workers

if TYPE_CHECKING:
    from sliceloop.experiment.plan import Plan


def command(
    file: Annotated[Path, typer.Argument(metavar="SCENARIO.toml")],
    policy: Policy = None,
    trials: Annotated[int, typer.Option(help="At each load that is tried.")] = 3,
    seed: Annotated[int | None, typer.Option(help="In place of the file's.")] = None,
    more: Annotated[
        list[str] | None,
        typer.Option(metavar="SLICE", help="Count how many more of this slice's UEs fit."),
    ] = None,
    yaml: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the best constant configuration for OCUDU."),
    ] = None,
    workers: Workers = None,
    dask: Dask = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Say whether a scenario's SLAs fit, with what headroom, and whether a constant keeps them."""
    from sliceloop.experiment.executor import Executor
    from sliceloop.experiment.plan import ocudu_yaml, plan
    from sliceloop.experiment.scenario.schema import Scenario
    from sliceloop.files.output import check_output, replacing
    from sliceloop.system.plugins import files_of

    scenario = Scenario.read(file).changed(**given(seed=seed))
    if yaml:
        check_output(yaml, [*scenario.inputs(), *files_of(policy or "")], force)
        ocudu_yaml(scenario.shape())  # refuses now what it could not write later
    with Executor(workers, dask) as pool:
        found = plan(scenario, policy, trials, tuple(more or ()), pool)
    if yaml:
        with replacing(yaml) as draft:
            draft.write_text(found.ocudu_yaml())
    print_json(found.summary) if json else _print(found)


def _print(found: "Plan") -> None:
    from sliceloop.experiment.plan import MOST_HEADROOM

    print(f"On the twin, the SLAs are {'met' if found.met else 'NOT met'} under {found.policy}.")
    print_table(
        ("Slice", "Verdict", "Seconds violated", "Mostly by"),
        (
            (name, "met" if one.met else "NOT met", f"{one.violation_share:.1%}", one.cause or "")
            for name, one in found.slices.items()
        ),
    )
    if found.headroom is not None:
        least = "at least " * (found.headroom >= MOST_HEADROOM)
        print(f"Headroom: {least}{found.headroom:.2f} times the guaranteed rates.")
    if found.first_to_fail:
        print(f"The first to fail is {found.first_to_fail}, by its {found.first_cause}.")
    for name, count in found.more_ues.items():
        print(f"More UEs that fit in {name}: {count}.")
    print()
    verdict = "keeps them, so no xApp is needed" if found.static_met else "does not keep them"
    print(
        f"The best constant configuration found {verdict} "
        f"({found.static_violation_share:.1%} of all slices' seconds violated)."
    )
    if not all(one.has_sla for one in found.static.slices):
        print(
            f"It leaves best effort {found.static_best_effort_mbps:.1f} Mbit/s, against "
            f"{found.best_effort_mbps:.1f} under {found.policy}."
        )
    print_table(
        ("Slice", "Minimum", "Maximum", "Scheduler priority"),
        (
            (one.name, f"{one.min_share:.0%}", f"{one.max_share:.0%}", one.scheduler_priority)
            for one in found.static.slices
        ),
    )
    for note in found.notes:
        print(f"Note: {note}.")
