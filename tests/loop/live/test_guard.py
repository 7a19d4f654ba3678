"""Whatever a user's code does, either loop reaches its safe state, and then recovers."""

import os
import threading
import time
from pathlib import Path

import pytest
from loop.live import users
from loop.live.plants import PERIOD_S, Host, Radio, events, running
from loop.live.users import STARVED

from sliceloop.core.errors import UserError
from sliceloop.core.slices import Slice
from sliceloop.loop.live.base import LiveConfig

SAFE = (3, 5, 9)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def flag(tmp_path):
    return tmp_path / "flag"


@pytest.fixture
def patient(monkeypatch):
    """For tests in which no answer is meant to be late, however busy the machine."""
    monkeypatch.setattr("sliceloop.loop.live.guard._DEADLINE", 60)


def scripted(flag, fault, answer=STARVED):
    return f"loop.live.users:Scripted,flag={flag},fault={fault},answer={answer}"


def is_running(pid_file):
    return Path("/proc", pid_file.read_text()).exists()


def loop_of(kind, out, flag, fault):
    """A plant, its run, and the commands that it gets from a sound and a failed controller."""
    if kind == "radio":
        return (plant := Radio()), running(out, plant, policy=scripted(flag, fault)), STARVED, SAFE
    planes = [(plant := Host("upf")).plane(scripted(flag, fault, 50))]
    return plant, running(out, planes=planes), 50, 1000


@pytest.mark.parametrize("kind", ["radio", "cpu"])
def test_a_hang_in_c_brings_the_safe_state_at_once_and_holds_up_no_stop(kind, out, flag):
    plant, run, good, safe = loop_of(kind, out, flag, "holds_the_gil")
    with run as live:
        plant.until(good)
        flag.touch()
        assert plant.step() == safe
        assert plant.step() == safe
    assert not plant.is_open
    assert not is_running(flag.with_name("pid"))
    assert live.summary["counts"]["controller overruns"] >= 2
    assert f"no decision within {1000 * PERIOD_S:g} ms" in "".join(events(out, "fallback"))


def test_a_fresh_process_takes_over_from_one_that_hung(out, flag, monkeypatch):
    monkeypatch.setattr("sliceloop.loop.live.worker._HANG_S", 2)
    plant, run, good, safe = loop_of("cpu", out, flag, "holds_the_gil")
    with run:
        plant.until(good)
        flag.touch()
        assert plant.step() == safe
        flag.unlink()
        plant.until(good)
    assert any("hung at" in said and "users.py:" in said for said in events(out, "fallback"))
    assert events(out, "resumed")


def test_a_late_answer_is_discarded_and_the_same_controller_goes_on(out, flag):
    plant, run, good, safe = loop_of("radio", out, flag, "waits")
    with run:
        plant.until(good)
        process = flag.with_name("pid").read_text()
        flag.touch()
        assert [plant.step(), plant.step()] == [safe, safe]
        flag.unlink()
        plant.until(good)
    assert flag.with_name("pid").read_text() == process


@pytest.mark.parametrize(
    ("kind", "fault", "said"),
    [
        ("radio", "raises", "raised ZeroDivisionError('division by zero') at"),
        ("radio", "exits", "raised SystemExit(3)"),
        ("radio", "greedy", "(17, 17, 0) does not fit the cell"),
        ("radio", "edits", "read-only"),
        ("cpu", "dies", "ended its process with status 7"),
        ("cpu", "text", "returned 'plenty'"),
        ("cpu", "negative", "returned -5"),
        ("cpu", "nan", "returned nan"),
    ],
)
def test_a_fault_brings_the_safe_state_for_its_period(kind, fault, said, out, flag, patient):
    plant, run, good, safe = loop_of(kind, out, flag, fault)
    with run as live:
        assert plant.step() == good
        flag.touch()
        assert plant.step() == safe
        flag.unlink()
        assert plant.step() == good
    (logged,) = events(out, "fallback")
    assert said in logged
    assert (live.summary["counts"]["controller errors"], live.summary["failures"]) == (1, [])


@pytest.mark.parametrize("fault", ["init_raises", "init_waits"])
def test_making_the_controller_again_after_a_gap_is_guarded_too(fault, out, flag):
    plant, run, good, safe = loop_of("radio", out, flag, fault)
    with run as live:
        plant.until(good)
        flag.touch()
        plant.time += 60
        assert [plant.step(), plant.step()] == [safe, safe]
        flag.unlink()
        plant.until(good)
    assert live.raised is None


