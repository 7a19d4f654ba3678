import gc
import json
import os
import signal
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from sliceloop.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, which commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Imports and compiling make many objects and little garbage.
gc.set_threshold(50_000)

DATA = os.environ.get("SLICELOOP_DATA")


@pytest.fixture(scope="session")
def data():
    """The folder of real traces, logs, captures and protocol messages."""
    if not DATA:
        pytest.skip("needs real data: set SLICELOOP_DATA")
    return Path(DATA)


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """Each test keeps live systems' originals in a folder of its own."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("SLICELOOP_STATE", str(folder))
    return folder


@pytest.fixture
def released(tmp_path):
    """Run folders and ``models`` that version 0.1.0 made from built-in traffic.

    Their pages are cut down to the head, and their working folder is renamed to /lab.
    """
    with tarfile.open(Path(__file__).parent / "fixtures/version-0.1.0.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture(autouse=True)
def _logging_as_a_command_does(caplog):
    caplog.set_level("INFO", "sliceloop")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


def pytest_collection_modifyitems(items):
    # The manual's pages are the longest tests. Begun last, they leave the other workers idle.
    items.sort(key=lambda item: item.path.name != "test_manual.py")


def pytest_collection_finish():
    gc.freeze()


def _forbid_skip(report):
    # CI provides everything, so a skip there would hide a test that no longer runs.
    if report.skipped and DATA and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
