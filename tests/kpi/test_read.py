from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.files.labels import data_files
from sliceloop.kpi.read import read_log
from sliceloop.kpi.replay import LogPlant
from sliceloop.kpi.schema import NAMES, SCOPE_HEADERS, Kpi
from sliceloop.kpi.scores import scored_classes
from sliceloop.kpi.write import SCOPE_HEADER, scope_rows
from sliceloop.loop.recorder import Recorder

EPOCH, IMSI = 1_700_000_000_123, 1010123456002


def rows(periods, imsi=IMSI, period_ms=250, **columns):
    kpis = np.ones((len(periods), len(Kpi)))
    kpis[:, Kpi.TIMESTAMP] = EPOCH + period_ms * np.array(periods)
    kpis[:, Kpi.IMSI] = imsi
    for name, values in columns.items():
        kpis[:, NAMES.index(name)] = values
    return kpis


def save(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(SCOPE_HEADER.encode() + scope_rows(part) for part in parts))
    return path


def lengths(log, **options):
    return [len(segment) for segment in log.segments(**options)]


def test_gaps_appended_experiments_and_a_cut_line(cli, tmp_path):
    path = save(tmp_path / "a.csv", rows([0, 1, 2, 4, 5], tx_brate=2), rows([0, 1, 2], tx_brate=9))
    path.write_bytes(path.read_bytes()[:-30])
    facts = cli("kpi", "info", path, "--json").json
    assert [facts[key] for key in ("rows", "ues", "segments", "mean_dl_mbps")] == [7, 1, 3, 4]
    assert facts["skipped"] == {"repeated header": 1, "cut last line": 1}
    log = read_log(path)
    assert (lengths(log), lengths(log, bridge_s=1), log.input_rows) == ([3, 2, 2], [5, 2], 8)


@pytest.mark.parametrize("period_ms", [100, 250, 1000])
def test_period_is_found_through_jitter(tmp_path, period_ms):
    kpis = rows(range(41), period_ms=period_ms)
    kpis[1::2, Kpi.TIMESTAMP] += 3
    log = read_log(save(tmp_path / "a.csv", kpis))
    assert (log.period_ms, lengths(log)) == (period_ms, [41])


@pytest.mark.parametrize(
    "spell",
    [
        lambda ms: ms / 1000,
        lambda ms: int(ms) * 1000,
        lambda ms: ms / 86_400_000 + 25_569,
        lambda ms: datetime.fromtimestamp(ms / 1000, UTC).isoformat(),
    ],
    ids=["seconds", "microseconds", "spreadsheet days", "dates"],
)
def test_shuffled_columns_and_other_clocks_give_the_same_rows(tmp_path, spell):
    kpis = rows(range(9), tx_brate=np.arange(9) / 8)
    frame = pd.DataFrame(kpis, columns=SCOPE_HEADERS)
    frame["Timestamp"] = frame["Timestamp"].map(spell)
    frame.iloc[:, ::-1].to_csv(path := tmp_path / "a.csv", sep=";", decimal=",")
    np.testing.assert_array_equal(read_log(path).kpis, kpis)


def test_rounded_stamps_and_imsi_are_rebuilt_and_break_at_reconnection(tmp_path):
    kpis = rows(range(12), 1.01012e12, timestamp=1.67088e12, rnti=[70] * 8 + [71] * 4)
    kpis[5:, Kpi.TIMESTAMP] = 1.67089e12
    log = read_log(save(tmp_path / f"embb{IMSI}_metrics.csv", kpis))
    assert (lengths(log), log.files[0].rebuilt, set(log.ues)) == ([8, 4], 12, {IMSI})
    assert set(np.diff(log.segments()[0].times)) == {0.25}


