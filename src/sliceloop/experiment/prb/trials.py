"""One trial: a user tuple, a seed and a policy, on the twin or on any other testbed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol, cast

import numpy as np
from pydantic import AfterValidator, Field

from sliceloop.classify.load import load_classifier
from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.radio import Watcher
from sliceloop.core.slices import MMTC, SLICES, UserTuple
from sliceloop.experiment.prb.clairvoyant import CLAIRVOYANT, Clairvoyant
from sliceloop.files.days import recording_day
from sliceloop.files.labels import labelled_files
from sliceloop.loop.controller import SliceController
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import Tally
from sliceloop.prb.base import Policy
from sliceloop.prb.baselines import Exploring
from sliceloop.prb.load import load_policy
from sliceloop.system.plugins import resolve, split_settings
from sliceloop.traffic.library import TRIAL_SECONDS, Library, TraceLibrary, draw_users, open_library
from sliceloop.twin.cell import MAX_SECONDS, MAX_UES, Twin, TwinConfig
from sliceloop.twin.delivery import Delivery
from sliceloop.twin.ue import Ue

_MOST_USERS = 10

#: The 285 tuples of one to ten UEs.
ALL_TUPLES: tuple[UserTuple, ...] = tuple(
    (m, u, e)
    for m, u, e in product(range(_MOST_USERS + 1), repeat=3)
    if 0 < m + u + e <= _MOST_USERS
)


def _checked(tuples: tuple[UserTuple, ...]) -> tuple[UserTuple, ...]:
    if not tuples or not all(min(users) >= 0 and 0 < sum(users) <= MAX_UES for users in tuples):
        raise ValueError(f"give user tuples of 1 to {MAX_UES} UEs each")
    return tuple(dict.fromkeys(tuples))


#: Distinct user tuples, as a field of a ``Config``.
Tuples = Annotated[tuple[UserTuple, ...], AfterValidator(_checked)]


@dataclass(frozen=True)
class Trial:
    """Trials with equal ``users`` and ``seed`` meet the same traffic and channel.

    Attributes:
        policy: Any name that ``load_policy`` takes.
        explore: The chance that a decision is replaced by a random one.
    """

    users: UserTuple
    seed: int
    policy: str
    explore: float = 0.0

    def load_policy(self) -> Policy:
        policy = load_policy(self.policy, self.seed)
        return Exploring(policy, self.explore, self.seed) if self.explore else policy


def trial_seed(*keys: int) -> int:
    """A seed for each combination of keys, so that no two tuples or rounds share their draws."""
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0] >> 1)


class Testbed(Protocol):
    """Whatever can run a trial. If it has ``most_users``, it is given no larger new tuple.

    Attributes:
        parallel: Whether copies may run at once in other processes. A real cell says False.
    """

    parallel: ClassVar[bool]

    @property
    def config(self) -> Config:
        """Its settings, which a run records and a resumed run must match."""

    def run(self, trial: Trial, *watchers: Watcher) -> Mapping[str, Delivery] | None:
        """Start ``trial.users``, control the cell with ``trial.load_policy()``, and stop them.

        Call each watcher with every period's observation and command. Return the service per
        slice if it is known. Raise if the trial is cut short, so that it is not recorded.
        """


def load_testbed(name: str) -> Testbed:
    """The user's own testbed, named as ``module:Class``."""
    testbed: Any = resolve(name, "run", lambda *_: None)
    if not hasattr(testbed, "parallel") or not hasattr(testbed, "config"):
        raise UserError(f"{name}: give the module:Class of a testbed with parallel, config and run")
    return cast(Testbed, testbed)


class TwinTestbed(Config):
    """Trials on the twin.

    Attributes:
        traces: A folder of traces. By default the built-in traffic.
        days: Use only the traces of these recording days, or of these groups of a manifest.
        classifier: ``none`` places UEs by true class. Under any other they start in mMTC.
    """

    parallel: ClassVar[bool] = True

    traces: Path | None = None
    days: tuple[str, ...] = ()
    classifier: str = "none"
    channel: str = "testbed"
    seconds: float = Field(default=TRIAL_SECONDS, gt=0, le=MAX_SECONDS)
    command_delay_ms: int = Field(default=0, ge=0)
    cell: Cell = Cell()

    @property
    def config(self) -> Config:
        return self

    @cached_property
    def library(self) -> Library:
        if not self.days:
            return open_library(self.traces)
        if self.traces is None:
            raise UserError("--days picks among a folder's traces; give --traces too")
        days = {one: one.group or recording_day(one.path) for one in labelled_files(self.traces)}
        if missing := sorted(set(self.days) - set(days.values())):
            raise unknown(f"day in {self.traces}:", missing[0], sorted(set(days.values())))
        name = f"{self.traces} (days {', '.join(self.days)})"
        return TraceLibrary((one for one, day in days.items() if day in self.days), name)

    def check(self, policies: Iterable[str], tuples: Iterable[UserTuple]) -> list[Path]:
        """Meet any mistake by running one period, and return the files that trials will read."""
        brief, files = self.changed(seconds=self.cell.period_s), list(self.library.files)
        m, u, e = (int(any(counts)) for counts in zip(*tuples, strict=True))
        for policy in policies:
            brief.run(Trial((m, u, e), 0, policy))
            files += [path] if (path := Path(split_settings(policy)[0])).is_file() else []
        return files

    def twin(self, trial: Trial, uplink: bool = False) -> Twin:
        config = TwinConfig(
            cell=self.cell,
            seconds=self.seconds,
            seed=trial.seed,
            channel=self.channel,
            command_delay_ms=self.command_delay_ms,
            uplink=uplink,
        )
        start = None if self.classifier == "none" else MMTC
        traffic = draw_users(self.library, trial.users, self.seconds, trial.seed)
        return Twin([Ue(source, start) for source in traffic], config)

    def run(self, trial: Trial, *watchers: Watcher) -> Mapping[str, Delivery]:
        given = None if trial.policy == CLAIRVOYANT else trial.load_policy()
        blind = given is None or getattr(given, "downlink_only", False)
        twin = self.twin(trial, uplink=self.classifier != "none" or not blind)
        policy = Clairvoyant(twin) if given is None else given
        classifier = load_classifier(self.classifier, twin.capabilities.kpis, self.cell.period_ms)
        run_loop(twin, SliceController(classifier, policy), *watchers)
        return twin.deliveries()


@dataclass(frozen=True)
class Outcome:
    """What a trial gave.

    Attributes:
        slice_scores: The mean score of each slice's UEs; NaN for a slice with none.
        deliveries: Downlink service by slice name. Empty unless the testbed measures it.
    """

    score: float
    slice_scores: tuple[float, ...]
    deliveries: Mapping[str, Delivery]

    def figures(self) -> dict[str, float]:
        """The score and, if they were measured, counts of packets and eMBB's delivered bytes."""
        if not self.deliveries:
            return {"score": self.score}
        mmtc, urllc, embb = (self.deliveries[name] for name in SLICES)
        return {
            "score": self.score,
            "urllc_late": urllc.late,
            "urllc_offered": urllc.offered,
            "embb_bytes": embb.delivered_bytes,
            "embb_dropped": embb.dropped,
            "mmtc_dropped": mmtc.dropped,
            "mmtc_offered": mmtc.offered,
        }


def run_trial(testbed: Testbed, trial: Trial, *watchers: Watcher) -> Outcome:
    tally = Tally(Cell())
    deliveries = testbed.run(trial, tally, *watchers)
    slices = tally.summary()["slices"]
    return Outcome(tally.score, tuple(slices[name]["score"] for name in SLICES), deliveries or {})
