"""One simulated cell of a scenario, under one set of controllers."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from sliceloop.core.joint import JointCommand, JointObservation
from sliceloop.core.slices import MMTC, SLICES, parse_class
from sliceloop.experiment.scenario.controllers import cpu_controller, slice_spec
from sliceloop.experiment.scenario.plants import TwinPlanes, TwinRadio
from sliceloop.experiment.scenario.schema import CellPlan, Controllers, Phase, Scenario
from sliceloop.experiment.simulate import open_traffic
from sliceloop.loop.controller import SliceController
from sliceloop.loop.cpu import CpuResult, CpuTally
from sliceloop.loop.cpu_log import logging_to
from sliceloop.loop.joint import BriefedPolicy, Briefing, JointController
from sliceloop.loop.recorder import Recorder
from sliceloop.loop.runner import run_loop
from sliceloop.loop.tally import Tally
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.traffic.source import Part, Playlist, Source
from sliceloop.twin.cell import TwinConfig, Ue
from sliceloop.twin.delivery import SliceService
from sliceloop.twin.forwarding import UserPlanes
from sliceloop.twin.joint import JointTwin

Watcher = Callable[[JointObservation, JointCommand], object]


@dataclass(frozen=True)
class CellJob:
    """``folder`` is where to record, if anywhere."""

    scenario: Scenario
    plan: CellPlan
    controllers: Controllers
    seed: int
    folder: Path | None = None


@dataclass(frozen=True)
class CellResult:
    tally: Tally
    deliveries: Mapping[str, SliceService]
    cpu: Sequence[CpuResult] = field(default=())


def build(job: CellJob) -> tuple[JointTwin, JointController]:
    scenario, chosen = job.scenario, job.controllers
    assert isinstance(scenario.radio, TwinRadio)
    config = TwinConfig(
        cell=scenario.shape(job.plan),
        seconds=scenario.seconds,
        seed=job.seed,
        **{key: value for key, value in scenario.radio if key != "plant"},
    )
    briefing, planes, cpu = Briefing(), None, []
    if isinstance(scenario.user_plane, TwinPlanes):
        planes = UserPlanes(scenario.user_plane, scenario.user_plane.limits, len(SLICES), job.seed)
        cpu = [cpu_controller(scenario, chosen, i, briefing, job.seed) for i in range(len(SLICES))]
    plant = JointTwin(_ues(job), config, planes)
    radio = SliceController.named(
        chosen.policy, chosen.classifier, plant.twin.capabilities, config.cell.period_ms, job.seed
    )
    if radio.policy is not None and chosen.joint:
        radio.policy = BriefedPolicy(radio.policy, briefing)
    return plant, JointController(radio, cpu)


def run_cell(job: CellJob, watchers: Sequence[Watcher] = ()) -> CellResult:
    plant, controller = build(job)
    specs = [slice_spec(job.scenario, index) for index in range(len(controller.cpu))]
    tally, cpu_tallies = Tally(plant.twin.cell), [CpuTally(spec) for spec in specs]

    def count(seen: JointObservation, _: JointCommand) -> None:
        tally(seen.radio)
        for plane, cpu_tally in zip(seen.planes, cpu_tallies, strict=False):
            cpu_tally(plane)

    with ExitStack() as files:
        if job.folder is not None:
            recorder = files.enter_context(Recorder(job.folder))
            logs = [
                files.enter_context(logging_to(cpu_log_path(job.folder, name), spec))
                for name, spec in zip(SLICES, specs, strict=False)
            ]

            def record(seen: JointObservation, sent: JointCommand) -> None:
                recorder(seen.radio, sent.radio)
                for log, plane, limit in zip(logs, seen.planes, sent.limits, strict=False):
                    log(plane, limit)

            watchers = [record, *watchers]
        run_loop(plant, controller, count, *watchers)
    return CellResult(tally, plant.twin.service(), [each.result() for each in cpu_tallies])


def cpu_log_path(folder: Path, slice_name: str) -> Path:
    return folder / f"cpu-{slice_name}.csv"


def _ues(job: CellJob) -> list[Ue]:
    plan, seconds = job.plan, job.scenario.seconds
    start = None if job.controllers.classifier == "none" else MMTC
    ues: list[Ue] = []
    for member in plan.ues:
        leave = math.inf if member.leave_s is None else member.leave_s
        for _ in range(member.count):
            parts = [
                Part(phase.start_s, _open(phase, (job.seed, len(ues), step)))
                for step, phase in enumerate(member.traffic)
            ]
            ues.append(Ue(Playlist(parts), start, member.channel, member.join_s, leave))
    drawn = draw_users(open_library(plan.traces), plan.users, seconds, job.seed)
    return ues + [Ue(source, start) for source in drawn]


def _open(phase: Phase, key: tuple[int, int, int]) -> Source:
    label = parse_class(phase.true_class) if phase.true_class else None
    return open_traffic(phase.play, label, seed=(key[0] * 1000 + key[1]) * 1000 + key[2])