def test_ues_in_one_resaved_file_are_told_apart_by_rnti(tmp_path):
    kpis = rows(range(12), 1.01012e12, timestamp=1.67088e12, rnti=[70, 71] * 6)
    assert [(s.ue, len(s)) for s in read_log(save(tmp_path / "a.csv", kpis)).segments()] == [
        (70, 6),
        (71, 6),
    ]


def test_missing_stamps_are_filled_only_where_their_place_is_sure(tmp_path):
    kpis = rows([0, 1, 2, 3, 4, 5, 50, 51, 52])
    kpis[[2, 5], Kpi.TIMESTAMP] = np.nan
    log = read_log(save(tmp_path / "a.csv", kpis))
    assert (lengths(log), log.skipped) == ([5, 3], {"no timestamp or UE": 1})
    assert log.positions.tolist() == [0, 1, 2, 3, 4, 6, 7, 8]
    untimed = read_log(save(tmp_path / "b.csv", rows(range(5), timestamp=np.nan)), period_ms=1000)
    assert np.diff(untimed.segments()[0].times).tolist() == [1] * 4


def test_impossible_values_are_counted_and_become_missing(tmp_path, caplog):
    kpis = rows(range(4), dl_cqi=[-33.9, 1835, 9, 9], sum_requested_prbs=[-5, 0, 1, 1], phr=7777)
    path = save(tmp_path / "a.csv", kpis)
    path.write_text(path.read_text().replace("7777", "inf", 1).replace("7777", "31"))
    log = read_log(path)
    assert log.bad_values == {"dl_cqi": 2, "sum_requested_prbs": 1, "phr": 1}
    assert log.table["dl_cqi"].to_list() == [None, None, 9, 9]
    assert log.table["sum_requested_prbs"].to_list() == [None, 0, 1, 1]
    assert "dl_cqi (2)" in caplog.text


def test_zero_throughput_with_grants_is_a_warning(tmp_path, caplog):
    read_log(save(tmp_path / "a.csv", rows(range(240), tx_brate=0, sum_granted_prbs=0)))
    assert not caplog.text
    read_log(save(tmp_path / "b.csv", rows(range(240), tx_brate=0, sum_granted_prbs=900)))
    assert "reads zero for 60 s" in caplog.text


def test_run_folder_with_arms_and_kpis_that_the_plant_lacks(cli, tmp_path):
    for arm in "ab":
        save(
            tmp_path / arm / f"{IMSI}_metrics.csv", rows(range(5), period_ms=1000, slice_prb=np.nan)
        )
    (tmp_path / "periods.jsonl").write_text("{}\n")
    (tmp_path / "notes.csv").write_text("time,words\n1,hello\n")
    (tmp_path / "a/7_metrics.csv").write_text(SCOPE_HEADER)
    facts = cli("kpi", "info", tmp_path, "--json").json
    assert [facts[key] for key in ("rows", "files", "segments", "period_ms")] == [10, 2, 2, 1000]
    assert (facts["missing_kpis"], len(facts["ignored_files"])) == (["slice_prb"], 2)
    log = read_log(tmp_path)
    with pytest.raises(UserError, match=r"_metrics\.csv: no values for slice_prb"):
        log.require(Kpi.TX_BRATE, Kpi.SLICE_PRB)
    seen = list(LogPlant(log))
    assert [len(observation.ues) for observation in seen] == [1] * 5 + [0] + [1] * 5
    assert (np.diff([observation.time for observation in seen]) > 0).all()


def test_ues_are_joined_on_time(tmp_path):
    jitter = np.random.default_rng(0).integers(-1, 2, 100) / 250
    save(tmp_path / "a.csv", rows(np.delete(np.arange(100) + jitter, range(60, 80)), 1))
    save(tmp_path / "b.csv", rows((np.arange(100) - jitter)[40:], 2))
    log = read_log(tmp_path)
    present = [observation.ues.tolist() for observation in LogPlant(log)]
    assert present == [[1]] * 40 + [[1, 2]] * 20 + [[2]] * 20 + [[1, 2]] * 20
    assert lengths(log) == [60, 20, 60]


