"""What every trained model offers, whatever is inside it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.classify.base import Verdict
from sliceloop.core.arrays import Array, Bools, Floats, Ints
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CLASSES
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES

#: Reports may come this much faster or slower than the period that a model was trained at.
PERIOD_TOLERANCE = 1.25


@dataclass(frozen=True)
class Card:
    """What a model reads and says.

    Attributes:
        kpis: The names of its inputs.
        classes: The names of its outputs.
        training: How it was trained, for the record.
    """

    kpis: tuple[str, ...]
    period_ms: int
    classes: tuple[str, ...]
    training: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> "Card":
        kpis, classes = tuple(saved["kpis"]), tuple(saved["classes"])
        if not {*kpis} <= {*NAMES} or not {*classes} <= {*CLASSES} or saved["period_ms"] < 1:
            raise ValueError("unknown KPIs, classes or period")
        return cls(kpis, saved["period_ms"], classes, saved["training"])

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
