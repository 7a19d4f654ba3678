import json
import shlex
import sys

import pytest
from ran.scope.rig import IMSI, SLICELOOP, free_address

from sliceloop.core.errors import UserError
from sliceloop.experiment.prb.live import LiveTrials, ScopeTestbed
from sliceloop.experiment.prb.trials import Trial, run_trial
from sliceloop.ran.scope.plant import ScopeConfig


def trials(traffic, address="127.0.0.1:0", **options):
    scope = ScopeConfig(listen=address, dialect="paper", gap_ms=5)
    return LiveTrials(scope=scope, traffic=traffic, **options)


def test_the_traffic_command_gets_the_assignment_as_words():
    config = trials("echo '{users}; true' --urllc={urllc} {embb} {seconds} {seed} {other}")
    assert config.traffic_command(Trial((1, 2, 0), 7, "expert")) == [
        "echo",
        "1,2,0; true",
        "--urllc=001010123456003,001010123456004",
        "",
        "162",
        "7",
        "{other}",
    ]


def test_trials_follow_each_other_with_their_own_ues_in_place():
    address = free_address()
    gnb = f"{shlex.join(SLICELOOP)} gnb --connect {address} --users {{users}} --speed 20"
    with ScopeTestbed(trials(gnb, address, seconds=5)) as testbed:
        for users, slices in (((1, 1, 1), [0, 1, 2]), ((0, 2, 0), [1, 1])):
            seen = []
            trial = Trial(users, 0, "2,6,9")
            outcome = run_trial(testbed, trial, lambda period, _, seen=seen: seen.append(period))
            assert [period.slices.tolist() for period in seen] == [slices] * 20
            assert seen[0].ues[0] == IMSI
            assert 0 < outcome.tally.score <= 1


def test_a_trial_whose_policy_always_fails_is_an_error():
    address = free_address()
    gnb = f"{shlex.join(SLICELOOP)} gnb --connect {address} --users {{users}} --speed 20"
    testbed, sent = ScopeTestbed(trials(gnb, address, seconds=1)), []
    trial = Trial((1, 1, 1), 0, lambda observation, now: "lots")
    with testbed, pytest.raises(UserError, match="failed in every period"):
        testbed.run(trial, lambda _, command: sent.append(command.split))
    assert sent == [(3, 5, 9)] * 4


def test_improve_runs_live_only_when_told_to_control(cli, tmp_path):
    address, file = free_address(), tmp_path / "cell.toml"
    gnb = f"{shlex.join(SLICELOOP)} gnb --connect {address} --users {{users}} --speed 20"
    scope = f'listen = "{address}"\ndialect = "paper"\ngap_ms = 5'
    file.write_text(f"traffic = {json.dumps(gnb)}\nseconds = 2\n[scope]\n{scope}")
    command = ("prb", "improve", "--live", file, "--out", tmp_path / "run", "--json")
    command += ("--rounds", 1, "--trials", 1, "--exploring", 0, "--users", "1,0,1")
    assert "pass --control" in cli(*command).err
    summary = cli(*command, "--control").json
    assert (summary["trials"], summary["simulated"]) == (2, False)


@pytest.mark.parametrize(
    ("traffic", "patience_s", "said"),
    [(f"{sys.executable} -c 'exit(3)'", 60, "status 3"), ("true", 0.2, "no KPI")],
)
def test_a_trial_that_cannot_run_is_an_error(traffic, patience_s, said):
    testbed = ScopeTestbed(trials(traffic, patience_s=patience_s))
    with testbed, pytest.raises(UserError, match=said):
        testbed.run(Trial((1, 0, 0), 0, "expert"))
