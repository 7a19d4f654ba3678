"""Turns a controller's name into a controller, and says what there is to tune in it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError, unknown
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation, CpuSpec
from sliceloop.cpu import ppo
from sliceloop.cpu.baselines import Autothrottle, FollowLoad, FollowUsage, Static, Threshold, Vpa
from sliceloop.cpu.conformal import Conformal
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

NAMES = (
    *("default", "static", "threshold", "proportional", "load", "vpa", "autothrottle"),
    *("ppo", "ppo-mean", "ppo-converged"),
)
#: These need a simulated workload: one to profile, and one to foresee.
SIMULATED_NAMES = ("microopt", "oracle")
_SAMPLED = "sampled:"
_MODELS = Path(__file__).parent / "models"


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


def load_cpu_controller(
    name: Spec, spec: CpuSpec, seed: int = 0, setting: float | None = None
) -> CpuController:
    """Make a fresh controller for one slice.

    Args:
        name: One of ``NAMES``, a model file, ``module:Class``, an object or a function. A PPO
            file takes its mean action, and ``sampled:FILE`` samples as the paper does.
        setting: A baseline's one setting, such as ``static``'s millicores.
    """

    def built_in(name: str, settings: Settings) -> CpuController:
        first, value = variants(name, spec)[0], settings.pop("setting", setting)
        if settings or not isinstance(value, Real | None):
            raise UserError(f"{name} takes at most one number, as in {name},setting=1.5")
        if value is not None and first.span is None:
            raise UserError(f"{name} has no setting; leave it out")
        return first.make(first.usual if value is None else float(value), seed)

    if not is_plugin(name):
        return resolve(name, "decide", built_in)
    if setting is not None:
        raise UserError(f"{describe(name)} has no setting; leave it out")
    return _Checked(describe(name), resolve(name, "decide", built_in))


def variants(name: Spec, spec: CpuSpec) -> Sequence[Variant]:
    """The forms of a controller that a comparison tries. The first is the usual one."""
    if is_plugin(name) or split_settings(name)[1]:
        return [Variant(lambda _, seed: load_cpu_controller(name, spec, seed))]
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
        case "ppo" | "ppo-mean" | "ppo-converged":
            return _policies(load_ppo(name), spec, sampled=name != "ppo-mean")
    if name in SIMULATED_NAMES:
        raise UserError(f"{name} runs only in `cpu compare`; for MicroOpt, name a fitted model")
    if name.startswith(_SAMPLED):
        return _policies(load_ppo(name.removeprefix(_SAMPLED)), spec, sampled=True)
    if name.endswith(".npz") or Path(name).is_file():
        return _from_file(Path(name), spec)
    raise unknown("CPU controller", name, (*NAMES, *SIMULATED_NAMES))


def load_ppo(name: str) -> ppo.PpoPolicy:
    """A shipped policy, or one from a file."""
    shipped = {"ppo": "paper", "ppo-mean": "paper", "ppo-converged": "converged"}
    if name in (*NAMES, *SIMULATED_NAMES) and name not in shipped:
        raise UserError(f"{name} is no PPO policy; name ppo, ppo-converged or a trained file")
    path = _MODELS / f"ppo-{shipped[name]}.npz" if name in shipped else Path(name)
    return ppo.PpoPolicy.from_stored(StoredModel.load(path, "cpu"))


def model_files(names: Iterable[Spec]) -> list[Path]:
    """The files among controllers' names."""
    bare = (name.removeprefix(_SAMPLED) if isinstance(name, str) else name for name in names)
    return [file for name in bare if name not in NAMES for file in files_of(name)]


def gain_variant(make: Callable[[float, int], CpuController]) -> Variant:
    return Variant(make, "gain", 1.0, (0.05, 8))


def _from_file(path: Path, spec: CpuSpec) -> Sequence[Variant]:
    stored = StoredModel.load(path, "cpu")
    if stored.kind == ppo.KIND:
        return _policies(ppo.PpoPolicy.from_stored(stored), spec, sampled=False)
    from sliceloop.cpu.microopt import MicroOpt
    from sliceloop.cpu.microopt_file import FittedMicroOpt

    plan = FittedMicroOpt.from_stored(stored).plan
    return [gain_variant(lambda gain, _: MicroOpt(plan, gain))]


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


def _policies(policy: ppo.PpoPolicy, spec: CpuSpec, sampled: bool) -> list[Variant]:
    def make(seed: int, gain: float, offset: float) -> CpuController:
        return ppo.Ppo(spec, policy, seed if sampled else None, gain, offset)

    return _scalings(make, spec)


def _scalings(make: Callable[[int, float, float], CpuController], spec: CpuSpec) -> list[Variant]:
    """Headroom can multiply a limit or add to it, and either may be the cheaper."""
    return [
        gain_variant(lambda gain, seed: make(seed, gain, 0)),
        Variant(lambda offset, seed: make(seed, 1, offset), "offset", 0, (-spec.high, spec.high)),
    ]


class _Checked:
    """A user's controller, which may return a ``CpuCommand`` or plain millicores."""

    def __init__(self, name: str, controller: Any) -> None:
        self._name, self._controller = name, controller

    def decide(self, seen: CpuObservation, now: float) -> CpuCommand:
        answer = self._controller.decide(seen, now)
        millicores = answer.millicores if isinstance(answer, CpuCommand) else answer
        if not isinstance(millicores, Real):
            raise UserError(f"{self._name}: decide returned {answer!r}; return millicores")
        return CpuCommand(float(millicores))
