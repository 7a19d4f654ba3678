"""The default controller: a forecast of CPU need plus a margin that holds β."""

import math
from collections import deque
from statistics import NormalDist

import numpy as np

from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec
from sliceloop.cpu.forecast import Average, CostForecast, DemandForecast

#: Throttling cannot size a shortfall, so hidden demand is guessed at this many times throughput.
_PROBE = 1.5
#: The least spread, as a share of the forecast.
_LEAST_SPREAD = 0.01
#: A period's weight is capped at this many means, so one burst cannot pin the margin for long.
_HEAVIEST = 10.0
#: Each quota write refills the CFS budget, so a limit can yield up to a tenth more than it says.
_MOST_YIELD = 1.1


class Margin:
    """How many spreads to add to a forecast, so that a share β of traffic exceeds it.

    This is adaptive conformal prediction with traffic weights. The margin is the weighted
    quantile of recent scores, plus a term proportional to the *debt*: the degradation suffered
    so far less the degradation allowed. The quantile makes the margin efficient. The debt keeps
    the promise when scores mislead, as when a limit lags or packets are lost below the limit.
    """

    _WINDOW = 1000
    _REFRESH = 8
    #: Until this many periods have been scored, a normal distribution weighs more than they do.
    _PRIOR = 150
    #: The spreads that one mean period of debt adds, and the most that debt may take or add.
    _GAIN, _LEAST, _MOST = 0.08, -2.0, 20.0

    def __init__(self, beta: float) -> None:
        self._scores, self._weights = np.zeros(self._WINDOW), np.zeros(self._WINDOW)
        self._count = 0
        #: The margin if errors were normal.
        self.normal = NormalDist().inv_cdf(1 - beta)
        self._beta, self._quantile = beta, self.normal
        self._from_debt = 0.0

    def score(self, score: float, weight: float) -> None:
        """Record the margin that would just have sufficed for a period."""
        slot = self._count % self._WINDOW
        self._scores[slot], self._weights[slot] = score, weight
        self._count += 1
        if self._count % self._REFRESH == 0:
            self._quantile = self._upper_quantile()

    def settle(self, excess: float) -> None:
        """Add a period's weighted ``degraded - β`` to the debt."""
        gain = self._GAIN * math.sqrt(0.1 / self._beta)  # Rarer misses must each count for more.
        self._from_debt = min(max(self._from_debt + gain * excess, self._LEAST), self._MOST)

    def spreads(self) -> float:
        return self._quantile + self._from_debt * max(1.0, self._quantile / 2)

    def _upper_quantile(self) -> float:
        count = min(self._count, self._WINDOW)
        order = self._scores[:count].argsort()
        shares = self._weights[order].cumsum()
        found = float(self._scores[order[shares.searchsorted((1 - self._beta) * shares[-1])]])
        return (count * found + self._PRIOR * self.normal) / (count + self._PRIOR)


class Conformal:
    """Holds ``spec.beta`` with as little CPU as it can, and has nothing to tune.

    The limit is ``forecast + margin × spread``. The forecast is the throughput that the promise
    will require when the limit takes effect, times the measured cost per Mbps. The spread joins
    the errors of both. With no throughput signal, CPU usage is the demand and the cost is 1.
    """

    def __init__(self, spec: CpuSpec) -> None:
        self._spec = spec
        self._demand, self._cost = DemandForecast(spec.delay + 1), CostForecast()
        self._margin, self._yield = Margin(spec.beta), Average(20)
        self._traffic, self._benefit = Average(600), Average(600)
        self._made: deque[tuple[float, float]] = deque(maxlen=spec.delay + 1)

    def decide(self, seen: CpuObservation, now: float) -> CpuCommand:
        spec = self._spec
        if seen.stale or math.isnan(seen.usage):
            self._made.clear()
            return CpuCommand(spec.high)
        served = seen.usage if math.isnan(seen.served) else seen.served
        degraded = spec.degraded(seen)
        required = spec.required_mbps(seen.offered, seen.users)
        if math.isnan(required + seen.served):
            required = served * _PROBE if degraded else served
        elif degraded and seen.throttled == 0:  # more CPU would not have helped
            required, degraded = served, False
        self._cost.update(seen.usage, served)
        if served < seen.offered and seen.usage >= seen.limit > 0:
            self._yield.add(min(seen.usage / seen.limit, _MOST_YIELD))
        per_limit = max(self._yield.value, 1.0)
        if len(self._made) == self._made.maxlen and seen.traffic > 0:
            cost = seen.usage / served if served else self._cost.cost
            self._learn(seen, required * cost / per_limit, degraded)
        demand, variance = self._demand.update(required)
        cost = self._cost.cost / per_limit
        if required and not served:  # starved outright, so there is no cost to measure
            self._made.clear()
            return CpuCommand(spec.high)
        if math.isnan(cost):  # nothing has been offered yet
            return CpuCommand(seen.usage * _PROBE)
        forecast = demand * cost
        spread = math.sqrt(variance * cost**2 + self._cost.variance * forecast**2)
        spread = max(spread, _LEAST_SPREAD * max(forecast, spec.low))
        forecast += spread * self._tilt(forecast, spread)
        self._made.append((forecast, spread))
        return CpuCommand(forecast + self._margin.spreads() * spread)

    def _tilt(self, forecast: float, spread: float) -> float:
        """Spreads to add where a millicore protects more traffic than it usually does.

        Minimising CPU subject to β equalises ``traffic × density at the limit`` over periods. For
        normal errors, that adds ``log(traffic / spread) / z`` spreads, to first order. Coarse steps
        blur the limit as a wider spread would.
        """
        benefit = (forecast + spread) / math.hypot(spread, self._spec.step)
        return math.log(benefit / self._benefit.add(benefit)) / max(self._margin.normal, 1.0)

    def _learn(self, seen: CpuObservation, need: float, degraded: bool) -> None:
        spec = self._spec
        weight = min(seen.traffic / self._traffic.add(seen.traffic), _HEAVIEST)
        forecast, spread = self._made[0]
        # Scoring the least request that rounds up to the need makes the margin allow for steps.
        request = spec.snap(need) - spec.step if need > spec.low else 0.0
        self._margin.score(max((request - forecast) / spread, -10.0), weight)
        if not (degraded and seen.limit >= spec.high):  # No margin can cure an overload.
            self._margin.settle(weight * (degraded - spec.beta))
