"""Runs a run folder again from its own record."""

import contextlib
import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sliceloop import __version__
from sliceloop.core.errors import UserError
from sliceloop.experiment.executor import Executor
from sliceloop.files.output import to_json
from sliceloop.loop.folder import Run, differences, sha256

_log = logging.getLogger(__name__)

#: Keys that measure the machine, not the run.
_TIMINGS = {"costs", "cpu_seconds"}


def rerun(run: Path, out: Path, force: bool = False) -> list[str]:
    """Repeat ``run`` into ``out``, and return the keys of the summary that came out different."""
    folder, out = Run.open(run.resolve()), out.resolve()
    if folder.kind not in _RUNNERS:
        raise UserError(f"{run}: `{folder.kind}` depends on a real peer, so it cannot be repeated")
    if folder.path.is_relative_to(out):
        raise UserError(f"{out}: holds the run to repeat; choose another folder")
    for name, recorded in folder.inputs.items():
        if not Path(name).is_file() or sha256(Path(name)) != recorded:
            raise UserError(f"{name}: is gone or has changed since the run; put it back")
    if folder.version != __version__:
        _log.warning("%s was made by version %s; this is %s", run, folder.version, __version__)
    with contextlib.chdir(folder.directory if folder.directory.is_dir() else Path.cwd()):
        _RUNNERS[folder.kind](folder.config, out, force)
    first = to_json(folder.summary).replace(to_json(folder.path)[1:-1], to_json(out)[1:-1])
    # An export has no directory, and pseudonyms in place of its UEs.
    ignored = _TIMINGS | ({"ues"} if folder.directory == Path() else set())
    found = differences(json.loads(first), Run.open(out).summary)
    return sorted(key for key, *_ in found if ignored.isdisjoint(key.split(".")))


def _simulate(config: Mapping[str, Any], out: Path, force: bool) -> None:
    _scenario(config, out, force)


def _scenario(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.experiment.scenario.schema import Scenario
    from sliceloop.experiment.scenario.simulated import run_simulated

    run_simulated(Scenario(**config), out, force)


def _prb_compare(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.experiment.prb.compare import Comparison, compare

    with Executor() as executor:
        compare(Comparison(**config), executor, out=out, force=force)


def _prb_improve(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.experiment.prb.improve import Rounds, improve
    from sliceloop.experiment.prb.trials import TwinTestbed

    if not config["testbed"].keys() <= TwinTestbed.model_fields.keys():
        raise UserError("those rounds ran on a real testbed, so they cannot be repeated")
    with Executor() as executor:
        improve(
            Rounds(**config["plan"]), TwinTestbed(**config["testbed"]), out, executor, force=force
        )


def _cpu_compare(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.experiment.cpu.compare import Comparison, compare

    compare(Comparison(**config), out, force)


def _study(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.report.classifier_study import write_study

    write_study(Path(config["data"]), out, config["budget"], force=force)


def _reproduce(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.report.reproduce import Reproduction, reproduce

    reproduce(Reproduction(**config), out, force)


_RUNNERS: dict[str, Callable[[Mapping[str, Any], Path, bool], None]] = {
    "simulate": _simulate,
    "run": _scenario,
    "prb compare": _prb_compare,
    "prb improve": _prb_improve,
    "cpu compare": _cpu_compare,
    "classifier study": _study,
    "reproduce": _reproduce,
}