def test_replay_reads_the_split_and_marks_silence(tmp_path):
    one = rows([0, 1, 9], 1, slice_id=0, slice_prb=9)
    two = rows([0, 1, 9], 2, slice_id=2, slice_prb=[26, 23, 0], slicing_enabled=[1, 1, 0])
    seen = list(LogPlant(read_log(save(tmp_path / "a.csv", one, two))))
    assert [observation.split for observation in seen] == [(3, 5, 9), (3, 6, 8), None, None]
    assert [o.slices.tolist() for o in seen[1:]] == [[MMTC, EMBB], [], [MMTC, UNKNOWN]]


def test_coloran_slices_are_translated_once(cli, tmp_path):
    kpis = rows(range(3), slice_id=[0, 1, 2])
    save(tmp_path / "in/bs1/slices_bs1/a.csv", kpis)
    assert cli("kpi", "convert", tmp_path / "in", "-o", tmp_path / "out").code == 0
    for log in (
        read_log(tmp_path / "in"),
        read_log(tmp_path / "out"),
        read_log(save(tmp_path / "b.csv", kpis), numbering="coloran"),
    ):
        assert log.table["slice_id"].to_list() == [EMBB, MMTC, URLLC]


def test_convert_keeps_the_rows_and_the_original(cli, tmp_path):
    path = save(tmp_path / "a.csv", rows([0, 1, 5], tx_brate=0.125), rows([0, 1], 7, phr=np.nan))
    for name in ("b.csv", "b.csv.gz", "b.parquet"):
        assert cli("kpi", "convert", path, "-o", tmp_path / name).code == 0
        assert cli("kpi", "convert", path, "-o", tmp_path / name).code == 2
    np.testing.assert_array_equal(read_log(tmp_path / "b.csv.gz").kpis, read_log(path).kpis)
    assert pl.read_parquet(tmp_path / "b.parquet")["segment"].to_list() == [1, 1, 2, 0, 0]
    assert "being read" in cli("kpi", "convert", path, "-o", path, "--force").err


def test_plot_escapes_names_and_knows_its_kpis(cli, tmp_path):
    path = save(tmp_path / "<img src=x>.csv", rows([0, 1, 10**8, 10**8 + 1]))
    assert cli("kpi", "plot", path, "-o", page := tmp_path / "a.html", "--kpi", "phr").code == 0
    assert "</span> phr" in page.read_text()
    assert "<img src=x>" not in page.read_text()
    assert "dl_cqi" in cli("kpi", "plot", path, "-o", tmp_path / "b.html", "--kpi", "cqi").err


def test_every_real_log_agrees_with_pandas(data):
    for path in data_files(data / "tractor/logs"):
        log, frame = read_log(path), pd.read_csv(path)
        assert not log.skipped + log.bad_values, path
        assert (log.period_ms, len(set(log.ues))) == (250, 1), path
        for kpi in list(Kpi)[Kpi.RNTI if log.files[0].rebuilt else 0 :]:
            expected = frame.get(SCOPE_HEADERS[kpi], np.nan)
            np.testing.assert_array_equal(log.kpis[:, kpi], expected, str(path))


def test_real_cell_keeps_its_stale_rows_apart(data):
    log = read_log(data / "tractor/logs/Multi-UE/Trial3/multi7")
    counts = [len(observation.ues) for observation in LogPlant(log)]
    assert (sum(counts), max(counts), max(counts[:5342])) == (len(log), 7, 1)


def sliced(folder, *prbs):
    for index, count in enumerate(prbs):
        kpis = rows(range(4), IMSI + index, slice_id=index, slice_prb=count)
        if count:
            save(folder / f"{IMSI + index}_metrics.csv", kpis)
    return folder


