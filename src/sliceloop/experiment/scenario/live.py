"""Runs a scenario on real base stations and user planes."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuController, CpuSpec, CpuWatcher
from sliceloop.experiment.scenario.plants import HostPlanes, Limits, NoRadio, TwinRadio
from sliceloop.experiment.scenario.reload import SlaFiles
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.stacks import check_reported
from sliceloop.loop.folder import Run
from sliceloop.loop.live.base import CpuPlant, LiveConfig, UserPlane
from sliceloop.loop.live.run import LiveRun, Monitor, Stack
from sliceloop.system.plugins import Spec, is_plugin
from sliceloop.system.signals import Stop


class RunFailedError(UserError):
    """A loop never made a decision, since its controller always failed or no report came.

    Attributes:
        run: All that was recorded.
    """

    def __init__(self, run: Run, failures: Sequence[str]) -> None:
        super().__init__(f"{run.path}: {'; '.join(failures)}")
        self.run = run


def run_on_testbed(
    scenario: Scenario,
    out: Path | str,
    control: bool = False,
    force: bool = False,
    monitors: Sequence[Monitor] = (),
) -> dict[str, Any]:
    """The summary of ``record_on_testbed``."""
    return dict(record_on_testbed(scenario, out, control, force, monitors).summary)


def record_on_testbed(
    scenario: Scenario,
    out: Path | str | None = None,
    control: bool = False,
    force: bool = False,
    monitors: Sequence[Monitor] = (),
    *,
    kind: str = "run live",
    metrics: str | None = None,
    stop: Stop | None = None,
    cpu_watchers: Sequence[CpuWatcher] = (),
) -> Run:
    """Observe for the scenario's ``seconds``, and with ``control`` also act.

    The traffic is whatever the testbed carries, so the scenario's UEs are not used. SLAs that are
    edited in its files take effect as it runs.

    Args:
        metrics: ``HOST:PORT`` on which to serve Prometheus metrics.
        stop: Calling it from any thread ends the run, as Ctrl-C does.

    Raises:
        RunFailedError: Once everything is restored and saved, if a loop never made a decision.
    """
    radio, table = scenario.radio, scenario.user_plane
    if isinstance(radio, TwinRadio):
        raise UserError("the scenario's radio plant is the twin; use run_simulated")
    config = _config(scenario).changed(control=control, metrics=metrics)
    planes = []
    if isinstance(table, HostPlanes):
        planes = [_user_plane(scenario, table, name, control, cpu_watchers) for name in table.hosts]
    cells = [(name, scenario.shape(plan)) for name, plan in scenario.each_cell()]
    plants = () if isinstance(radio, NoRadio) else radio.connect(cells, control)
    stack = Stack(kind, plants, {}, planes, scenario.record_of(), scenario.inputs())
    live = LiveRun(stack, config, out, force)
    live.stop, live.promises.tolerance = stop or live.stop, scenario.tolerance
    if plants:
        files = SlaFiles(scenario, config, live.promises)
        monitors = [*monitors, lambda _: nullcontext(files)]
    if failures := live.run(monitors=monitors)["failures"]:
        raise RunFailedError(live.folder, failures)
    return live.folder


def check_live(scenario: Scenario) -> None:
    """Refuse controllers that could not run, without reaching any base station or user plane."""
    from sliceloop.loop.live.controllers import radio_guard, warm_up

    config = _config(scenario)
    with radio_guard(config) as guard:
        for plan in () if isinstance(scenario.radio, NoRadio) else scenario.cells:
            warm_up(config, scenario.shape(plan))
        guard.check(Stop())
    if isinstance(scenario.user_plane, HostPlanes):
        from sliceloop.experiment.scenario.build import cpu_controller

        cell = scenario.shape()
        for name in scenario.user_plane.hosts:
            cpu_controller(scenario, cell.index(name))


def _config(scenario: Scenario) -> LiveConfig:
    chosen, alone = scenario.controllers, isinstance(scenario.radio, NoRadio)
    if alone and not isinstance(scenario.user_plane, HostPlanes):
        raise UserError("the scenario has neither a radio plant nor a user plane; give it one")
    check_reported(scenario)
    return LiveConfig(
        policy=chosen.policy,
        classifier=scenario.classifier,
        # User planes alone keep their own time, so that they end on a whole period.
        seconds=None if alone else scenario.seconds,
        seed=scenario.seed,
        safe_split=chosen.safe_split,
        stale_s=chosen.stale_s,
    )


def _user_plane(
    scenario: Scenario,
    table: HostPlanes,
    name: str,
    control: bool,
    watchers: Sequence[CpuWatcher],
) -> UserPlane:
    from sliceloop.experiment.scenario.build import cpu_controller
    from sliceloop.hosts.plant import HostPlant

    chosen, alone = scenario.controllers, isinstance(scenario.radio, NoRadio)
    index, host = scenario.shape().index(name), table.hosts[name]
    if alone and len(scenario.shape().slices) == 1:
        name = ""  # it is the whole run
    spec = scenario.cpu_spec(index)
    if spec.floor_mbps and not host.prometheus:
        raise UserError("a floor per user needs the number of users; name a prometheus page")
    seconds = scenario.seconds if alone else None
    plant = HostPlant(host.changed(control=control), spec, seconds, table.start)
    if chosen.cpu_learn:
        return _learning_plane(scenario, name, plant, host.period_s, watchers)

    def make(cpu: Spec, limits: CpuSpec) -> CpuController:
        known = table.changed(limits=Limits(**limits.model_dump()))
        own = scenario.changed(user_plane=known, cpu=cpu)
        return cpu_controller(own, index)

    return UserPlane(name, plant, host.period_s, chosen.cpu, make, watchers)


def _learning_plane(
    scenario: Scenario, name: str, plant: CpuPlant, period_s: float, watchers: Sequence[CpuWatcher]
) -> UserPlane:
    from sliceloop.cpu.load import load_ppo

    chosen = scenario.controllers
    if chosen.cpu_setting or chosen.cpu_offset:
        raise UserError("a learning policy has no setting or offset; leave it out")
    if is_plugin(chosen.cpu):
        raise UserError("only PPO goes on learning; name ppo, ppo-converged or a trained file")
    policy = load_ppo(chosen.cpu)

    from sliceloop.cpu.ppo_learner import PpoLearner

    learners = []

    def make(_: Spec, limits: CpuSpec) -> CpuController:
        learners.append(PpoLearner(limits, policy, scenario.seed))
        return learners[-1]

    def save(run: Run) -> None:
        file = run.file(f"policy-{name}.npz" if name else "policy.npz")
        learners[-1].policy().to_stored().save(file)

    return UserPlane(name, plant, period_s, chosen.cpu, make, watchers, save)
