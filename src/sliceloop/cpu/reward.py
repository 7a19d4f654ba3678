"""RL-Loop's load estimate d, action a and reward (section III)."""

import math

from sliceloop.core.userplane import CpuObservation, CpuSpec


def load_estimate(spec: CpuSpec, obs: CpuObservation) -> float:
    """The load d, scaled so that 1 is the load that nominally needs ``spec.high``."""
    unmetered = math.isnan(obs.offered) and math.isnan(obs.served)
    return min((obs.usage if unmetered else spec.cost * obs.traffic) / spec.high, 1.0)


def paper_limit(spec: CpuSpec, action: float) -> float:
    """The millicores that the action a stands for, and is rewarded on."""
    millicores = min(max(action, 0.0), 1.0) * spec.high
    return spec.snap(millicores) if spec.step else millicores


def reward(spec: CpuSpec, millicores: float, obs: CpuObservation) -> float:
    """Equation 1 for one slice: ``1 - |a - d|``, where a is the share of ``spec.high``."""
    return 1 - abs(millicores / spec.high - load_estimate(spec, obs))
