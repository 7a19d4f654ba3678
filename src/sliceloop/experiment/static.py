"""The baseline ``static``: the best constant minimums, maximums and priorities that a search finds.

It starts from what an engineer would try first, and then helps the slice that fails most, one
change at a time. Last it gives best effort what it can spare. It runs on seeds of its own, so that
a comparison meets traffic it never saw.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.scenario.build import derive_seed
from sliceloop.experiment.scenario.outcome import Outcome
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.stacks import on_twin
from sliceloop.experiment.trials import Trials
from sliceloop.loop.verdicts import best_effort_mbps, carried_mbps
from sliceloop.prb.load import STATIC, configure

_OWN_SEEDS = (0, 0, 1)  # no cell and no trial has these keys
_STEPS = (30, 12, 5)  # in percent of the cell
_GOOD_ENOUGH = 0.25  # of the tolerance; below it, the configuration that carries more wins
_STARVED = 0.8  # of the most that best effort got under any setting
_SPARED = (16, 8, 4, 2)  # steps of the search for best effort's minimum, in percent


class _Ratios(NamedTuple):
    """One slice's configuration, in whole percent as a gNB takes it."""

    least: int
    most: int
    priority: int


_Setting = tuple[_Ratios, ...]


def with_static(scenario: Scenario, executor: Executor | None = None) -> Scenario:
    """The scenario as it is, unless its policy is ``static``, which is then searched."""
    if scenario.controllers.policy != STATIC:
        return scenario
    with nullcontext(executor) if executor else Executor() as pool:
        return best_static(scenario, pool)


def best_static(
    scenario: Scenario, executor: Executor, settings: int = 40, trials: int = 4
) -> Scenario:
    """The scenario on the twin, with its slices configured as is best and then left alone.

    Args:
        settings: The most configurations to try for the SLAs, each on ``trials`` trials.
    """
    scenario = with_slas(scenario).changed(policy="configured")
    cell, own = scenario.shape(), scenario.changed(seed=derive_seed(scenario.seed, *_OWN_SEEDS))
    tried: dict[_Setting, Mapping[str, Any]] = {}

    def rank(setting: _Setting) -> tuple[float, ...]:
        figures = tried[setting]
        failed = max(_GOOD_ENOUGH * scenario.tolerance, figures["violation_share"])
        # Only a clear gain in bytes is a reason to prefer a later, less obvious setting.
        carried = best_effort_mbps(figures), carried_mbps(figures["slices"].values())
        return failed, *(-float(f"{mbps:.2g}") for mbps in carried)

    def simulate(new: Sequence[_Setting]) -> None:
        found = outcomes([_set(own, one) for one in new], trials, executor)
        tried.update(zip(new, map(Outcome.summary, found), strict=True))

    def best_with(candidates: Iterator[_Setting]) -> _Setting:
        new = [one for one in dict.fromkeys(candidates) if one not in tried]
        simulate(new[: settings - len(tried)])
        return min(tried, key=rank)

    best = obvious = best_with(_obvious(cell))
    for step in _STEPS:
        helped = list[str]()
        while len(tried) < settings and rank(best)[0] > _GOOD_ENOUGH * scenario.tolerance:
            slices = tried[best]["slices"]
            failing = {name: one.get("violation_share", 0) for name, one in slices.items()}
            waiting = [name for name in failing if failing[name] > 0 and name not in helped]
            if not waiting or len(helped) > 1:
                break
            worst = max(waiting, key=failing.__getitem__)
            better = best_with(_helping(cell, best, cell.index(worst), step))
            best, helped = better, [] if better != best else [*helped, worst]
    if best != obvious:  # a gain that came from the luck of the draws is not found in fresh ones
        fresh = own.changed(seed=derive_seed(own.seed, *_OWN_SEEDS))
        both = outcomes([_set(fresh, obvious), _set(fresh, best)], 2 * trials, executor)
        before, after = (one.summary()["violation_share"] for one in both)
        best = best if after < before else obvious
    starved = rank(best)[1] > _STARVED * min(rank(one)[1] for one in tried)
    # Where the SLAs are met, a few more violations are a fair price.
    start, failed, percent = best, rank(best)[0], 0
    allowed = max(failed, min(failed + _GOOD_ENOUGH * scenario.tolerance, scenario.tolerance))
    for step in _SPARED if cell.sharing and starved else ():
        simulate([sparing := _sparing(cell, start, percent + step)])
        if rank(sparing)[0] <= allowed:
            best, percent = min(best, sparing, key=lambda one: rank(one)[1]), percent + step
    return _set(scenario, best)


