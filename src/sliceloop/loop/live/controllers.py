"""Makes a live run's controllers, and has their code compiled before the first report."""

from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

from sliceloop.classify.load import open_model
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Observation
from sliceloop.kpi.schema import NAMES
from sliceloop.loop.controller import SliceController
from sliceloop.loop.live.base import LiveConfig
from sliceloop.loop.tally import Tally
from sliceloop.system.plugins import is_plugin

_EVERYTHING = Capabilities(frozenset(NAMES), split=True, moves=True)


def make_controller(config: LiveConfig, plant: Capabilities, cell: Cell) -> SliceController:
    if config.safe_split:
        cell.check_split(config.safe_split)
    return SliceController.named(
        config.policy, config.classifier, plant, cell.period_ms, config.seed
    )


def warm_up(config: LiveConfig, cell: Cell | None = None) -> None:
    """Refuse settings that cannot work, and run the built-in parts once on made-up KPIs.

    Args:
        cell: If it is not known yet, settings that depend on it are not judged.
    """
    saved, trial = Path(config.classifier), cell or Cell()
    if saved.is_file():  # some plants learn their period only from their reports
        trial = trial.changed(period_ms=open_model(saved).card.period_ms)
    make_controller(config if cell else config.changed(safe_split=None), _EVERYTHING, trial)
    names = {"policy": config.policy, "classifier": config.classifier}
    built_in = {part: "none" if is_plugin(name) else name for part, name in names.items()}
    controller = make_controller(LiveConfig().changed(**built_in), _EVERYTHING, trial)
    ues = np.arange(len(trial.slices))
    seen = Observation(1.0, trial, ues, np.ones((len(ues), len(NAMES))), ues, trial.start_split)
    with nullcontext() if cell else suppress(UserError):
        controller.decide(seen, seen.time)
    Tally(trial)(seen)
