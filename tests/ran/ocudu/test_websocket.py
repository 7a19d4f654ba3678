import itertools
import json
import math
import time
from datetime import UTC, datetime
from http import HTTPStatus

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.cells import CELL, configured
from ran.ocudu.stations import frames, obeying, reports, sending, station
from websockets.sync.client import connect

from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command
from sliceloop.core.slices import EMBB, UNKNOWN, Snssai
from sliceloop.kpi.schema import NAMES, Kpi
from sliceloop.kpi.scores import score_rows
from sliceloop.ran.ocudu import messages
from sliceloop.ran.ocudu.plant import OcuduPlant, restore
from sliceloop.ran.ocudu.station import OcuduStation
from sliceloop.ran.ratios import FREE, NR_CELL, Bounds, Slicing
from sliceloop.system.originals import OwnedError, originals, restore_leftovers
from sliceloop.traffic.models import Application
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue

SPLIT = (2, 4, 7)
RESERVED = configured(embb={"min_share": 0.1, "max_share": 0.8})
REPORT = '{"cells": [{"ue_list": [{"rnti": 17921}, {"rnti": 17922}]}]}'


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A loaded machine is no silent base station."""
    for name in (
        "ledger.ANSWER_SECONDS",
        "ledger._FIRST_RETRY_SECONDS",
        "ocudu.plant.ANSWER_SECONDS",
    ):
        monkeypatch.setattr(f"sliceloop.ran.{name}", 60)


def with_ue(report, **changes):
    frame = json.loads(report)
    frame["cells"][0]["ue_list"][1] |= changes
    return json.dumps(frame)


def test_the_recording_gives_its_values(data):
    slicing = Slicing(ue_slices={"embb": [17922]})
    with station(sending(frames(data, "node"))) as url, OcuduPlant(url, slicing=slicing) as plant:
        first, second = plant.observe(), plant.observe()
    assert first.time == datetime(2027, 1, 2, 11, 42, 0, 867_000, UTC).timestamp()
    assert second.time - first.time == pytest.approx(0.251)
    assert (first.cell.period_ms, first.ues.tolist()) == (250, [17921, 17922])
    assert (first.slices.tolist(), first.split) == ([UNKNOWN, EMBB], None)
    busy = {name: v for name, v in zip(NAMES, first.kpis[1].tolist(), strict=True) if v == v}
    assert busy == {
        **{"timestamp": round(first.time * 1000), "num_ues": 2, "imsi": 17922, "rnti": 17922},
        **{"slice_id": EMBB, "dl_mcs": 20, "dl_n_samples": 92, "dl_buffer": 4000, "tx_brate": 1},
        **{"tx_pkts": 92, "tx_errors": 200 / 92, "dl_cqi": 12, "dl_ri": 1, "ul_mcs": 15},
        **{"ul_n_samples": 21, "ul_buffer": 100, "rx_brate": 0.032, "rx_pkts": 21},
        **{"rx_errors": 100 / 21, "ul_sinr": 21.5, "phr": 30},
    }
    assert set(busy) - {"slice_id"} == plant.capabilities.kpis
    assert np.isnan(first.kpis[0, [Kpi.DL_CQI, Kpi.UL_SINR]]).all()
    assert np.isnan(score_rows(first.kpis, np.array([0, EMBB]), 0.25)).tolist() == [True, False]
    assert not any(key.startswith("impossible") for key in plant.counts)


def test_our_commands_are_the_accepted_frames(data):
    subscribe, ratio, _, unsubscribe = frames(data, "client")
    assert messages.command_frame(messages.SUBSCRIBE) == subscribe
    assert messages.ratio_frame("00101", Snssai(1, 1), Bounds(10, 53)) == ratio
    assert messages.command_frame(messages.UNSUBSCRIBE) == unsubscribe


def test_other_shapes_are_ignored_and_bad_values_counted(data, caplog):
    good = reports(data)[0]
    others = [
        "",
        "[1]",
        '{"du": {}}',
        '{"cells": 3}',
        '{"cells": [{"pci": 1}]}',
        b"\xff",
        good[:900],
    ]
    others.append("[" * 100_000)
    bad = [with_ue(good, cqi=value) for value in (-33.9, 1835, "high")]
    bad.append(with_ue(good, dl_brate=math.inf, dl_bs=-5, ul_mcs=10**400))
    empty = '{"cells": [{"cell_metrics": {}}]}'
    with station(sending([*others, *bad, empty])) as url, OcuduPlant(url) as plant:
        seen = [plant.observe() for _ in range(5)]
    assert all(math.isnan(each.kpis[1, Kpi.DL_CQI]) for each in seen[:3])
    assert np.isnan(seen[3].kpis[1, [Kpi.TX_BRATE, Kpi.DL_BUFFER, Kpi.UL_MCS]]).all()
    assert seen[4].kpis.shape == (0, len(Kpi))
    assert plant.counts["ignored frames"] == len(others)
    assert (plant.counts["impossible dl_cqi"], plant.counts["impossible tx_brate"]) == (3, 1)
    assert caplog.text.count("impossible values of dl_cqi") == 1


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("2-T:", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.just("ue_list"), inner, max_size=1)
    ),
    max_leaves=4,
)


@given(junk, junk, junk)
def test_no_frame_breaks_the_reader(stamp, cell, value):
    ue = {"rnti": 1, "pci": value, "cqi": value, "dl_nof_ok": value, "dl_nof_nok": stamp}
    frame = {"timestamp": stamp, "cells": [cell, {"ue_list": [ue, value, {"rnti": [value]}]}]}
    metrics = messages.read_frame(json.dumps(frame))
    messages.fill_kpis(np.zeros((1, len(Kpi))), metrics)
    assert [rnti for _, rnti in metrics.ues] == [1]
    for bearer in (cell, {"ue_id": stamp, "tx": value}, {"ue_id": 1, "tx": {"num_sdus": value}}):
        assert messages.read_frame(json.dumps({"rlc_metrics": bearer})) is None


def test_time_rises_when_the_gnbs_clock_does_not(data):
    with station(sending(reports(data) * 3)) as url, OcuduPlant(url) as plant:
        times = [plant.observe().time for _ in range(6)]
    assert np.diff(times) == pytest.approx([0.25] * 5, abs=0.002)


def test_cells_do_not_share_ue_ids(data):
    frame = json.loads(reports(data)[0])
    frame["cells"].append(json.loads(with_ue(reports(data)[0], pci=2))["cells"][0])
    with station(sending([json.dumps(frame)] * 2)) as url, OcuduPlant(url) as plant:
        assert plant.observe().ues.tolist() == [17921, 17922, 117922]


def test_a_refusal_is_shown_and_its_ratio_is_not_recorded(data, caplog):
    accepted, refused = (text for text in frames(data, "node") if messages.SET_RATIO in text)
    held = {}

    def talk(client):
        for text in client:
            if messages.SET_RATIO in text:
                ((_, snssai, bounds),) = messages.read_ratio(json.loads(text))
                refuse = bounds.low == 77
                held.update({} if refuse else {snssai.sst: bounds})
                client.send(refused if refuse else accepted)
                client.send(reports(data)[0])

    def greet(client):
        client.send(reports(data)[0])
        talk(client)

    with station(greet) as url:
        with OcuduPlant(url, RESERVED, measure_period=False) as plant:
            plant.observe()
            for split in (SPLIT, (1, 2, 10)):
                plant.apply(Command(split))
                plant.settle()
            seen = plant.observe()
        assert held == {3: FREE, 2: FREE, 1: Bounds(10, 80)}
    assert (seen.split, seen.status) == ((1, 2, 7), "acknowledged")
    assert "embb (SST 1 SD 1): 77-80% was refused: 'max_prb" in seen.pending[0]
    assert "77-80% was refused" in caplog.text


def test_control_resumes_after_a_cut_and_two_refused_connections(data):
    calls, asked = [], []

    def admit(connection, _):
        calls.append(time.monotonic())
        return connection.respond(HTTPStatus.BAD_GATEWAY, "") if len(calls) in (2, 3) else None

    def talk(client):
        if len(calls) == 1:
            client.send(reports(data)[0])
            client.recv()
            client.socket.sendall(b"\x81\x7e\x10\x00" + reports(data)[1][:700].encode())
            client.close_socket()
            return
        for text in client:
            asked.append(text)
            client.send(json.dumps({"cmd": json.loads(text)["cmd"]}))
            if len(asked) == 3:
                client.send(reports(data)[1])

    with (
        station(talk, process_request=admit) as url,
        OcuduPlant(url, CELL, measure_period=False) as plant,
    ):
        plant.observe()
        plant.apply(Command(SPLIT))
        seen = plant.observe()
    assert (seen.split, seen.status, len(seen.ues)) == (SPLIT, "acknowledged", 2)
    assert (plant.counts["connections"], plant.counts["failed connections"]) == (2, 2)
    assert all(later - earlier >= 0.25 for earlier, later in itertools.pairwise(calls))


def commanded(plant, command=None):
    plant.observe()
    plant.apply(command or Command(SPLIT))
    plant.settle()


def test_shares_are_sent_and_reported_and_a_command_of_nothing_sends_nothing():
    held, shares = {}, ((0, 0), (0.25, 1), (0, 0.5))
    with station(obeying(held, REPORT)) as url, OcuduPlant(url, RESERVED) as plant:
        commanded(plant, Command(classes=np.array([0, 0])))
        assert (held, originals()) == ({}, [])
        assert plant.observe().shares == RESERVED.configured
        plant.apply(Command(shares=shares))
        plant.settle()
        assert held == {3: (0, 0), 2: (25, 100), 1: (0, 50)}
        seen = plant.observe()
    assert (seen.shares, seen.split, seen.status) == (shares, None, "acknowledged")
    assert (held, originals()) == ({3: FREE, 2: FREE, 1: (10, 80)}, [])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (NR_CELL, "no S-NSSAI is given for mmtc, urllc, embb"),
        (configured(urllc={"min_share": 0.2, "dedicated_share": 0.1}), "erase the dedicated ratio"),
    ],
)
def test_no_ratio_is_sent_that_could_not_be_undone(cell, cause, caplog):
    held = {}
    with station(obeying(held, REPORT)) as url, OcuduPlant(url, cell) as plant:
        commanded(plant)
    assert (held, plant.counts["commands not sent"]) == ({}, 1)
    assert cause in caplog.text


def test_a_second_controller_is_refused_and_an_observer_is_not():
    with station(obeying({}, REPORT)) as url, OcuduPlant(url, CELL, control=True):
        with pytest.raises(OwnedError, match="another sliceloop controls it"):
            OcuduPlant(url.replace("127.0.0.1", "localhost"), CELL, control=True).__enter__()
        with OcuduPlant(url, CELL) as observer:
            assert len(observer.observe().ues) == 2


def kill(plant):
    """Lose the lock and the link with nothing restored, as a killed process does."""
    plant.custody._held.close()
    plant._socket.close()


@pytest.mark.parametrize("way", ["restore", "next start"])
def test_what_a_killed_run_left_is_restored(way):
    held = {}
    with station(obeying(held, REPORT)) as url:
        commanded(killed := OcuduPlant(url, RESERVED))
        kill(killed)
        assert held[1] == (54, 80)
        if way == "restore":
            assert restore_leftovers({"ocudu": restore}) == {killed.name: "restored"}
        else:
            with OcuduPlant(url, RESERVED, control=True) as plant:
                commanded(plant, Command())
                assert held[1] == (10, 80)
    assert (held, originals()) == ({3: FREE, 2: FREE, 1: (10, 80)}, [])


def test_the_original_is_kept_until_the_gnb_acknowledges_it(caplog):
    def refusing(client):
        for text in client:
            client.send(json.dumps({"cmd": json.loads(text)["cmd"], "error": "no"}))

    talks = iter([obeying({}, REPORT), refusing])
    with station(lambda client: next(talks)(client)) as url:
        commanded(killed := OcuduPlant(url, RESERVED))
        kill(killed)
        assert "did not acknowledge" in restore_leftovers({"ocudu": restore})[killed.name]
    assert [1, 1, 10, 80] in originals()[0].value["ratios"]
    assert "run `sliceloop restore`" in caplog.text


def test_an_id_that_never_appears_and_a_ue_of_unknown_slice_are_reported(caplog):
    slicing = Slicing(ue_slices={"urllc": [4601], "embb": [17922]})
    with station(obeying({}, REPORT)) as url, OcuduPlant(url, CELL, slicing) as plant:
        commanded(plant)
    assert "the slice of UE 17921 (0x4601) is unknown" in caplog.text
    assert "UE 4601 (0x11f9) was given a slice but has not appeared" in caplog.text
    assert plant.counts["given UE ids that never appeared"] == 1
    assert plant.counts["commands sent with a UE's slice unknown"] == 1


def test_stopping_hands_over_a_lone_report(data):
    with station(sending(reports(data)[:1])) as url, OcuduPlant(url) as plant:
        while not plant._reports:
            assert not plant.wait(0.01)  # a second report would give the period
        plant.stop()
        assert len(plant.observe().ues) == 2
        assert plant.observe() is None


@pytest.mark.parametrize("url", ["127.0.0.1:8001", "http://127.0.0.1", "ws://127.0.0.1:port"])
def test_a_wrong_url_is_refused(url):
    with pytest.raises(UserError, match="write ws://HOST:PORT"):
        OcuduPlant(url)


@pytest.fixture
def twin():
    ues = [Ue(Application(name, 1)) for name in ("background", "call", "download")]
    return Twin(ues, TwinConfig(cell=NR_CELL.changed(period_ms=250)))


def test_the_twin_answers_the_recorded_commands_as_ocudu_did(data, twin):
    theirs = [json.loads(text) for text in frames(data, "node") if "cmd" in text]
    with OcuduStation(twin, "127.0.0.1:0") as server:
        with connect(f"ws://127.0.0.1:{server.port}", proxy=None) as client:
            for text, expected in zip(frames(data, "client"), theirs, strict=True):
                client.send(text)
                reply = json.loads(client.recv(60))
                assert (reply["cmd"], set(reply)) == (expected["cmd"], set(expected))
            client.send("nonsense")
            assert "error" in json.loads(client.recv(60))
        assert server.ratios.slices[EMBB] == Bounds(10, 53)
        with pytest.raises(UserError, match="cannot listen"):
            OcuduStation(twin, f"127.0.0.1:{server.port}").__enter__()


def test_the_twins_kpis_cross_the_socket(twin):
    for _ in range(20):
        sent = twin.observe()
    frames = messages.metrics_frames(sent, [0, 1, 2], np.zeros((3, 4)), 1.7e9)
    metrics = messages.read_frame(frames[-1])
    got = np.full_like(sent.kpis, np.nan)
    messages.fill_kpis(got, metrics)
    exact = [Kpi.TX_BRATE, Kpi.RX_BRATE, Kpi.DL_BUFFER, Kpi.UL_BUFFER, Kpi.TX_PKTS, Kpi.UL_SINR]
    assert got[:, exact] == pytest.approx(sent.kpis[:, exact], abs=1e-6)
    assert got[:, Kpi.TX_BRATE].max() > 0
