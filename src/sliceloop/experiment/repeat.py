"""Reads a run's stored configuration in today's form, and runs it again."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES
from sliceloop.experiment.executor import Executor
from sliceloop.loop.folder import Run

_Config = Mapping[str, Any]


def stored_config(run: Run) -> dict[str, Any]:
    """A simulated run's configuration, as this version would have stored it."""
    from sliceloop.experiment.prb.trials import TwinTestbed
    from sliceloop.experiment.simulate import Simulation

    if run.format > 1:
        return run.config
    config: dict[str, Any] = _from_format_1(run.config)
    if run.kind == "simulate":
        return Simulation(**config).scenario().record_of()
    if {"days", "channel", "cell"} <= config.get("testbed", {}).keys():
        if run.kind == "prb improve" and not config["testbed"]["command_delay_ms"]:
            del config["testbed"]["command_delay_ms"]  # the default, so the same command resumes
        config["testbed"] = TwinTestbed(**config["testbed"]).config.model_dump(mode="json")
    return config


def _from_format_1(value: Any) -> Any:
    """Format 1 had a scheduler for each of three slices, and wrote out values that meant unset."""
    if isinstance(value, list):
        return list(map(_from_format_1, value))
    if not isinstance(value, dict):
        return value
    unset = {"cpu_offset": [0, 0, 0], "queue_packets": 128}
    table = {key: _from_format_1(item) for key, item in value.items() if item != unset.get(key)}
    if schedulers := table.pop("schedulers", None):
        pairs = zip(PAPER_SLICES, schedulers, strict=False)
        table["slices"] = [one.model_dump() | {"scheduler": name} for one, name in pairs]
    return table


def _scenario(config: _Config, out: Path, force: bool, kind: str = "run") -> None:
    from sliceloop.experiment.scenario.schema import Scenario
    from sliceloop.experiment.scenario.simulated import record_simulated

    record_simulated(Scenario(**config), out, force, kind=kind)


def _compare(config: _Config, out: Path, force: bool) -> None:
    from sliceloop.experiment.compare import compare
    from sliceloop.experiment.scenario.schema import Controllers, Scenario

    compare(
        {name: Scenario(**tables) for name, tables in config["scenarios"].items()},
        {name: Controllers(**chosen) for name, chosen in config["policies"].items()},
        **{key: config[key] for key in ("trials", "baseline", "figures")},
        out=out,
        force=force,
    )


def _prb_compare(config: _Config, out: Path, force: bool) -> None:
    from sliceloop.experiment.prb.compare import Comparison, compare

    with Executor() as executor:
        compare(Comparison(**config), executor, out=out, force=force)


def _prb_improve(config: _Config, out: Path, force: bool) -> None:
    from sliceloop.experiment.prb.improve import Rounds, improve
    from sliceloop.experiment.prb.trials import TwinTestbed

    if config["testbed"].keys() != {"scenario"}:
        raise UserError("those rounds ran on a real testbed, so they cannot be repeated")
    plan, testbed = Rounds(**config["plan"]), TwinTestbed(**config["testbed"])
    with Executor() as executor:
        improve(plan, testbed, out, executor, force=force)


def _cpu_compare(config: _Config, out: Path, force: bool) -> None:
    from sliceloop.experiment.cpu.compare import Comparison, compare

    compare(Comparison(**config), out, force)


#: By a run's kind, what runs its configuration into a folder, replacing a run there if told to.
REPEATERS: dict[str, Callable[[_Config, Path, bool], object]] = {
    "run": _scenario,
    "simulate": lambda config, out, force: _scenario(config, out, force, "simulate"),
    "compare": _compare,
    "prb compare": _prb_compare,
    "prb improve": _prb_improve,
    "cpu compare": _cpu_compare,
}
