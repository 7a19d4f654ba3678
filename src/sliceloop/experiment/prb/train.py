"""Training a policy offline, from recorded trials."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import SLICES
from sliceloop.experiment.prb.methods import METHODS, MethodName, lowest_error
from sliceloop.files.output import check_output, replacing
from sliceloop.prb.transitions import Transitions

_log = logging.getLogger(__name__)

#: One trial in this many is held out for validation.
VALIDATION_EVERY = 5

_STATE = [*(f"{name}_users" for name in SLICES), "mmtc_rbgs", "urllc_rbgs"]


def train(
    sources: Sequence[Path | str],
    out: Path | str,
    method: MethodName = "paper",
    choose: str | None = None,
    seed: int = 0,
    force: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Train each of the method's candidates, and save the one with the lower validation error.

    Args:
        sources: Run folders, KPI logs, ``rl_dataset.csv`` files, or folders of any of them.
        choose: Save this candidate, whatever its error.
        reading: Options of ``read_log``, such as ``prbs`` and ``numbering``.
    """
    check_output(Path(out), sources, force)
    learner = METHODS[method]
    trials, summary = read_trials(sources, method, **reading)
    order = np.random.default_rng(seed).permutation(len(trials)).tolist()
    held = math.ceil(len(trials) / VALIDATION_EVERY) if len(trials) > 1 else 0
    training, validation = ([trials[i] for i in part] for part in (order[held:], order[:held]))
    candidates = learner.train(training, validation, seed, learner.start)
    chosen = choose or lowest_error(candidates)
    if chosen not in candidates:
        raise unknown("candidate", chosen, candidates)
    if math.isnan(candidates[chosen].error):
        _log.warning("no held-out trial meets what was learnt, so it is untested; add more trials")
    candidates[chosen].model.save(Path(out))
    errors = {name: candidate.error for name, candidate in candidates.items()}
    selection = {"error": learner.error, "errors": errors, "selected": chosen}
    return {**summary, "validation_trials": held, **selection, "model": out}


def export_transitions(
    sources: Sequence[Path | str],
    out: Path | str | None = None,
    force: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Say what the transitions in ``sources`` cover and, with ``out``, write them as CSV."""
    if out:
        check_output(Path(out), sources, force)
    trials, summary = read_trials(sources, **reading)
    if out:
        data = Transitions.join(trials)
        columns = {
            "trial": np.repeat(np.arange(len(trials)), list(map(len, trials))),
            **dict(zip(_STATE, data.states.T, strict=True)),
            "action": data.actions,
            "reward": data.rewards,
            **{f"next_{name}": row for name, row in zip(_STATE, data.next_states.T, strict=True)},
        }
        with replacing(Path(out)) as draft:
            pl.DataFrame(columns).write_csv(draft)
    return summary


def read_trials(
    sources: Sequence[Path | str], method: MethodName = "paper", **reading: Any
) -> tuple[list[Any], dict[str, Any]]:
    """The trials that a method can learn from, and what they cover."""
    trials = [
        trial for source in sources for trial in METHODS[method].read(Path(source), **reading)
    ]
    if not trials:
        raise UserError(f"{sources[0]}: no period has a known split; use logs of a sliced cell")
    coverage = METHODS[method].coverage(trials)
    if unused := [action for action, count in enumerate(coverage.get("actions", ())) if not count]:
        _log.warning(
            "poor action coverage: the data never takes action %s, and a policy takes only those "
            "that it has seen; record trials in which the split changes, as under --policy random",
            ", ".join(map(str, unused)),
        )
    return trials, {"trials": len(trials), "coverage": coverage}
