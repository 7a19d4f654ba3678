"""``cpu compare``: tunes CPU controllers to one β, then compares them on a video scenario."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from sliceloop.core.config import Config
from sliceloop.cpu.load import NAMES, SIMULATED_NAMES
from sliceloop.experiment.compare import conduct, start_run
from sliceloop.experiment.cpu.trial import Purpose, check_size, draw_trials
from sliceloop.experiment.cpu.tuning import Tuned, search, tune
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.scenario.plants import VideoPlanes
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.stats import estimate
from sliceloop.experiment.trials import Trials
from sliceloop.loop.cpu import FIGURES
from sliceloop.loop.cpu_setup import Setup
from sliceloop.system.plugins import Spec, describe
from sliceloop.system.signals import Progress

_log = logging.getLogger(__name__)

USUAL = ("default", "static", "load", "ppo", "oracle")
#: The other targets at which a curve has points.
CURVE_BETAS = (0.01, 0.03, 0.1, 0.2)
#: Baselines are tuned on this many simulated seconds, or on two trials if that is more.
TUNING_SECONDS = 21_600


class Comparison(Config):
    """Which controllers to compare, and on what.

    Attributes:
        curves: Whether to run each at the targets in ``CURVE_BETAS`` as well.
    """

    controllers: tuple[Spec, ...] = Field(default=USUAL, min_length=1)
    setup: Setup = Setup()
    trials: int = Field(default=12, ge=1, le=10_000)
    seed: int = Field(default=0, ge=0)
    curves: bool = False

    def scenario(self) -> Scenario:
        """What each controller meets. With a trial's seed, it is that trial."""
        host = dict(self.setup)
        seconds, limits = host.pop("seconds"), host.pop("spec").model_dump()
        return Scenario(
            seconds=seconds, seed=self.seed, user_plane=VideoPlanes(limits=limits, **host)
        )


def compare(
    comparison: Comparison,
    out: Path | str | None = None,
    force: bool = False,
    executor: Executor | None = None,
    progress: Progress | None = None,
    inputs: Sequence[Path] = (),
) -> dict[str, Any]:
    """Tune each baseline to the spec's β on other seeds, then test all on the same loads.

    Args:
        inputs: Any files that the setup was read from, for the run folder to record.

    Returns:
        The summary of ``sliceloop.compare``, with ``beta_target`` and ``controllers``. Each of
        those has ``summarise``'s figures, its ``setting`` in words, its ``tuned`` name and its
        ``curve``.
    """
    every = (*NAMES, *SIMULATED_NAMES)
    named = (name for one in comparison.controllers for name in (every if one == "all" else [one]))
    names, setup = {describe(name): name for name in named}, comparison.setup
    target, wanted = setup.spec.beta, {"1": comparison.trials}
    check_size(setup, comparison.trials)
    arms = _arms(comparison, {arm: Tuned(name) for arm, name in names.items()})
    plans = {target: (plan := Trials(arms))}
    plan.check(comparison.trials)
    tuned: dict[str, Tuned] = {}

    def work(pool: Executor) -> None:
        settings = pool.map(partial(_tune, comparison), list(names.values()), progress)
        tuned.update(zip(names, settings, strict=True))
        arms.update(_arms(comparison, tuned))
        plan.extend(wanted, pool, progress)
        for beta in set(CURVE_BETAS) - {target} if comparison.curves else ():
            other = comparison.changed(setup=setup.changed(spec=setup.spec.changed(beta=beta)))
            settings = pool.map(partial(_retune, other), list(tuned.values()), progress)
            point = Trials(_arms(other, dict(zip(names, settings, strict=True))))
            point.extend(wanted, pool, progress)
            plans[beta] = point

    def summary() -> dict[str, Any]:
        points = {beta: summarise(_rows(plans[beta])) for beta in sorted(plans)}
        controllers, drawn = points[target], list(points.values()) if comparison.curves else []
        for arm, one in tuned.items():
            curve = [{key: point[arm][key] for key in FIGURES} for point in drawn]
            named = {"setting": one.describe(), "tuned": describe(one.controller)}
            controllers[arm] |= named | {"curve": curve}
        head = {"beta_target": target, "trials": comparison.trials, "seed": comparison.seed}
        return head | {"controllers": controllers, "figures": []} | plan.summary(next(iter(names)))

    config = comparison.model_dump(mode="json")
    folder = start_run(out, "cpu compare", config, plan, force, inputs) if out else None
    done = conduct(plan, work, summary, folder, executor or Executor(1)).summary
    for name, figures in done["controllers"].items():
        if figures["beta"] > 2 * target + 0.01:
            _log.warning("%s reached β = %.3f, well above the target", name, figures["beta"])
    return done


def summarise(trials: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, dict[str, Any]]:
    """Means over trials. ``saving`` is the share of a controller's limit that the first saves."""
    summary = {}
    first = [row["mean_millicores"] for row in next(iter(trials.values()))]
    for name, rows in trials.items():
        figures = {key: np.array([row[key] for row in rows]) for key in FIGURES}
        limits, saved = (estimate(figures["mean_millicores"] - less) for less in (0, first))
        summary[name] = {key: float(values.mean()) for key, values in figures.items()} | {
            "ci95": limits.ci95,
            "beta_min": float(figures["beta"].min()),
            "beta_max": float(figures["beta"].max()),
            "saving": saved.mean / limits.mean,
            "saving_ci95": saved.ci95 / limits.mean,
        }
    return summary


def _rows(plan: Trials) -> dict[str, list[dict[str, Any]]]:
    return {arm: plan.table.filter(policy=arm).to_dicts() for arm in plan.arms}


def _arms(comparison: Comparison, tuned: Mapping[str, Tuned]) -> dict[str, dict[str, Scenario]]:
    scenario = comparison.scenario()
    return {arm: {"1": scenario.changed(cpu=one.controller)} for arm, one in tuned.items()}


def _tune(comparison: Comparison, name: Spec) -> Tuned:
    setup = comparison.setup
    count = min(max(TUNING_SECONDS // (setup.seconds * setup.slices), 2), 200)
    return tune(name, setup, draw_trials(setup, Purpose.TUNE, comparison.seed, count))


def _retune(comparison: Comparison, tuned: Tuned) -> Tuned:
    """A curve is drawn at the β that was reached, so rough tuning is enough for its points."""
    if tuned.variant is None:
        return tuned
    draws = draw_trials(comparison.setup, Purpose.TUNE, comparison.seed, 2)
    return search(tuned.name, tuned.variant, comparison.setup, draws)
