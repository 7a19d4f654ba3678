import json

import numpy as np
import pytest

from sliceloop.experiment.fidelity import agreement, check_twin, pair_up
from sliceloop.kpi.write import append_logs
from sliceloop.traffic.models import Application
from sliceloop.traffic.read import read_trace
from sliceloop.traffic.source import Part, Playlist
from sliceloop.twin.cell import Twin, TwinConfig, Ue


def test_it_finds_the_trace_the_slice_and_the_channel_in_a_log(tmp_path):
    trace = Application("video", 1).window(0, 200)
    played = Playlist([Part(0, Application("call").window(0, 20)), Part(31.37, trace)])
    config = TwinConfig(seconds=260, channel="fading", split=(6, 6, 5))
    kpis = np.concatenate([s.kpis for s in iter(Twin([Ue(played, 2)], config).observe, None)])
    append_logs(tmp_path, np.ones(len(kpis), int), kpis)
    found = pair_up(trace, tmp_path / "1_metrics.csv").summary()
    assert found["start"] - config.epoch_ms / 1000 == pytest.approx(31.37, abs=0.05)
    assert found["downlink_error"] == pytest.approx(0, abs=0.01)


def test_the_twin_matches_the_real_logs(data):
    found = agreement(check_twin(data / "tractor/raw", data / "tractor/logs/SingleUE/Trial7/Raw"))
    assert len(found["pairs"]) == 13
    assert found["median_downlink_error"] <= 0.005
    assert found["median_uplink_error"] <= 0.10
    assert found["worst_score_error"] <= 0.01
    assert found["kpis"]["dl_buffer"]["ks"] <= 0.08
    assert found["kpis"]["sum_requested_prbs"]["ks"] <= 0.02
    assert found["kpis"]["sum_granted_prbs"]["ks"] <= 0.02


def test_the_command_draws_a_page(cli, data, tmp_path):
    trace, log = "raw/embb_05_18_a.csv.gz", "logs/SingleUE/Trial7/Raw/embb_05_18_a.csv.gz"
    page = tmp_path / "check.html"
    outcome = cli("twin", "check", data / "tractor" / trace, data / "tractor" / log, "--plot", page)
    assert "dl_buffer" in outcome.out
    assert "Uplink rate" in page.read_text()


def test_a_log_of_only_the_start_of_its_trace_is_found_and_not_doubted(data, caplog):
    run = data / "scope_enb/A_stock_scope"
    setup = json.loads((run / "run.json").read_text())
    for imsi, ue in setup["ues"].items():
        trace = read_trace(data / "tractor_plus/chunks" / ue["trace"])
        pair = pair_up(trace, run / f"metrics/{imsi}_metrics.csv.gz")
        assert pair.start == pytest.approx(setup["time_zero_unix_s"], abs=0.25)
    assert "barely follows" not in caplog.text
