"""Finds out which of a plant's inputs an agent's own functions read, by changing each in turn."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from sliceloop.core.radio import Observation
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.prb.sight import SERVICE

_TRIED = (np.nan, 0.0, 3.0, 1e7)


def inputs_read(
    answer: Callable[[Observation], object], sample: Observation, among: Iterable[str]
) -> list[str]:
    """Those inputs that change the answer or make it fail.

    If the answer changes by itself, as a noisy one does, only a failure shows an input.
    """

    def attempt(obs: Observation) -> object:
        try:
            with np.errstate(all="ignore"):
                return answer(obs)
        except Exception:
            return None

    # An idle UE's zeros could hide what they are multiplied by.
    busy = sample.kpis.copy()
    busy[:, Kpi.DL_MCS :][busy[:, Kpi.DL_MCS :] == 0] = 1
    read = set()
    for base in (sample, replace(sample, kpis=busy)):
        if (usual := attempt(base)) is not None:
            steady = usual == attempt(base)
            for name in among:
                found = (attempt(changed) for changed in _without(base, name))
                if any(one is None or (steady and one != usual) for one in found):
                    read.add(name)
    return sorted(read)


def _without(obs: Observation, name: str) -> Iterator[Observation]:
    if name not in NAMES + SERVICE:
        yield replace(obs, **{name: None})  # type: ignore[arg-type]
        return
    field, column = (
        ("kpis", NAMES.index(name)) if name in NAMES else ("service", SERVICE.index(name))
    )
    for value in _TRIED:
        table = getattr(obs, field).copy()
        table[:, column] = value
        yield replace(obs, **{field: table})
