"""``cpu run`` and ``restore`` on a real cgroup, with a controller that goes wrong."""

import json
from pathlib import Path

import pytest

from sliceloop.system.originals import Claim, originals


@pytest.fixture
def hung(confine, start_cli, wait_for, tmp_path):
    """A run whose controller cut the limit and then hung in C, so that the guard raised it."""
    group, _ = confine("sleep", 600)
    flag, users = tmp_path / "flag", Path(__file__).parents[1] / "loop/live/users.py"
    controller = f"{users}:Scripted,flag={flag},fault=holds_the_gil,answer=50"
    options = ["--controller", controller, "--low", 20, "--high", 1000, "--period", 0.5]
    run = start_cli(
        "cpu", "run", "--cgroup", group.folder, *options, "--control", "-o", tmp_path / "run"
    )
    wait_for(lambda: group.read()[0] == 50)
    flag.touch()
    wait_for(lambda: group.read()[0] == 1000)
    return group, run


def test_sigterm_restores_the_limit_while_the_controller_hangs(hung, tmp_path):
    group, run = hung
    run.terminate()
    assert (run.wait(8), group.read()[0]) == (0, 150)
    assert json.loads((tmp_path / "run/summary.json").read_text())["counts"]["controller overruns"]


def test_after_a_hard_kill_one_command_restores_and_the_worker_ends(hung, cli, wait_for, tmp_path):
    group, run = hung
    run.kill()
    run.wait()
    assert list(cli("restore", "--json").json["targets"].values()) == ["restored"]
    assert group.read()[0] == 150
    status = Path("/proc", (tmp_path / "pid").read_text(), "stat")
    wait_for(lambda: not status.exists() or ") Z" in status.read_text())


def test_restore_hands_each_kind_to_its_owner_and_keeps_what_fails(cli, monkeypatch):
    def deaf(claim):
        raise OSError("no answer")

    monkeypatch.setattr("sliceloop.ran.scope.plant.restore", lambda claim: "restored")
    monkeypatch.setattr("sliceloop.ran.e2.endpoint.restore", lambda claim: "gone")
    monkeypatch.setattr("sliceloop.ran.ocudu.plant.restore", deaf)
    for kind in ("scope", "ocudu", "e2"):
        with Claim(kind, kind, kind) as claim:
            claim.keep({}, {})
    assert cli("cpu", "restore", "--json").json == {"targets": {}}
    outcome = cli("restore", "--json")
    targets = json.loads(outcome.out)["targets"]
    assert targets == {"scope": "restored", "e2": "gone", "ocudu": "failed: no answer"}
    assert (outcome.code, [saved.kind for saved in originals()]) == (1, ["ocudu"])
    assert "did you mean 'ocudu'" in cli("restore", "--forget", "ocud").err
    assert (cli("restore", "--forget", "ocudu").code, originals()) == (0, [])
