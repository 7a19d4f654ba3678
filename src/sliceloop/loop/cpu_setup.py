"""The description of a simulated host, from a workload's name and a user's own files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.userplane import CpuSpec
from sliceloop.loop.cpu_log import log_file, read_cpu_log
from sliceloop.twin.workload import LONGEST, WORKLOADS, Workload


class Setup(Config):
    """A simulated host.

    Attributes:
        seconds: The length of a trial. RL-Loop's runs last 900.
        slices: User planes on the host, each with its own load and controller.
        budget: Millicores that the slices' limits may add up to.
    """

    workload: Workload = Workload()
    spec: CpuSpec = CpuSpec()
    seconds: int = Field(default=900, ge=1, le=LONGEST)
    slices: int = Field(default=1, ge=1, le=64)
    budget: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.budget is not None and self.budget < (least := self.slices * self.spec.low):
            raise ValueError(f"the budget must cover each slice's least limit: {least:g} in all")
        return self


def describe_setup(
    workload: str | Workload = "drift",
    load: Path | None = None,
    fit: Path | None = None,
    limits: Mapping[str, Any] | None = None,
    **options: Any,
) -> Setup:
    """Put a ``Setup`` together.

    Args:
        workload: A name in ``WORKLOADS``, a JSON file of ``Workload``'s fields, or a ``Workload``.
        load: A CSV file of users or Mbps, in place of the arrival process.
        fit: A user plane's log. It sets the CPU cost and, without ``load``, the load.
        limits: Fields of ``CpuSpec``. Its nominal cost is the workload's unless given.
        options: The other fields of ``Setup``.
    """
    chosen = find_workload(workload) if isinstance(workload, str) else workload
    if fit is not None:
        from sliceloop.twin.cost_fit import fit_cost

        rows = read_cpu_log(fit)
        try:
            chosen = fit_cost(chosen, rows)
        except UserError as error:
            raise UserError(f"{fit}: {error}") from None
    if (source := load or fit) is not None:
        chosen = chosen.changed(load=log_file(source).resolve())
    spec = CpuSpec(**{"cost": chosen.cost, **(limits or {})})
    return Setup(workload=chosen, spec=spec, **options)


def find_workload(name: str) -> Workload:
    if name in WORKLOADS:
        return WORKLOADS[name]
    if not name.endswith(".json"):
        raise unknown("workload", name, [*WORKLOADS, "FILE.json"])
    try:
        return Workload(**json.loads(Path(name).read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{name}: {error}; write one object of workload fields") from None
