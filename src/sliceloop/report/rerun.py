"""Says whether a run comes out the same when it is repeated from its own record."""

import contextlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sliceloop import __version__
from sliceloop.core.errors import UserError
from sliceloop.experiment.repeat import REPEATERS, stored_config
from sliceloop.files.output import to_json
from sliceloop.loop.folder import Run, differences, sha256

_log = logging.getLogger(__name__)

#: Keys that measure the machine, not the run.
_TIMINGS = {"costs", "cpu_seconds"}


def rerun(run: Run | Path | str, out: Path | str, force: bool = False) -> list[str]:
    """Repeat ``run`` into ``out``, and return the keys of the summary that came out different."""
    folder, out = Run.open(Path(run).resolve()), Path(out).resolve()
    if folder.kind not in _RUNNERS:
        raise UserError(
            f"{Path(run)}: `{folder.kind}` depends on a real peer, so it cannot be repeated"
        )
    if folder.path.is_relative_to(out):
        raise UserError(f"{out}: holds the run to repeat; choose another folder")
    for name, recorded in folder.inputs.items():
        copied = name.endswith(".toml")  # a scenario is in the record, whole
        if not copied and (not Path(name).is_file() or sha256(Path(name)) != recorded):
            raise UserError(f"{name}: is gone or has changed since the run; put it back")
    if folder.version != __version__:
        _log.warning("%s was made by version %s; this is %s", run, folder.version, __version__)
    with contextlib.chdir(folder.directory if folder.directory.is_dir() else Path.cwd()):
        _RUNNERS[folder.kind](stored_config(folder), out, force)
    first = to_json(folder.summary).replace(to_json(folder.path)[1:-1], to_json(out)[1:-1])
    # An export has no directory, and pseudonyms in place of its UEs.
    ignored = _TIMINGS | ({"ues"} if folder.directory == Path() else set())
    gaps = differences(json.loads(first), Run.open(out).summary)
    if folder.version != __version__:  # this version may report more
        gaps = (gap for gap in gaps if gap[1] is not None)
    return sorted(key for key, *_ in gaps if ignored.isdisjoint(key.split(".")))


def _study(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.papers.classifier.study import record_study
    from sliceloop.report.runs import write_own_report

    record_study(Path(config["data"]), out, config["budget"], force=force)
    write_own_report(out)


def _reproduce(config: Mapping[str, Any], out: Path, force: bool) -> None:
    from sliceloop.report.reproduce import Reproduction, reproduce

    reproduce(Reproduction(**config), out, force)


_RUNNERS = REPEATERS | {"classifier study": _study, "reproduce": _reproduce}
