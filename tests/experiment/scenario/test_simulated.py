import json
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import sliceloop
from sliceloop.core.userplane import CpuObservation
from sliceloop.experiment.scenario.build import cpu_controller
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.experiment.scenario.simulated import run_simulated
from sliceloop.kpi.read import read_log

CELL = "[[cells]]\nusers = [1, 1, 1]\n"


def static(millicores):
    return {"classifier": "none", "cpu": "static", "cpu_setting": [millicores] * 3, "joint": False}


def test_a_starved_user_plane_shows_as_delay_at_the_ue():
    arms = {"ample": static(4000), "starved": static(100)}
    scenario = Scenario(seconds=60, cells=[{"users": [0, 2, 0]}], compare=arms)
    ample, starved = (arm["slices"]["urllc"] for arm in run_simulated(scenario)["arms"].values())
    assert ample["beta"] == 0 < 0.5 < starved["beta"]
    assert ample["p50_ms"] < 10 < 200 < starved["p50_ms"]
    assert starved["offered_bytes"] == pytest.approx(ample["offered_bytes"], rel=0.05)
    # 199 like cells at 1.3 millicores per Mbit/s, on both links
    mbps = (ample["offered_bytes"] + ample["uplink_offered_bytes"]) * 8e-6 / 60
    assert ample["mean_usage"] == pytest.approx(mbps * 200 * 1.3, rel=0.15)


def test_with_no_slicing_each_slice_keeps_its_user_plane():
    arms = {name: {"policy": name, "classifier": "none"} for name in ("none", "expert")}
    scenario = Scenario(seconds=30, cells=[{"users": [0, 2, 0]}], compare=arms)
    unsliced, sliced = (arm["slices"]["urllc"] for arm in run_simulated(scenario)["arms"].values())
    assert unsliced["mean_millicores"] == sliced["mean_millicores"] > 100


def test_an_ample_user_plane_changes_nothing():
    scenario = Scenario(seconds=30, cells=[{"users": [1, 2, 2]}], controllers=static(4000))
    behind = run_simulated(scenario.changed(user_plane={"like_cells": 1}))
    direct = run_simulated(scenario.changed(user_plane={"plant": "none"}))
    assert behind["score"] == direct["score"]
    assert "mean_millicores" not in direct


def test_equal_controllers_get_equal_results_and_cells_differ():
    scenario = Scenario(
        seconds=10, cells=[{"users": [1, 1, 1], "copies": 2}], compare={"a": {}, "b": {}}
    )
    arms = run_simulated(scenario)["arms"]
    assert json.dumps(arms["a"]) == json.dumps(arms["b"])
    assert arms["a"]["cells"]["cell-1"]["score"] != arms["a"]["cells"]["cell-2"]["score"]


def test_a_delay_sla_sets_cpu_headroom_unless_a_factor_is_given():
    def asked(cpu, joint=True, **robots):
        slices = {"robots": {"downlink": {"delay_ms": 30}, **robots}, "rest": {}}
        cells = [{"ues": [{"slice": "rest", "traffic": "download"}]}]
        chosen = {"cpu": cpu, "joint": joint}
        scenario = Scenario(slices=slices, cells=cells, controllers=chosen)
        seen = CpuObservation(1, 4000, 100, peak=300)
        controllers = [cpu_controller(scenario, index) for index in (0, 1)]
        return [[one.decide(seen, 1).millicores for _ in range(12)][-1] for one in controllers]

    # A packet may wait 10 ms of the 2 s until relief, so nearly all of the peak's excess is added.
    assert asked("load") == pytest.approx([299, 100])
    assert asked("load", headroom=2) == pytest.approx([200, 100])
    assert asked("load", joint=False) == pytest.approx([100, 100])
    assert asked("static,millicores=100") == [100, 100]


