"""A vector environment that deals its copies out among this machine's cores."""

import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from sliceloop.core.arrays import Array
from sliceloop.core.errors import UserError
from sliceloop.experiment.executor import WORKER_ENVIRONMENT

MAX_ENVS = 4096
_Info = dict[str, Any]
_Wrapper = Callable[[Any], gymnasium.Env[Any, Any]]
_EXIT_S = 2.0


def make_vec(
    id: str,
    num_envs: int,
    wrappers: Sequence[_Wrapper] = (),
    workers: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> VectorEnv[Any, Any, Any]:
    """As ``gymnasium.make_vec``, with the same results, but on every core. Close it when done.

    Args:
        wrappers: Applied to each copy, in order.
        workers: Processes, this one included; by default one for each usable core.
        options: Those of the environment, such as ``scenario``.
    """
    import loky

    if not 1 <= num_envs <= MAX_ENVS or (workers is not None and workers < 1):
        raise UserError(f"give 1 to {MAX_ENVS} environments, and at least one worker")
    make = partial(_make, id, options, wrappers)
    workers = min(workers or loky.cpu_count(), num_envs)
    return ParallelEnvs(make, num_envs, workers, AutoresetMode(autoreset_mode))


def _make(id: str, options: dict[str, Any], wrappers: Sequence[_Wrapper]) -> Any:
    env = gymnasium.make(id, **options)
    for wrapper in wrappers:
        env = wrapper(env)
    return env


class ParallelEnvs(VectorEnv[Any, Any, Any]):
    """Each process steps a batch, since a message takes longer than one copy's step.

    Attributes:
        envs: The copies in this process.
    """

    def __init__(self, make: Callable[[], Any], count: int, workers: int, mode: AutoresetMode):
        from loky.backend import get_context

        edges = np.linspace(0, count, workers + 1).astype(int).tolist()
        self._spans = [slice(*pair) for pair in pairwise(edges)]
        self._pipes: list[Connection] = []
        self._processes: list[Any] = []
        # Making ours first refuses wrong options, and compiles what every worker would.
        self._own = own = _Batch(make, self._spans[0], count, mode)
        self.envs, self.num_envs, self.metadata, self._turn = own.envs, count, own.metadata, 0
        self.single_action_space = own.single_action_space
        self.single_observation_space = own.single_observation_space
        self.action_space = batch_space(own.single_action_space, count)
        self.observation_space = batch_space(own.single_observation_space, count)
        if None in (self.action_space.shape, self.observation_space.shape):
            raise UserError("views and actions must be arrays; for others use gymnasium.make_vec")
        context = get_context("loky")
        for span in self._spans[1:]:
            ours, theirs = context.Pipe()
            batch = cloudpickle.dumps((make, span, count, mode))
            process = context.Process(target=_serve, args=(theirs, batch), env=WORKER_ENVIRONMENT)
            process.daemon = True
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: _Info | None = None
    ) -> tuple[Array, _Info]:
        count, options = self.num_envs, dict(options or {})
        if isinstance(seed, int | np.integer):
            seed = range(seed, seed + count)
        seeds = [None] * count if seed is None else list(seed)
        mask = np.asarray(options.pop("reset_mask", np.ones(count, bool)))
        if len(seeds) != count or mask.shape != (count,) or mask.dtype != bool:
            raise UserError(f"give {count} seeds or one, and a reset_mask of {count} booleans")
        each = [(seeds[span], mask[span], options) for span in self._spans]
        views, infos = zip(*self._ask("reset_some", each), strict=True)
        return np.concatenate(views), _joined(infos)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, _Info]:
        if len(actions := np.asarray(actions)) != self.num_envs:
            raise UserError(f"give an action for each of the {self.num_envs} environments")
        *columns, infos = zip(*self._ask("step", [(actions[s],) for s in self._spans]), strict=True)
        views, rewards, terminated, truncated = map(np.concatenate, columns)
        return views, rewards, terminated, truncated, _joined(infos)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each copy's attribute, or what it returns if it is a method."""
        each = [(name, args, kwargs)] * len(self._spans)
        return tuple(one for part in self._ask("call_each", each) for one in part)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Give every copy one value, or each its own from a list or tuple."""
        values = values if isinstance(values, list | tuple) else [values] * self.num_envs
        self._ask("set_attr", [(name, values[span]) for span in self._spans])

    def close_extras(self, **_: Any) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(_EXIT_S)
            process.terminate()
        self._own.close()

    def _ask(self, method: str, each: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Every batch's answer. Those to a call that was interrupted are passed over."""
        if self.closed:
            raise gymnasium.error.ClosedEnvironmentError("it is closed; make another")
        self._turn += 1
        try:
            for pipe, arguments in zip(self._pipes, each[1:], strict=True):
                pipe.send((self._turn, method, arguments))
            replies = [_attempt(self._own, method, each[0])]
            for pipe in self._pipes:
                while (reply := pipe.recv())[0] != self._turn:
                    pass
                replies.append(reply[1])
        except (EOFError, ConnectionError):
            self.close()
            raise UserError("a worker died; give workers=1 to see the cause") from None
        for error, _ in replies:
            if error:
                raise error
        return [answer for _, answer in replies]


