"""The ``default`` policy: it predicts each slice's loss at every size, and takes the best split."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sliceloop.core.arrays import Array, Floats, jit, kernel
from sliceloop.core.cell import Cell, Split
from sliceloop.core.radio import Observation
from sliceloop.core.slices import MMTC, SLICES, URLLC
from sliceloop.files.models import StoredModel
from sliceloop.prb.goals import PACKET_PRICES, TRAINED_BUDGET_MS, Goals
from sliceloop.prb.loads import ACTIVE, FEATURES, SCALE, USERS, Loads
from sliceloop.prb.network import Network
from sliceloop.prb.splits import best_split

KIND = "prb/planner"

#: A curve is linear between knots, which are evenly spaced in log(PRBs / the slice's scale).
KNOTS = 32
KNOTS_PER_LOG = 2.5 / math.log(2)
KNOT_OF_SCALE = 12

#: Outputs are logarithms, and are cut off here.
HIGHEST_OUTPUT = 8.0

_BURST_SHARE = 0.4  # of URLLC's need at the trained budget; the rest is its mean rate
_SHARING_MARGIN = 2.0  # a minimum that goes unused is lent out, so URLLC's can be generous


@dataclass(frozen=True, eq=False)
class LossModel:
    """For each slice, a network from its ``Loads`` to two curves over its PRBs in the next period.

    The first curve is the score that a UE will lose, and the second the packets that will be late
    or dropped, per PRB of scale. An output is the logarithm of a curve's fall from one knot to
    the next, so more PRBs never predict more loss.
    """

    networks: tuple[Network, ...]

    def stored(self) -> StoredModel:
        return StoredModel(KIND, {}, self.stacked._asdict())

    @classmethod
    def from_stored(cls, model: StoredModel) -> "LossModel":
        return cls(tuple(map(Network._make, zip(*Network(**model.arrays), strict=True))))

    @cached_property
    def stacked(self) -> Network:
        return Network._make(map(np.stack, zip(*self.networks, strict=True)))


class Planner:
    """Minimises lost score plus the price of late and dropped packets, weighted by slice.

    It reads downlink rate, buffer and CQI, and requested and granted PRBs where they exist.
    """

    downlink_only = True

    def __init__(self, model: LossModel, goals: Goals | None = None) -> None:
        self._network, self._goals = model.stacked, goals or Goals()
        self._costs = np.column_stack([np.ones(len(SLICES)), PACKET_PRICES])
        self._costs *= np.array(self._goals.weights)[:, None]
        self._loads: Loads | None = None

    def decide(self, observation: Observation, now: float) -> Split:
        loads, cell = self._loads, observation.cell
        if loads is None or (loads.cell is not cell and loads.cell != cell):
            loads = self._loads = self._start(cell)
        if not len(observation.ues):
            return cell.start_split
        rows = loads.update(observation)
        split = best_split(_worth(rows, *self._network, self._places, self._costs, cell.rbg_size))
        loads.asked(split)
        return split

    def _start(self, cell: Cell) -> Loads:
        loads = Loads(cell)
        tightness = TRAINED_BUDGET_MS / self._goals.delay_budget_ms
        prbs = loads.carrier.prbs.copy()
        prbs[URLLC] /= 1 - _BURST_SHARE + _BURST_SHARE * tightness
        prbs[URLLC] /= _SHARING_MARGIN if cell.sharing else 1
        self._places = np.log(prbs) * KNOTS_PER_LOG + KNOT_OF_SCALE
        return loads


@jit
def _worth(
    rows: Floats,
    first: Array,
    first_bias: Array,
    second: Array,
    second_bias: Array,
    places: Floats,
    costs: Floats,
    rbg_size: int,
) -> Floats:
    """Minus the expected loss, by [slice, RBGs]."""
    worth, curve = np.zeros(places.shape), np.zeros(KNOTS + 1)
    for s in range(len(rows)):
        users, scale = rows[s, USERS], rows[s, SCALE]
        if users == 0:
            continue
        hidden, outputs = first_bias[s].copy(), second_bias[s].copy()
        for i in range(FEATURES):
            _add_scaled(hidden, first[s, i], rows[s, i])
        for i in range(len(hidden)):
            if hidden[i] > 0:
                _add_scaled(outputs, second[s, i], hidden[i])
        for knot in range(KNOTS - 1, -1, -1):
            score = math.exp(min(outputs[knot], HIGHEST_OUTPUT)) * users
            packets = math.exp(min(outputs[KNOTS + knot], HIGHEST_OUTPUT)) * scale
            curve[knot] = curve[knot + 1] + score * costs[s, 0] + packets * costs[s, 1]
        shift = math.log(scale) * KNOTS_PER_LOG
        # Equation 3 pays each idle mMTC UE one over its slice's PRBs.
        idle = users * (1 - rows[s, ACTIVE]) * costs[s, 0] if s == MMTC else 0.0
        for rbgs in range(1, places.shape[1]):
            place = min(places[s, rbgs] - shift, KNOTS - 1.0)
            knot = max(int(place), 0)
            loss = curve[knot] + (curve[knot + 1] - curve[knot]) * (place - knot)
            worth[s, rbgs] = idle / (rbgs * rbg_size) - loss
    return worth


@kernel
def _add_scaled(total: Array, row: Array, factor: float) -> None:
    for j in range(len(total)):
        total[j] += np.float32(factor) * row[j]
