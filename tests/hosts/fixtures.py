import os
import subprocess
import sys
import time
import uuid

import pytest

from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.sandbox import private_cgroup


@pytest.fixture(scope="session")
def root():
    if os.geteuid():
        pytest.skip("needs root")


@pytest.fixture
def start():
    """Start programs that are killed after the test."""
    started = []

    def run(*command, **options):
        started.append(subprocess.Popen([str(part) for part in command], **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def start_cli(start):
    entry = "from sliceloop.cli.main import main; main()"
    return lambda *arguments, **options: start(sys.executable, "-c", entry, *arguments, **options)


@pytest.fixture
def confine(root, start):
    """Start a program in a new cgroup limited to 150 millicores, and give both."""
    made = []

    def run(*command):
        process = start(*command)
        made.append(private_cgroup(f"sliceloop-test-{uuid.uuid4().hex}", process.pid))
        group = Cgroup(made[-1].__enter__())
        group.write(150)
        return group, process

    yield run
    for context in made:
        context.__exit__(None, None, None)


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)

    return wait
