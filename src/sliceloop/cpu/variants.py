"""The settings of each built-in controller, and the ranges over which they are tuned."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from sliceloop.core.errors import UserError, unknown
from sliceloop.core.userplane import CpuSpec


class Variant(NamedTuple):
    """One way to tune a controller.

    Attributes:
        key: The setting that is searched.
        span: Its values from the thriftiest to the most generous.
        fixed: Other settings, which stay as they are.
    """

    key: str
    span: tuple[float, float]
    fixed: Mapping[str, float] = {}


def variants(family: str, spec: CpuSpec) -> Sequence[Variant]:
    """The ways to tune a kind of controller. A lone ``setting`` is the first one's key."""

    def headrooms(key: str, *values: float) -> list[Variant]:
        return [Variant("headroom", (0.9, 5), {key: value}) for value in values]

    # Headroom can multiply a limit or add to it, and either may be the cheaper.
    scalings = [Variant("gain", (0.05, 8)), Variant("offset", (-spec.high, spec.high))]
    return {
        "default": [],
        "static": [Variant("millicores", (spec.low, spec.high))],
        "threshold": headrooms("step", 0.1, 0.03),
        "proportional": headrooms("gain", 0.3, 0.6),
        "vpa": headrooms("memory", 60, 600),
        "autothrottle": [Variant("target", (0.33, 0))],
        "load": scalings,
        "ppo": scalings,
        "microopt": scalings[:1],
        "oracle": [Variant("skip", (1, 0))],
    }[family]


def checked_settings(
    name: str, ways: Sequence[Variant], settings: Mapping[str, Any], setting: float | None = None
) -> dict[str, Any]:
    """The keyword arguments that a built-in controller's settings stand for."""
    given = dict(settings) | ({} if setting is None else {"setting": setting})
    if given and not ways:
        raise UserError(f"{name} has no setting; leave it out")
    if "setting" in given:
        given[ways[0].key] = given.pop("setting")
    keys = dict.fromkeys(key for way in ways for key in (way.key, *way.fixed))
    for key, value in given.items():
        if key not in keys:
            raise unknown(f"setting of {name}:", key, keys)
        if not isinstance(value, Real) or not math.isfinite(value):
            raise UserError(f"{name}: {key} is {value!r}; give a number")
    return given
