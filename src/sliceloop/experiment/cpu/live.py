"""``cpu run``: the scenario of one controller on one live user plane."""

from pathlib import Path
from typing import Any

from sliceloop.core.config import Config
from sliceloop.core.slices import Slice
from sliceloop.core.userplane import CpuSpec, CpuWatcher
from sliceloop.experiment.scenario.live import record_on_testbed
from sliceloop.experiment.scenario.plants import HostPlanes, Limits, NoRadio
from sliceloop.experiment.scenario.schema import Controllers, Scenario
from sliceloop.hosts.host import Host
from sliceloop.system.plugins import Spec
from sliceloop.system.signals import Stop

KIND = "cpu run"


class _Limits(Limits):
    """A whole user plane has ``CpuSpec``'s defaults, and not those of one slice's."""

    low: float = CpuSpec().low
    beta: float = CpuSpec().beta


class CpuRun(Config):
    """A preset of ``Scenario``.

    Attributes:
        setting: A baseline's one setting.
        learn: Whether a PPO policy goes on learning. The run folder then gets the new policy.
        seconds: None runs until stopped.
        start: The limit until the first decision, or None for the safe one.
    """

    host: Host
    spec: CpuSpec = CpuSpec(delay=0)
    controller: Spec = "default"
    setting: float | None = None
    learn: bool = False
    seconds: float | None = None
    start: float | None = None
    seed: int = 0

    def scenario(self) -> Scenario:
        limits = _Limits(**self.spec.given())
        setting = None if self.setting is None else (self.setting,)
        return Scenario(
            seconds=self.seconds,
            seed=self.seed,
            slices=(Slice(name="all"),),
            radio=NoRadio(),
            user_plane=HostPlanes(hosts={"all": self.host}, limits=limits, start=self.start),
            controllers=Controllers(cpu=self.controller, cpu_setting=setting, cpu_learn=self.learn),
        )


def run_cpu(
    run: CpuRun,
    out: Path | str,
    force: bool = False,
    stop: Stop | None = None,
    *watchers: CpuWatcher,
) -> dict[str, Any]:
    """Run until the time is up or ``stop`` is called, and return the summary."""
    done = record_on_testbed(
        run.scenario(), out, run.host.control, force, kind=KIND, stop=stop, cpu_watchers=watchers
    )
    return dict(done.summary)
