"""Tunes a controller's one setting until it just holds β."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from sliceloop.core.userplane import CpuController
from sliceloop.cpu.baselines import Oracle, Static
from sliceloop.cpu.load import variants
from sliceloop.cpu.variants import Variant, gain_variant
from sliceloop.experiment.cpu.trial import Maker, Purpose, Trial, draw_trial, run_trial
from sliceloop.loop.cpu_setup import Setup
from sliceloop.loop.runner import run_loop
from sliceloop.twin.userplane import SimulatedUserPlane, least_limits
from sliceloop.twin.workload import Load

#: The search ends when β is within this share below its target, or after this many tries.
_CLOSE, _TRIES = 0.005, 14
#: The search begins on this many trials, which finds the neighbourhood cheaply.
_FEW = 3


@dataclass(frozen=True)
class Form:
    """A controller's variant, as a comparison makes it: for a setting, a load and a seed."""

    make: Callable[[float, Load, int], CpuController]
    setting: str
    span: tuple[float, float] | None

    def maker(self, value: float) -> Maker:
        return partial(self.make, value)


@dataclass(frozen=True)
class Tuned:
    """A form and its setting, with the means that they gave on the tuning trials."""

    form: Form
    value: float
    millicores: float = np.nan
    beta: float = np.nan

    @property
    def make(self) -> Maker:
        return self.form.maker(self.value)

    def describe(self) -> str:
        return f"{self.form.setting} {self.value:.4g}" if self.form.span else "none"


def forms(name: str, setup: Setup, seed: int) -> list[Form]:
    if name == "oracle":

        def foresee(share: float, load: Load, seed: int) -> CpuController:
            needs = least_limits(setup.workload, load, setup.spec)
            return Oracle(setup.spec, needs, share, seed)

        return [Form(foresee, "skipped share", (1, 0))]
    found = [_profile_microopt(setup, seed)] if name == "microopt" else variants(name, setup.spec)
    return [Form(partial(_blind, one), one.setting, one.span) for one in found]


def tune(name: str, setup: Setup, trials: Sequence[Trial], seed: int = 0) -> Tuned:
    """The cheapest variant and setting whose mean β is within the target, or else the nearest."""
    candidates = forms(name, setup, seed)
    if candidates[0].span is None:
        return Tuned(candidates[0], np.nan)
    found = [search(form, setup, trials) for form in candidates]
    best = min(found, key=lambda tuned: (max(tuned.beta, setup.spec.beta), tuned.millicores))
    return replace(best, value=setup.spec.snap(best.value)) if name == "static" else best


def measure(form: Form, value: float, setup: Setup, trials: Sequence[Trial]) -> Tuned:
    results = [run_trial(setup, trial, form.maker(value)) for trial in trials]
    millicores, beta = np.mean([(r.mean_millicores, r.beta) for r in results], axis=0)
    return Tuned(form, value, float(millicores), float(beta))


def search(form: Form, setup: Setup, trials: Sequence[Trial]) -> Tuned:
    """Bisects on a few trials, then widens that bracket and closes it again on all of them."""
    thrifty, generous = form.span or (0, 0)
    target = setup.spec.beta

    @cache
    def at(place: float, count: int = len(trials)) -> Tuned:
        return measure(form, thrifty + place * (generous - thrifty), setup, trials[:count])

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


def _blind(variant: Variant, value: float, load: Load, seed: int) -> CpuController:
    return variant.make(value, seed)


def _profile_microopt(setup: Setup, seed: int) -> Variant:
    """Fit MicroOpt as its authors do: to runs at fixed limits across the range."""
    from sliceloop.cpu.microopt import MicroOpt, Plan
    from sliceloop.cpu.qos_model import QosModel

    spec, rows = setup.spec, []
    for index, limit in enumerate(np.geomspace(spec.low, spec.high, 12)):
        load = draw_trial(setup, Purpose.PROFILE, seed, index).loads[0]
        plane = SimulatedUserPlane(setup.workload, load, spec, spec.snap(limit))
        run_loop(plane, Static(limit), lambda seen, _: rows.append(seen))
    busy = [seen for seen in rows if seen.offered > 0]
    inputs = np.array([(seen.users, seen.limit) for seen in busy]).reshape(-1, 2)
    model = QosModel.fit(inputs, np.array([min(s.served, s.offered) / s.users for s in busy]), seed)
    threshold = np.mean([spec.required_mbps(s.offered, s.users) / s.users for s in busy])
    plan = Plan.solve(model, float(threshold), spec.beta)
    return gain_variant(lambda gain, _: MicroOpt(plan, gain))
