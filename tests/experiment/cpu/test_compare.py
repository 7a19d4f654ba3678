import json

import polars as pl
import pytest

import sliceloop as sl
from sliceloop.experiment.cpu import compare as api
from sliceloop.experiment.cpu.paper import run_paper
from sliceloop.experiment.cpu.trial import Purpose, draw_trial
from sliceloop.loop.cpu_setup import Setup
from sliceloop.report.page import write_page
from sliceloop.report.reproduce import rl_loop_blocks


@pytest.fixture(autouse=True)
def brief_tuning(monkeypatch):
    monkeypatch.setattr(api, "TUNING_SECONDS", 3600)


@pytest.fixture
def setup_files(released, tmp_path):
    (workload := tmp_path / "workload.json").write_text('{"cost": 1.5}')
    models = released / "models"
    return {
        "--workload": workload,
        "--safe-range": models / "cpu-microopt.npz",
        "--from": models / "cpu-ppo.npz",
    }


def compare(cli, *names, options=()):
    named = [part for name in names for part in ("--controller", name)]
    return cli("cpu", "compare", *named, "--beta", 0.1, "--workers", 1, "--json", *options)


def test_the_default_saves_cpu_at_about_equal_beta(cli):
    found = compare(cli, options=("--trials", 4)).json["controllers"]
    cpu = {name: figures["mean_millicores"] for name, figures in found.items()}
    assert list(cpu) == ["default", "static", "load", "ppo", "oracle"]
    assert cpu["oracle"] < cpu["default"] < 1.2 * cpu["oracle"]
    assert cpu["default"] < 0.75 * min(cpu["static"], cpu["ppo"])
    assert cpu["default"] == pytest.approx(cpu["load"], rel=0.02)
    for figures in found.values():
        assert figures["beta"] == pytest.approx(0.1, abs=0.04)
        assert figures["stall_share"] < 0.01


def test_every_other_baseline_can_be_tuned_to_the_target(cli):
    names = ("threshold", "proportional", "autothrottle", "vpa", "microopt")
    found = compare(cli, *names, options=("--trials", 4, "--workload", "steady")).json
    for name in names:
        assert found["controllers"][name]["beta"] == pytest.approx(0.1, abs=0.04), name


def test_equal_seeds_agree_and_tuning_never_sees_a_test(cli):
    runs = [compare(cli, "default", options=("--trials", 1, "--seed", s)).json for s in (1, 1, 2)]
    assert runs[0] == runs[1]
    assert runs[0]["controllers"] != runs[2]["controllers"]
    test, tune = (draw_trial(Setup(), why, 1, 0) for why in (Purpose.TEST, Purpose.TUNE))
    assert (test.loads[0].users != tune.loads[0].users).any()


