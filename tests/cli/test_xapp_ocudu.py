import json
import runpy
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from ran.cells import GNB_YAML
from ran.e2.peers import wait_for
from ran.interrupt import interrupting
from ran.ocudu.stations import frames, obeying, reports, sending, station

import sliceloop as sl
from sliceloop.ran.ratios import NR_CELL
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.twin.cell import TwinConfig
from sliceloop.twin.ue import Ue

SLICELOOP = [sys.executable, "-m", "sliceloop"]
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "ocudu_closed_loop.py"


@pytest.mark.parametrize("pause", [0, 0.3])
def test_a_replay_is_recorded_whole_and_gets_no_command(data, cli, tmp_path, pause):
    texts, heard = frames(data, "node") + reports(data) * (2 if pause else 100), []
    count = sum("cells" in text for text in texts)

    def talk(client):
        for text in texts:
            client.send(text)
            time.sleep(pause)
        heard.extend(json.loads(text)["cmd"] for text in client)

    with station(talk) as url, interrupting(lambda text: text.count("\n") == count, tmp_path):
        summary = cli("xapp", "ocudu", "--url", url, "--out", tmp_path, "--json").json
    assert heard == ["metrics_unsubscribe"]
    assert (summary["rows"], summary["score"], summary["split"]) == (2 * count, None, None)
    info = cli("kpi", "info", tmp_path, "--json").json
    assert (info["rows"], info["ues"], info["segments"]) == (2 * count, 2, 2)
    assert info["mean_dl_mbps"] == pytest.approx(0.5)


def test_the_xapp_controls_the_gnb_command(cli, tmp_path):
    options = ["--listen", "127.0.0.1:0", "--speed", "5", "--slice", "embb=1:42", "--json"]
    with Popen([*SLICELOOP, "gnb", "ocudu", *options], stdout=PIPE, stderr=PIPE, text=True) as gnb:
        try:
            port = gnb.stderr.readline().split()[-1]
            announced = gnb.stderr.readline().partition("this cell has")[2].split()
            with interrupting(lambda text: "acknowledged" in text, tmp_path):
                options = ["--control", "--policy", "1,5,7", "--resting", "embb=0-100", "--json"]
                options += ["--prbs", 51, *announced]
                url = f"ws://127.0.0.1:{port}"
                summary = cli("xapp", "ocudu", "--url", url, "-o", tmp_path, *options).json
        finally:
            gnb.terminate()
        served, complaints = gnb.communicate()
    assert (summary["split"], summary["status"]) == ([1, 5, 7], "acknowledged")
    assert summary["counts"]["acknowledged"] == 6  # three slices, set and then restored
    assert json.loads(served)["slices"]["embb"]["placed_share"] == 1
    assert not complaints
    assert announced[-4:] == ["--slice", "embb=1:0x2a", "--ue-slice", "embb=72"]
    assert not any("unknown" in key or "never" in key for key in summary["counts"])


FOUR_SLICES = """
[slices.robots]
snssai = "2:000001"
downlink = { mbps = 1, delay_ms = 15 }
[slices.cameras]
snssai = "1:00002a"
[slices.meters]
snssai = "3"
[slices.internet]
snssai = "1"
min_share = 0.1
[[cells]]
ues = [{ slice = "robots", traffic = "call" }, { slice = "internet", traffic = "download" }]
"""


