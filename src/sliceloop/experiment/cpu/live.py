"""``cpu run``: one controller on one live user plane, recorded in a run folder."""

import logging
from pathlib import Path
from typing import Any

from pydantic import Field

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuController, CpuSpec, CpuWatcher
from sliceloop.cpu.load import load_cpu_controller, load_ppo, model_files
from sliceloop.hosts.host import Host
from sliceloop.hosts.plant import LivePlant
from sliceloop.loop.cpu_live import run_live
from sliceloop.loop.cpu_log import LOG
from sliceloop.loop.folder import Run
from sliceloop.system.signals import Stop

_log = logging.getLogger(__name__)

POLICY = "policy.npz"


class CpuRun(Config):
    """A live run.

    Attributes:
        setting: A baseline's one setting.
        learn: Whether a PPO policy goes on learning. The run folder then gets the new policy.
        seconds: None runs until stopped.
        start: The limit until the first decision, or None for the safe one.
    """

    host: Host
    spec: CpuSpec = CpuSpec(delay=0)
    controller: str = "default"
    setting: float | None = None
    learn: bool = False
    seconds: float | None = Field(default=None, gt=0)
    start: float | None = Field(default=None, gt=0)
    seed: int = Field(default=0, ge=0)


def run_cpu(
    run: CpuRun, out: Path, force: bool = False, stop: Stop | None = None, *watchers: CpuWatcher
) -> dict[str, Any]:
    """Run until the time is up or ``stop`` is called, and return the summary."""
    if run.spec.floor_mbps and not run.host.prometheus:
        raise UserError("a floor per user needs the number of users; name a prometheus page")
    learner = None
    if run.learn:
        if run.setting is not None:
            raise UserError("a learning policy has no setting; leave it out")
        policy = load_ppo(run.controller)
        from sliceloop.cpu.ppo_learner import PpoLearner

        learner = PpoLearner(run.spec, policy, run.seed)
    controller: CpuController = learner or load_cpu_controller(
        run.controller, run.spec, run.seed, run.setting
    )
    inputs = model_files([run.controller])
    with LivePlant(run.host, run.spec, run.seconds, run.start, stop) as plant:
        folder = Run.create(out, "cpu run", run.model_dump(), inputs, force)
        doing = "controlling" if run.host.control else "observing only (--control sets limits)"
        _log.info("%s: %s", plant.name, doing)
        try:
            result = run_live(plant, controller, run.spec, out / LOG, *watchers)
        finally:
            if learner:
                learner.policy().to_stored().save(out / POLICY)
        summary = {"target": plant.name, "control": run.host.control, **vars(result)}
        folder.write_summary(summary)
    return summary
