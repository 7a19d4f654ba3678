"""The learned planner: it predicts each slice's loss at every size, and takes the best split."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sliceloop.core.arrays import Array, Floats, jit
from sliceloop.core.cell import Cell, Split
from sliceloop.core.radio import Observation
from sliceloop.core.slices import DIRECTIONS, EMBB, MMTC, URLLC
from sliceloop.files.models import StoredModel
from sliceloop.prb.features import (
    ACTIVE,
    FEATURES,
    SCALE,
    USERS,
    LoadTracker,
    catch_up,
    is_idle,
    kinds_of,
)
from sliceloop.prb.goals import PACKET_PRICES, TRAINED_BUDGET_MS, Goals
from sliceloop.prb.needs import Needs, NeedsTracker, promises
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
# No history foretells a call that starts. This cost, over a URLLC slice's PRBs, stands for it, so
# that the slice gets what the others have little use for.
_STANDBY_COST = 0.3
_QUEUE_PACKETS = 3.0  # made late by each PRB that an overdue queue lacks
_SLA_COST = 1000.0  # of a failed guarantee; each step of priority outweighs all below it
_DUE_COST, _AMPLE_COST = 100.0, 5.0  # of a whole cell that is missing from those needs
_YIELDED = 0.3  # of those costs, for an SLA that does not fit
_HOPELESS = 2.0  # cells; an SLA that needs more is served as best effort
_SPARE = 1.25  # times what a best-effort slice carries, so that its queue stays short
_MOST_RANKS = 8  # lower priorities count alike, or the model's losses would be lost in rounding


@dataclass(frozen=True, eq=False)
class LossModel:
    """For each kind of slice, a network from its features to two curves over its next PRBs.

    The first curve is the score that a UE will lose, and the second the packets that will be late
    or dropped, per PRB of scale. An output is the logarithm of a curve's fall from one knot to
    the next, so more PRBs never predict more loss.
    """

    networks: tuple[Network, ...]

    def stored(self) -> StoredModel:
        arrays = map(np.stack, zip(*self.networks, strict=True))
        return StoredModel(KIND, {}, Network._make(arrays)._asdict())

    @classmethod
    def from_stored(cls, model: StoredModel) -> "LossModel":
        return cls(tuple(map(Network._make, zip(*Network(**model.arrays), strict=True))))


class Planner:
    """Splits one cell's RBGs to minimise lost score plus the price of late and dropped packets.

    It reads downlink rate, buffer and CQI, and requested and granted PRBs where they exist. An
    idle cell gets its starting split, since any slice may be the next to start.
    """

    def __init__(self, model: LossModel, goals: Goals, cell: Cell) -> None:
        self._cell, self._tracker = cell, LoadTracker(cell)
        kinds = kinds_of(cell)
        self._network = _stacked(model, tuple(kinds))
        weights = np.array(goals.weights_on(cell))[:, None]
        self._costs = weights * np.column_stack(
            [np.ones(len(kinds)), np.take(PACKET_PRICES, kinds)]
        )
        self._idle_pay = weights[:, 0] * (kinds == MMTC) * cell.is_paper / cell.rbg_size
        self._standby = weights * (kinds == URLLC)[:, None] * _STANDBY_COST / self._tracker.prbs

        budgets = np.array([goals.delay_budget_ms or one.late_ms() for one in cell.slices])
        self._deadlines = np.where(kinds == URLLC, budgets, np.inf)
        self._queue_costs = self._costs[:, 1] * _QUEUE_PACKETS
        needs = 1 + (kinds == URLLC) * _BURST_SHARE * (TRAINED_BUDGET_MS / budgets - 1)
        # A tight deadline makes a slice's PRBs count for less. That loss comes on top of the one
        # at their true count, or a load that barely fits would look hopeless and be given up.
        counted = self._tracker.prbs / np.array([needs.clip(max=1), needs])[:, :, None]
        self._places = np.log(counted) * KNOTS_PER_LOG + KNOT_OF_SCALE
        self._places[1, needs <= 1] = np.inf

        # OCUDU's ratios bind both links, and SCOPE does not slice the uplink.
        self._promised = np.array(
            [[bool(one.sla(link)) for one in cell.slices] for link in DIRECTIONS]
        )
        self._promised[1] &= cell.radio != "lte"
        slas = promises(cell, goals.delay_budget_ms)
        self._weights, self._bulk = weights[:, 0], kinds == EMBB
        followed = self._promised.any() or self._bulk.sum() > 1
        self._needs = NeedsTracker(cell, slas) if followed else None
        _, ranks = np.unique([one.priority or math.inf for one in cell.slices], return_inverse=True)
        steps = (min(ranks.max(), _MOST_RANKS) - ranks).clip(0)
        self._sla_costs = _SLA_COST * float(len(kinds)) ** steps[:, None]

    def decide(self, observation: Observation, now: float) -> Split:
        rows = self._tracker.update(observation)
        needs = self._needs.update(observation) if self._needs else None
        if is_idle(rows) and not (needs and (needs.least * self._promised)[1].any()):
            split = self._cell.start_split
        else:
            outputs = self._network(rows[:, None, :FEATURES].astype(np.float32))[:, 0]
            values = _values(
                rows, outputs, self._places, self._costs, self._idle_pay, self._standby
            )
            catch_up(values, rows, self._tracker.prbs, self._deadlines, self._queue_costs)
            split = (
                best_split(values)
                if needs is None
                else self._evened(self._guaranteeing(values, needs), needs)
            )
        self._tracker.asked(split)
        return split

    def _evened(self, split: Split, needs: Needs) -> Split:
        """Share best effort's RBGs fairly while one of its slices is overloaded.

        The model finds little to choose among hopeless queues, and would let a flood take all.
        """
        others = self._bulk & ~(self._promised & (needs.least < _HOPELESS)).any(axis=0)
        wanted = needs.wanted[0, others]
        if len(wanted) < 2 or wanted.max() < 1:
            return split
        sizes, own = np.array(split), np.ones(len(wanted), np.int64)
        for _ in range(sizes[others].sum() - len(own)):
            claims = (self._weights[others] + 1e-9) / own
            own[np.argmax(claims * (own < _SPARE * wanted * self._cell.rbgs))] += 1
        sizes[others] = own
        return tuple(sizes.tolist())

    def _guaranteeing(self, values: Floats, needs: Needs) -> Split:
        """The SLAs that fit come first, then their margins, and last what the model predicts."""
        shares = self._tracker.prbs / (self._cell.prbs * self._cell.slots_per_ms)
        least, due, ample, turns = (np.array(needs[1:]) * self._promised).max(axis=1)[:, :, None]
        fits = self._sla_costs * (shares >= least)
        # An SLA that fails for now must not take the margin of one that can be kept.
        kept = fits[range(len(fits)), best_split(values + fits), None] > 0
        # A late packet cannot be made up for, so a deadline's margin counts as due.
        ample_cost = np.where(turns > 0, _DUE_COST, _AMPLE_COST)
        margins = _DUE_COST * np.minimum(shares, due) + ample_cost * np.minimum(shares, ample)
        return best_split(
            values + fits + margins * np.where(kept, 1, _YIELDED * (least < _HOPELESS))
        )


@lru_cache(maxsize=16)
def _stacked(model: LossModel, kinds: tuple[int, ...]) -> Network:
    """Cells share it, as a copy for each of a hundred would not stay in the CPU's cache."""
    return Network.stack([model.networks[kind] for kind in kinds])


