"""What every trained model offers, and the tracker that runs one period by period."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.classify.base import Verdict
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.core.slices import CLASSES, UNKNOWN, class_name, class_table, parse_class
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES

#: Reports may come this much faster or slower than the period that a model was trained at.
PERIOD_TOLERANCE = 1.25

#: A UE that is away for longer has left. Real UEs miss up to a second whenever they reconnect.
GRACE_S = 2.0


@dataclass(frozen=True)
class Card:
    """A model's inputs, outputs and training.

    Attributes:
        kpis: The names of its inputs.
        classes: The names of those that it can say.
        training: How it was trained, for the record.
    """

    kpis: tuple[str, ...]
    period_ms: int
    classes: tuple[str, ...]
    training: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> "Card":
        kpis, classes = tuple(saved["kpis"]), tuple(saved["classes"])
        named = all(class_name(parse_class(name)) == name for name in map(str, classes))
        if not {*kpis} <= {*NAMES} or not named or saved["period_ms"] < 1:
            raise ValueError("unknown KPIs, classes or period")
        return cls(kpis, saved["period_ms"], classes, saved["training"])

    @cached_property
    def table(self) -> tuple[str, ...]:
        """The classes that the model's verdicts index."""
        return class_table(self.classes)

    def renumbering(self, classes: Sequence[str]) -> Ints:
        """For each index that it can say, ``UNKNOWN`` too, the same class's in another table."""
        if lacking := [name for name in self.table if name not in classes]:
            raise UserError(
                f"the classifier says {', '.join(lacking)}, which no slice takes; give a scenario "
                f'that lists each under a slice, as in classes = ["{lacking[0]}"]'
            )
        return np.array([*map(classes.index, self.table), UNKNOWN])

    @cached_property
    def columns(self) -> Ints:
        return np.array([NAMES.index(name) for name in self.kpis])

    def check(self, name: str, kpis: Collection[str], period_ms: float) -> None:
        """Refuse input that lacks a KPI, or comes at another period."""
        if lacking := [kpi for kpi in self.kpis if kpi not in kpis]:
            raise UserError(
                f"classifier {name} needs {', '.join(lacking)}, which the input lacks; "
                "train one on this input with 'sliceloop classifier train'"
            )
        if not 1 / PERIOD_TOLERANCE <= period_ms / self.period_ms <= PERIOD_TOLERANCE:
            raise UserError(
                f"classifier {name} needs a report every {self.period_ms} ms, not {period_ms:g}; "
                "train one on this input with 'sliceloop classifier train'"
            )


class Model(ABC):
    """Weights, with no memory of its own: each UE's lives in a row of a state array."""

    card: Card

    @property
    @abstractmethod
    def state_size(self) -> int:
        """Float32 values per UE. A new UE's are all zero."""

    @property
    @abstractmethod
    def weight_bytes(self) -> int: ...

    @abstractmethod
    def advance(self, state: Array, slots: Ints, kpis: Floats) -> Verdict:
        """Take each row of ``kpis`` in turn into ``state[slots[row]]``, and classify it.

        A live period is many UEs with a row each, and a log is one UE with many rows.
        """

    @abstractmethod
    def stored(self) -> StoredModel:
        """Everything but the card."""

    def new_state(self, ues: int) -> Array:
        return np.zeros((ues, self.state_size), np.float32)

    def run(self, kpis: Floats, fresh: Bools) -> Verdict:
        """Classify one UE's rows in order, starting afresh where ``fresh`` is true."""
        return self.advance(self.new_state(int(fresh.sum()) + 1), np.cumsum(fresh), kpis)

    def save(self, path: Path | str, **notes: Any) -> None:
        """Write the model, adding ``notes`` to its card's record of training."""
        stored = self.stored()
        card = asdict(replace(self.card, training={**self.card.training, **notes}))
        replace(stored, meta={"card": card, **stored.meta}).save(Path(path))


class Tracker:
    """A ``Classifier`` for one cell. Its memory is fixed per UE, and freed when the UE leaves."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.state = model.new_state(0)
        self._last_seen = np.empty(0)
        self._known: dict[int, int] = {}
        self._present = b""
        self._slots: Ints = np.empty(0, np.int64)
        self._time = -np.inf

    def classify(self, observation: Observation, now: float, /) -> Verdict:
        patience = 1.5 * observation.cell.period_s + GRACE_S
        present = observation.ues.tobytes()
        if present != self._present or not 0 <= now - self._time <= patience:
            self._regroup(observation.ues.tolist(), now, patience)
            self._present = present
        self._time = now
        verdict = self.model.advance(self.state, self._slots, observation.kpis)
        if self.model.card.table in (CLASSES, observation.cell.classes):
            return verdict
        return verdict._replace(
            classes=self.model.card.renumbering(observation.cell.classes)[verdict.classes]
        )

    def _regroup(self, ues: list[int], now: float, patience: float) -> None:
        self._last_seen[self._slots] = self._time
        away = now - self._last_seen
        alive = ((away >= 0) & (away <= patience)).tolist()
        kept = {ue: slot for ue, slot in self._known.items() if alive[slot]}
        self._known = {ue: slot for slot, ue in enumerate(dict.fromkeys([*kept, *ues]))}
        state, last_seen = self.model.new_state(len(self._known)), np.full(len(self._known), now)
        state[: len(kept)] = self.state[list(kept.values())]
        last_seen[: len(kept)] = self._last_seen[list(kept.values())]
        self.state, self._last_seen = state, last_seen
        self._slots = np.array([self._known[ue] for ue in ues], np.int64)
