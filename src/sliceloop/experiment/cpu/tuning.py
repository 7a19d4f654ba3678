"""Tunes a controller's one setting until it just holds β."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sliceloop.cpu.load import Variant, tunable
from sliceloop.experiment.cpu.trial import Draw, VideoHost
from sliceloop.loop.cpu_setup import Setup
from sliceloop.system.plugins import Spec

#: The search ends when β is within this share below its target, or after this many tries.
_CLOSE, _TRIES = 0.005, 14
#: The search begins on this many trials, which finds the neighbourhood cheaply.
_FEW = 3


@dataclass(frozen=True)
class Tuned:
    """A controller and its setting, if it has one, with the means that they gave in tuning."""

    name: Spec
    variant: Variant | None = None
    value: float = np.nan
    millicores: float = np.nan
    beta: float = np.nan

    @property
    def controller(self) -> Spec:
        """The name with its settings, which works wherever a controller is named."""
        settings = "".join(f",{key}={value!r}" for key, value in self._settings.items())
        return f"{self.name}{settings}" if settings else self.name

    def describe(self) -> str:
        return ", ".join(f"{key} {value:.4g}" for key, value in self._settings.items()) or "none"

    @property
    def _settings(self) -> dict[str, float]:
        return {self.variant.key: self.value, **self.variant.fixed} if self.variant else {}


def tune(name: Spec, setup: Setup, draws: Sequence[Draw]) -> Tuned:
    """The cheapest variant and setting whose mean β is within the target, or else the nearest."""
    candidates = [search(name, variant, setup, draws) for variant in tunable(name, setup.spec)]
    if not candidates:
        return Tuned(name)
    best = min(candidates, key=lambda tuned: (max(tuned.beta, setup.spec.beta), tuned.millicores))
    return replace(best, value=setup.spec.snap(best.value)) if name == "static" else best


def search(name: str, variant: Variant, setup: Setup, draws: Sequence[Draw]) -> Tuned:
    """Bisects on a few trials, then widens that bracket and closes it again on all of them."""
    (cheapest, safest), target = variant.span, setup.spec.beta

    @cache
    def at(fraction: float, count: int = len(draws)) -> Tuned:
        tried = Tuned(name, variant, cheapest + fraction * (safest - cheapest))
        results = [VideoHost(setup, draw, tried.controller).run() for draw in draws[:count]]
        millicores, beta = np.mean([(r.mean_millicores, r.beta) for r in results], axis=0)
        return replace(tried, millicores=float(millicores), beta=float(beta))

    low, high = 0.0, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if at(middle, _FEW).beta > target else (low, middle)
    while at(high).beta > target and high < 1:
        low, high = high, min(high + 3 * (high - low), 1)
    while at(low).beta <= target and low > 0:
        low, high = max(low - 3 * (high - low), 0), low
    if at(low).beta <= target:
        return at(low)
    for attempt in range(_TRIES):
        if at(high).beta >= target * (1 - _CLOSE) or high - low < 1e-4:
            break
        # Interpolation is quick where β is smooth, and halving is sure where it jumps.
        aim = target * (1 - _CLOSE / 2)
        share = (at(low).beta - aim) / (at(low).beta - at(high).beta) if attempt < 3 else 0.5
        middle = low + share * (high - low)
        low, high = (middle, high) if at(middle).beta > target else (low, middle)
    return at(high)
