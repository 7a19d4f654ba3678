"""Runs a user's controller in a process of its own, where nothing that it does can stall a loop."""

import faulthandler
import math
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import IO, Any, NamedTuple

import cloudpickle

from sliceloop.core.errors import UserError
from sliceloop.system.plugins import Spec, describe, files_of
from sliceloop.system.signals import Stop

#: A call that lasts this long has hung, so its process ends and a fresh one takes over.
_HANG_S, _HANG_AT_START_S = 10.0, 120.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30.0
_POLL_S, _EXIT_S = 0.05, 1.0


class ControllerPart(NamedTuple):
    """A policy, a classifier or a CPU controller.

    Attributes:
        load: Makes a fresh one from ``spec``.
        ask: Calls one with an observation and the time, and gives its answer as checked plain data.
    """

    spec: Spec
    load: Callable[[Spec], Any]
    ask: Callable[[Any, Any, float], Any]


class WorkerError(Exception):
    """The user's code raised, answered nonsense, or took its process down."""


class Worker:
    """One part's process. A thread does all the talking to it, so that only ``ask`` ever waits."""

    def __init__(self, part: ControllerPart) -> None:
        self.name, self._part = describe(part.spec), _pickled(part)
        self._process: subprocess.Popen[bytes] | None = None
        self._traces = tempfile.TemporaryFile()  # noqa: SIM115
        self._closed, self._spawning = threading.Event(), threading.Lock()
        self._fresh, self._hang_s, self._pause_s = False, _HANG_S, 0.0
        self._thread = ThreadPoolExecutor(1)
        self._first_jobs = self._thread.submit(self._start), self._thread.submit(self._call)
        self._job: Future[Any] | None = self._first_jobs[-1]

    def check(self, seconds: float, stop: Stop) -> None:
        """Wait for the imports, and then ``seconds`` for the controller. Refuse one that fails."""
        for job, patience_s in zip(self._first_jobs, (math.inf, seconds), strict=True):
            end = time.monotonic() + patience_s
            while not wait([job], _POLL_S).done:
                if stop.asked or time.monotonic() >= end:
                    return
            if error := job.exception():
                raise UserError(str(error)) from None

    def renew(self) -> None:
        """Have the next call go to a fresh controller."""
        self._fresh = True

    def ask(self, observation: object, now: float, seconds: float) -> Any:
        """The answer, or ``TimeoutError`` if it is late or an earlier call still runs."""
        if self._job and not self._job.done():
            raise TimeoutError
        earlier, self._job = self._job, None
        if earlier:
            earlier.result()  # its answer is too old to act on, but its failure is news
        fresh, self._fresh = self._fresh, False
        self._job = job = self._thread.submit(self._call, fresh, (observation, now))
        if wait([job], seconds).done:
            self._job = None
        return job.result(0)

    def close(self) -> None:
        """Let an idle process exit by itself, and kill a busy one."""
        with self._spawning:
            self._closed.set()
        if (process := self._process) and self._job and not self._job.done():
            process.kill()
        self._thread.shutdown()
        self._reap()
        self._traces.close()

    def _start(self) -> None:
        self._closed.wait(self._pause_s)
        with self._spawning:
            if self._closed.is_set():
                raise WorkerError(f"{self.name} was stopped")
            self._traces.seek(0)
            self._traces.truncate()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=[self._traces.fileno()],
                start_new_session=True,  # Ctrl-C is for the loop, which then ends this process
            )
        self._exchange((self._traces.fileno(), self._part))

    def _call(self, fresh: bool = False, arguments: tuple[object, float] | None = None) -> Any:
        if self._process is None:
            self._start()
        answer = self._exchange((fresh, arguments, self._hang_s))
        if arguments:
            self._pause_s = 0.0
        return answer

    def _exchange(self, request: object) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        try:
            _send(self._process.stdin, request)
            failure, answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerError(f"{self.name} {self._cause_of_death()}") from None
        if failure:
            cause = failure.replace(f"failed: {self.name}: ", "failed: ")
            raise WorkerError(f"{self.name} {cause}")
        return answer

    def _cause_of_death(self) -> str:
        status = self._reap()
        self._pause_s = min(max(2 * self._pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        self._traces.seek(0)
        traces = self._traces.read().decode(errors="replace")
        # Each thread's innermost frame comes first, and the main thread comes last.
        frames = re.findall(r'first\):\n  File "(.*)", line (\d+)', traces)
        place = " at {}:{}".format(*frames[-1]) if frames else ""
        if not traces.startswith("Timeout"):
            return f"ended its process with status {status}{place}"
        self._hang_s *= 2  # in case it was only slow
        return f"hung{place}, so its process was ended"

    def _reap(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(OSError), process:
            assert process.stdin
            with suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.close()
                process.wait(_EXIT_S)
            process.kill()
        return process.returncode


def serve() -> None:
    """The worker's side. Its watchdog needs no GIL, so a hung one ends even if its loop is gone."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the user prints must not mix with answers, or with --json
    sys.stdout = sys.stderr
    os.register_at_fork(after_in_child=answers.close)  # or its children would hide its death
    with suppress(EOFError, BrokenPipeError):
        traces, pickled = pickle.load(requests)
        faulthandler.enable(traces)
        controller = _Controller(pickled, traces)
        _send(answers, _attempt(controller.load))
        while True:
            _send(answers, _attempt(partial(controller.call, *pickle.load(requests))))


class _Controller:
    """The user's controller, made again at the next call for as long as making it fails."""

    def __init__(self, pickled: bytes, traces: int) -> None:
        self._pickled, self._traces = pickled, traces
        self._part: ControllerPart | None = None
        self._made: Any = None

    def load(self) -> None:
        self._watch(_HANG_AT_START_S)
        self._part = pickle.loads(self._pickled)
        files_of(self._part.spec)  # imports the user's module

    def call(self, fresh: bool, arguments: tuple[Any, float] | None, hang_s: float) -> Any:
        if self._part is None:
            self.load()
        assert self._part
        if fresh or self._made is None:
            self._made = None
            self._watch(max(hang_s, _HANG_AT_START_S))
            self._made = self._part.load(self._part.spec)
        self._watch(hang_s)
        return self._part.ask(self._made, *arguments) if arguments else None

    def _watch(self, seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, file=self._traces, exit=True)


def _attempt(work: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return "", work()
    except BaseException as error:
        return explain(error), None
    finally:
        faulthandler.cancel_dump_traceback_later()


def explain(error: BaseException) -> str:
    """What a controller did, to follow its name."""
    if isinstance(error, UserError):
        return f"failed: {error}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"raised {error!r} at {place.filename}:{place.lineno}"


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, protocol=5))  # which keeps arrays read-only
    pipe.flush()


def _pickled(part: ControllerPart) -> bytes:
    """A notebook's code travels by value, and so must a module that no import would find."""
    code = part.spec.func if isinstance(part.spec, partial) else part.spec
    name = getattr(code, "__module__", None) or "builtins"
    found = any(finder.find_spec(name.partition(".")[0], None) for finder in sys.meta_path)
    by_value = name in sys.modules and not found
    by_value &= name not in cloudpickle.list_registry_pickle_by_value()
    if by_value:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        return bytes(cloudpickle.dumps(part))
    except (TypeError, pickle.PicklingError) as error:
        raise UserError(
            f"{describe(part.spec)}: cannot be sent to a process of its own ({error}); give its "
            "class, and open files and connections in __init__"
        ) from error
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