@pytest.mark.parametrize(
    ("prbs", "size", "split"),
    [
        ((1, 2, 3), 6, (1, 2, 3)),
        ((4, 8, 2), 15, (2, 4, 1)),
        ((4, 8, 13), 25, (2, 4, 7)),
        ((0, 15, 26), 50, (3, 5, 9)),
        ((12, 24, 39), 75, (3, 6, 10)),
        ((20, 32, 48), 100, (5, 8, 12)),
        ((21, 29), 50, (7, 10)),
        ((21, 27, 0), 50, (7, 9, 1)),
        ((6, 12, 15, 17), 50, (2, 4, 5, 6)),
    ],
)
def test_a_log_shows_its_cell(tmp_path, prbs, size, split):
    seen = LogPlant(read_log(sliced(tmp_path, *prbs))).observe()
    assert (seen.cell.prbs, seen.split, seen.cell.is_paper) == (size, split, len(split) == 3)


def test_a_size_in_doubt_gives_no_split_until_it_is_named(tmp_path):
    plant = LogPlant(read_log(sliced(tmp_path, 6, 12)))
    assert (plant.observe().split, "25 or 50 PRBs" in plant.doubt) == (None, True)
    assert LogPlant(read_log(tmp_path, prbs=25)).observe().split == (3, 6, 4)
    with pytest.raises(UserError, match="do not fit 15 PRBs"):
        LogPlant(read_log(tmp_path, prbs=15))


def test_a_runs_logs_have_the_runs_own_cell(tmp_path):
    cell = Cell(prbs=106, radio="nr30", slices=[{"name": "robots"}, {"name": "cameras"}])
    with Recorder(tmp_path) as record:
        kpis = rows([0], slice_id=1)
        record(Observation(1, cell, np.array([IMSI]), kpis, np.array([1]), None), Command())
    assert LogPlant(read_log(tmp_path)).cell.model_dump() == cell.model_dump()


def test_named_slices_are_scored_by_their_names(tmp_path):
    seen = LogPlant(read_log(sliced(tmp_path, 21, 29), numbering="eMBB,urllc")).observe()
    assert (seen.cell.names, scored_classes(seen).tolist()) == (("embb", "urllc"), [EMBB, URLLC])
    assert scored_classes(LogPlant(read_log(tmp_path)).observe()).tolist() == [UNKNOWN] * 2


def test_attaching_ues_and_srsrans_other_logs_are_no_ues(cli, tmp_path):
    save(tmp_path / "70_metrics.csv", rows([0, 1], 70, rnti=70))
    assert len(read_log(tmp_path)) == 2
    save(tmp_path / f"{IMSI}_metrics.csv", rows([2, 3, 4], rnti=70))
    (tmp_path / "ue2.csv").write_text("time,earfcn,dl_mcs,dl_brate\n0,3400,9,9\n")
    facts = cli("kpi", "info", tmp_path, "--json").json
    assert (facts["ue_ids"], facts["skipped"]) == ([IMSI], {"UE still attaching": 2})
    assert read_log(tmp_path / "ue2.csv").files[0].format == "srsue"


def test_unreadable_times_need_a_period(tmp_path):
    (path := tmp_path / "a.csv").write_text("Timestamp,dl_cqi\n1.2_10.16.30,9\n1.2_10.16.31,9\n")
    with pytest.raises(UserError, match="cannot read the times"):
        read_log(path)
    assert lengths(read_log(path, period_ms=1000)) == [2]


@pytest.mark.parametrize(
    ("folder", "ues", "prbs"),
    [
        ("outside/coloran-folder", 4, 50),
        ("outside/commag-15prb", 3, 15),
        ("scope_enb/cell25_wrong_prbs", 2, 25),
        ("scope_enb/reattach_storm", 4, 50),
    ],
)
def test_real_cells(cli, data, folder, ues, prbs):
    facts = cli("kpi", "info", data / folder, "--json").json
    assert (facts["ues"], facts["prbs"]) == (ues, prbs)
