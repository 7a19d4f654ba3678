"""What there is to tune in each built-in controller, and over what range."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sliceloop.core.userplane import CpuController, CpuSpec
from sliceloop.cpu.baselines import Autothrottle, FollowLoad, FollowUsage, Static, Threshold, Vpa
from sliceloop.cpu.conformal import Conformal
from sliceloop.cpu.ppo import Ppo, PpoPolicy


@dataclass(frozen=True)
class Variant:
    """One form of a controller, with at most one setting.

    Attributes:
        make: Takes the setting and a seed.
        setting: What the setting means, in words.
        usual: Its value when nothing is tuned.
        span: Its values from the thriftiest to the most generous, or None if there is none.
    """

    make: Callable[[float, int], CpuController]
    setting: str = ""
    usual: float = math.nan
    span: tuple[float, float] | None = None


def rule_variants(name: str, spec: CpuSpec) -> list[Variant]:
    """The forms of a controller that needs no model, or none if ``name`` is not one."""
    match name:
        case "default":
            return [Variant(lambda _, seed: Conformal(spec))]
        case "static":
            span = spec.low, spec.high
            return [Variant(lambda limit, _: Static(limit), "millicores", spec.high, span)]
        case "threshold":
            return _headrooms(Threshold, spec, "step", (0.1, 0.03), 1.25)
        case "proportional":
            return _headrooms(FollowUsage, spec, "gain", (0.3, 0.6), 1.25)
        case "vpa":
            return _headrooms(Vpa, spec, "memory", (60, 600), 1.15)
        case "autothrottle":
            return [Variant(lambda t, _: Autothrottle(spec, t), "throttle target", 0.1, (0.33, 0))]
        case "load":
            return _scalings(lambda _, gain, offset: FollowLoad(spec, gain, offset), spec)
    return []


def ppo_variants(policy: PpoPolicy, spec: CpuSpec, sampled: bool) -> list[Variant]:
    def make(seed: int, gain: float, offset: float) -> CpuController:
        return Ppo(spec, policy, seed if sampled else None, gain, offset)

    return _scalings(make, spec)


def gain_variant(make: Callable[[float, int], CpuController]) -> Variant:
    return Variant(make, "gain", 1.0, (0.05, 8))


def _headrooms(
    kind: Callable[[CpuSpec, float, Any], CpuController],
    spec: CpuSpec,
    option: str,
    values: Sequence[float],
    usual: float,
) -> list[Variant]:
    def variant(value: float) -> Variant:
        setting = f"headroom ({option} {value:g})"
        return Variant(lambda headroom, _: kind(spec, headroom, value), setting, usual, (0.9, 5))

    return [variant(value) for value in values]


def _scalings(make: Callable[[int, float, float], CpuController], spec: CpuSpec) -> list[Variant]:
    """Headroom can multiply a limit or add to it, and either may be the cheaper."""
    return [
        gain_variant(lambda gain, seed: make(seed, gain, 0)),
        Variant(lambda offset, seed: make(seed, 1, offset), "offset", 0, (-spec.high, spec.high)),
    ]
