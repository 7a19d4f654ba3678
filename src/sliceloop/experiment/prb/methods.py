"""The two ways to learn a policy from trials: the paper's, and the default policy's."""

from collections.abc import Sequence
from math import nan
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import polars as pl

from sliceloop.core.cell import Split
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import SLICES
from sliceloop.experiment.prb.dataset import logged_trials, read_transitions
from sliceloop.files.models import StoredModel
from sliceloop.prb.default import plans_rbgs
from sliceloop.prb.features import STEP_MS
from sliceloop.prb.fit_planner import PlannerFit, prediction_error
from sliceloop.prb.goals import PACKET_PRICES
from sliceloop.prb.load import load_model
from sliceloop.prb.losses import Samples
from sliceloop.prb.planner import LossModel
from sliceloop.prb.qlearning import Dqn, Experience, Tabular
from sliceloop.prb.transitions import Transitions
from sliceloop.system.plugins import split_settings

MethodName = Literal["paper", "default"]

_Data = TypeVar("_Data")


class Candidate(NamedTuple):
    """A trained policy and its error on the validation trials, which is NaN if none tests it."""

    model: StoredModel
    error: float


class Method(Protocol[_Data]):
    """A way to learn, and the data of one trial that it learns from.

    Attributes:
        start: The policy of the first round.
        error: What its validation error is called.
        explores_common: Whether half of the exploring trials go to the common tuples.
    """

    start: str
    error: str
    explores_common: bool

    def record(self, periods: Sequence[Observation], asked: Sequence[Split | None]) -> _Data: ...

    def restore(self, fields: dict[str, Any]) -> _Data: ...

    def read(self, path: Path, **reading: Any) -> list[_Data]: ...

    def coverage(self, trials: Sequence[_Data]) -> dict[str, Any]: ...

    def train(
        self, training: Sequence[_Data], validation: Sequence[_Data], seed: int, current: str
    ) -> dict[str, Candidate]:
        """Candidates by name, with the one to prefer in a tie first."""

    def merit(self, trials: pl.DataFrame, seconds: float) -> float:
        """What rollouts select by, from a policy's rows of a comparison."""


class PaperMethod:
    """A DQN and tabular Q-learning on transitions, each from scratch."""

    start = "random"
    error = "Bellman error"
    explores_common = False

    def record(self, periods: Sequence[Observation], asked: Sequence[Split | None]) -> Transitions:
        return Transitions.observed(periods)

    def restore(self, fields: dict[str, Any]) -> Transitions:
        counts: dict[str, Any] = {key: int(fields[key]) for key in ("rbgs", "jumps")}
        return Transitions(**fields | counts)

    def read(self, path: Path, **reading: Any) -> list[Transitions]:
        return read_transitions(path, **reading)

    def coverage(self, trials: Sequence[Transitions]) -> dict[str, Any]:
        return Transitions.join(trials).coverage()

    def train(
        self,
        training: Sequence[Transitions],
        validation: Sequence[Transitions],
        seed: int,
        current: str,
    ) -> dict[str, Candidate]:
        data = Experience(Transitions.join(training))
        held_out = Transitions.join(validation) if validation else None
        return {
            q.method: Candidate(q.policy().stored(), q.bellman_error(held_out) if held_out else nan)
            for q in (Dqn().fit(data, seed), Tabular().fit(data, seed))
        }

    def merit(self, trials: pl.DataFrame, seconds: float) -> float:
        return float(trials["score"].to_numpy().mean())


class PlannerMethod:
    """The current policy's loss model, refitted and as it was. Any other policy gives a new one."""

    start = "default"
    error = "Prediction error"
    explores_common = True

    def record(self, periods: Sequence[Observation], asked: Sequence[Split | None]) -> Samples:
        if not plans_rbgs(periods[0].cell):
            raise UserError(
                "on an NR cell with sharing the default has no model to train; use hard slices, "
                "or give the slices SLAs and use the default as it is"
            )
        return Samples.observed(periods, asked)

    def restore(self, fields: dict[str, Any]) -> Samples:
        return Samples(**fields)

    def read(self, path: Path, **reading: Any) -> list[Samples]:
        return [trial for trial in map(Samples.observed, logged_trials(path, **reading)) if trial]

    def coverage(self, trials: Sequence[Samples]) -> dict[str, Any]:
        return {"samples": sum(map(len, trials))}

    def train(
        self, training: Sequence[Samples], validation: Sequence[Samples], seed: int, current: str
    ) -> dict[str, Candidate]:
        model = load_model(split_settings(current)[0])
        models = {"kept": model} if isinstance(model, LossModel) else {}
        models["refit"] = PlannerFit().fit(Samples.join(training), seed, models.get("kept"))
        held_out = Samples.join(validation) if validation else None
        return {
            name: Candidate(one.stored(), prediction_error(one, held_out) if held_out else nan)
            for name, one in models.items()
        }

    def merit(self, trials: pl.DataFrame, seconds: float) -> float:
        """The score less the price of harmed packets, since the score alone can be gamed."""
        harm = (
            trials.select("mmtc_dropped", "urllc_late", "embb_dropped").to_numpy() @ PACKET_PRICES
        )
        steps = trials.select(*SLICES).to_numpy().sum(axis=1) * seconds * 1000 / STEP_MS
        return float((trials["score"].to_numpy() - harm / steps).mean())


METHODS: dict[MethodName, Method[Any]] = {"paper": PaperMethod(), "default": PlannerMethod()}


def lowest_error(candidates: dict[str, Candidate]) -> str:
    """The paper's selection. Validation tests all candidates or none, and then the first wins."""
    return min(candidates, key=lambda name: candidates[name].error)
