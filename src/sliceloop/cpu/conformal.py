"""For a limit that changes once a period: a forecast of CPU need plus a margin that holds β."""

import math
from collections import deque
from statistics import NormalDist

import numpy as np

from sliceloop.core.userplane import CpuCommand, CpuObservation, CpuSpec

#: Throttling cannot size a shortfall, so hidden demand is guessed at this many times throughput.
_PROBE = 1.5
#: The least spread, as a share of the forecast.
_LEAST_SPREAD = 0.01
#: A period's weight is capped at this many means, so one burst cannot pin the margin for long.
_MOST_WEIGHT = 10.0
#: Each quota write refills the CFS budget, so a limit can yield up to a tenth more than it says.
_MOST_YIELD = 1.1


class Average:
    """A plain mean of the first values, and an exponential one of about ``memory`` after that."""

    __slots__ = ("_count", "_memory", "value")

    def __init__(self, memory: int) -> None:
        self.value, self._count, self._memory = 0.0, 0, memory

    def add(self, sample: float) -> float:
        if self._count < self._memory:
            self._count += 1
        self.value += (sample - self.value) / self._count
        return self.value


class DemandForecast:
    """Predicts demand ``horizon`` periods ahead.

    The forecast is the last value plus a learned share of its gaps to a fast and a slow average,
    fitted by ridge regression that forgets. Smooth load thus extends its trend, and bursty load
    returns to its mean. The error's variance is taken to grow with the level, as a count's does.
    """

    _FORGET = 1 - 1 / 1000
    _RIDGE = 8.0

    def __init__(self, horizon: int) -> None:
        self._fast, self._slow = Average(3), Average(25)
        self._dispersion = Average(400)
        self._forecasts: deque[tuple[float, float, float, float, float]] = deque(maxlen=horizon)
        self._ff = self._fs = self._ss = self._fy = self._sy = self._yy = 0.0
        self._count = 0.0

    def update(self, demand: float) -> tuple[float, float]:
        """Take this period's demand, and return the forecast and its variance."""
        fast, slow = self._fast.add(demand) - demand, self._slow.add(demand) - demand
        if len(self._forecasts) == self._forecasts.maxlen:
            self._learn(demand, *self._forecasts[0])
        forecast = demand
        if self._yy > 0:
            ridge = self._RIDGE * self._yy / self._count
            ff, ss = self._ff + ridge, self._ss + ridge
            determinant = ff * ss - self._fs**2
            if determinant > 0:
                forecast += fast * (self._fy * ss - self._sy * self._fs) / determinant
                forecast += slow * (self._sy * ff - self._fy * self._fs) / determinant
        forecast = max(forecast, 0.0)
        level = 0.7 * forecast + 0.3 * self._slow.value
        self._forecasts.append((demand, fast, slow, forecast, level))
        return forecast, self._dispersion.value * level

    def _learn(
        self, demand: float, last: float, fast: float, slow: float, forecast: float, level: float
    ) -> None:
        # After a silence the level is near 0, and would make one burst outweigh all history.
        level = max(level, demand / 4)
        if not level:
            return
        self._dispersion.add((demand - forecast) ** 2 / level)
        change, keep = demand - last, self._FORGET
        self._ff = keep * self._ff + fast * fast / level
        self._fs = keep * self._fs + fast * slow / level
        self._ss = keep * self._ss + slow * slow / level
        self._fy = keep * self._fy + fast * change / level
        self._sy = keep * self._sy + slow * change / level
        self._yy = keep * self._yy + change * change / level
        self._count = keep * self._count + 1


class CostForecast:
    """Predicts millicores per Mbps, by whichever of three averages has lately erred least.

    Periods weigh as their traffic does, so an idle process's overhead is not taken for a cost.
    """

    _MEMORIES = (2, 10, 150)

    def __init__(self) -> None:
        self._usage = [Average(memory) for memory in self._MEMORIES]
        self._served = [Average(memory) for memory in self._MEMORIES]
        self._errors = [Average(200) for _ in self._MEMORIES]
        self._costs: list[float] = []
        self._squares = Average(200)
        self.cost = math.nan
        #: The squared coefficient of variation, a guess until there are errors to measure.
        self.variance = 0.01

    def update(self, usage: float, served: float) -> None:
        if not (served > 0 and usage > 0):
            return
        errors = [
            average.add((usage - cost * served) ** 2)
            for average, cost in zip(self._errors, self._costs, strict=False)
        ]
        self._costs = [
            used.add(usage) / carried.add(served)
            for used, carried in zip(self._usage, self._served, strict=True)
        ]
        best = errors.index(min(errors)) if errors else 0
        self.cost = self._costs[best]
        if errors:
            self.variance = errors[best] / self._squares.add(usage * usage)