@jit
def _values(
    rows: Floats, outputs: Array, places: Floats, costs: Floats, idle_pay: Floats, standby: Floats
) -> Floats:
    """Minus the expected loss, by [slice, RBGs]."""
    values, curve = -standby, np.zeros(KNOTS + 1)
    for s in range(len(rows)):
        users, scale = rows[s, USERS], rows[s, SCALE]
        if users == 0:
            continue
        for knot in range(KNOTS - 1, -1, -1):
            score = math.exp(min(outputs[s, knot], HIGHEST_OUTPUT)) * users
            packets = math.exp(min(outputs[s, KNOTS + knot], HIGHEST_OUTPUT)) * scale
            curve[knot] = curve[knot + 1] + score * costs[s, 0] + packets * costs[s, 1]
        shift = math.log(scale) * KNOTS_PER_LOG
        for rbgs in range(1, values.shape[1]):
            # Equation 3 pays each idle mMTC UE one over its slice's PRBs.
            values[s, rbgs] += users * (1 - rows[s, ACTIVE]) * idle_pay[s] / rbgs
            for reading in range(len(places)):
                place = min(places[reading, s, rbgs] - shift, KNOTS - 1.0)
                knot = max(int(place), 0)
                loss = curve[knot] + (curve[knot + 1] - curve[knot]) * (place - knot)
                values[s, rbgs] -= loss
    return values