def test_a_function_drives_the_four_slices_of_the_gnb_command(tmp_path):
    (file := tmp_path / "lab.toml").write_text(FOUR_SLICES)
    asked = [[0.25, 1], [0, 0.5], [0, 1], [0, 0]]

    def policy(observation, now):
        assert observation.slices.tolist() == [0, 3]
        return asked

    def obeyed(text):
        return text.count('"acknowledged"') > 8

    options = ["--scenario", file, "--listen", "127.0.0.1:0", "--out", tmp_path / "gnb"]
    options += ["--f1ap", capture := tmp_path / "f1ap.pcap"]
    with Popen([*SLICELOOP, "gnb", "ocudu", *options], stdout=PIPE, stderr=PIPE, text=True) as gnb:
        try:
            url = f"ws://127.0.0.1:{gnb.stderr.readline().split()[-1]}"
            assert "--ue-slice internet=71" in gnb.stderr.readline()
            radio = sl.Ocudu(url, ue_slices={"robots": [70]}, f1ap=capture)
            with interrupting(obeyed, out := tmp_path / "xapp"):
                run = sl.run(sl.Scenario.read(file).on(radio), policy, control=True, out=out)
        finally:
            gnb.terminate()
        assert not gnb.communicate()[1]
    assert run.periods["shares"][-1].to_list() == asked
    assert run.summary["slices"]["robots"]["mean_delay_ms"] < 15
    served = sl.Run.open(tmp_path / "gnb").periods
    assert served["shares"][0].to_list()[3] == [0.1, 1]
    shut_out = [row["mbps"][1] for row in served.iter_rows(named=True) if row["shares"] == asked]
    assert shut_out[-1] == 0


def test_after_a_hard_kill_one_command_restores_the_yamls_ratios(cli, tmp_path):
    (config := tmp_path / "gnb.yml").write_text(GNB_YAML)
    held, report = {}, '{"cells": [{"ue_list": [{"rnti": 17921}]}]}'
    with station(obeying(held, report)) as url:
        options = ["xapp", "ocudu", "--url", url, "--gnb-config", config, "--control"]
        options += ["--policy", "2,4,7", "--classifier", "none"]
        with Popen([*SLICELOOP, *options, "-o", tmp_path / "a"], stdout=PIPE, stderr=PIPE) as xapp:
            try:
                wait_for(lambda: held.get(1) == (54, 90) or xapp.poll() is not None)
                second = cli(*options, "-o", tmp_path / "b")
            finally:
                xapp.kill()
        assert (second.code, "another sliceloop controls it" in second.err) == (2, True)
        assert not (tmp_path / "b").exists()
        assert held[1] == (54, 90)
        assert cli("restore").code == 0
    assert held == {1: (10, 90), 2: (0, 100), 3: (0, 100)}


def test_a_gnb_that_refuses_the_subscription_ends_the_run(cli, tmp_path):
    refusal = {"cmd": "metrics_subscribe", "error": "Unknown command type: metrics_subscribe"}
    with station(sending([json.dumps(refusal)])) as url:
        outcome = cli("xapp", "ocudu", "--url", url, "--out", tmp_path)
    assert outcome.code == 2
    assert "needs OCUDU or srsRAN 25.10 or later" in outcome.err


def test_with_hard_slices_the_closed_loop_beats_a_fixed_split():
    trial = runpy.run_path(str(BENCHMARK))["trial"]
    config = TwinConfig(cell=NR_CELL.changed(period_ms=250, sharing=False), seconds=40, seed=1)
    ues = [Ue(source) for source in draw_users(open_library(None), (1, 2, 3), 40, 1)]
    closed, fixed = (trial(name, ues, config, known=True) for name in ("default", "expert"))
    assert closed["score"] > fixed["score"]
    assert closed["embb_bytes"] >= 0.98 * fixed["embb_bytes"]
    assert closed["urllc_late_share"] < 0.03


def test_a_gnbs_scenario_keeps_its_slices_on_scope_and_takes_its_carrier(cli, tmp_path):
    radio = '[radio]\nplant = "ocudu"\nurls = ["ws://127.0.0.1:1"]'
    (file := tmp_path / "lab.toml").write_text(FOUR_SLICES + radio)
    options = ["--scenario", file, "--files", tmp_path / "scope", "--json"]
    assert cli("gnb", "scope", *options, "--seconds", 1, "--speed", 20).json["met"]
    assert cli("xapp", "scope", *options, "--seconds", 0.2, "-o", tmp_path / "run").code == 0
    config = sl.Run(tmp_path / "run").config
    assert (config["cells"][0]["radio"], config["cells"][0]["prbs"]) == ("lte", 50)
    assert config["slices"][0]["downlink"]["delay_ms"] == 15
