"""Logs come from the twin, so the right values are known. Real ones are scored in a benchmark."""

import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sliceloop as sl
from sliceloop.experiment.fit.demand import Queue, find_demand
from sliceloop.experiment.plan import scaled

FIRST = 1010123456002


def ue(name, mbps, **more):
    return {"slice": name, "traffic": [{"play": "poisson", "mbps": mbps}], **more}


def record(folder, ues, policy, cell=(), seconds=12, **radio):
    """The scenario, and its KPI logs alone, as a base station would leave them."""
    radio = {"channel": "cqi8", "command_delay_ms": 0, **radio}
    scenario = sl.Scenario(seconds=seconds, cells=[{"ues": ues, **dict(cell)}], radio=radio)
    run = sl.run(scenario, policy, classifier="none", out=folder / "run")
    (folder / "logs").mkdir()
    for path in run.path.glob("*_metrics.csv"):
        shutil.copy(path, folder / "logs")
    return scenario.changed(classifier="none")


def rates(scenario, policy=None):
    slices = sl.run(scenario, policy).summary["slices"]
    return [figures["downlink_mbps"] for figures in slices.values()]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """eMBB overflows once it is cut to 2 RBGs, in a cell that carries a fifth less than usual."""
    folder = tmp_path_factory.mktemp("busy")
    ues = [ue("mmtc", 0.2, join_s=2, leave_s=16), ue("urllc", 1, channel="cqi11"), ue("embb", 4)]

    def policy(observation, now):
        return (3, 5, 9) if now < 6 else (3, 12, 2)

    scenario = record(folder, ues, policy, seconds=28, capacity=0.8)
    return folder, scenario, sl.fit_twin(folder / "logs", folder / "fit/cell.toml")


def test_it_finds_the_cell_the_ues_and_the_capacity(busy):
    _, _, fit = busy
    ues = fit.scenario.cells[0].ues
    assert [(one.slice, one.join_s, one.leave_s) for one in ues] == [
        ("mmtc", 2, 16),
        ("urllc", 0, None),
        ("embb", 0, None),
    ]
    assert [one["cqi"] for one in fit.summary["ues"].values()] == [8, 11, 8]
    assert fit.summary["capacity"] == pytest.approx(0.8, abs=0.015)
    assert fit.summary["hidden_ues"] == [FIRST + 2]
    assert fit.summary["held_out"]["seconds"] == 7
    assert fit.summary["held_out"]["error"] < 0.02


@pytest.mark.parametrize("policy", ["none", "1,1,15"])
def test_it_predicts_other_policies(busy, policy):
    _, scenario, fit = busy
    assert rates(fit.scenario, policy) == pytest.approx(rates(scenario, policy), rel=0.08)


def test_its_own_policy_repeats_the_logged_splits(busy):
    folder, _, fit = busy
    splits = sl.run(fit.scenario).periods["split"]
    assert splits.to_list() == sl.Run(folder / "run").periods["split"].to_list()


def test_the_check_is_of_periods_that_the_fit_did_not_see(busy, tmp_path):
    folder, _, fit = busy
    table = sl.read_log(folder / "logs").table
    late = pl.col("timestamp") >= table["timestamp"].min() + 21_000
    halved = pl.when(late & (pl.col("slice_id") == 2)).then(0.5).otherwise(1)
    table.with_columns(pl.col("tx_brate") * halved).drop("ue").write_csv(tmp_path / "log.csv")
    other = sl.fit_twin(tmp_path / "log.csv", tmp_path / "cell.toml").summary
    assert other["capacity"] < fit.summary["capacity"]  # afterwards, those periods count too
    assert other["held_out"]["slices"]["embb"]["error"] == pytest.approx(1, abs=0.05)
    assert "misses the held-out rates" in other["notes"][-1]


def test_the_file_can_be_moved_edited_and_scaled(busy, tmp_path):
    folder = busy[0]
    file = shutil.copytree(folder / "fit", tmp_path / "moved") / "cell.toml"
    text = file.read_text().replace("scale = 1.0", "scale = 0.5").replace("count = 1", "count = 2")
    file.write_text(text.replace("[slices.urllc]", "[slices.urllc]\ndownlink = { mbps = 1 }"))
    edited = sl.Scenario.read(file)
    assert all(path.is_relative_to(tmp_path) for path in edited.inputs())
    assert rates(edited, "none")[1] == pytest.approx(1, rel=0.05)
    assert rates(scaled(edited, 2), "none")[1] == pytest.approx(2, rel=0.05)


def test_a_run_gives_its_slices_shares_and_dropped_packets(tmp_path):
    slices = {
        "robots": {"snssai": "2:000001", "downlink": {"delay_ms": 10}},
        "vidéo": {"max_share": 0.2},
    }
    ues = [ue("robots", 0.5), ue("vidéo", 12, queue_packets=50)]
    cell = {"radio": "nr30", "prbs": 38, "tdd": "DDDSU", "layers": 2, "ues": ues}
    scenario = sl.Scenario(seconds=4, slices=slices, cells=[cell])
    fit = sl.fit_twin(sl.run(scenario, "configured"), tmp_path / "cell.toml")
    assert fit.scenario.shape().slices == scenario.shape().slices
    assert fit.summary["cell"] == fit.summary["cell"] | {"prbs": 38, "tdd": "DDDSU", "layers": 2}
    assert rates(fit.scenario, "none") == pytest.approx(rates(scenario, "none"), rel=0.08)


