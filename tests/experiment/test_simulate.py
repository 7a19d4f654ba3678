import gzip
import json

import numpy as np
import polars as pl
import pytest

from sliceloop.core.slices import PAPER_TUPLES
from sliceloop.experiment.simulate import Simulation, simulate
from sliceloop.kpi.read import read_log
from sliceloop.kpi.write import SCOPE_HEADER
from sliceloop.twin.cell import TwinConfig


def test_the_logs_have_scopes_layout_and_hold_what_the_controller_saw(tmp_path):
    seen = []
    run = Simulation(users=(1, 1, 1), twin=TwinConfig(seconds=20))
    summary = simulate(run, tmp_path, watchers=[lambda observation, _: seen.append(observation)])
    lines = (tmp_path / "1010123456003_metrics.csv").read_text().splitlines()
    assert {line.count(",") for line in lines} == {35}
    assert lines[0].startswith("Timestamp,num_ues,IMSI,RNTI,,slicing_enabled")
    assert lines[1].startswith("1700000000250,3,1010123456003,71,,1,")
    logged = read_log(tmp_path / "1010123456003_metrics.csv").kpis
    assert logged == pytest.approx(np.array([period.kpis[1] for period in seen]), abs=1e-6)
    periods = pl.read_ndjson(tmp_path / "periods.jsonl")
    assert periods["split"].to_list() == [list(period.split) for period in seen]
    assert periods["scores"].list.mean().mean() == pytest.approx(summary["score"], abs=1e-3)


def test_the_header_is_that_of_a_real_log(data):
    with gzip.open(data / "tractor/logs/SingleUE/Trial7/Raw/embb.csv.gz", "rt") as real:
        assert real.readline() == SCOPE_HEADER


def test_a_policy_compared_with_itself_differs_by_exactly_zero():
    run = Simulation(users=(1, 2, 2), policy="random", twin=TwinConfig(seconds=30, seed=3))
    assert simulate(run) == simulate(run)
    assert simulate(run)["score"] != simulate(run.changed(twin=run.twin.changed(seed=4)))["score"]


def test_policy_none_is_one_slice_with_every_prb(cli, tmp_path):
    options = ["--ue", "urllc=call", "--policy", "none", "--seconds", 5, "--packets"]
    summary = cli("simulate", *options, "--out", tmp_path, "--json").json
    table = read_log(tmp_path).table.select("slice_id", "slice_prb", "scheduling_policy")
    assert table.unique().rows() == [(0, 50, 1)]
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    sent = pl.read_parquet(tmp_path / "packets.parquet").drop_nulls()
    assert sent["bytes"].sum() == summary["slices"]["urllc"]["delivered_bytes"]


def test_a_users_own_policy_is_loaded_and_checked(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_splits.py").write_text(
        "class Even:\n def decide(self, observation, now): return [5, 6, 6]\n"
        "class Greedy:\n def decide(self, observation, now): return [9, 9, 9]\n"
    )
    options = ["simulate", "--users", "0,1,0", "--seconds", 1, "--classifier", "none", "--policy"]
    assert cli(*options, "own_splits:Even", "--out", "even").code == 0
    assert read_log("even").table["slice_prb"].to_list() == [15, 18, 18, 18]
    assert "does not fit" in cli(*options, "own_splits:Greedy", "--out", "greedy").err


def test_an_earlier_run_is_replaced_only_when_asked(cli, tmp_path):
    options = ["simulate", "--users", "1,0,0", "--seconds", 1, "--out", tmp_path / "run"]
    assert cli(*options).code == 0
    assert "--force" in cli(*options).err
    assert cli(*options, "--force").code == 0
    assert len(read_log(tmp_path / "run")) == 4
    assert "other files" in cli(*options[:-1], tmp_path, "--force").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "no UE"),
        (["--users", "1,2"], "no user tuple"),
        (["--users", "50,50,50"], "1 to 100 UEs"),
        (["--ue", "embb=missing.csv"], "missing.csv"),
        (["--ue", "video"], "give the class"),
        (["--ue", "emb=video"], "did you mean 'embb'"),
        (["--users", "1,1,1", "--policy", "expret"], "did you mean 'expert'"),
        (["--users", "1,1,1", "--prbs", "60"], "75 or 100"),
        (["--users", "1,1,1", "--seconds", "0"], "seconds"),
        (["--users", "1,1,1", "--sed", "1"], "--seed"),
    ],
)
def test_a_mistake_gives_one_line_and_no_folder(cli, tmp_path, options, cause):
    outcome = cli("simulate", *options, "--out", tmp_path / "run")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert not (tmp_path / "run").exists()


def test_the_expert_scores_as_on_the_testbed(data):
    base = Simulation(
        users=(1, 1, 1), traces=data / "tractor_plus/chunks", policy="expert", classifier="none"
    )
    scores = [
        simulate(base.changed(users=users, twin=TwinConfig(seed=seed, uplink=False)))["score"]
        for users in PAPER_TUPLES
        for seed in range(8)
    ]
    assert np.mean(scores) == pytest.approx(0.609, abs=0.015)
