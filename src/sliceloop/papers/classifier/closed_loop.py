"""Whether a model stays right when its own verdicts decide the slices that it sees UEs in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sliceloop.classify.model import Model, Tracker
from sliceloop.classify.recording import Recording
from sliceloop.core.cell import Split
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import SLICES, UserTuple
from sliceloop.experiment.classifier.outcomes import Predictions
from sliceloop.experiment.classifier.scores import score
from sliceloop.loop.controller import SliceController
from sliceloop.loop.runner import run_loop
from sliceloop.prb.load import load_policy
from sliceloop.traffic.library import Library, draw_users
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue

_SECONDS = 300.0
_FAIR_CHANCE_ROWS = 40

#: A UE's outcome when held in its true slice, and when moved by the model from a wrong one.
OpenAndClosed = tuple[Predictions, Predictions]


@dataclass(frozen=True)
class LoopScores:
    """The same traffic and channel, in the open loop and in the closed one.

    Attributes:
        stuck: UEs that were in the right slice for most in-call rows of the open loop, but for
            under a tenth of the closed loop's.
    """

    ues: int
    open_accuracy: float
    closed_accuracy: float
    open_in_call_accuracy: float
    closed_in_call_accuracy: float
    moves_per_minute: float
    stuck: int


def run_pairs(
    model: Model, library: Library, users: UserTuple, seed: int, split: Split | None = None
) -> list[OpenAndClosed]:
    """Five minutes of one cell, twice. ``split`` is held fixed; without it ``default`` decides."""
    sources = draw_users(library, users, _SECONDS, seed)
    config = TwinConfig(seconds=_SECONDS, seed=seed, split=split)
    steps = np.random.default_rng(seed).integers(1, len(SLICES), len(sources)).tolist()
    wrong = [
        Ue(s, (int(s.label or 0) + step) % len(SLICES))
        for s, step in zip(sources, steps, strict=True)
    ]
    held = _run(model, Twin([Ue(source) for source in sources], config), moves=False)
    return list(zip(held, _run(model, Twin(wrong, config), moves=True), strict=True))


def compare(pairs: Sequence[OpenAndClosed]) -> LoopScores:
    held, moved = (score([pair[side] for pair in pairs]) for side in range(2))
    stuck = sum(
        bool(a.recording.in_call.sum() >= _FAIR_CHANCE_ROWS)
        and score([a]).in_call_accuracy > 0.5
        and score([b]).in_call_accuracy < 0.1
        for a, b in pairs
    )
    return LoopScores(
        len(pairs),
        held.accuracy,
        moved.accuracy,
        held.in_call_accuracy,
        moved.in_call_accuracy,
        moved.moves_per_minute,
        stuck,
    )


def _run(model: Model, twin: Twin, moves: bool) -> list[Predictions]:
    """In the closed loop a UE counts as right only while it really is in its slice."""
    periods = []

    def watch(observation: Observation, command: Command) -> None:
        predicted = observation.slices if moves else command.classes
        periods.append((observation.kpis, predicted, command.confidence))

    policy = None if twin.config.split else load_policy("default")
    run_loop(twin, SliceController(Tracker(model), policy, moves), watch)
    kpis, classes, confidence = (np.stack(column, axis=1) for column in zip(*periods, strict=True))
    fresh = np.arange(len(periods)) == 0
    return [
        Predictions(
            Recording(
                ue.traffic.name,
                ue.home_as(ue.traffic.label, twin.cell),
                "",
                kpis[i],
                fresh,
                simulated=True,
            ),
            classes[i],
            confidence[i],
        )
        for i, ue in enumerate(twin.ues)
    ]