def test_a_file_finds_its_traces_and_classes_beside_itself(cli, tmp_path):
    (tmp_path / "mine.csv").write_text(
        "App name,No.,Time,Source,Destination,Protocol,Length\n"
        "A,1,0,172.30.1.1,172.30.1.250,UDP,142\nA,2,1,172.30.1.250,172.30.1.1,UDP,542\n"
    )
    (tmp_path / "beside.py").write_text(
        "class Even:\n def decide(self, seen, now): return 5, 6, 6\n"
    )
    (tmp_path / "s.toml").write_text(
        'seconds = 4\n[controllers]\npolicy = "beside:Even"\n'
        '[slices.mmtc]\nscheduler = "proportional"\n'
        "[[cells]]\n[[cells.ues]]\ncount = 2\n"
        'traffic = [{play = "mine.csv", start_s = 1, true_class = "urllc"}]\n'
    )
    summary = cli("run", tmp_path / "s.toml", "--out", tmp_path / "run", "--json").json
    assert summary["slices"]["urllc"]["delivered_bytes"] == 1000
    assert read_log(tmp_path / "run").table["scheduling_policy"][0] == 2
    assert pl.read_ndjson(tmp_path / "run/periods.jsonl")["split"][-1].to_list() == [5, 6, 6]
    assert len(pl.read_csv(tmp_path / "run/cpu-urllc.csv")) == 4

    assert cli("rerun", tmp_path / "run", "--out", tmp_path / "again", "--json").json["same"]
    (tmp_path / "mine.csv").write_text("other")
    assert (
        "mine.csv: is gone or has changed"
        in cli("rerun", tmp_path / "run", "-o", tmp_path / "x").err
    )


def test_a_rerun_names_what_differs(cli, tmp_path):
    cli("simulate", "--users", "1,1,1", "--seconds", 5, "--seed", 2, "--out", tmp_path / "run")
    assert cli("rerun", tmp_path / "run", "--out", tmp_path / "same").code == 0
    summary = tmp_path / "run/summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"score": 2}))
    outcome = cli("rerun", tmp_path / "run", "--out", tmp_path / "other")
    assert (outcome.code, outcome.out) == (1, "Different: score\n")
    assert cli("rerun", tmp_path / "run", "--out", tmp_path / "run", "--force").code == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("second = 3\n" + CELL, "did you mean 'seconds'"),
        (CELL + "prb = 25", "cells.0: unknown key 'prb'; did you mean 'prbs'"),
        (CELL + "[radio]\nchanel = 'fading'", "did you mean 'channel'"),
        (CELL + "[radio]\nplant = 'scop'", "'scope'"),
        (CELL + "[slices.urlc]\n[slices.b]", "no slice takes"),
        (CELL + "[user_plane.limits]\nbeta = 2", "beta"),
        (CELL + "[controllers]\ncpu = 'pop'", "did you mean 'ppo'"),
        (CELL + "[compare.'../up']", "cannot name a folder"),
        (CELL + CELL, "same name"),
        (CELL + "[radio]\nplant = 'scope'\n[user_plane]", "change both plants"),
        (CELL + "copies = 20000", "copies"),
        ("[[cells]]\n[[cells.ues]]\ntraffic = 'cal'", "cal"),
        ("seconds = 5", "needs 1 to 100 UEs"),
        ("seconds =", "line 1"),
    ],
)
def test_a_wrong_file_is_refused_before_anything_runs(cli, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text + "\n")
    outcome = cli("run", tmp_path / "s.toml", "--out", tmp_path / "run")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", [["run", "s.toml"], ["simulate", "--users", "1,1,1"]])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_readable(cli, tmp_path, command, stop):
    (tmp_path / "s.toml").write_text(CELL)
    line = [sys.executable, "-m", "sliceloop", *command, "--speed", "2", "--out", "run"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "run/periods.jsonl").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert json.loads((tmp_path / "run/summary.json").read_text())["complete"] is False
    assert cli("kpi", "info", tmp_path / "run", "--json").json["rows"] >= 3
    assert cli("report", tmp_path / "run").code == 0


OWN = {"robots": {"downlink": {"delay_ms": 15}}, "internet": {}}


