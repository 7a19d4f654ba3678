"""``sliceloop simulate`` as a preset of a scenario."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sliceloop.core.carrier import Carrier
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Watcher
from sliceloop.core.slices import UserTuple
from sliceloop.experiment.scenario.cells import UePlan
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.simulated import Resources, run_simulated
from sliceloop.system.plugins import Spec
from sliceloop.traffic.play import Phase
from sliceloop.twin.cell import TwinConfig
from sliceloop.twin.settings import TwinSettings


class Simulation(Config):
    """One cell with no user plane.

    Attributes:
        ues: ``CLASS=FILE`` for each UE. A built-in application's name may stand for the file.
        users: mMTC, URLLC and eMBB UEs whose traffic is drawn from ``traces``, or is built in.
        classifier: ``none`` places UEs by true class. Under any other they start in mMTC.
    """

    ues: tuple[str, ...] = ()
    users: UserTuple | None = None
    traces: Path | None = None
    policy: Spec = "default"
    classifier: Spec = "default"
    twin: TwinConfig = TwinConfig()

    def scenario(self) -> Scenario:
        twin = self.twin
        carrier = {key: value for key, value in twin.cell if key in Carrier.model_fields}
        users = {"users": self.users or (0, 0, 0), "traces": self.traces}
        tables: dict[str, Any] = {
            "cells": [carrier | users | {"ues": ue_plans(self.ues)}],
            "radio": {k: v for k, v in twin.given().items() if k in TwinSettings.model_fields},
            "user_plane": {"plant": "none"},
            "controllers": {"policy": self.policy, "classifier": self.classifier},
        }
        return Scenario(seconds=twin.seconds, seed=twin.seed, slices=twin.cell.slices, **tables)


def ue_plans(entries: Iterable[str]) -> list[UePlan]:
    """A UE for each ``CLASS=FILE``."""
    plans = []
    for entry in entries:
        label, _, name = entry.partition("=")
        if not name:
            raise UserError(f"--ue {entry}: give the class too, as in embb={entry}")
        plans.append(UePlan(traffic=(Phase(play=name, true_class=label),)))
    return plans


def simulate(
    simulation: Simulation,
    out: Path | str | None = None,
    force: bool = False,
    watchers: Sequence[Watcher] = (),
) -> dict[str, Any]:
    """Run the loop and return its summary. With ``out``, record it in that run folder."""
    resources = Resources(watchers=watchers)
    return run_simulated(simulation.scenario(), out, force, resources, "simulate")
