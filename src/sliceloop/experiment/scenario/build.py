"""The one place that turns a scenario into simulated plants, controllers and seeds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sliceloop.classify.load import load_classifier
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError, unknown
from sliceloop.core.slices import CTRL, UNKNOWN, class_index, parse_class
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.experiment.prb.clairvoyant import CLAIRVOYANT, Clairvoyant
from sliceloop.experiment.scenario.cells import CellPlan
from sliceloop.experiment.scenario.plants import TwinPlanes, TwinRadio
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.stacks import on_stack, reported_kpis, stack_of
from sliceloop.files.days import recording_day
from sliceloop.files.labels import MANIFEST, labelled_files
from sliceloop.loop.controller import SliceController
from sliceloop.loop.joint import JointController
from sliceloop.prb.load import configure, load_policy
from sliceloop.prb.timetable import is_timetable
from sliceloop.traffic.library import Library, TraceLibrary, draw_users, open_library
from sliceloop.traffic.source import Part, Playlist, Source
from sliceloop.twin.cell import Twin, TwinConfig, Ue
from sliceloop.twin.channel import channel_files
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.joint import JointTwin
from sliceloop.twin.settings import MAX_UES


def derive_seed(seed: int, *keys: int) -> int:
    """The seed of a cell, trial or round. The first of each has the scenario's own."""
    if not any(keys):
        return seed
    return int(np.random.SeedSequence([len(keys) + 1, seed, *keys]).generate_state(1)[0] >> 1)


def single_cells(scenario: Scenario) -> Iterator[tuple[str, Scenario]]:
    """Each cell by name, as a scenario of its own with its own seed."""
    for index, (name, plan) in enumerate(scenario.each_cell()):
        seed = derive_seed(scenario.seed, 0, index)
        yield name, scenario.model_copy(update={"cells": (plan,), "seed": seed})


def build_plant(scenario: Scenario, ues: Sequence[Ue] | None = None) -> JointTwin:
    """A scenario's first cell, as its policy needs it configured, behind any user planes.

    Args:
        ues: In place of the scenario's own.
    """
    if not isinstance(radio := scenario.radio, TwinRadio):
        raise UserError(f"only the twin can be simulated, and the radio plant is {radio.plant}")
    cell = configure(scenario.shape(), scenario.controllers.policy)
    settings = {key: value for key, value in radio.given().items() if key != "plant"}
    # The one previews splits that take effect at once, and the other says when they took effect.
    if scenario.controllers.policy == CLAIRVOYANT or is_timetable(scenario.controllers.policy):
        settings["command_delay_ms"] = 0
    config = TwinConfig(cell=cell, seconds=scenario.seconds or 0, seed=scenario.seed, **settings)
    planes = None
    if isinstance(table := scenario.user_plane, TwinPlanes):
        planes = UserPlanes(table, table.limits, len(cell.slices), scenario.seed)
    return JointTwin(build_ues(scenario) if ues is None else ues, config, planes)


def build_ues(scenario: Scenario, library: Library | None = None) -> list[Ue]:
    """The first cell's UEs. Their traffic depends on the seed and never on a controller."""
    plan, cell, seed = scenario.cells[0], scenario.shape(), scenario.seed
    start, ues = first_slice(scenario), list[Ue]()
    stays: defaultdict[Path, list[tuple[float, float]]] = defaultdict(list)
    for member in plan.ues:
        leave = math.inf if member.leave_s is None else member.leave_s
        home = None if member.slice is None else cell.index(member.slice)
        for name in filter(None, (phase.true_class for phase in member.traffic)):
            if class_index(parse_class(name), cell.classes) == UNKNOWN:
                raise UserError(f"no slice takes a UE's class; list {name!r} in a slice's classes")
        for _ in range(member.count):
            own_seed, parts = seed * MAX_UES + len(ues), []
            # UEs that play one file of rates at once would otherwise all peak together.
            files = {phase.rates for phase in member.traffic if phase.rates}
            copy = any(a < leave and member.join_s < b for file in files for a, b in stays[file])
            for file in files:
                stays[file].append((member.join_s, leave))
            for step, phase in enumerate(member.traffic):
                clock_s = None if copy else member.join_s + phase.start_s
                parts.append(Part(phase.start_s, phase.open(own_seed + (step << 64), clock_s)))
            traffic = parts[0].source if len(parts) == 1 and not parts[0].start else Playlist(parts)
            begins = start if home is None else home
            stay, limit = (member.join_s, leave), member.queue_packets
            ues.append(Ue(traffic, begins, member.channel, *stay, home=home, queue_packets=limit))
    drawn = draw_users(library or library_of(plan), plan.users, scenario.seconds or 0, seed)
    ues += [Ue(source, start) for source in drawn]
    for ue in ues:
        if ue.home is None:
            _check_placeable(ue.traffic, cell)
    return ues


