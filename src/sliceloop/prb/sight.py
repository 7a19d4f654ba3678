"""How much of an observation a controller is shown, and how exactly."""

import math
from functools import cached_property

import numpy as np

from sliceloop.core.arrays import Floats, jit
from sliceloop.core.config import Config
from sliceloop.core.radio import Observation, Service
from sliceloop.kpi.schema import NAMES

#: The names of the columns of ``Observation.service``, as inputs of a view.
SERVICE = tuple(f"service.{column.name.lower()}" for column in Service)
#: The fields that only a simulation has.
TRUTHS = ("labels", "homes")
#: All that a plant may lack.
INPUTS = (*NAMES, *SERVICE, *TRUTHS, "shares")


class Sight(Config):
    """Makes any plant's observation what one stack would report. Doing so twice changes nothing.

    Attributes:
        steps: For each of ``INPUTS`` that is shown, the unit that it is rounded to, or 0.
        floor: Whether values are rounded down, and not to the nearest unit.
    """

    steps: dict[str, float]
    floor: bool = False

    def __call__(self, obs: Observation) -> Observation:
        kpi_steps, service_steps = self._columns
        service = np.full((len(obs.ues), len(SERVICE)), np.nan)
        if obs.service is not None:
            service = _rounded(obs.service, service_steps, False)
        return Observation(
            obs.time,
            obs.cell,
            obs.ues,
            _rounded(obs.kpis, kpi_steps, self.floor),
            obs.slices,
            obs.split,
            obs.status,
            obs.labels if "labels" in self.steps else None,
            service,
            obs.pending,
            obs.shares if "shares" in self.steps else None,
            obs.homes if "homes" in self.steps else None,
        )

    @cached_property
    def _columns(self) -> list[Floats]:
        return [
            np.array([self.steps.get(n, math.nan) for n in of], float) for of in (NAMES, SERVICE)
        ]


def inputs_in(obs: Observation) -> set[str]:
    """Those of ``INPUTS`` for which an observation has a value."""
    found = {name for name in (*TRUTHS, "shares") if getattr(obs, name) is not None}
    for names, table in ((NAMES, obs.kpis), (SERVICE, obs.service)):
        if table is not None:
            found.update(np.array(names)[~np.isnan(table).all(axis=0)].tolist())
    return found


@jit
def _rounded(table: Floats, steps: Floats, floor: bool) -> Floats:
    shown = np.empty(table.shape)
    for row in range(len(table)):
        for column, step in enumerate(steps):
            value = table[row, column]
            if step != 0:
                value = step * (np.floor(value / step + 1e-9) if floor else np.rint(value / step))
            shown[row, column] = value
    return shown
