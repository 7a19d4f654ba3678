"""``run``: a scenario on its own plants, whether those are simulated or real."""

from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.schema import Scenario, as_scenario
from sliceloop.loop.folder import Run
from sliceloop.system.plugins import Spec


def run(
    scenario: Scenario | Path | str,
    policy: Spec = None,
    *,
    out: Path | str | None = None,
    force: bool = False,
    control: bool = False,
    **changes: Any,
) -> Run:
    """Run a scenario, and record it.

    >>> scenario = Scenario(seconds=5, cells=[{"users": (1, 1, 1)}])
    >>> run(scenario, "expert", seed=3).periods["split"][0].to_list()
    [3, 5, 9]

    Args:
        policy: A name with any settings, an object with ``decide(observation, now)``, or such a
            function. By default, the scenario's own.
        out: The run folder. Without one, the record lasts as long as the ``Run``.
        force: Replace an earlier run in ``out``.
        control: On a testbed, send the commands, and do not only record them.
        changes: Other values for the scenario or its controllers, such as ``seed`` or ``cpu``.

    Raises:
        RunFailedError: On a testbed, if no report came or a controller failed in every period.
    """
    scenario = as_scenario(scenario).changed(
        **changes, **{} if policy is None else {"policy": policy}
    )
    if not scenario.simulated:
        from sliceloop.experiment.scenario.live import record_on_testbed

        return record_on_testbed(scenario, out, control, force)
    if control:
        raise UserError("control is for a testbed, and this scenario is simulated; see Scenario.on")
    from sliceloop.experiment.scenario.simulated import record_simulated

    return record_simulated(scenario, out, force)
