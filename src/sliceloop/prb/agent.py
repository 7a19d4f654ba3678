"""A trained agent as a policy: its view, its network and the meaning of its actions."""

import hashlib
from collections.abc import Callable, Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.arrays import Array
from sliceloop.core.cell import Cell
from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.files.models import StoredModel
from sliceloop.prb.actions import ACTIONS
from sliceloop.prb.base import Answer
from sliceloop.prb.sight import Sight, inputs_in
from sliceloop.prb.views import VIEWS, Vector, as_vector, fresh, is_finite
from sliceloop.system.extras import needs_extra
from sliceloop.system.plugins import code_beside, imported

KIND = "prb/agent"
VERSION = 1
#: In a saved task, this stands for the function of that name in the file of code.
OWN = "own"
_PATIENCE = 4  # periods, since a stack's first reports may lack a KPI


class Task(Config):
    """What an agent was trained on.

    Attributes:
        sight: What it was shown. Whatever more a plant reports stays hidden from it.
        reads: The inputs without which it cannot decide.
        observe: A name in ``VIEWS`` or the user's own, and likewise ``action``.
    """

    slices: tuple[str, ...]
    period_ms: int
    sharing: bool
    sight: Sight
    reads: tuple[str, ...]
    observe: Any
    action: Any

    def check(
        self, name: str, cell: Cell, inputs: Collection[str] | None = None, plant: str = "this cell"
    ) -> None:
        """Refuse a cell, or a plant with only these inputs, that differs from it."""
        for what, ours, found in (
            ("the slices", ", ".join(self.slices), ", ".join(cell.names)),
            ("period_ms", self.period_ms, cell.period_ms),
            ("sharing", self.sharing, cell.sharing),
        ):
            if ours != found:
                raise UserError(
                    f"{name} is for {what} {ours}, and {plant} has {found}; make them equal"
                )
        if inputs is not None and (lacking := [one for one in self.reads if one not in inputs]):
            raise UserError(
                f"{name} reads {', '.join(lacking)}, which {plant} does not report; train with "
                "that stack and a view that does without"
            )


class Agent:
    """A policy that sees what its environment showed, on any plant, or else refuses that plant.

    Args:
        predict: From one view to one action.
    """

    def __init__(self, task: Task, predict: Callable[[Vector], Any], name: str = "agent") -> None:
        self.task, self.predict, self.name = task, predict, name
        self._observe = fresh("view", task.observe, VIEWS)
        self._act = fresh("action", task.action, ACTIONS)
        self._cell: Cell | None = None
        self._unseen, self._waited = set(task.reads), 0

    def __repr__(self) -> str:
        return self.name

    def decide(self, observation: Observation, now: float) -> Answer:
        if observation.cell is not self._cell:
            self.task.check(self.name, observation.cell)
            self._cell = observation.cell
        seen = self.task.sight(observation)
        if self._unseen and len(seen.ues):
            self._unseen -= inputs_in(seen)
            self._waited += 1
            if self._unseen and self._waited <= _PATIENCE:
                return None
            self.task.check(self.name, seen.cell, set(self.task.reads) - self._unseen)
        if not is_finite(view := as_vector(self._observe(seen))):
            raise UserError(f"{self.name}: its view is NaN or infinite; a KPI may be missing")
        answer: Answer = self._act(seen, self.predict(view))
        return answer


def load_agent(model: StoredModel, path: Path) -> Agent:
    """The file itself holds no code. Any own functions are in the Python file beside it."""
    try:
        if model.meta["version"] > VERSION:
            raise UserError("this agent's format is too new; upgrade sliceloop")
        task, digest = Task(**model.meta["task"]), model.meta["code_sha256"]
        network = Network(model.arrays["onnx"].tobytes(), model.meta["shape"])
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except (KeyError, TypeError) as error:
        raise UserError(f"{path}: not a whole agent; save or copy it again") from error
    if own := [key for key in ("observe", "action") if getattr(task, key) == OWN]:
        code = code_beside(path)
        if not code.is_file() or digest_of(code.read_text(encoding="utf-8")) != digest:
            raise UserError(
                f"{code}: is missing, or not the file that was saved with {path.name}; copy the "
                "two together"
            )
        task = task.changed(**{key: imported(f"{code}:saved_{key}") for key in own})
    is_finite(as_vector(0))  # starts Numba now, and not within a live period
    return Agent(task, network, path.name)


def digest_of(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


class Network:
    """An ONNX graph from a batch of one view to a batch of one action, whose shape is ``shape``."""

    def __init__(self, graph: bytes, shape: Collection[int]) -> None:
        self.graph, self._shape = graph, tuple(shape)
        self._input = _session(graph).get_inputs()[0].name

    def __call__(self, view: Vector) -> Array:
        action: Array = _session(self.graph).run(None, {self._input: view[None]})[0]
        if not self._shape and action.size > 1:  # a score for each of the discrete actions
            return np.asarray(action.argmax())
        return action.reshape(self._shape)


@lru_cache(maxsize=16)
def _session(graph: bytes) -> Any:
    with needs_extra("agent"):
        import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no common class
        raise UserError(f"the network is no ONNX graph that can be run ({error})") from None
