"""What a live run records, says and shows."""

import gc
import json
import logging
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
from loop.live import users
from loop.live.plants import Host, Radio, events, running
from ran.interrupt import interrupting
from ran.ocudu.stations import sending, station
from rich.console import Console

from sliceloop.cli.live_view import draw
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Service
from sliceloop.core.slices import UNKNOWN, Share, Slice
from sliceloop.loop.live.events import HeldFile


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, "timed out"
        time.sleep(0.01)


def test_a_run_that_got_no_report_says_so(tmp_path):
    with running(tmp_path, Radio()) as live:
        pass
    assert live.folder.summary["failures"] == events(tmp_path, "failed")
    assert live.summary["failures"] == ["gnb: no report arrived"]


def test_a_user_plane_that_goes_away_leaves_a_summary_and_the_radio_loop(tmp_path):
    radio, host = Radio(), Host("upf")
    with running(tmp_path, radio, [host.plane("static", "embb")], policy="1,6,10") as live:
        host.step()
        host.reports.put(UserError("upf: was removed"))
        until(lambda: not host.is_open)
        assert radio.step() == (1, 6, 10)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert str(live.raised) == "upf: was removed" == summary["failures"][0]
    assert (summary["periods"], summary["user_planes"]["embb"]["periods"]) == (1, 1)


def test_cpu_rows_wait_while_their_file_cannot_be_written(tmp_path):
    log, host = tmp_path / "cpu.csv", Host("upf")
    with running(tmp_path, planes=[host.plane("static,setting=70")]) as live:
        host.step()
        until(lambda: log.read_text().count("\n") == 2)
        log.rename(aside := tmp_path / "aside")
        log.mkdir()
        assert [host.step(), host.step()] == [70, 70]
        until(lambda: live.planes[0].counts["unrecorded rows"] == 2)
        log.rmdir()
        aside.rename(log)
        host.step()
    assert [line[0] for line in log.read_text().splitlines()] == list("t1234")
    assert "unrecorded rows" not in live.summary["counts"]


def test_text_is_held_until_there_is_a_file(tmp_path):
    held = HeldFile()
    print("é", file=held, flush=True)
    held.path = tmp_path / "log"
    for word in "ab":
        print(word, file=held, flush=True)
    assert held.path.read_text() == "é\na\nb\n"


def test_a_stalled_ue_is_reported_once_and_counted(tmp_path):
    with running(tmp_path, plant := Radio(), policy="expert") as live:
        for _ in range(12):
            plant.step(queued=6e6)
    (said,) = events(tmp_path, "stalled")
    assert "UE 1 has 6 MB queued" in said
    assert live.summary["counts"]["stalled UEs"] == 1


def test_a_real_stall_is_reported_over_websocket(data, cli, tmp_path):
    frames = (data / "outside/stalled-ue/frames.jsonl").read_text().splitlines()
    whole = interrupting(lambda text: text.count("\n") == len(frames), tmp_path)
    with station(sending(frames)) as url, whole:
        summary = cli("xapp", "ocudu", "--url", url, "--out", tmp_path, "--json").json
    assert summary["counts"]["stalled UEs"] == 1
    assert "UE 17921" in events(tmp_path, "stalled")[0]


def test_service_that_a_base_station_reports_is_summed_by_slice(tmp_path):
    service = np.full((3, len(Service)), np.nan)
    columns = [Service.OFFERED, Service.DROPPED, Service.DELAY_SUM_MS]
    service[:, columns] = (10, 2, 80), (10, 0, 10), (99, 99, 0)
    with running(tmp_path, plant := Radio(), policy="expert") as live:
        plant.step(slices=(2, 2, UNKNOWN), service=service)
    embb, mmtc = (live.summary["slices"][name] for name in ("embb", "mmtc"))
    assert (embb["drop_share"], embb["mean_delay_ms"]) == (0.1, 5)
    assert "drop_share" not in mmtc


def test_a_ue_that_was_not_classified_has_no_class(tmp_path):
    plant = Radio(slices=[Slice(name="video", classes=["embb"]), Slice(name="web")])
    with running(tmp_path, plant, policy="none") as live:
        plant.step(slices=(0, 1))
    assert [ue["class"] for ue in live.summary["ues"].values()] == ["embb", None]


@pytest.mark.parametrize("slices", [(0, 2), (0, UNKNOWN)])
def test_guessed_slices_mark_the_summary(tmp_path, slices):
    with running(tmp_path, plant := Radio(), policy="expert") as live:
        plant.step(slices=slices), plant.step()
    assert live.summary["slices_guessed"] == (UNKNOWN in slices)


def test_the_view_and_the_metrics_use_the_cells_own_names_and_shares(tmp_path, caplog):
    slices = Slice(name="robots", min_share=0.2), Slice(name="web", downlink={"mbps": 2})
    radio, host = Radio(slices=slices, sharing=True), Host("upf")
    planes = [host.plane("static,setting=70", "web")]
    with running(tmp_path, radio, planes, policy="7,10", metrics="127.0.0.1:0") as live:
        for _ in range(2):
            radio.step(slices=(0, 1, 1), queued=9000, shares=(Share(0.2, 1), Share(0, 1)))
        host.step()
        until(lambda: all(loop.latest for loop in live.loops) and live.cells[0].tally.periods == 2)
        with (console := Console(width=160)).capture() as screen:
            console.print(draw(live))
        url = next(said for said in caplog.messages if "/metrics" in said).split()[-1]
        text = httpx.get(url, trust_env=False).text
    for expected in (
        "gnb: 1 robots, 2 web; robots 20–100%, web 0–100% (applied); asking for robots 41–100%",
        "web: 300 millicores used, under a limit of 1000; asking for 70",
        'sliceloop_share{bound="least",node="gnb",slice="robots",state="applied"} 0.2',
        'sliceloop_slice_ues{node="gnb",slice="web"} 2.0',
        "SLA of web: violated (downlink rate: 0.00 of 2 Mbit/s)",
        'sliceloop_sla_state{clause="downlink_rate",node="gnb",slice="web",state="violated"} 1.0',
        'sliceloop_sla_seconds_total{node="gnb",slice="web",state="violated"} 1.0',
        'sliceloop_cpu_millicores{node="web",state="asked"} 70.0',
        'sliceloop_cpu_state{node="web",state="controlling"} 1.0',
    ):
        assert expected in screen.get() + text
    assert "mmtc" not in screen.get()
    assert 'slice="mmtc"' not in text


def test_the_users_code_is_among_the_hashed_inputs(tmp_path):
    with running(tmp_path, Radio(), policy="loop.live.users:Counting") as live:
        pass
    assert list(map(Path, live.folder.inputs)) == [Path(users.__file__)]


def test_a_library_call_tunes_nothing_in_the_process(tmp_path, caplog):
    def tuning():
        return gc.get_freeze_count(), sys.getswitchinterval(), logging.getLogger("sliceloop").level

    caplog.set_level("WARNING", "sliceloop")
    before = tuning()
    with running(tmp_path, plant := Radio(), policy="expert"):
        plant.step()
        assert tuning() == before