def test_a_queue_that_stays_full_floods_and_masks_keep_their_order(tmp_path):
    order = ["embb", "mmtc", "urllc"]
    record(tmp_path, [ue("embb", 4)], "9,6,2", seconds=5, split=(9, 6, 2), mask_order=order)
    table = sl.read_log(tmp_path / "logs").table.drop("ue").with_columns(slice_id=0)
    (logs := tmp_path / "slices_bs1").mkdir()
    table[4:].write_csv(logs / "metrics.csv")
    fit = sl.fit_twin(logs, tmp_path / "cell.toml")
    assert fit.scenario.shape().start_split[2] == 2 and fit.summary["capacity"] == 1
    assert "upper bound" in fit.summary["notes"][-1]


def test_the_command_prints_and_keeps_earlier_files(busy, cli, tmp_path):
    logs = shutil.copytree(busy[0] / "logs", tmp_path / "logs")
    command = ("twin", "fit", logs, "-o", logs / "cell.toml", "--seconds", 4)
    assert "Demand hidden" in cli(*command).out
    (logs / "cell.toml").unlink()
    assert "already exists" in cli(*command).err
    assert not (logs / "cell.toml").exists()
    assert len(cli(*command, "--force", "--json").json["ues"]) == 3


@pytest.mark.parametrize(
    ("where", "options", "cause"),
    [
        (".", {}, "holds 2 recordings"),
        ("logs", {"start_s": 99}, "has no report at --start-s"),
        ("logs", {"seconds": 0.5}, "too short"),
        ("logs", {"ue_slices": {"embb": [FIRST]}}, "names each UE's slice itself"),
    ],
)
def test_what_cannot_be_fitted_is_refused(busy, tmp_path, where, options, cause):
    with pytest.raises(sl.UserError, match=cause):
        sl.fit_twin(busy[0] / where, tmp_path / "cell.toml", **options)
    assert not list(tmp_path.iterdir())


def demand_of(sent, queued, limit=Queue(128, 2**31, 3.5)):  # noqa: B008
    ones = np.ones(len(sent))
    series = np.array([sent, queued, 100 * ones, np.nan * ones, 1e6 * ones])
    return find_demand(series, limit, 0.25, len(sent))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300_000), min_size=4, max_size=30), st.integers(1, 200_000))
def test_a_queue_with_room_gives_back_its_arrivals(arrivals, most):
    sent, queued = [], [0]
    for arrived in arrivals:
        sent.append(min(queued[-1] + arrived, most))
        queued.append(queued[-1] + arrived - sent[-1])
    assert demand_of(sent, queued[1:], Queue(10**6, 10**8, 8)).offered(1).tolist() == arrivals


def test_a_sawtooth_is_a_sender_that_reacts_and_a_ramp_is_not():
    steps, deep = np.arange(80), Queue(16_384, 6_000_000, 8)
    sent = np.full(80, 200_000)
    assert demand_of(sent, 130_000 + 2000 * (steps % 25)).reacting.all()
    assert demand_of(sent, 50_000 * steps, deep).hidden_share == 0


def test_a_real_arm_predicts_another(data, tmp_path):
    fit = sl.fit_twin(data / "scope_enb/E_unsliced/metrics", tmp_path / "cell.toml")
    urllc = sl.run(fit.scenario, "expert").summary["slices"]["urllc"]
    # Under the expert's split, the real base station delivered 2.72 Mbit/s, and 17.1% were late.
    assert urllc["downlink_mbps"] == pytest.approx(2.72, rel=0.05)
    assert urllc["late_share"] == pytest.approx(0.171, abs=0.05)


def test_a_real_dus_frames_show_its_carrier_and_its_commands(data, tmp_path):
    slices = {"mmtc": [17921], "urllc": [17922, 17923, 17924], "embb": range(17925, 17929)}
    frames = data / "ocudu_du/traceA_default/frames.jsonl.gz"
    fit = sl.fit_twin(frames, tmp_path / "cell.toml", ue_slices=slices, period_ms=250)
    cell = fit.scenario.shape()
    assert (cell.prbs, cell.tdd, cell.modulation) == (51, "DDDDDDSUUU", "qam64")
    assert fit.summary["capacity"] == 1
    # The real DU's p99 was 48 ms under these commands, and 9 ms with no slicing.
    delays = [sl.run(fit.scenario, p).summary["slices"]["urllc"]["p99_ms"] for p in (None, "none")]
    assert delays[0] == pytest.approx(48, rel=0.3) and delays[1] < delays[0] / 2