def test_own_controllers_share_a_budget_and_are_plotted(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "greedy.py").write_text("class All:\n def decide(self, seen, now): return 9999\n")
    out = tmp_path / "run"
    options = ("--slices", 2, "--budget", 5000, "--seconds", 200, "--trials", 2, "-o", out)
    found = compare(cli, "default", "greedy:All", options=options).json
    assert found["controllers"]["greedy:All"]["mean_millicores"] == pytest.approx(5000)
    curve = [point["mean_millicores"] for point in found["controllers"]["default"]["curve"]]
    assert curve == sorted(set(curve), reverse=True)
    assert json.loads((out / "summary.json").read_text()) == found
    assert "Stalls against β" in (out / "report.html").read_text()
    config = json.loads((out / "run.json").read_text())["config"]
    again = api.compare(api.Comparison(**config | {"curves": False}))["controllers"]["default"]
    assert again["beta"] == found["controllers"]["default"]["beta"]
    assert "--force" in compare(cli, "default", options=options).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--controller", "pop"), "did you mean 'ppo'"),
        (("--beta", 10), "beta"),
        (("--low", 5000), "must exceed"),
        (("--slices", 3, "--budget", 1000), "1500"),
        (("--seconds", 864_000, "--trials", 1000), "fewer"),
        (("--load", "absent.csv"), "absent.csv"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_folder(cli, tmp_path, options, cause):
    result = cli("cpu", "compare", *options, "-o", tmp_path / "run")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert not (tmp_path / "run").exists()


def test_the_papers_run_is_in_its_printed_band(tmp_path):
    run = run_paper(learn=False)
    assert 0.8 < sum(run.rewards) / len(run.rewards) < 1
    least, lenient_beta = run.results["500 millicores"]
    assert lenient_beta == 0 < 0.3 < least.stall_share
    write_page(tmp_path / "page.html", "RL-Loop", rl_loop_blocks(run))
    assert "1330.76" in (tmp_path / "page.html").read_text()


def test_a_trial_is_the_same_through_cpu_compare_compare_and_run(tmp_path):
    setup = Setup(seconds=100, slices=2, budget=3000)
    comparison = api.Comparison(controllers=("default", "ppo", "oracle"), setup=setup, trials=3)
    found = api.compare(comparison, tmp_path)["controllers"]
    trials = pl.read_csv(tmp_path / "trials.csv")
    tuned = {name: figures["tuned"] for name, figures in found.items()}
    results = sl.compare(comparison.scenario(), tuned, trials=3, executor=sl.Executor(1))
    assert results.trials["mean_millicores"].to_list() == trials["mean_millicores"].to_list()
    row = trials.row(by_predicate=(pl.col("policy") == "ppo") & (pl.col("trial") == 2), named=True)
    run = sl.run(comparison.scenario(), tuned["ppo"], seed=row["seed"])
    assert run.summary == results.run("ppo", 2).summary
    assert run.summary["mean_millicores"] == row["mean_millicores"]
    assert run.cpu["limit_millicores"].sum() / 100 == pytest.approx(row["mean_millicores"])


def test_a_video_scenario_runs_reruns_and_compares_from_its_file(cli, tmp_path):
    (tmp_path / "load.csv").write_text("time_s,users\n0,40\n60,40\n")
    (file := tmp_path / "video.toml").write_text("""
        seconds = 30
        [user_plane]
        plant = "video"
        workload = { load = "load.csv", cost = 2, noise = 0 }
        [controllers]
        cpu = "load,offset=100"
    """)
    summary = cli("run", file, "-o", tmp_path / "run", "--json").json
    assert (summary["mean_usage"], summary["beta"]) == (pytest.approx(40 * 15 * 2), 0)
    assert summary["mean_millicores"] == pytest.approx((2 * 4000 + 28 * 1300) / 30)
    assert str(tmp_path / "load.csv") in sl.Run(tmp_path / "run").inputs
    assert cli("rerun", tmp_path / "run", "-o", tmp_path / "again").code == 0
    options = ("--trials", 2, "--workers", 1, "-o", tmp_path / "compared", "--json")
    gap = cli("compare", file, *options).json["differences"]["load,offset=100"]
    assert gap["mean_millicores"]["mean"] == pytest.approx(summary["mean_millicores"] - 4000)


@pytest.mark.parametrize(
    "tables", [{"cells": [{"users": (1, 1, 1)}]}, {"radio": {}}, {"slices": {"a": {}, "b": {}}}]
)
def test_a_video_scenario_refuses_what_it_would_ignore(tables):
    with pytest.raises(sl.UserError, match="reach no cell"):
        sl.Scenario(user_plane={"plant": "video"}, **tables)


@pytest.mark.parametrize("option", ["--workload", "--safe-range", "--from"])
def test_training_never_replaces_a_file_that_it_reads(cli, setup_files, option):
    file = setup_files[option]
    before = file.read_bytes()
    assert "being read" in cli("cpu", "train", option, file, "-o", file, "--force").err
    assert file.read_bytes() == before


def test_a_comparison_records_the_files_of_its_setup(cli, setup_files, tmp_path):
    del setup_files["--from"]
    options = ["--controller", "default", "--trials", 2, "--seconds", 20, "--workers", 1]
    options += [word for pair in setup_files.items() for word in pair]
    assert cli("cpu", "compare", *options, "-o", tmp_path / "run").code == 0
    assert set(sl.Run(tmp_path / "run").inputs) == set(map(str, setup_files.values()))
