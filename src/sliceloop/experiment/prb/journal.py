"""The folder of a train-test-improve run, which holds each trial from the moment that it ends."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sliceloop.core.errors import UserError
from sliceloop.experiment.prb.methods import Method
from sliceloop.experiment.prb.trials import Testbed, Trial, run_trial
from sliceloop.files.models import StoredModel
from sliceloop.files.output import write_json
from sliceloop.loop.folder import MANIFEST, Run, sha256

KIND = "prb improve"


class Record(NamedTuple):
    """A finished trial.

    Attributes:
        figures: As ``Outcome.figures`` gives them.
        data: What the method learns from.
    """

    figures: Mapping[str, float]
    data: Any

    def save(self, path: Path) -> None:
        arrays = {name: np.asarray(value) for name, value in vars(self.data).items()}
        StoredModel("trial/prb", self.figures, arrays).save(path)

    @classmethod
    def load(cls, path: Path, method: Method[Any]) -> "Record":
        stored = StoredModel.load(path, "trial")
        figures = {key: np.nan if value is None else value for key, value in stored.meta.items()}
        return cls(figures, method.restore(dict(stored.arrays)))


def record_trial(testbed: Testbed, method: Method[Any], trial: Trial) -> Record:
    steps = []
    outcome = run_trial(testbed, trial, lambda seen, sent: steps.append((seen, sent.split)))
    if not steps:
        raise UserError(f"the testbed reported no period of the trial of {trial.users}; check it")
    return Record(outcome.figures(), method.record(*zip(*steps, strict=True)))


def open_run(
    out: Path, config: Mapping[str, Mapping[str, Any]], inputs: Sequence[Path], force: bool
) -> Run:
    """Start a run, or resume the one in ``out`` if it is the same but perhaps for more rounds."""
    if force or not (out / MANIFEST).is_file():
        return Run.create(out, KIND, config, inputs, force)
    folder = Run.open(out)
    fix = "repeat its options to resume it, choose another folder, or pass --force"
    if folder.kind != KIND:
        raise UserError(f"{out}: holds a run of {folder.kind}; choose another or pass --force")
    for part, settings in config.items():
        earlier = folder.config[part]
        for key, value in settings.items():
            extended = key == "rounds" and value > earlier[key]
            if earlier.get(key) != value and not extended:
                raise UserError(f"{out}: holds a run whose {key} is {earlier.get(key)}; {fix}")
    if sorted(map(sha256, inputs)) != sorted(folder.inputs.values()):
        raise UserError(f"{out}: its input files have changed since; restore them or pass --force")
    manifest = json.loads((out / MANIFEST).read_text(encoding="utf-8"))
    write_json(out / MANIFEST, manifest | {"config": config})
    return folder