def test_a_run_starts_in_the_safe_state_while_init_is_slow(out, flag):
    flag.touch()
    plant, run, good, safe = loop_of("cpu", out, flag, "init_waits")
    with run:
        assert plant.step() == safe
        flag.unlink()
        plant.until(good)


def test_a_controller_that_cannot_be_made_is_refused_before_anything_starts(out, flag, patient):
    flag.touch()
    plant, run, *_ = loop_of("cpu", out, flag, "init_raises")
    with run as live:
        while not live.raised:
            time.sleep(0.01)
    assert isinstance(live.raised, UserError)
    assert "no model server" in str(live.raised)
    assert plant.commands.empty()
    assert not out.exists()


def test_a_gap_in_the_reports_brings_a_fresh_controller(out, patient):
    with running(out, plant := Radio(), policy=users.Counting()):
        assert [plant.step()[0], plant.step()[0]] == [1, 2]
        plant.time += 60
        assert plant.step()[0] == 1


def test_code_that_no_other_process_could_import_runs_in_another(out, patient):
    home = os.getpid()

    def policy(observation, now):
        return STARVED if os.getpid() != home else SAFE

    with running(out, plant := Radio(), policy=policy, classifier=DefinedHere):
        assert plant.step() == STARVED
        assert plant.last.moves == {1: 2}


class DefinedHere:
    def classify(self, observation, now):
        return [2], [1.0]


def test_an_object_that_cannot_travel_is_refused_with_the_cure(out):
    policy = users.Counting()
    policy.lock = threading.Lock()
    with running(out, Radio(), policy=policy) as live:
        pass
    assert "give its class" in str(live.raised)


@pytest.mark.parametrize(
    ("classifier", "split"), [(users.one_confidence, SAFE), (users.float_classes, STARVED)]
)
def test_odd_verdicts_never_cost_the_summary(classifier, split, out, patient):
    with running(out, plant := Radio(), policy="15,1,1", classifier=classifier) as live:
        assert plant.step(slices=(0, 1)) == split
    assert live.folder.summary["periods"] == 1
    assert bool(live.summary["failures"]) == (split == SAFE)


def test_one_loop_goes_on_while_the_other_hangs(out, flag):
    radio, host = Radio(), Host("upf")
    planes = [host.plane(scripted(flag, "holds_the_gil", 50), "embb")]
    flag.touch()
    with running(out, radio, planes, policy="1,6,10") as live:
        for _ in range(3):
            assert (host.step(), radio.step()) == (1000, (1, 6, 10))
    (failure,) = live.summary["failures"]
    assert failure.startswith("embb: the controller failed in every period (no decision within")


TWO = (Slice(name="robots", min_share=0.2), Slice(name="web"))


@pytest.mark.parametrize(
    ("cell", "config", "safe"),
    [
        ({}, {}, SAFE),
        ({}, {"safe_split": (5, 6, 6)}, (5, 6, 6)),
        ({"sharing": True}, {}, ((0, 1),) * 3),
        ({"sharing": True, "slices": TWO}, {}, ((0.2, 1), (0, 1))),
        ({"radio": "nr30", "prbs": 51, "sharing": False, "slices": TWO}, {}, ((0.2, 1), (0, 1))),
        ({"sharing": True, "slices": TWO}, {"safe_split": (7, 10)}, (7, 10)),
        ({}, {"policy": "configured"}, None),
    ],
)
def test_the_safe_state_is_the_cells_configuration(cell, config, safe, out, monkeypatch):
    monkeypatch.setattr(LiveConfig, "patience_s", lambda *_: 0.05)
    with running(out, plant := Radio(**cell), **{"policy": "proportional"} | config):
        plant.step()
        command = plant.commands.get(timeout=60)
    assert (command.split or command.shares) == safe
    assert "KPIs are stale" in events(out, "fallback")[0]


@pytest.mark.parametrize(("policy", "fix"), [("priority", "priority"), ("static", "shares")])
def test_a_baseline_that_is_a_configuration_is_refused(policy, fix):
    with pytest.raises(UserError, match=f"{policy} cannot run live.*{fix}.*policy configured"):
        LiveConfig(policy=policy)
