"""Turns a controller's name into a controller, and knows the settings that each takes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from sliceloop.core.errors import UserError, unknown
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation, CpuSpec
from sliceloop.cpu import ppo
from sliceloop.cpu.baselines import Autothrottle, FollowLoad, FollowUsage, Static, Threshold, Vpa
from sliceloop.cpu.two_speed import TwoSpeed, WithFastPath, WithHeadroom
from sliceloop.files.models import StoredModel
from sliceloop.system.plugins import (
    Settings,
    Spec,
    describe,
    files_of,
    is_plugin,
    resolve,
    split_settings,
)

_SHIPPED = {"ppo": "paper", "ppo-mean": "paper", "ppo-converged": "converged"}
_RULES: dict[str, Callable[..., CpuController]] = {
    "default": TwoSpeed,
    "static": lambda spec, millicores=None: Static(spec.high if millicores is None else millicores),
    "threshold": Threshold,
    "proportional": FollowUsage,
    "load": FollowLoad,
    "vpa": Vpa,
    "autothrottle": Autothrottle,
}
NAMES = (*_RULES, *_SHIPPED)
#: These need a simulated workload: one to profile, and one to foresee.
SIMULATED_NAMES = ("microopt", "oracle")
_SAMPLED = "sampled:"
_MODELS = Path(__file__).parent / "models"


class Variant(NamedTuple):
    """One way to tune a controller.

    Attributes:
        key: The setting that is searched.
        span: Its values from the one that gives least CPU to the one that gives most.
        fixed: Other settings, which stay as they are.
    """

    key: str
    span: tuple[float, float]
    fixed: Mapping[str, float] = {}


def load_cpu_controller(
    name: Spec, spec: CpuSpec, seed: int = 0, setting: float | None = None
) -> CpuController:
    """Make a fresh controller for one slice.

    Args:
        name: One of ``NAMES``, a model file, ``module:Class``, an object or a function. A PPO
            file takes its mean action, and ``sampled:FILE`` samples as the paper does.
            Settings follow a name, as in ``load,offset=70``. Any name takes ``fast=0`` or
            ``fast=1``, for the fast path, which otherwise only the default has.
        setting: A baseline's first setting, such as ``static``'s millicores.
    """

    def built_in(name: str, settings: Settings) -> CpuController:
        family, make = _find(name, spec, seed)
        own = {key: value for key, value in settings.items() if key != "fast"}
        own = checked_settings(name, variants(family, spec), own, setting)
        if (fast := settings.get("fast", family == "default")) not in (0, 1):
            raise UserError(f"{name}: fast is {fast!r}; give 0 or 1")
        if family == "default":
            return make(fast=bool(fast))
        return WithFastPath(make(**own)) if fast else make(**own)

    if is_plugin(name) and setting is not None:
        raise UserError(f"{describe(name)} has no setting; leave it out")
    controller: CpuController = resolve(name, "decide", built_in)
    if is_plugin(name):
        controller = _Checked(describe(name), controller)
    if spec.wait_ms and not isinstance(controller, Static):
        return WithHeadroom(controller, spec)
    return controller


def tunable(name: Spec, spec: CpuSpec) -> Sequence[Variant]:
    """The ways to tune a controller: none for a user's own, or for a name with settings."""
    if is_plugin(name) or split_settings(name)[1]:
        return []
    return variants(name if name in SIMULATED_NAMES else _find(name, spec, 0)[0], spec)


def load_ppo(name: str) -> ppo.PpoPolicy:
    """A shipped policy, or one from a file."""
    if name in (*NAMES, *SIMULATED_NAMES) and name not in _SHIPPED:
        raise UserError(f"{name} is no PPO policy; name ppo, ppo-converged or a trained file")
    path = _MODELS / f"ppo-{_SHIPPED[name]}.npz" if name in _SHIPPED else Path(name)
    return ppo.PpoPolicy.from_stored(StoredModel.load(path, "cpu"))


def model_files(names: Iterable[Spec]) -> list[Path]:
    """The files among controllers' names."""
    bare = (split_settings(name)[0] if isinstance(name, str) else name for name in names)
    custom = (name for name in bare if name not in (*NAMES, *SIMULATED_NAMES))
    plain = (name.removeprefix(_SAMPLED) if isinstance(name, str) else name for name in custom)
    return [file for name in plain for file in files_of(name)]


def _find(name: str, spec: CpuSpec, seed: int) -> tuple[str, Callable[..., CpuController]]:
    """A built-in controller's family, and what makes it from its settings."""
    if name in _RULES:
        return name, partial(_RULES[name], spec)
    if name in SIMULATED_NAMES:
        raise UserError(f"{name} needs simulated video; for MicroOpt, name a fitted model")
    if name in _SHIPPED or name.startswith(_SAMPLED):
        policy = load_ppo(name.removeprefix(_SAMPLED))
        return "ppo", partial(ppo.Ppo, spec, policy, None if name == "ppo-mean" else seed)
    if not (name.endswith(".npz") or Path(name).is_file()):
        raise unknown("CPU controller", name, (*NAMES, *SIMULATED_NAMES))
    stored = StoredModel.load(Path(name), "cpu")
    if stored.kind == ppo.KIND:
        return "ppo", partial(ppo.Ppo, spec, ppo.PpoPolicy.from_stored(stored), None)
    from sliceloop.cpu.microopt import FittedMicroOpt, MicroOpt

    return "microopt", partial(MicroOpt, FittedMicroOpt.from_stored(stored).plan)


class _Checked:
    """A user's controller, which may return a ``CpuCommand`` or plain millicores."""

    def __init__(self, name: str, controller: Any) -> None:
        self._name, self._controller = name, controller

    def decide(self, obs: CpuObservation, now: float) -> CpuCommand:
        answer = self._controller.decide(obs, now)
        millicores = answer.millicores if isinstance(answer, CpuCommand) else answer
        if not isinstance(millicores, Real):
            raise UserError(f"{self._name}: decide returned {answer!r}; return millicores")
        return CpuCommand(float(millicores), isinstance(answer, CpuCommand) and bool(answer.fast))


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
    name: str, tunings: Sequence[Variant], settings: Mapping[str, Any], setting: float | None = None
) -> dict[str, Any]:
    """The keyword arguments that a built-in controller's settings stand for."""
    given = dict(settings) | ({} if setting is None else {"setting": setting})
    if given and not tunings:
        raise UserError(f"{name} has no setting; leave it out")
    if "setting" in given:
        given[tunings[0].key] = given.pop("setting")
    keys = dict.fromkeys(key for tuning in tunings for key in (tuning.key, *tuning.fixed))
    for key, value in given.items():
        if key not in keys:
            raise unknown(f"setting of {name}:", key, keys)
        if not isinstance(value, Real) or not math.isfinite(value):
            raise UserError(f"{name}: {key} is {value!r}; give a number")
    return given
