import json

import numpy as np
import polars as pl
import pytest

from sliceloop.experiment.prb.dataset import read_transitions
from sliceloop.kpi.schema import SCOPE_HEADERS, Kpi
from sliceloop.prb.transitions import Transitions

START_MS = 1_700_000_000_000
DATASET = (
    "Timestamp,num_mmtc_users,num_urllc_users,num_embb_users,"
    "pre_rb_mmtc,pre_rb_urllc,pre_rb_embb,rb_mmtc,rb_urllc,rb_embb,avg_perf\n"
    "1000,0,1,2,3,5,9,3,6,8,0.5\n"
    "1250,0,1,2,3,6,8,5,4,8,0.6\n"
    "1500,0,1,2,5,4,8,5,4,8,0.7\n"
    "1750,1,1,2,3,5,9,2,5,10,0.8\n"
    "90000,1,1,2,2,5,10,2,5,10,0.9\n"
)


def write_cell(folder, urllc_prbs, start_ms=START_MS, periods=None):
    """A URLLC UE that scores 0.9, and an eMBB one that scores 0.5 plus a tenth of its period."""
    folder.mkdir(parents=True, exist_ok=True)
    periods = np.arange(len(urllc_prbs)) if periods is None else np.array(periods)
    for imsi, slice_id in ((1010123456002, 1), (1010123456003, 2)):
        kpis = np.zeros((len(periods), len(Kpi)))
        kpis[:, Kpi.TIMESTAMP] = start_ms + 250 * periods
        kpis[:, [Kpi.IMSI, Kpi.SLICING_ENABLED, Kpi.SLICE_ID, Kpi.DL_CQI]] = imsi, 1, slice_id, 9
        kpis[:, Kpi.SLICE_PRB] = urllc_prbs if slice_id == 1 else 41 - np.array(urllc_prbs)
        kpis[:, Kpi.TX_BRATE] = 1 if slice_id == 1 else 1.2 * np.arange(len(periods))
        kpis[:, Kpi.DL_BUFFER] = 12_500 if slice_id == 1 else 0
        lines = [",".join(SCOPE_HEADERS), *(",".join(f"{x:.15g}" for x in row) for row in kpis)]
        (folder / f"{imsi}_metrics.csv").write_text("\n".join(lines) + "\n")


def test_a_log_with_one_change_gives_the_transitions_of_its_rows(tmp_path):
    write_cell(tmp_path / "a", [15, 15, 18, 18])
    write_cell(tmp_path / "b", [21, 21], start_ms=START_MS + 1000)  # straight after the first
    first, second = read_transitions(tmp_path)
    assert first.states.tolist() == [[0, 1, 1, 3, 5], [0, 1, 1, 3, 5], [0, 1, 1, 3, 6]]
    assert first.actions.tolist() == [0, 6, 0]
    assert first.rewards == pytest.approx([0.75, 0.8, 0.85])
    assert first.next_states.tolist() == [[0, 1, 1, 3, 5], [0, 1, 1, 3, 6], [0, 1, 1, 3, 6]]
    assert (second.states.tolist(), second.actions.tolist()) == ([[0, 1, 1, 3, 7]], [0])


def test_no_transition_spans_a_missed_period(tmp_path):
    write_cell(tmp_path, [15, 15, 18, 18], periods=[0, 1, 3, 4])
    assert [trial.actions.tolist() for trial in read_transitions(tmp_path)] == [[0, 0]]


def test_a_constant_split_gives_a_warning_about_coverage(tmp_path, cli, caplog):
    write_cell(tmp_path, [15] * 5)
    found = cli("prb", "transitions", tmp_path, "--json").json["coverage"]
    assert (found["actions"], found["states"], found["possible_states"]) == ([4, *[0] * 6], 1, 120)
    assert "action coverage" in caplog.text


def test_a_missing_column_is_named_with_its_file(tmp_path, cli):
    write_cell(tmp_path, [15] * 5)
    log = tmp_path / "1010123456002_metrics.csv"
    pl.read_csv(log).drop("slice_prb").write_csv(log)
    outcome = cli("prb", "train", tmp_path, "-o", tmp_path / "model.npz")
    assert outcome.code == 2
    assert log.name in outcome.err and "slice_prb" in outcome.err


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_dataset_is_cut_into_trials(tmp_path, cli, separator):
    (tmp_path / "rl_dataset.csv").write_text(DATASET.replace(",", separator))
    (tmp_path / "notes.csv").write_text("policy,mean\nexpert,0.6\n")
    summary = cli("prb", "transitions", tmp_path, "-o", tmp_path / "out.csv", "--json").json
    assert summary["coverage"]["jumps"] == 1
    rows = pl.read_csv(tmp_path / "out.csv").select("trial", "action", "reward").rows()
    assert rows == [(0, 6, 0.5), (0, 0, 0.7), (1, 2, 0.8), (2, 0, 0.9)]
    assert "being read" in cli("prb", "transitions", tmp_path, "-o", tmp_path / "out.csv").err


def test_a_run_folder_gives_the_split_that_was_applied(tmp_path, cli):
    run = ("simulate", "--users", "1,1,1", "--policy", "random", "--classifier", "none")
    assert cli(*run, "--seconds", 10, "--command-delay-ms", 250, "--out", tmp_path).code == 0
    journal = tmp_path / "periods.jsonl"
    periods = [json.loads(line) for line in journal.read_text().splitlines()]
    journal.write_text(journal.read_text() + '{"time": 10.25, "spl')
    (from_run,) = read_transitions(tmp_path)
    journal.unlink()
    (from_logs,) = read_transitions(tmp_path)
    applied = {tuple(period["split"][:2]) for period in periods}
    assert set(map(tuple, from_run.next_states[:, 3:].tolist())) <= applied
    assert len(from_run) + from_run.jumps == len(periods) - 1
    assert np.array_equal(from_run.states, from_logs.states)
    assert np.array_equal(from_run.actions, from_logs.actions)
    assert from_run.rewards == pytest.approx(from_logs.rewards, abs=1e-3)


def test_the_authors_datasets_train_a_policy(data, tmp_path, cli):
    folder, model = data / "tractor_plus" / "transitions", tmp_path / "model.npz"
    whole = Transitions.join(read_transitions(folder))
    assert len(whole) + whole.jumps == 52_716
    summary = cli("prb", "train", folder, "-o", model, "--json").json
    assert summary["selected"] == min(summary["errors"], key=summary["errors"].get)
    assert cli("prb", "compare", "--policy", model, "--trials", 1, "--seconds", 2).code == 0
