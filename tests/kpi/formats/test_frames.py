import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.kpi.read import read_log
from sliceloop.kpi.replay import LogPlant

EPOCH = 1_750_000_000


def ue(rnti, mbps, **more):
    blocks = {"dl_nof_ok": 9, "dl_nof_nok": 1}
    return {"pci": 1, "rnti": rnti, "cqi": 9, "dl_brate": mbps * 1e6, **blocks, **more}


def udp(second, *ues):
    return {"timestamp": EPOCH + second, "ue_list": [{"ue_container": one} for one in ues]}


def websocket(second, *ues, **totals):
    stamp = f"2025-06-15T15:06:{40 + second:06.3f}"
    return {"cells": [{"cell_metrics": totals, "ue_list": list(ues)}], "timestamp": stamp}


def lines(frames):
    return "".join(json.dumps(frame) + "\n" for frame in frames)


@pytest.fixture
def read(tmp_path):
    def saved(text, **options):
        (path := tmp_path / "metrics.json").write_text(text)
        return read_log(path, **options)

    return saved


@pytest.mark.parametrize("shape", [udp, websocket])
@pytest.mark.parametrize(
    "save",
    [
        lines,
        lambda frames: json.dumps(frames, indent=2),
        lambda frames: "".join(json.dumps(frame, indent=2) for frame in frames),
        lambda frames: "".join(f"Received JSON: {frame}\r\n" for frame in frames),
        lambda frames: lines({"t": 1, "frame": json.dumps(frame)} for frame in frames),
    ],
    ids=["lines", "array", "datagrams", "printed", "wrapped"],
)
def test_every_release_and_way_of_saving_gives_the_same_rows(read, shape, save):
    log = read(save([shape(second, ue(17921, second), ue(17922, 5)) for second in range(3)]))
    columns = log.table.select("timestamp", "ue", "tx_brate", "tx_errors", "dl_cqi")
    assert columns.rows()[-2:] == [
        (1000 * EPOCH + 2000, 17921, 2, 10, 9),
        (1000 * EPOCH + 2000, 17922, 5, 10, 9),
    ]
    assert (len(log), log.period_ms, log.skipped.total()) == (6, 1000, 0)
    assert LogPlant(log).cell.radio == "nr30"


def test_damaged_and_cut_reports_are_counted(read):
    text = lines(udp(second, ue(1, second)) for second in range(5)).splitlines(keepends=True)
    log = read("".join([*text[:2], text[2][:60] + "\n", text[3], text[4][:-9]]))
    assert log.table["tx_brate"].to_list() == [0, 1, 3]
    assert log.skipped == {"damaged report": 1, "cut last report": 1}


def test_two_cells_keep_equal_rntis_apart(read):
    frames = [
        udp(t + pci / 5000, ue(17921, pci) | {"pci": pci}) for t in range(3) for pci in (7, 2)
    ]
    log = read(lines(frames))
    assert [observation.ues.tolist() for observation in LogPlant(log)] == [[17921, 117921]] * 3


def test_srsenbs_json_has_its_own_names(read):
    bearers = [{"bearer_container": {"dl_latency": 0.02}}]
    one = {"ue_rnti": 70, "dl_cqi": 12, "dl_bitrate": 2e6, "bearer_list": bearers}
    cells = [{"cell_container": {"pci": 1, "ue_list": [{"ue_container": one}]}}]
    log = read(lines({"timestamp": EPOCH + t, "cell_list": cells} for t in range(2)))
    assert log.table.select("ue", "dl_cqi", "tx_brate", "dl_delay_ms").row(1) == (70, 12, 2, 20)
    assert log.carrier == {"radio": "lte"}


def test_bearers_ratios_and_the_tdd_pattern(read):
    sent = {"num_sdus": 4, "num_dropped_sdus": 1, "num_discarded_sdus": 0, "num_sdu_bytes": 400}
    bearer = {"rlc_metrics": {"ue_id": 3, "tx": sent | {"sum_sdu_latency_us": 20_000}}}
    policy = {"rRMPolicyMemberList": [{"sst": 2, "sd": 1}], "min_prb_policy_ratio": 30}
    slots = {"pdsch_prbs_used_per_tdd_slot_idx": [40, 51, 51, 8, 0]}
    first, second = (websocket(t, ue(1, 1, ue=3), ue(2, 1, ue=0), **slots) for t in range(2))
    log = read(
        lines([first, {"cmd": "rrm_policy_ratio_set", "policies": policy}, bearer, bearer, second])
    )
    assert log.table["dl_delay_ms"].to_list() == [None, None, 5, None]
    assert log.table.select("dl_offered_bytes", "dl_dropped_packets").row(2) == (1000, 2)
    assert log.ratios == [(1000 * EPOCH, (2, 1), (0.3, 1))]
    assert log.carrier == {"radio": "nr30", "tdd": "DDDSU"}


@pytest.mark.parametrize(("step", "period_ms"), [(0.25, 250), (0.09, 250), (0.7, 250), (0.3, 300)])
def test_rates_show_the_period_whatever_the_hosts_pace(read, step, period_ms):
    sent = np.random.default_rng(0).integers(1, 99_999, 20).tolist()
    frames = (udp(step * at, ue(1, size * 8e-3 / period_ms)) for at, size in enumerate(sent))
    log = read(lines(frames))
    assert set(np.diff(log.table["timestamp"])) == {log.period_ms} == {period_ms}


def test_slices_are_given_and_survive_conversion(cli, tmp_path):
    frames = (udp(t, ue(17921, 1), ue(17922, 2), ue(17923, 6)) for t in range(4))
    (path := tmp_path / "metrics.json").write_text(lines(frames))
    homes = ("--ue-slice", "robots=4601", "--ue-slice", "video=17922,0x4603")
    assert cli("kpi", "convert", path, *homes, "-o", tmp_path / "a.csv").code == 0
    for arguments in ((path, *homes), (tmp_path / "a.csv",)):
        slices = cli("kpi", "info", *arguments, "--json").json["by_slice"]
        found = [(s["slice"], s["ues"], s["total_dl_mbps"], s["mean_dl_mbps"]) for s in slices]
        assert found == [("robots", 1, 1, 1), ("video", 2, 8, 4)]
    assert "has no UE 5 for video" in cli("kpi", "info", path, "--ue-slice", "video=5").err


JUNK = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["ue_container", "tx", "ue_id", "rnti", "sst"]), inner)
    ),
    max_leaves=4,
)


@given(st.sampled_from(["timestamp", "cells", "ue_list", "rlc_metrics", "cqi", "rnti", "ue"]), JUNK)
def test_junk_never_crashes(tmp_path_factory, key, junk):
    frames = [websocket(t, ue(1, 1) | {key: junk}) | {key: junk} for t in range(2)]
    (path := tmp_path_factory.mktemp("junk") / "a.json").write_text(
        lines([udp(9, ue(1, 1)), *frames])
    )
    try:
        assert 1.0 in read_log(path).table["tx_brate"]
    except UserError as error:
        assert str(path) in str(error)


def test_a_real_du_on_a_fast_clock_agrees_with_what_it_was_offered(data):
    folder = data / "ocudu_du/traceB_slices"
    log, truth = read_log(folder), pl.read_csv(folder / "truth.csv.gz")
    assert (log.period_ms, len(log.segments()), log.carrier["tdd"]) == (250, 10, "DDDDDDSUUU")
    for rnti in range(17922, 17929):
        offered = log.table.filter(ue=rnti)["dl_offered_bytes"].sum()
        assert offered == pytest.approx(truth.filter(rnti=rnti)["offered_dl_bytes"].sum(), 0.04)
