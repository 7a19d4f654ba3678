import json
import runpy
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from ran.interrupt import interrupting
from ran.ocudu.stations import frames, reports, sending, station

from sliceloop.ran.ratios import NR_CELL
from sliceloop.traffic.library import draw_users, open_library
from sliceloop.twin.cell import TwinConfig
from sliceloop.twin.ue import Ue

BENCHMARK = Path(__file__).parents[3] / "benchmarks" / "ocudu_closed_loop.py"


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
    command = [sys.executable, "-c", "from sliceloop.cli.main import main; main()", "gnb", "ocudu"]
    with Popen([*command, *options], stdout=PIPE, stderr=PIPE, text=True) as gnb:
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
