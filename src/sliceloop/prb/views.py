"""What an agent can be shown, by name."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sliceloop.core.arrays import Floats, Ints, inner, jit
from sliceloop.core.cell import Cell, Shares
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Observation
from sliceloop.core.slices import DIRECTIONS
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.base import current_split
from sliceloop.prb.mdp import paper_state

Vector = NDArray[np.float32]
#: A name in ``VIEWS``, a function of an observation, or a class or object that is called so.
View = str | Callable[..., Any]

_KPI_WIDTH, _SLA_WIDTH, _RATES_WIDTH = 7, 12, 7
_REMEMBERED = 256


def shares_in_force(observation: Observation) -> Shares:
    """As every stack can tell them, whether it takes shares or RBGs."""
    cell = observation.cell
    if cell.sharing and (observation.shares or not observation.split):
        return observation.shares or cell.configured
    return cell.shares_of(current_split(observation))


class SlaView:
    """Twelve numbers for each slice, of which the first seven need only the UEs' rates.

    They are its UEs, its least and greatest share, and for each link its rate and the part of
    its guarantee that this falls short by. Then come its mean CQI over 15, and for each link its
    queue and the share of the cell that its guarantee takes at that CQI.
    """

    width = _SLA_WIDTH

    def __init__(self) -> None:
        self._cell: Cell | None = None
        self._shares: dict[object, Floats] = {}

    def __call__(self, observation: Observation) -> Vector:
        if (cell := observation.cell) is not self._cell:
            slas = [[one.sla(link) for one in cell.slices] for link in DIRECTIONS]
            self._mbps = np.array([[(s and s.mbps) or 0.0 for s in row] for row in slas])
            self._full = np.array([cell_mbps(cell, link) for link in DIRECTIONS])
            self._cell, self._shares = cell, {}
        in_force = observation.split, observation.shares
        if (shares := self._shares.get(in_force)) is None:
            shares = np.array([x for share in shares_in_force(observation) for x in share], float)
            self._shares = self._shares if len(self._shares) < _REMEMBERED else {}
            self._shares[in_force] = shares
        kpis, slices = observation.kpis, observation.slices
        return _sla_rows(kpis, slices, shares, self._mbps, self._full, self.width)

    def needs(self, observation: Observation) -> list[float]:
        """The share of the cell that each slice's guarantee takes, on its harder link."""
        rows = self(observation).tolist()
        return list(map(max, rows[9::_SLA_WIDTH], rows[11::_SLA_WIDTH]))


class RatesView(SlaView):
    """The first seven of ``SlaView``."""

    width = _RATES_WIDTH


def kpi_view(observation: Observation) -> Vector:
    """Seven numbers for each slice. A KPI that the base station lacks adds nothing to them.

    They are its UEs, least share, downlink Mbit/s, queued megabits, mean CQI over 15, and
    requested and granted PRBs as shares of the cell's.
    """
    cell = observation.cell
    if cell.sharing:
        shares = np.array([share.least for share in shares_in_force(observation)])
    else:
        shares = np.array(current_split(observation)) / cell.rbgs
    period_prbs = cell.prbs * cell.period_ms * cell.slots_per_ms
    return _kpi_rows(observation.kpis, observation.slices, shares, period_prbs)


VIEWS: dict[str, Callable[..., Any]] = {
    "sla": SlaView,
    "rates": RatesView,
    "kpi": kpi_view,
    "paper": paper_state,
}


def fresh(what: str, given: View, known: dict[str, Any]) -> Callable[..., Any]:
    """A function with no memory of earlier episodes: a class is made, and an object copied."""
    if not callable(given) and not (isinstance(given, str) and given in known):
        raise unknown(what, str(given), known)
    found: Callable[..., Any] = given if callable(given) else known[given]
    if isinstance(found, type):
        found = found()
    elif not hasattr(found, "__self__"):  # a bound method belongs to its owner
        found = copy.deepcopy(found)
    return found


def as_vector(value: Any) -> Vector:
    """A view's answer, which must be numbers."""
    try:
        if value is not None:
            return np.array(value, np.float32, ndmin=1)
    except (TypeError, ValueError):
        pass
    raise UserError(f"the view returned {value!r}; return an array of numbers")


@jit
def is_finite(values: Vector) -> bool:
    return bool(np.isfinite(values).all())


@jit
def _sla_rows(
    kpis: Floats, slices: Ints, shares: Floats, mbps: Floats, full: Floats, width: int
) -> Vector:
    view = np.zeros((mbps.shape[1], _SLA_WIDTH))
    for i in range(len(slices)):
        if slices[i] >= 0:
            row, out = kpis[i], view[slices[i]]
            out[0] += 1
            out[3] += _known(row[Kpi.TX_BRATE.value])
            out[5] += _known(row[Kpi.RX_BRATE.value])
            out[7] += min(_known(row[Kpi.DL_CQI.value]), 15)
            out[8] += _known(row[Kpi.DL_BUFFER.value])
            out[10] += _known(row[Kpi.UL_BUFFER.value])
    shown = np.empty((len(view), width), np.float32)
    for s, out in enumerate(view):
        ues = out[0]
        cqi = out[7] / max(ues, 1)
        out[0], out[1], out[2], out[7] = math.log1p(ues), shares[2 * s], shares[2 * s + 1], cqi / 15
        for link in range(2):
            rate, promised = out[3 + 2 * link], mbps[link, s] * (ues > 0)
            out[3 + 2 * link] = math.log1p(rate) / 2
            out[8 + 2 * link] = math.log1p(out[8 + 2 * link] / 1500) / 8
            if promised:
                out[4 + 2 * link] = max(1 - rate / promised, 0)
                out[9 + 2 * link] = min(promised / full[link, max(int(cqi + 0.5), 1)], 1)
        for column in range(width):
            shown[s, column] = out[column]
    return shown.ravel()


@jit
def _kpi_rows(kpis: Floats, slices: Ints, shares: Floats, period_prbs: int) -> Vector:
    view = np.zeros((len(shares), _KPI_WIDTH), np.float32)
    for i in range(len(slices)):
        if slices[i] >= 0:
            row, out = kpis[i], view[slices[i]]
            out[0] += 1
            out[2] += _known(row[Kpi.TX_BRATE.value])
            out[3] += _known(row[Kpi.DL_BUFFER.value]) * 8e-6
            out[4] += (_known(row[Kpi.DL_CQI.value]) / 15 - out[4]) / out[0]
            out[5] += _known(row[Kpi.SUM_REQUESTED_PRBS.value]) / period_prbs
            out[6] += _known(row[Kpi.SUM_GRANTED_PRBS.value]) / period_prbs
    for s in range(len(shares)):
        view[s, 1] = shares[s]
    return view.ravel()


@inner
def _known(value: float) -> float:
    return value if value > 0 else 0.0