def with_slas(scenario: Scenario) -> Scenario:
    """The scenario on the twin with its slices written out, or a refusal if none has an SLA."""
    simulated = on_twin(scenario)
    slices = simulated.shape().slices
    if scenario.video or not any(one.has_sla for one in slices):
        raise UserError("no slice has an SLA to plan for; give one, as in downlink = { mbps = 2 }")
    return simulated.changed(slices=slices, a1=())


def outcomes(scenarios: Sequence[Scenario], trials: int, executor: Executor) -> list[Outcome]:
    """For each scenario, the sum of the trials that a comparison would begin with."""
    plan = Trials({str(index): {"": one} for index, one in enumerate(scenarios)})
    plan.extend({"": trials}, executor)
    return list(plan.totals.values())


def _set(scenario: Scenario, setting: _Setting) -> Scenario:
    slices = [
        one.changed(
            min_share=ratios.least / 100,
            max_share=ratios.most / 100,
            dedicated_share=min(one.dedicated_share, ratios.least / 100),
            scheduler_priority=ratios.priority,
        )
        for one, ratios in zip(scenario.slices, setting, strict=True)
    ]
    return scenario.changed(slices=slices)


def _setting_of(cell: Cell) -> _Setting:
    return tuple(
        _Ratios(round(100 * one.min_share), round(100 * one.max_share), one.scheduler_priority)
        for one in cell.slices
    )


def _obvious(cell: Cell) -> Iterator[_Setting]:
    promised = [one.has_sla for one in cell.slices]
    equal = 100 // sum(promised)
    if cell.sharing:
        yield _setting_of(cell)
        yield tuple(_Ratios(0, 100, int(sla)) for sla in promised)
        yield _setting_of(configure(cell, "priority"))
        timed = [any(s and s.delay_ms for s in (one.downlink, one.uplink)) for one in cell.slices]
        yield tuple(_Ratios(0, 100, a + b) for a, b in zip(promised, timed, strict=True))
    else:
        yield tuple(_Ratios(100 * rbgs // cell.rbgs, 100, 0) for rbgs in cell.start_split)
    yield tuple(_Ratios(equal * sla, 100, 0) for sla in promised)


def _with_minimums(setting: _Setting, leasts: Mapping[int, int]) -> _Setting:
    """With these slices' minimums and no maximum, and the other minimums lowered to fit."""
    others = sum(one.least for index, one in enumerate(setting) if index not in leasts)
    room = min(1, (100 - sum(leasts.values())) / max(others, 1))
    return tuple(
        one._replace(least=leasts[index], most=100)
        if index in leasts
        else one._replace(least=int(one.least * room))
        for index, one in enumerate(setting)
    )


def _sparing(cell: Cell, setting: _Setting, percent: int) -> _Setting:
    """With a part of the cell kept for the slices that have no SLA."""
    others = [index for index, one in enumerate(cell.slices) if not one.has_sla]
    return _with_minimums(setting, dict.fromkeys(others, percent // len(others)))


def _helping(cell: Cell, setting: _Setting, index: int, step: int) -> Iterator[_Setting]:
    """Settings that each change one thing in favour of one slice."""
    own = setting[index]

    def but(changed: Mapping[int, _Ratios]) -> _Setting:
        return tuple(changed.get(i, ratios) for i, ratios in enumerate(setting))

    least = min(100, max(own.least, 100 // len(setting)) + step)
    yield _with_minimums(setting, {index: least})
    if not cell.sharing:
        return
    yield but({index: _Ratios(0, 100, own.priority)})
    yield but({index: own._replace(priority=max(one.priority for one in setting) + 1)})
    for capped in (False, True):  # best effort first, and then the other SLAs
        yield but(
            {
                i: one._replace(most=max(one.least, 1, min(one.most, 2 * _STEPS[0]) - step))
                for i, one in enumerate(setting)
                if i != index and cell.slices[i].has_sla == capped
            }
        )
