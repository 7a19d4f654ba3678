"""Commands on other systems, and in an installation that cannot be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import sliceloop

# Libraries have their own code for Windows, so they load before Linux's names are taken away.
WITHOUT_LINUX = """
import os, select, signal, socket, sys, time
import filelock, loky, numba, polars, rich.console, scipy.stats, typer
for name in ("fcntl", "resource", "pwd", "grp", "termios", "tty", "pty"):
    sys.modules[name] = None
for module, names in {
    signal: "SIGHUP SIGKILL SIGSTOP SIGCONT SIGALRM SIGUSR1 SIGCHLD SIGPIPE pause setitimer",
    os: "geteuid getuid killpg setsid nice fork sysconf sched_setscheduler",
    socket: "AF_UNIX AF_PACKET IPPROTO_SCTP MSG_DONTWAIT SO_REUSEPORT",
    select: "poll epoll POLLIN",
    time: "clock_gettime CLOCK_MONOTONIC",
}.items():
    for name in names.split():
        vars(module).pop(name, None)

from sliceloop.cli.main import COMMANDS, _build, main

def run(*line):
    try:
        main(line)
    except SystemExit as stop:
        assert stop.code == 0, line

def every_help(command, *line):
    run(*line, "--help")
    for name, below in getattr(command, "commands", {}).items():
        every_help(below, *line, name)

for name in COMMANDS:
    every_help(typer.main.get_command(_build(name)).commands[name], name)
for line in sys.argv[1:]:
    run(*line.split())
"""


def test_commands_that_need_nothing_of_linux_run_without_it(tmp_path):
    (tmp_path / "cell.toml").write_text("seconds = 2\n[[cells]]\nusers = [1, 1, 1]\n")
    lines = [
        "simulate --users 1,1,1 --seconds 2 -o run",
        "report run",
        "export run -o shared",
        "run cell.toml -o scenario",
        "prb compare --policy expert --users 1,1,1 --trials 2 --seconds 2 --workers 1",
        "cpu compare --controller default --trials 2 --seconds 30 --workers 1",
        "doctor",
    ]
    line = [sys.executable, "-c", WITHOUT_LINUX, *lines]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "sliceloop cpu testbed" in done.stdout


def test_an_installation_with_nowhere_to_cache_runs(tmp_path):
    copy = tmp_path / "sliceloop"
    shutil.copytree(
        Path(sliceloop.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    # Root may write anywhere, but no one can make a folder where a file is.
    for blocked in (
        tmp_path / "home",
        *(init.with_name("__pycache__") for init in copy.rglob("__init__.py")),
    ):
        blocked.touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    code = """
import numpy, sliceloop.cli.run, sliceloop.twin.cell
from sliceloop.kpi.scores import score_rows
print(sliceloop.__file__, len(score_rows(numpy.ones((2, 31)), numpy.arange(2), 0.25)))
"""
    place = {"cwd": tmp_path, "env": kept | {"HOME": str(tmp_path / "home")}}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **place)
    assert done.stdout == f"{copy / '__init__.py'} 2\n", done.stderr
    assert done.stderr.count("NUMBA_CACHE_DIR") == 1


def test_a_policy_imports_the_files_beside_it_when_it_decides(tmp_path):
    (tmp_path / "sizes.py").write_text("SPLIT = (5, 6, 6)")
    policy = "def decide(observation, now):\n    import sizes\n    return sizes.SPLIT"
    (tmp_path / "mine.py").write_text(policy)
    line = "-P -m sliceloop simulate --users 1,1,1 --seconds 1 --policy mine:decide -o run"
    subprocess.run([sys.executable, *line.split()], cwd=tmp_path, check=True)
    assert '"split":[5,6,6]' in (tmp_path / "run/periods.jsonl").read_text()
