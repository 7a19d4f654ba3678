"""Memory and inference time against the number of UEs and KPIs (TRACTOR+ section 3.4)."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sliceloop.classify.base import Classifier
from sliceloop.classify.load import KPI_SETS, load_model
from sliceloop.classify.model import Card, Model, Tracker
from sliceloop.classify.windows import ARCHITECTURES, Architecture, Scaling, WindowModel
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Observation
from sliceloop.core.slices import CLASSES
from sliceloop.kpi.schema import MODEL_INPUTS, NAMES

WINDOW = 16
USUAL_UES = 10

_UES = (1, USUAL_UES, 100, 1000)
_KPI_COUNTS = (2, 6, 11, 17)


@dataclass(frozen=True)
class InferenceCost:
    """A period's CPU time for all UEs, features included, and the bytes of weights and state."""

    model: str
    kpis: int
    ues: int
    microseconds: float
    memory_bytes: int


def measure_costs(seconds: float = 0.1) -> list[InferenceCost]:
    """Each model at each count of UEs. The networks are untrained, which costs the same."""
    return [
        InferenceCost(
            name,
            len(model.card.kpis),
            ues,
            1e6 * period_seconds(Tracker(model), ues, seconds),
            model.weight_bytes + model.new_state(ues).nbytes,
        )
        for name, model in _models()
        for ues in _UES
    ]


def period_seconds(classifier: Classifier, ues: int, seconds: float) -> float:
    """The median CPU time of a call, with every UE busy and its KPIs changing."""
    kpis = np.random.default_rng(0).uniform(0.1, 5, (8, ues, len(NAMES)))
    cell, ids = Cell(), np.arange(ues)
    times: list[float] = []
    spent = 0.0
    while len(times) < 3 or spent < seconds:
        now = len(times) * cell.period_s
        observation = Observation(now, cell, ids, kpis[len(times) % len(kpis)], ids % 3, None)
        start = time.process_time()
        classifier.classify(observation, now)
        times.append(time.process_time() - start)
        spent += times[-1] if len(times) > 1 else 0  # the first call may compile
    return float(np.median(times[1:]))


def _models() -> Iterator[tuple[str, Model]]:
    for kpis in reversed(KPI_SETS.values()):
        yield "default", load_model("default", kpis)
    for kind in ARCHITECTURES:
        for count in _KPI_COUNTS:
            yield kind, _untrained(kind, [NAMES[kpi] for kpi in MODEL_INPUTS[:count]])


def _untrained(kind: Architecture, kpis: Sequence[str]) -> WindowModel:
    from sliceloop.classify.fit_windows import NETWORKS

    network = NETWORKS[kind](WINDOW, len(kpis), len(CLASSES))
    weights = {name: values.numpy() for name, values in network.state_dict().items()}
    scaling = Scaling(np.zeros(len(kpis)), np.full(len(kpis), 5.0))
    return WindowModel(Card(tuple(kpis), 250, CLASSES), kind, WINDOW, scaling, weights)
