"""Built-in traffic for five applications, fitted to real phone traces.

Time is cut into slots. A slot's state is how many bytes it carries each way, in decades. States
follow a semi-Markov chain, and each has its own distributions of packet count, size and spacing.
Each distribution is stored as 16 equally likely values, fitted by ``scripts/fit_traffic.py``.
"""

import json
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.arrays import Ints
from sliceloop.core.errors import unknown
from sliceloop.core.slices import CTRL, EMBB, MMTC, URLLC, Label
from sliceloop.traffic.source import SILENCE, Source, join
from sliceloop.traffic.trace import Trace

#: Each application's class.
APPLICATIONS = {
    "video": EMBB,
    "download": EMBB,
    "browsing": EMBB,
    "call": URLLC,
    "background": MMTC,
}

SLOT_S = 0.25
PARAMETER_FILE = "models.json"
_SLOT_US = round(SLOT_S * 1e6)
_BLOCK_S = 120
_SLOTS = round(_BLOCK_S / SLOT_S)
# A call's codec holds its rate. Drawn anew in each slot, it would look like a download.
_HELD_SLOTS = {"call": 8}


@dataclass(frozen=True)
class Application:
    """Endless traffic of one of ``APPLICATIONS``. Use ``window(0, seconds)`` for a trace.

    Attributes:
        treated_as: A class to use in place of the application's own.
    """

    name: str
    seed: int = 0
    treated_as: Label | None = None

    def __post_init__(self) -> None:
        if self.name not in APPLICATIONS:
            raise unknown("application", self.name, APPLICATIONS)

    @property
    def label(self) -> Label:
        return APPLICATIONS[self.name] if self.treated_as is None else self.treated_as

    def window(self, start: float, seconds: float) -> Trace:
        stop, pieces = start + seconds, []
        for index in range(int(start // _BLOCK_S), int(-(-stop // _BLOCK_S))):
            begin = max(start, index * _BLOCK_S)
            block = _block(self.name, self.seed, index)
            pieces.append((begin - start, block.window(begin - index * _BLOCK_S, stop - begin)))
        return join(pieces, self)


class BuiltInLibrary:
    """Draws an application of the class, weighted by its share of the recorded time."""

    @property
    def files(self) -> list[Path]:
        return []

    def draw(self, label: int, seconds: float, rng: np.random.Generator) -> Source:
        if label == CTRL:
            return Trace(SILENCE.times, SILENCE.sizes, SILENCE.uplink, "idle", CTRL)
        names = [name for name, its_class in APPLICATIONS.items() if its_class == label]
        minutes = np.array([_parameters()[name]["minutes"] for name in names])
        name = names[rng.choice(len(names), p=minutes / minutes.sum())]
        return Application(name, int(rng.integers(2**62)))


@cache
def _parameters() -> dict[str, dict[str, Any]]:
    saved = json.loads(files(__package__).joinpath(PARAMETER_FILE).read_text(encoding="utf-8"))
    return {
        name: {key: np.array(value) for key, value in model.items()}
        for name, model in saved["applications"].items()
    }


@lru_cache(maxsize=128)  # a block for each UE of a full cell
def _block(name: str, seed: int, index: int) -> Trace:
    model = _parameters()[name]
    rng = np.random.default_rng([seed, index])
    states = _walk(model, rng)
    (down_times, down_sizes), (up_times, up_sizes) = (
        _packets(model, direction, states, _HELD_SLOTS.get(name, 1), rng) for direction in range(2)
    )
    # Sorting times with their places in the low bits is several times as fast as argsort.
    keys = np.concatenate([down_times, up_times]) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    order, sizes = keys & 0xFFFFFFFF, np.concatenate([down_sizes, up_sizes])
    return Trace((keys >> 32) / 1e6, sizes[order], order >= len(down_times))


def _walk(model: dict[str, Any], rng: np.random.Generator) -> Ints:
    """The state of every slot. The first half of the walk only forgets where it began."""
    steps = 2 * _SLOTS
    choices, dwells = np.cumsum(model["transitions"], axis=1).tolist(), model["dwell"].tolist()
    state = int(np.argmax(model["transitions"].sum(axis=1)))
    states: list[int] = []
    stays, leaves = rng.random((2, steps))
    stays = (stays * len(dwells[0])).astype(int)
    for stay, leave in zip(stays.tolist(), leaves.tolist(), strict=True):
        states += [state] * dwells[state][stay]
        if len(states) >= steps:
            break
        row = choices[state]
        state = bisect_right(row, leave * row[-1])
    return np.array(states[_SLOTS:steps])


def _packets(
    model: dict[str, Any], direction: int, states: Ints, held: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Microseconds and sizes."""
    counts = _sample(model["count"][direction], states, rng, held)
    owners = np.repeat(states, counts)
    sizes = _sample(model["size"][direction], owners, rng)
    elapsed = np.cumsum(_sample(model["gap_us"][direction], owners, rng))
    elapsed += np.repeat(rng.integers(_SLOT_US, size=_SLOTS), counts)
    starts = np.repeat(np.arange(_SLOTS) * _SLOT_US, counts)
    # NumPy divides by a constant far faster than it takes the remainder.
    return starts + elapsed - elapsed // _SLOT_US * _SLOT_US, sizes


def _sample(values: Ints, states: Ints, rng: np.random.Generator, held: int = 1) -> Ints:
    """For each of ``states``, one of its equally likely values. ``held`` in a row share a rank."""
    choices = values.shape[1]
    picks = rng.integers(choices, size=len(states) // held, dtype=np.uint8)
    picks = picks.repeat(held) if held > 1 else picks
    return np.asarray(values.take(states * choices + picks))
