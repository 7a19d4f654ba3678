"""The twin as one real stack: controllers see only what it reports, and do only what it obeys."""

from dataclasses import dataclass, field, replace

import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import UNKNOWN
from sliceloop.experiment.scenario.plants import TwinRadio
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.kpi.schema import NAMES
from sliceloop.loop.controller import SliceController
from sliceloop.prb.agent import Agent
from sliceloop.prb.load import load_model
from sliceloop.prb.sight import INPUTS, SERVICE, Sight
from sliceloop.ran.e2 import measurements
from sliceloop.ran.ocudu import messages
from sliceloop.ran.twin_ratios import TwinRlc
from sliceloop.system.plugins import is_plugin
from sliceloop.twin.cell import Twin

STACKS = ("scope", "ocudu", "e2")


def on_twin(scenario: Scenario) -> Scenario:
    """A simulated scenario as it is, and a testbed's on the twin of its stack."""
    if scenario.simulated:
        return scenario
    plant = scenario.radio.plant
    return scenario.on(TwinRadio.model_validate({"stack": plant} if plant in STACKS else {}))


def stack_of(scenario: Scenario) -> str | None:
    return scenario.radio.stack if isinstance(scenario.radio, TwinRadio) else None


def sight_of(stack: str | None, cell: Cell) -> Sight:
    """What a stack reports, in the units of its messages. With no stack, everything."""
    if stack is None:
        return Sight(steps=dict.fromkeys(INPUTS, 0))
    if stack == "scope":
        return Sight(steps=dict.fromkeys(NAMES, 1e-6) | {"timestamp": 0, "imsi": 0})
    steps: dict[str, float] = {"shares": 0, "slice_id": 0}
    if stack == "e2":
        steps |= dict.fromkeys(measurements.kpis_of(measurements.KNOWN), 0)
        units = {"tx_brate": 1e-3, "rx_brate": 1e-3, "sum_granted_prbs": cell.downlink_slots}
        return Sight(steps=steps | units, floor=True)
    steps |= dict.fromkeys(messages.KPIS, 1)
    steps |= dict.fromkeys(("tx_brate", "rx_brate", "tx_errors", "rx_errors", "ul_sinr"), 1e-6)
    return Sight(steps=steps | {SERVICE[column]: 1e-3 for column in messages.RLC_COLUMNS})


def reported_kpis(scenario: Scenario, twin: Twin) -> frozenset[str]:
    return twin.capabilities.kpis.intersection(sight_of(stack_of(scenario), twin.cell).steps)


def check_reported(scenario: Scenario) -> None:
    """Refuse a saved agent that reads what the scenario's stack does not report."""
    policy, stack = scenario.controllers.policy, stack_of(scenario) or scenario.radio.plant
    agent = policy if is_plugin(policy) else load_model(str(policy))
    if isinstance(agent, Agent) and stack in STACKS:
        for cell in map(scenario.shape, scenario.cells):
            agent.task.check(agent.name, cell, sight_of(stack, cell).steps, stack)


@dataclass
class StackController(SliceController):
    """Decides from what a stack reports.

    Attributes:
        guessing: Whether the slice of a UE that is not subscribed is left to the classifier.
        rlc: Gives KPM's measurements of RLC, where the stack has those.
    """

    sight: Sight = field(kw_only=True)
    guessing: bool = field(kw_only=True)
    rlc: TwinRlc | None = field(kw_only=True)

    def decide(self, observation: Observation, now: float) -> Command:
        seen = self.sight(observation)
        if self.rlc:
            reports = [
                measurements.measure_rlc(*ue) for ue in self.rlc.counts(observation).tolist()
            ]
            seen = replace(seen, counters=measurements.counters(measurements.RLC, reports))
        if self.guessing:
            known = np.isin(seen.ues, list(self.subscribed))
            seen = replace(seen, slices=np.where(known, seen.slices, UNKNOWN))
        return super().decide(seen, now)


def on_stack(scenario: Scenario, cell: Cell, controller: SliceController) -> SliceController:
    """A controller as it would run on the scenario's stack. Of those, only SCOPE moves a UE."""
    if (stack := stack_of(scenario)) is None:
        return controller
    check_reported(scenario)
    controller.moves &= stack == "scope"
    return StackController(
        **vars(controller),
        sight=sight_of(stack, cell),
        guessing=stack != "scope" and scenario.classifier != "none",
        rlc=TwinRlc() if stack == "e2" else None,
    )
