"""Runs the system programs that hosts are driven through."""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sliceloop.core.errors import UserError

_PATIENCE_S = 30


def require(program: str, package: str) -> None:
    if shutil.which(program) is None:
        raise UserError(f"{program} is not on the PATH; install {package}")


def run_program(*command: str) -> str:
    """Run a short command, and return what it printed."""
    try:
        # In a session of its own, a Ctrl-C at the terminal does not cut it short.
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_PATIENCE_S, start_new_session=True
        )
    except subprocess.TimeoutExpired as error:
        raise UserError(f"{' '.join(command)}: no answer in {_PATIENCE_S} s") from error
    if done.returncode:
        raise UserError(f"{' '.join(command)}: {done.stderr.strip()}")
    return done.stdout


@contextmanager
def daemon(command: Sequence[str], log: Path, ready: Callable[[], bool]) -> Iterator[int]:
    """Yield the id of a program that is ``ready``. It ends with the block, or if we are killed."""
    require("setpriv", "util-linux")
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _PATIENCE_S
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                said = log.read_text(errors="replace").strip().splitlines() or ["no output"]
                raise UserError(f"{command[0]} did not start: {said[-1]}")
            time.sleep(0.02)
        yield process.pid
    finally:
        process.kill()
        process.wait()
