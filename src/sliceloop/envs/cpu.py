"""``sliceloop/Cpu-v0``: RL-Loop's task, as a preset of ``sliceloop/Slicing-v0``."""

from pathlib import Path
from typing import Any

from sliceloop.core.userplane import CpuSpec
from sliceloop.envs.slicing import SlicingEnv
from sliceloop.experiment.scenario.plants import VideoPlanes
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.loop.cpu_setup import describe_setup
from sliceloop.twin.workload import Workload


class CpuEnv(SlicingEnv):
    """Each second, set every slice's CPU limit.

    Actions:
        For each slice, RL-Loop's a in [0, 1]: the limit as a share of ``spec.high``. It is rounded
        up to an allowed limit, and cut if the slices together exceed the budget.

    Observations:
        For each slice, the load estimate d and then the CPU usage, both in [0, 1].

    Reward:
        RL-Loop's equation 1: one less the mean over slices of ``|a - d|``, with the next d.

    Start:
        The load is in its steady state, and every limit is ``spec.low``, as in the paper.

    End:
        Truncated after ``seconds`` steps. It never terminates.

    Info:
        Per slice: ``limit``, ``usage``, ``offered``, ``served``, ``users``, ``stalled`` and
        ``degraded``, as in ``CpuObservation``.

    Args:
        workload: A built-in workload's name, a JSON file, or a ``Workload``.
        load: A CSV file of users or Mbps, in place of the arrival process.
        fit: A user plane's log, which sets the CPU cost and, without ``load``, the load.
        options: ``seconds``, ``slices`` and ``budget``, as in ``Setup``.

    Version history:
        v0: The first version.
    """

    def __init__(
        self,
        workload: str | Workload = "drift",
        spec: CpuSpec | None = None,
        load: str | Path | None = None,
        fit: str | Path | None = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        limits = spec.model_dump(exclude_unset=True) if spec else {}
        load_file, log = (None if path is None else Path(path) for path in (load, fit))
        self.setup = setup = describe_setup(workload, load_file, log, limits, **options)
        planes = VideoPlanes(
            workload=setup.workload, limits=setup.spec, slices=setup.slices, budget=setup.budget
        )
        super().__init__(Scenario(seconds=setup.seconds, user_plane=planes))
