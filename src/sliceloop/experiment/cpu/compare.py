"""Compares CPU controllers at equal β, on paired trials."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from sliceloop.core.config import Config
from sliceloop.cpu.load import NAMES, SIMULATED_NAMES, load_cpu_controller, model_files
from sliceloop.experiment.cpu.trial import Purpose, check_size, draw_trial, draw_trials, run_trial
from sliceloop.experiment.cpu.tuning import Tuned, forms, search, tune
from sliceloop.experiment.executor import Executor, Progress
from sliceloop.experiment.stats import estimate
from sliceloop.loop.cpu import CpuResult
from sliceloop.loop.cpu_setup import Setup
from sliceloop.loop.folder import Run

_log = logging.getLogger(__name__)

USUAL = ("default", "static", "load", "ppo", "oracle")
#: The other targets at which a curve has points.
CURVE_BETAS = (0.01, 0.03, 0.1, 0.2)
#: Baselines are tuned on this many simulated seconds, or on two trials if that is more.
TUNING_SECONDS = 21_600


@dataclass(frozen=True)
class Outcome:
    """One controller's trials.

    Attributes:
        setting: What tuning chose, in words.
        curve: Its trials at other targets of β, if they were asked for.
    """

    setting: str
    trials: Sequence[CpuResult]
    curve: Sequence[Sequence[CpuResult]] = ()


class Comparison(Config):
    """Which controllers to compare, and on what.

    Attributes:
        curves: Whether to run each at the targets in ``CURVE_BETAS`` as well.
    """

    controllers: tuple[str, ...] = Field(default=USUAL, min_length=1)
    setup: Setup = Setup()
    trials: int = Field(default=12, ge=1, le=10_000)
    seed: int = Field(default=0, ge=0)
    curves: bool = False


def compare(
    comparison: Comparison,
    out: Path | None = None,
    force: bool = False,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Tune each baseline to the spec's β on other seeds, then test all on the same loads.

    Returns:
        ``beta_target``, ``trials``, ``seed``, and ``controllers`` as ``summarise`` gives them.
    """
    every = (*NAMES, *SIMULATED_NAMES)
    named = (name for one in comparison.controllers for name in (every if one == "all" else [one]))
    setup, names = comparison.setup, list(dict.fromkeys(named))
    for name in names:  # refuse bad input before any work
        if name not in SIMULATED_NAMES:
            load_cpu_controller(name, setup.spec)
    check_size(setup, comparison.trials)
    draw_trial(setup, Purpose.TEST, comparison.seed, 0)
    inputs = [*model_files(names), *filter(None, [setup.workload.load])]
    folder = out and Run.create(out, "cpu compare", comparison.model_dump(), inputs, force)
    outcomes = (executor or Executor(1)).map(partial(_evaluate, comparison), names, progress)
    controllers = summarise(dict(zip(names, outcomes, strict=True)))
    for name, figures in controllers.items():
        if figures["beta"] > 2 * setup.spec.beta + 0.01:
            _log.warning("%s reached β = %.3f, well above the target", name, figures["beta"])
    summary: dict[str, Any] = {
        "beta_target": setup.spec.beta,
        "trials": comparison.trials,
        "seed": comparison.seed,
    }
    summary["controllers"] = controllers
    if folder:
        folder.write_summary(summary)
    return summary


def summarise(outcomes: Mapping[str, Outcome]) -> dict[str, dict[str, Any]]:
    """Means over trials. ``saving`` is the share of a controller's CPU that the first one saves."""
    summary = {}
    first = [trial.mean_millicores for trial in next(iter(outcomes.values())).trials]
    for name, outcome in outcomes.items():
        limits = [trial.mean_millicores for trial in outcome.trials]
        betas = [trial.beta for trial in outcome.trials]
        saved = estimate([a - b for a, b in zip(limits, first, strict=False)])
        summary[name] = {
            **_means(outcome.trials),
            "ci95": estimate(limits).ci95,
            "beta_min": min(betas),
            "beta_max": max(betas),
            "saving": saved.mean / np.mean(limits),
            "saving_ci95": saved.ci95 / np.mean(limits),
            "setting": outcome.setting,
            "curve": [_means(point) for point in outcome.curve],
        }
    return summary


def _means(trials: Sequence[CpuResult]) -> dict[str, float]:
    names: tuple[str, ...] = ("mean_millicores", "beta", "stall_share", "mean_usage")
    names += ("shortfall_share", "throttled_share")
    return {name: float(np.mean([getattr(trial, name) for trial in trials])) for name in names}


def _evaluate(comparison: Comparison, name: str) -> Outcome:
    setup, seed = comparison.setup, comparison.seed
    tests = draw_trials(setup, Purpose.TEST, seed, comparison.trials)
    count = min(max(TUNING_SECONDS // (setup.seconds * setup.slices), 2), 200)
    tuned = tune(name, setup, draw_trials(setup, Purpose.TUNE, seed, count), seed)
    results = [run_trial(setup, trial, tuned.make) for trial in tests]
    curve = []
    for beta in sorted({*CURVE_BETAS, setup.spec.beta}) if comparison.curves else ():
        if beta == setup.spec.beta:
            curve.append(results)
        else:
            make = _retarget(name, tuned, setup, seed, beta).make
            curve.append([run_trial(setup, trial, make) for trial in tests])
    return Outcome(tuned.describe(), results, curve)


def _retarget(name: str, tuned: Tuned, setup: Setup, seed: int, beta: float) -> Tuned:
    """A curve is drawn at the β that was reached, so rough tuning is enough for its points."""
    other = setup.changed(spec=setup.spec.changed(beta=beta))
    if tuned.form.span is None:
        return Tuned(forms(name, other, seed)[0], np.nan)
    return search(tuned.form, other, draw_trials(other, Purpose.TUNE, seed, 2))
