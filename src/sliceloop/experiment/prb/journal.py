"""A trial of a train-test-improve run, which is saved the moment that it ends."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sliceloop.core.errors import UserError
from sliceloop.experiment.prb.methods import Method
from sliceloop.experiment.prb.trials import Trial, TrialRunner, paper_figures, run_trial
from sliceloop.files.models import StoredModel


class Record(NamedTuple):
    """A finished trial.

    Attributes:
        figures: As ``paper_figures`` gives them.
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


def record_trial(testbed: TrialRunner, method: Method[Any], trial: Trial) -> Record:
    steps = []
    outcome = run_trial(testbed, trial, lambda seen, sent: steps.append((seen, sent.split)))
    if not steps:
        raise UserError(f"the testbed reported no period of the trial of {trial.users}; check it")
    return Record(paper_figures(outcome), method.record(*zip(*steps, strict=True)))
