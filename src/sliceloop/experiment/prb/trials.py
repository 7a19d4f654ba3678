"""A trial of TRACTOR+: a user tuple, a seed and a policy, on the twin or on any other testbed."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol, Self, cast

from pydantic import AfterValidator, model_validator

from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Watcher
from sliceloop.core.slices import SLICES, UserTuple
from sliceloop.experiment.prb.clairvoyant import CLAIRVOYANT
from sliceloop.experiment.scenario.outcome import Outcome, SimulatedCell
from sliceloop.experiment.scenario.schema import Scenario, as_scenario
from sliceloop.experiment.simulate import Simulation
from sliceloop.loop.tally import Tally
from sliceloop.prb.base import Policy
from sliceloop.prb.baselines import Exploring
from sliceloop.prb.load import load_policy
from sliceloop.system.plugins import Spec, resolve
from sliceloop.twin.cell import MAX_UES, TwinConfig
from sliceloop.twin.delivery import SliceService

_MOST_USERS = 10
#: The 285 tuples of one to ten UEs.
ALL_TUPLES: tuple[UserTuple, ...] = tuple(
    (m, u, e)
    for m, u, e in product(range(_MOST_USERS + 1), repeat=3)
    if 0 < m + u + e <= _MOST_USERS
)


def _checked(tuples: tuple[UserTuple, ...]) -> tuple[UserTuple, ...]:
    if not tuples or not all(min(users) >= 0 and sum(users) <= MAX_UES for users in tuples):
        raise ValueError(f"give user tuples of 1 to {MAX_UES} UEs each")
    return tuple(dict.fromkeys(tuples))


#: Distinct user tuples, as a field of a ``Config``.
Tuples = Annotated[tuple[UserTuple, ...], AfterValidator(_checked)]


@dataclass(frozen=True)
class Trial:
    """Trials with equal ``users`` and ``seed`` meet the same traffic and channel.

    Attributes:
        policy: Anything that ``load_policy`` takes.
        explore: The chance that a decision is replaced by a random one.
    """

    users: UserTuple
    seed: int
    policy: Spec
    explore: float = 0.0

    def load_policy(self) -> Policy:
        policy = load_policy(self.policy, self.seed)
        return Exploring(policy, self.explore, self.seed) if self.explore else policy


class TrialRunner(Protocol):
    """Whatever can run a trial. If it has ``most_users``, it is given no larger new tuple.

    Attributes:
        parallel: Whether copies may run at once in other processes. A real cell says False.
    """

    parallel: ClassVar[bool]

    @property
    def config(self) -> Config:
        """Its settings, which a run records and a resumed run must match."""

    def run(self, trial: Trial, *watchers: Watcher) -> Mapping[str, SliceService] | None:
        """Start ``trial.users``, control the cell with ``trial.load_policy()``, and stop them.

        Call each watcher with every period's observation and command. Return the service per
        slice if it is known. Raise if the trial is cut short, so that it is not recorded.
        """


def load_testbed(name: str) -> TrialRunner:
    """The user's own testbed, named as ``module:Class``."""
    testbed: Any = resolve(name, "run", lambda *_: None)
    if not hasattr(testbed, "parallel") or not hasattr(testbed, "config"):
        raise UserError(f"{name}: give the module:Class of a testbed with parallel, config and run")
    return cast(TrialRunner, testbed)


class TwinTestbed(Config):
    """Trials on the twin: a scenario of one cell, whose ``users`` each trial sets.

    In place of ``scenario``, the paper's cell takes ``traces``, ``days``, ``classifier`` (``none``)
    and the fields of ``TwinConfig``.
    """

    parallel: ClassVar[bool] = True

    scenario: Scenario

    @model_validator(mode="wrap")
    @classmethod
    def _from_scenario(cls, values: Any, validate: Any) -> Any:
        if isinstance(values, Scenario | Path | str):
            values = {"scenario": as_scenario(values)}
        elif isinstance(values, dict) and "scenario" not in values:
            twin = dict(values)
            plan = {key: twin.pop(key) for key in ("traces", "days") if key in twin}
            classifier = twin.pop("classifier", "none")
            paper = Simulation(users=(1, 1, 1), classifier=classifier, twin=TwinConfig(**twin))
            scenario = paper.scenario()
            values = {"scenario": scenario.changed(cells=[scenario.cells[0].changed(**plan)])}
        return validate(values)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.scenario.shape().is_paper or len(list(self.scenario.each_cell())) > 1:
            raise ValueError(
                f"the paper's trials need one cell of the slices {', '.join(SLICES)}; for others, "
                "use `sliceloop compare`, and train on sliceloop/Slicing-v0"
            )
        return self

    @property
    def config(self) -> Config:
        """The scenario, less what each trial sets."""
        plan = self.scenario.cells[0].changed(users=(1, 1, 1))
        return TwinTestbed(scenario=self.scenario.changed(cells=[plan], seed=0, policy="default"))

    def scenario_of(self, trial: Trial) -> Scenario:
        """The uplink is left out where nothing reads it, which saves a third of the time."""
        base, radio = self.scenario, self.scenario.radio
        policy = trial.load_policy() if trial.explore else trial.policy
        blind = policy == CLAIRVOYANT or getattr(trial.load_policy(), "downlink_only", False)
        promised = any(one.uplink for one in base.slices)
        if blind and base.classifier == "none" and not (promised or base.cells[0].ues):
            radio = radio.changed(uplink=False)
        cells = [base.cells[0].changed(users=trial.users)]
        return base.changed(cells=cells, radio=radio, seed=trial.seed, policy=policy)

    def run(self, trial: Trial, *watchers: Watcher) -> Mapping[str, SliceService]:
        return SimulatedCell(self.scenario_of(trial)).run(watchers).service


def run_trial(testbed: TrialRunner, trial: Trial, *watchers: Watcher) -> Outcome:
    tally = Tally(Cell())
    return Outcome(tally, testbed.run(trial, tally, *watchers) or {}, {})


def paper_figures(outcome: Outcome) -> dict[str, float]:
    """The score and, if they were measured, counts of packets and eMBB's delivered bytes."""
    if not outcome.service:
        return {"score": outcome.tally.score}
    mmtc, urllc, embb = (outcome.service[name].downlink for name in SLICES)
    return {
        "score": outcome.tally.score,
        "urllc_late": urllc.late,
        "urllc_offered": urllc.offered,
        "embb_bytes": embb.delivered_bytes,
        "embb_dropped": embb.dropped,
        "mmtc_dropped": mmtc.dropped,
        "mmtc_offered": mmtc.offered,
    }
