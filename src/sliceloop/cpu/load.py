"""Turns a controller's name into a controller."""

from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError, unknown
from sliceloop.core.userplane import CpuCommand, CpuController, CpuObservation, CpuSpec
from sliceloop.cpu import ppo
from sliceloop.cpu.variants import Variant, gain_variant, ppo_variants, rule_variants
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
NAMES = ("default", "static", "threshold", "proportional", "load", "vpa", "autothrottle", *_SHIPPED)
#: These need a simulated workload: one to profile, and one to foresee.
SIMULATED_NAMES = ("microopt", "oracle")
_SAMPLED = "sampled:"
_MODELS = Path(__file__).parent / "models"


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
    if rules := rule_variants(name, spec):
        return rules
    if name in _SHIPPED:
        return ppo_variants(load_ppo(name), spec, sampled=name != "ppo-mean")
    if name in SIMULATED_NAMES:
        raise UserError(f"{name} runs only in `cpu compare`; for MicroOpt, name a fitted model")
    if name.startswith(_SAMPLED):
        return ppo_variants(load_ppo(name.removeprefix(_SAMPLED)), spec, sampled=True)
    if name.endswith(".npz") or Path(name).is_file():
        return _from_file(Path(name), spec)
    raise unknown("CPU controller", name, (*NAMES, *SIMULATED_NAMES))


def load_ppo(name: str) -> ppo.PpoPolicy:
    """A shipped policy, or one from a file."""
    if name in (*NAMES, *SIMULATED_NAMES) and name not in _SHIPPED:
        raise UserError(f"{name} is no PPO policy; name ppo, ppo-converged or a trained file")
    path = _MODELS / f"ppo-{_SHIPPED[name]}.npz" if name in _SHIPPED else Path(name)
    return ppo.PpoPolicy.from_stored(StoredModel.load(path, "cpu"))


def model_files(names: Iterable[Spec]) -> list[Path]:
    """The files among controllers' names."""
    bare = (name.removeprefix(_SAMPLED) if isinstance(name, str) else name for name in names)
    return [file for name in bare if name not in NAMES for file in files_of(name)]


def _from_file(path: Path, spec: CpuSpec) -> Sequence[Variant]:
    stored = StoredModel.load(path, "cpu")
    if stored.kind == ppo.KIND:
        return ppo_variants(ppo.PpoPolicy.from_stored(stored), spec, sampled=False)
    from sliceloop.cpu.microopt import MicroOpt
    from sliceloop.cpu.microopt_file import FittedMicroOpt

    plan = FittedMicroOpt.from_stored(stored).plan
    return [gain_variant(lambda gain, _: MicroOpt(plan, gain))]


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