def own_cell(**ue):
    bulk = {"slice": "internet", "traffic": {"play": "constant", "mbps": 30}}
    return [{"ues": [{"slice": "robots", "traffic": {"play": "constant", "mbps": 1}} | ue, bulk]}]


def test_naming_only_the_papers_slices_gives_all_three_and_a_list_gives_its_own():
    cells = [{"users": (0, 1, 1)}]
    named = Scenario(slices={"urllc": {"beta": 0.05}}, cells=cells)
    assert named.shape().names == ("mmtc", "urllc", "embb")
    assert (named.slices[1].scheduler, named.user_plane.plant) == ("water-filling", "twin")
    listed = [{"name": "urllc", "classes": ["urllc"]}, {"name": "embb", "classes": ["embb"]}]
    two = Scenario(seconds=2, slices=listed, cells=cells)
    assert (list(run_simulated(two)["slices"]), two.user_plane.plant) == (["urllc", "embb"], "none")


def test_a_scenario_reads_back_from_its_record():
    scenario = Scenario(seconds=3, slices=OWN, cells=own_cell())
    assert Scenario(**scenario.record_of()) == scenario


def test_late_is_judged_by_the_slices_own_deadline():
    def late(delay_ms):
        slices = OWN | {"robots": {"downlink": {"delay_ms": delay_ms}}}
        scenario = Scenario(seconds=5, slices=slices, cells=own_cell()).changed(policy="2,15")
        return run_simulated(scenario)["slices"]["robots"]["late_share"]

    assert late(2) > 0.9
    assert late(10_000) == 0


def test_a_policy_may_answer_with_shares_by_name():
    scenario = Scenario(seconds=2, slices=OWN, cells=own_cell())
    periods = sliceloop.run(scenario, lambda observation, now: {"internet": (0, 0.3)}).periods
    assert periods["split"][-1].to_list() == [12, 5]


def test_a_classifier_never_moves_a_ue_out_of_the_slice_that_it_subscribes_to():
    ues = [{"traffic": "call", "slice": "embb"}, {"traffic": "call"}]
    run = sliceloop.run(Scenario(seconds=20, cells=[{"ues": ues}]))
    assert run.periods["slices"][-1].to_list() == [2, 1]
    assert run.summary["slices"]["embb"]["placed_share"] == 1


def test_a_static_cpu_limit_is_what_was_asked_for():
    chosen = {"cpu": "static", "cpu_setting": {"urllc": 1200}, "classifier": "none"}
    run = sliceloop.run(Scenario(seconds=6, cells=[{"users": (1, 1, 1)}], controllers=chosen))
    assert run.cpu.filter(slice="urllc")["limit_millicores"][-1] == 1200


def test_check_refuses_a_split_that_does_not_fit(cli, tmp_path):
    (tmp_path / "s.toml").write_text('controllers.policy = "9,9,9"\n' + CELL)
    assert "does not fit" in cli("run", tmp_path / "s.toml", "--check").err


@pytest.mark.parametrize(
    "tables",
    [
        {"slices": {"embb": {"downlink": {"mbps": 5}}}, "cells": [{"users": (0, 0, 1)}]},
        {"cells": [{"ues": [{"traffic": {"play": "constant", "mbps": 30}}]}]},
        {"cells": [{"ues": [{"traffic": "download", "slice": "embb"}]}]},
    ],
)
def test_no_user_plane_that_nobody_asked_for_throttles_a_users_own_traffic(tables):
    assert Scenario(**tables).user_plane.plant == "none"


def test_a_classifier_goes_to_every_set_and_a_policy_replaces_them():
    scenario = Scenario(cells=[{"users": (1, 1, 1)}], compare={"a": {"policy": "dqn"}, "b": {}})
    arms = scenario.changed(classifier="cnn").arms.values()
    assert [(one.policy, one.classifier) for one in arms] == [("dqn", "cnn"), ("default", "cnn")]
    assert list(scenario.changed(policy="expert").arms) == [""]
