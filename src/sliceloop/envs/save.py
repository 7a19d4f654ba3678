"""Turns a trained agent and its environment into a policy, and saves that."""

import copy
import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import vector, wrappers

from sliceloop.core.errors import UserError
from sliceloop.envs.slicing import SlicingEnv
from sliceloop.files.models import StoredModel
from sliceloop.files.output import check_output, replacing
from sliceloop.prb.agent import KIND, OWN, VERSION, Agent, Network, digest_of, load_agent
from sliceloop.prb.views import Vector
from sliceloop.system.extras import needs_extra
from sliceloop.system.plugins import code_beside
from sliceloop.system.source import source_of

_REHEARSED_PERIODS = 12
_HEADING = '"""The functions of an agent that sliceloop saved. It refuses a changed file."""\n\n'
_CHANGING = (
    *(
        gymnasium.ObservationWrapper,
        vector.VectorObservationWrapper,
        wrappers.FrameStackObservation,
    ),
    *(gymnasium.ActionWrapper, vector.VectorActionWrapper),
)


def as_policy(predict: Callable[[Vector], Any], env: Any) -> Agent:
    """A function from a view to an action, as a policy that ``compare`` and ``run`` take.

    It is for an agent that ``save_agent`` cannot export.
    """
    return Agent(base_of(env).task, predict)


def save_agent(model: Any, env: Any, path: Path | str, force: bool = False) -> Path:
    """Save a trained agent as a policy that every command loads, with no PyTorch and no pickle.

    The file holds the network as ONNX, and the slices, KPIs and period that it was trained on. Your
    own view or action function is written beside it, as ``PATH.py``, and is run when it is loaded.

    Args:
        model: One of Stable-Baselines3, an ONNX file, or a PyTorch module. Either of the last two
            takes a batch of views, and gives their actions or a score for each discrete action.
        env: The environment that it was trained on, or a vector of them.
        force: Replace an earlier file.
    """
    if not isinstance(path, Path | str) or isinstance(env, Path | str):
        raise UserError("give the model, its environment and then the file, in that order")
    path, base = Path(path), base_of(env)
    for file in (path, code_beside(path)):
        check_output(file, (), force)
    task, shape = base.task, base.action_space.shape
    if shape is None:
        raise UserError("an agent's action must be one array; use a Box or a discrete space")
    if isinstance(model, Path | str):
        if not Path(model).is_file():
            raise UserError(f"{model}: no such file; give the model, or its ONNX file")
        graph = Path(model).read_bytes()
    else:
        graph = _exported(model, base, [env, getattr(model, "env", None)])
    own = {key: getattr(task, key) for key in ("observe", "action")}
    own = {key: function for key, function in own.items() if callable(function)}
    code = _HEADING + source_of({f"saved_{key}": function for key, function in own.items()})
    meta = {
        "version": VERSION,
        "task": task.changed(**dict.fromkeys(own, OWN)).model_dump(),
        "shape": shape,
        "code_sha256": digest_of(code) if own else None,
    }
    stored = StoredModel(KIND, meta, {"onnx": np.frombuffer(graph, np.uint8)})
    with tempfile.TemporaryDirectory() as folder:
        code_beside(draft := Path(folder, path.name)).write_text(code, encoding="utf-8")
        _rehearse(Agent(task, Network(graph, shape)), load_agent(stored, draft), base)
    if own:
        with replacing(code_beside(path)) as file:
            file.write_text(code, encoding="utf-8")
    stored.save(path)
    return path


def _layers(env: Any) -> Iterator[Any]:
    """An environment and all that it wraps. The first of a vector stands for the rest."""
    while env is not None:
        yield env
        inner = getattr(env, "__dict__", {})
        env = inner.get("env") or inner.get("venv") or next(iter(inner.get("envs", ())), None)


def base_of(env: Any) -> SlicingEnv:
    """The environment under its wrappers, none of which may change a view or an action."""
    layers = list(_layers(env))
    for layer in layers:
        if isinstance(layer, _CHANGING) and not isinstance(layer, wrappers.ClipAction):
            raise UserError(
                f"the wrapper {type(layer).__name__} would be missing on a base station; do its "
                "work in your view or action function"
            )
    if not layers or not isinstance(layers[-1], SlicingEnv):
        raise UserError("give the agent's environment, as gymnasium.make returns it")
    return layers[-1]


def _exported(model: Any, base: SlicingEnv, envs: list[Any]) -> bytes:
    with needs_extra("train"):
        import onnx  # noqa: F401 (PyTorch needs it in order to export)
        import torch

    layers = [layer for env in envs for layer in _layers(env)]
    if layers and isinstance(layers[-1], SlicingEnv):
        base_of(envs[-1] or envs[0])
    scaling = next((one for one in layers if vars(one).get("norm_obs")), None)
    network = getattr(model, "policy", model)
    if not isinstance(network, torch.nn.Module):
        raise UserError(
            f"a {type(model).__name__} cannot be exported; give an ONNX file, or use as_policy"
        )

    class Actor(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network: Any = network

        def forward(self, views: Any) -> Any:
            if scaling:  # Stable-Baselines3's VecNormalize
                spread = np.sqrt(scaling.obs_rms.var + scaling.epsilon)
                views = (views - tensor(scaling.obs_rms.mean)) / tensor(spread)
                views = views.clamp(-scaling.clip_obs, scaling.clip_obs)
            if not hasattr(network, "_predict"):
                return self.network(views)
            actions = self.network._predict(views, deterministic=True)
            if not isinstance(space := base.action_space, gymnasium.spaces.Box):
                return actions
            low, high = tensor(space.low), tensor(space.high)
            if self.network.squash_output:
                return low + (actions + 1) / 2 * (high - low)
            return torch.minimum(torch.maximum(actions, low), high)

    def tensor(values: Any) -> Any:
        return torch.tensor(values, dtype=torch.float32, device=device)

    device = next(network.parameters(), torch.zeros(0)).device
    file, training = io.BytesIO(), network.training
    views = tensor(np.zeros((1, *base.observation_space.shape)))  # type: ignore[misc]
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(Actor().eval(), (views,), file, dynamo=False)  # type: ignore[arg-type]
    except (RuntimeError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"the network does not export with this environment's views ({cause}); give the "
            "environment that it was trained on, or use as_policy"
        ) from error
    finally:
        network.train(training)
    return file.getvalue()


def _rehearse(original: Agent, saved: Agent, base: SlicingEnv) -> None:
    """Refuse to save what does not decide as the agent does."""
    env = copy.copy(base)
    view, _ = env.reset(seed=0)
    for _ in range(min(_REHEARSED_PERIODS, env.episode.left)):
        seen: Any = env.episode.seen
        try:
            action = original.predict(view)
        except Exception as error:  # ONNX Runtime's errors have no common class
            raise UserError(
                f"the network does not take a batch of this environment's views to its actions "
                f"({error}); give the environment that it was trained on"
            ) from None
        if repr(original.decide(seen, seen.time)) != repr(saved.decide(seen, seen.time)):
            raise UserError(
                "the saved functions answer otherwise than yours, which keep state outside or draw "
                "random numbers; keep state in a class, and noise in a wrapper"
            )
        view, *_ = env.step(action)
