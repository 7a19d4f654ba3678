"""How soon a model notices that a call has begun or ended, on spliced logs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sliceloop.classify.model import Model
from sliceloop.classify.recording import Recording, spans
from sliceloop.classify.variants import transferring
from sliceloop.core.arrays import Bools, Floats
from sliceloop.core.slices import EMBB, MMTC, URLLC
from sliceloop.experiment.classifier.outcomes import UserModel

_LEAD_MS, _CALL_MS, _TAIL_MS = 120_000, 60_000, 60_000
_SETTLED_MS = 2_000

#: Seconds to notice that some traffic has begun, and that it has ended.
Delays = tuple[float, float]


@dataclass(frozen=True)
class Reaction:
    """Seconds, over ``splices`` calls. A change that is never noticed counts as 60."""

    splices: int
    recognise_median_s: float
    recognise_p95_s: float
    release_median_s: float
    release_p95_s: float
    release_max_s: float


def splice_delays(
    model: Model | UserModel, recordings: Sequence[Recording], per_call: int = 40, seed: int = 0
) -> list[Delays]:
    """Put a minute of call between two minutes of mMTC or eMBB and one more, and time the model.

    The call is a random in-call stretch, and the others are random stretches. A verdict counts
    once it has held for 2 s, and is dated from the end of its first period.
    """
    random = np.random.default_rng(seed)
    by_class = ([one for one in recordings if one.label == label] for label in (MMTC, EMBB))
    others = [group for group in by_class if group]
    delays = []
    for call in recordings if others else ():
        length = call.rows_in(_CALL_MS)
        starts = [s for a, b in spans(call.in_call) for s in range(a, b - length + 1)]
        for start in random.choice(starts, per_call) if starts and call.label == URLLC else ():
            lead, tail = (_stretch(others, ms, random) for ms in (_LEAD_MS, _TAIL_MS))
            kpis = np.concatenate((lead, call.kpis[start : start + length], tail))
            urllc = model.run(kpis, np.arange(len(kpis)) == 0).classes[len(lead) :] == URLLC
            delays.append((_delay(urllc[:length], call), _delay(~urllc[length:], call)))
    return delays


def handover_delays(
    model: Model, recordings: Sequence[Recording], count: int = 40, seed: int = 0
) -> list[Delays]:
    """Seconds to follow mMTC into two minutes of eMBB, and that back into ten minutes of mMTC."""
    random = np.random.default_rng(seed)
    mmtc, embb = ([[one for one in recordings if one.label == label]] for label in (MMTC, EMBB))
    delays = []
    for _ in range(count if mmtc[0] and embb[0] else 0):
        lead, video = (_stretch(group, _LEAD_MS, random) for group in (mmtc, embb))
        video = video[np.argmax(transferring(video)) :]
        tail = [_stretch(mmtc, _LEAD_MS, random) for _ in range(5)]
        kpis = np.concatenate((lead, video, *tail))
        broad = model.run(kpis, np.arange(len(kpis)) == 0).classes[len(lead) :] == EMBB
        like = mmtc[0][0]
        delays.append((_delay(broad[: len(video)], like), _delay(~broad[len(video) :], like)))
    return delays


def summarise(delays: Sequence[Delays]) -> Reaction:
    recognise, release = np.array(delays or [(math.nan, math.nan)]).T
    quantiles = (*np.quantile(recognise, (0.5, 0.95)), *np.quantile(release, (0.5, 0.95, 1)))
    return Reaction(len(delays), *map(float, quantiles))


def _stretch(
    groups: list[list[Recording]], milliseconds: int, random: np.random.Generator
) -> Floats:
    group = groups[random.integers(len(groups))]
    recording = group[random.integers(len(group))]
    length = recording.rows_in(milliseconds)
    start = random.integers(max(len(recording) - length, 0) + 1)
    return recording.kpis[start : start + length]


def _delay(right: Bools, recording: Recording) -> float:
    settled = recording.rows_in(_SETTLED_MS)
    rows = next((a + 1 for a, b in spans(right) if b - a >= settled), len(right))
    return rows * recording.period_ms / 1000
