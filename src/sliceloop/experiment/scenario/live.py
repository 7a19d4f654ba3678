"""Runs a scenario on real base stations and user planes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.slices import SLICES
from sliceloop.experiment.scenario.build import cpu_controller
from sliceloop.experiment.scenario.plants import HostPlanes, NoRadio, TwinRadio
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.hosts.plant import LivePlant
from sliceloop.loop.cpu_live import run_live
from sliceloop.loop.folder import Run
from sliceloop.loop.joint import Occupancy
from sliceloop.loop.live.base import LiveConfig
from sliceloop.loop.live.run import LiveRun, Monitor, Stack


def run_on_testbed(
    scenario: Scenario,
    out: Path,
    control: bool = False,
    force: bool = False,
    monitors: Sequence[Monitor] = (),
) -> dict[str, Any]:
    """Observe for the scenario's ``seconds``, and with ``control`` also act.

    The traffic is whatever the testbed carries, so the scenario's UEs are not used.
    """
    if isinstance(scenario.radio, TwinRadio | NoRadio):
        raise UserError("the scenario's radio plant is the twin; use run_simulated")
    chosen, occupancy = scenario.controllers, Occupancy(len(scenario.shape().slices))
    cells = [(name, scenario.shape(plan)) for name, plan in scenario.each_cell()]
    plants = scenario.radio.connect(cells, control)
    config = LiveConfig(
        policy=chosen.policy,
        classifier=scenario.classifier,
        control=control,
        seconds=scenario.seconds,
        seed=scenario.seed,
    )
    stack = Stack("run live", plants, scenario.record_of())
    planes: dict[str, Any] = {}
    cpu_loops = partial(_cpu_loops, scenario, occupancy, planes)
    summary = LiveRun(stack, config, out, force).run([occupancy], monitors=[cpu_loops, *monitors])
    if planes:
        summary["user_planes"] = planes
        summary["mean_millicores"] = sum(plane["mean_millicores"] for plane in planes.values())
        Run.open(out).write_summary(summary)
    return summary


@contextmanager
def _cpu_loops(
    scenario: Scenario, occupancy: Occupancy, results: dict[str, Any], live: LiveRun
) -> Iterator[None]:
    """A thread for each user plane while the radio loop runs. If any loop ends, all do."""
    hosts = scenario.user_plane.hosts if isinstance(scenario.user_plane, HostPlanes) else {}
    with ExitStack() as opened, ThreadPoolExecutor(len(SLICES)) as threads:
        try:
            loops = {}
            for name, host in hosts.items():
                index = scenario.shape().index(name)
                spec = scenario.cpu_spec(index)
                sizer = cpu_controller(scenario, index, occupancy)
                plant = LivePlant(host.changed(control=live.config.control), spec, stop=live.stop)
                log = live.out / f"cpu-{name}.csv"
                loops[name] = threads.submit(
                    run_live, opened.enter_context(plant), sizer, spec, log
                )
                loops[name].add_done_callback(lambda _: live.stop())
            yield
        finally:
            live.stop()
        results.update({name: asdict(loop.result()) for name, loop in loops.items()})
