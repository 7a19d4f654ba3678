"""A live cell's controller: its guard, its safe state, and a rehearsal before the first report."""

from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from sliceloop.classify.base import checked_verdict
from sliceloop.classify.load import load_classifier, open_model
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.kpi.schema import NAMES
from sliceloop.loop.controller import SliceController
from sliceloop.loop.live.base import LiveConfig
from sliceloop.loop.live.guard import Guard
from sliceloop.loop.live.worker import ControllerPart
from sliceloop.loop.tally import Tally
from sliceloop.prb.base import Answer, Policy, command_of
from sliceloop.prb.load import load_policy
from sliceloop.system.plugins import runs_own_code

_EVERYTHING = Capabilities(frozenset(NAMES), split=True, moves=True)


def radio_guard(config: LiveConfig) -> Guard:
    return Guard(
        config.control,
        policy=ControllerPart(config.policy, load_policy, _checked_answer),
        classifier=ControllerPart(config.classifier, load_classifier, checked_verdict),
    )


def safe_state(config: LiveConfig, cell: Cell) -> tuple[Command, str]:
    """The command that gives a cell its own configuration back, and its description."""
    if config.policy in ("none", "configured"):  # these never change the shares
        return Command(), ""
    if not config.safe_split and (cell.sharing or cell.radio != "lte"):
        return Command(shares=cell.configured), "the configured shares"
    split = config.safe_split or cell.start_split
    return Command(split), f"the safe split {','.join(map(str, split))}"


def warm_up(config: LiveConfig, cell: Cell | None = None) -> None:
    """Refuse settings that cannot work, and compile the built-in parts on made-up KPIs.

    Args:
        cell: If it is not known yet, settings that depend on it are not judged.
    """
    policy, classifier = (
        "none" if runs_own_code(s) else s for s in (config.policy, config.classifier)
    )
    trial = cell or Cell()
    if Path(classifier).is_file():  # some plants learn their period only from their reports
        trial = trial.changed(period_ms=open_model(Path(classifier)).card.period_ms)
    if cell and config.safe_split:
        cell.check_split(config.safe_split)
    controller = SliceController.named(policy, classifier, _EVERYTHING, trial.period_ms)
    ues = np.arange(len(trial.slices))
    obs = Observation(1.0, trial, ues, np.ones((len(ues), len(NAMES))), ues, None)
    with nullcontext() if cell else suppress(UserError):
        controller.decide(obs, obs.time)
    Tally(trial)(obs)


def _checked_answer(policy: Policy, observation: Observation, now: float) -> Answer:
    command = command_of(policy.decide(observation, now), observation)
    return command.shares or command.split