def first_slice(scenario: Scenario) -> int | None:
    """Where UEs wait for the classifier: the slice of idle UEs. None is each one's home."""
    idle = scenario.shape().slice_of_class[CTRL]
    fixed = scenario.classifier == "none" or stack_of(scenario) in ("ocudu", "e2")
    return None if fixed or idle == UNKNOWN else idle


def build_controller(scenario: Scenario, twin: Twin) -> JointController:
    policy, cell = scenario.controllers.policy, twin.cell
    subscribed = zip(twin.imsis, twin.ues, strict=True)
    radio = SliceController(
        load_classifier(scenario.classifier, reported_kpis(scenario, twin), cell.period_ms),
        Clairvoyant(twin) if policy == CLAIRVOYANT else load_policy(policy, scenario.seed),
        moves=cell.sliced,
        subscribed=frozenset(imsi for imsi, ue in subscribed if ue.home is not None),
    )
    radio = on_stack(scenario, cell, radio)
    planes = range(len(cell.slices)) if isinstance(scenario.user_plane, TwinPlanes) else ()
    return JointController(radio, [cpu_controller(scenario, i) for i in planes])


def cpu_controller(scenario: Scenario, index: int) -> CpuController:
    """A fresh controller for one slice's user plane, on the twin or on a testbed."""
    chosen, slices = scenario.controllers, scenario.shape().slices
    setting = scenario.per_slice(chosen.cpu_setting)[index]
    seed = len(slices) * scenario.seed + index
    controller = load_cpu_controller(chosen.cpu, scenario.cpu_spec(index), seed, setting)
    offset, factor = scenario.per_slice(chosen.cpu_offset)[index] or 0, 1.0
    if chosen.joint and not str(chosen.cpu).startswith("static"):
        factor = slices[index].headroom or 1
    return _Scaled(controller, offset, factor) if offset or factor != 1 else controller


def library_of(plan: CellPlan) -> Library:
    """What a cell's ``users`` draw their traffic from."""
    if not plan.days:
        return open_library(plan.traces)
    if plan.traces is None:
        raise UserError("--days picks among a folder's traces; give --traces too")
    days = {one: one.group or recording_day(one.path) for one in labelled_files(plan.traces)}
    if missing := sorted(set(plan.days) - set(days.values())):
        raise unknown(f"day in {plan.traces}:", missing[0], sorted(set(days.values())))
    name = f"{plan.traces} (days {', '.join(plan.days)})"
    return TraceLibrary((one for one, day in days.items() if day in plan.days), name)


def traffic_files(plans: Sequence[CellPlan], channel: str) -> list[Path]:
    """The traces, manifests and channel files that cells read."""
    files: list[Path] = []
    for plan in plans:
        if plan.traces and plan.traces.is_dir():
            files += [file for file in plan.traces.iterdir() if file.name.lower() == MANIFEST]
        elif plan.traces:
            files.append(plan.traces)
        files += library_of(plan).files
        files += filter(
            None, (phase.file or phase.rates for ue in plan.ues for phase in ue.traffic)
        )
    for name in dict.fromkeys([channel, *(ue.channel for plan in plans for ue in plan.ues)]):
        files += [] if name is None else channel_files(name)
    return files


def _check_placeable(traffic: Source, cell: Cell) -> None:
    parts = traffic.parts if isinstance(traffic, Playlist) else [Part(0, traffic)]
    for _, source, _ in parts if len(cell.slices) > 1 else ():
        home = (*cell.slice_of_class, UNKNOWN)[class_index(source.label, cell.classes)]
        if home == UNKNOWN and (isinstance(source.label, str) or not cell.is_paper):
            own = f" {source.label!r}" if isinstance(source.label, str) else ""
            raise UserError(
                f"no slice takes the UE that plays {source.name}; give it a slice from "
                f"{', '.join(cell.names)}, or list its class{own} in a slice's classes"
            )


@dataclass
class _Scaled:
    controller: CpuController
    offset: float
    factor: float

    def decide(self, observation: CpuObservation, now: float) -> CpuCommand:
        command = self.controller.decide(observation, now)
        return replace(command, millicores=(command.millicores + self.offset) * self.factor)