class Margin:
    """How many spreads to add to a forecast, so that a share β of traffic exceeds it.

    This is adaptive conformal prediction with traffic weights. The margin is the weighted
    quantile of recent scores, plus a term proportional to the *debt*: the degradation suffered
    so far less the degradation allowed. The quantile makes the margin efficient. The debt holds
    β when scores mislead, as when a limit lags or packets are lost below the limit.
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
        empirical = float(self._scores[order[shares.searchsorted((1 - self._beta) * shares[-1])]])
        return (count * empirical + self._PRIOR * self.normal) / (count + self._PRIOR)


class Conformal:
    """Holds ``spec.beta`` with as little CPU as it can, and has nothing to tune.

    The limit is ``forecast + margin × spread``. The forecast is the throughput that the SLA
    will require when the limit takes effect, times the measured cost per Mbps. The spread joins
    the errors of both. With no throughput signal, CPU usage is the demand and the cost is 1.
    """

    def __init__(self, spec: CpuSpec) -> None:
        self._spec = spec
        self._demand, self._cost = DemandForecast(spec.delay + 1), CostForecast()
        self._margin, self._yield = Margin(spec.beta), Average(20)
        self._traffic, self._benefit = Average(600), Average(600)
        self._forecasts: deque[tuple[float, float]] = deque(maxlen=spec.delay + 1)

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        spec = self._spec
        if obs.stale or math.isnan(obs.usage):
            self._forecasts.clear()
            return CpuCommand(spec.high)
        served = obs.usage if math.isnan(obs.served) else obs.served
        degraded = spec.degraded(obs)
        required = spec.required_mbps(obs.offered, obs.users)
        if math.isnan(required + obs.served):
            required = served * _PROBE if degraded else served
        elif degraded and obs.throttled == 0:  # more CPU would not have helped
            required, degraded = served, False
        self._cost.update(obs.usage, served)
        if served < obs.offered and obs.usage >= obs.limit > 0:
            self._yield.add(min(obs.usage / obs.limit, _MOST_YIELD))
        per_limit = max(self._yield.value, 1.0)
        if len(self._forecasts) == self._forecasts.maxlen and obs.traffic > 0:
            cost = obs.usage / served if served else self._cost.cost
            self._learn(obs, required * cost / per_limit, degraded)
        demand, variance = self._demand.update(required)
        cost = self._cost.cost / per_limit
        if required and not served:  # Nothing was served, so there is no cost to measure.
            self._forecasts.clear()
            return CpuCommand(spec.high)
        if math.isnan(cost):  # nothing has been offered yet
            return CpuCommand(obs.usage * _PROBE)
        forecast = demand * cost
        spread = math.sqrt(variance * cost**2 + self._cost.variance * forecast**2)
        spread = max(spread, _LEAST_SPREAD * max(forecast, spec.low))
        forecast += spread * self._tilt(forecast, spread)
        self._forecasts.append((forecast, spread))
        return CpuCommand(forecast + self._margin.spreads() * spread)

    def _tilt(self, forecast: float, spread: float) -> float:
        """Spreads to add where a millicore protects more traffic than it usually does.

        Minimising CPU subject to β equalises ``traffic × density at the limit`` over periods. For
        normal errors, that adds ``log(traffic / spread) / z`` spreads, to first order. Coarse steps
        blur the limit as a wider spread would.
        """
        benefit = (forecast + spread) / math.hypot(spread, self._spec.step)
        return math.log(benefit / self._benefit.add(benefit)) / max(self._margin.normal, 1.0)

    def _learn(self, obs: CpuObservation, need: float, degraded: bool) -> None:
        spec = self._spec
        weight = min(obs.traffic / self._traffic.add(obs.traffic), _MOST_WEIGHT)
        forecast, spread = self._forecasts[0]
        # Scoring the least request that rounds up to the need makes the margin allow for steps.
        request = spec.snap(need) - spec.step if need > spec.low else 0.0
        self._margin.score(max((request - forecast) / spread, -10.0), weight)
        if not (degraded and obs.limit >= spec.high):  # No margin can cure an overload.
            self._margin.settle(weight * (degraded - spec.beta))