class _Batch(SyncVectorEnv):
    """One process's copies. Its infos have a row for every copy in the whole vector."""

    def __init__(self, make: Callable[[], Any], span: slice, count: int, mode: AutoresetMode):
        super().__init__([make] * (span.stop - span.start), copy=False, autoreset_mode=mode)
        self._span, self._whole = span, VectorEnv[Any, Any, Any]()
        self._whole.num_envs = count

    def reset_some(self, seeds: list[int | None], mask: Array, options: _Info) -> tuple[Any, _Info]:
        if not mask.any():
            return self._observations, {}
        if not mask.all():
            options = options | {"reset_mask": mask}
        views, infos = self.reset(seed=seeds, options=options or None)
        return views, self._stacked(infos)

    def step(self, actions: Any) -> Any:
        *results, infos = super().step(actions)
        return *results, self._stacked(infos)

    def call_each(self, name: str, args: tuple[Any, ...], kwargs: _Info) -> tuple[Any, ...]:
        return self.call(name, *args, **kwargs)

    def _add_info(self, vector_infos: _Info, env_info: _Info, env_num: int) -> _Info:
        vector_infos.setdefault("each", []).append((env_num, env_info))
        return vector_infos

    def _stacked(self, infos: _Info) -> _Info:
        """As Gymnasium stacks them, but by column where all are plain, which is far quicker."""
        each, stacked = infos.get("each", []), dict[str, Any]()
        if len(each) != self.num_envs or any(tuple(one) != ("service", "cost") for _, one in each):
            for index, one in each:
                stacked = self._whole._add_info(stacked, one, self._span.start + index)
            return stacked
        names, count = list(each[0][1]["service"]), self._whole.num_envs
        service = np.array([list(one["service"].values()) for _, one in each])
        table, cost = np.zeros((len(names), count, service.shape[2])), np.zeros(count)
        table[:, self._span] = service.swapaxes(0, 1)
        cost[self._span] = [one["cost"] for _, one in each]
        mask = np.zeros(count, bool)
        mask[self._span] = True
        figures = dict(zip(names, table, strict=True)) | {f"_{name}": mask for name in names}
        return {"service": figures, "_service": mask, "cost": cost, "_cost": mask}


def _joined(infos: Sequence[_Info]) -> _Info:
    joined = dict(infos[0])
    for info in infos[1:]:
        for key, value in info.items():
            if key not in joined:
                joined[key] = value
            elif isinstance(value, dict):
                joined[key] = _joined([joined[key], value])
            elif (mask := info.get(f"_{key}")) is None:
                joined[key] = joined[key] | value
            else:
                joined[key] = np.where(mask, value.T, joined[key].T).T
    return joined


def _attempt(batch: _Batch, method: str, arguments: Sequence[Any]) -> tuple[Exception | None, Any]:
    try:
        return None, getattr(batch, method)(*arguments)
    except Exception as error:
        return error, None


def _serve(pipe: Connection, pickled: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    batch = _Batch(*cloudpickle.loads(pickled))
    with suppress(EOFError, ConnectionError):
        while True:
            turn, method, arguments = pipe.recv()
            error, answer = _attempt(batch, method, arguments)
            if error:
                error.add_note("In a worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
            pipe.send((turn, (error, answer)))
    batch.close()
