import json
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sliceloop as sl
from sliceloop.experiment.stats import contributions
from sliceloop.files.output import to_json

FOUR = """
seconds = 6
seed = 5
[slices.robots]
priority = 1
downlink = { mbps = 1, delay_ms = 15 }
[slices.cameras]
uplink = { mbps = 2 }
[slices.meters]
[slices.internet]
min_share = 0.1
[[cells]]
[[cells.ues]]
slice = "robots"
count = 2
traffic = [{ play = "poisson", mbps = 0.4, packet_bytes = 200 }]
[[cells.ues]]
slice = "cameras"
traffic = [{ play = "constant", mbps = 2, direction = "uplink" }]
[[cells.ues]]
slice = "meters"
traffic = "background"
[[cells.ues]]
slice = "internet"
count = 3
traffic = [{ play = "constant", mbps = 8 }]
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "four.toml").write_text(FOUR)
    return tmp_path / "four.toml"


@dataclass
class Favour:
    """Counts its calls, so an object that was shared between trials would answer differently."""

    weight: float
    calls: int = 0

    def decide(self, observation, now):
        self.calls += 1
        return observation.cell.apportion([self.weight, 1, 1, 4 + self.calls % 7])


def test_a_sweep_of_objects_gives_paired_intervals_and_a_plot(file):
    results = sl.compare(file, {weight: Favour(weight) for weight in (0.5, 1, 2, 4, 8)}, trials=4)
    assert results.summary["baseline"] == "0.5"
    gains = results.differences.filter(slice="robots", figure="late_share")
    assert gains["policy"].to_list() == ["1", "2", "4", "8"]
    assert gains["mean"][-1] + gains["ci95"][-1] < 0
    (points,) = results.plot("robots_late_share").data
    assert (
        list(points.y)
        == results.table.filter(slice="robots", figure="late_share")["mean"].to_list()
    )
    assert list(points.error_y.array) == [0, *gains["ci95"]]
    assert "robots / 8" in results._repr_html_()


def test_a_rate_has_the_interval_of_a_paired_t_test(file):
    results = sl.compare(file, ["none", "configured"], trials=5)
    ours, theirs = (
        results.trials.filter(policy=name)["internet_downlink_mbps"]
        for name in ("configured", "none")
    )
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    gap = results.summary["differences"]["configured"]["slices"]["internet"]["downlink_mbps"]
    assert gap == pytest.approx({"mean": (low + high) / 2, "ci95": (high - low) / 2})


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1))
def test_a_share_is_over_all_trials_packets(trials):
    late, wholes = np.array([(a, a + b) for a, b in trials], float).T
    with np.errstate(invalid="ignore"):
        expected, parts = late.sum() / wholes.sum(), contributions(late / wholes, wholes)
    assert parts.mean() == pytest.approx(expected, nan_ok=True)


def test_the_baselines_are_shown_by_default_and_priority_protects_the_first_slice(cli, file):
    summary = cli("compare", file, "--trials", 2, "--json").json
    assert list(summary["policies"]) == ["none", "configured", "priority", "default"]
    robots = {name: found["slices"]["robots"] for name, found in summary["policies"].items()}
    assert robots["priority"]["p99_ms"] < robots["none"]["p99_ms"]
    assert robots["priority"]["downlink_mbps"] == pytest.approx(0.8, rel=0.05)


def test_the_users_own_figures_are_columns(cli, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_figures.py").write_text(
        "import numpy as np\n"
        "def ues(observation): return np.bincount(observation.homes)\n"
        "def clock(observation, scale): return scale * observation.time\n"
    )
    figures = "--figure", "ues=my_figures:ues", "--figure", "clock=my_figures:clock,scale=2"
    found = cli(
        "compare", file, "--policy", "configured", "--trials", 2, *figures, "-o", "c", "--json"
    )
    assert found.json["policies"]["none"]["slices"]["internet"]["ues"] == 3
    assert found.json["policies"]["configured"]["clock"] == 6.25
    assert pl.read_csv("c/trials.csv")["robots_ues"].to_list() == [2] * 4
    assert str(tmp_path / "my_figures.py") in sl.Run.open("c").inputs
    assert "robots / configured" in Path("c/slices.tex").read_text()
    assert "clock" in Path("c/report.html").read_text()


def test_any_trial_opens_again_as_a_run(cli, file, tmp_path):
    results = sl.compare(file, {"mine": Favour(2), "fixed": "2,2,2,11"}, trials=3)
    mine, fixed = results.trials.filter(trial=2).iter_rows(named=True)
    robots = results.run("mine", 2).summary["slices"]["robots"]
    assert robots["delivered_bytes"] == mine["robots_delivered_bytes"]
    options = "--policy", "2,2,2,11", "--seed", fixed["seed"], "-o", tmp_path / "run", "--json"
    robots = cli("run", file, *options).json["slices"]["robots"]
    assert robots["delivered_bytes"] == fixed["robots_delivered_bytes"]
    assert results.trials["robots_delivered_bytes"].n_unique() >= 3


@pytest.mark.parametrize("paper", [True, False], ids=["paper", "four"])
def test_one_scenario_and_seed_give_one_result_everywhere(cli, file, tmp_path, paper):
    from distributed import LocalCluster

    if paper:  # with a classifier and user planes
        file.write_text("seconds = 6\nseed = 5\n[[cells]]\nusers = [1, 2, 2]\n")
    weights = [0.0, 1.0, -0.5] if paper else [0.0, 1.0, -0.5, 0.5]
    split = sl.Scenario.read(file).shape().apportion([weight + 1 for weight in weights])
    policy = ",".join(map(str, split))
    expected = json.loads(to_json(sl.run(file, lambda observation, now: split).summary["slices"]))

    options = "--policy", policy, "--json", "-o"
    assert cli("run", file, *options, tmp_path / "run").json["slices"] == expected
    assert (
        cli("simulate", "--scenario", file, *options, tmp_path / "sim").json["slices"] == expected
    )

    task = {"action": "split", "reward": lambda observation: 0}
    env, ended = gymnasium.make("sliceloop/Slicing-v0", scenario=file, **task), False
    env.reset(seed=5)
    while not ended:
        *_, ended, info = env.step(np.array(weights))
    assert json.loads(to_json(info["slices"])) == expected

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        for executor in (sl.Executor(workers=1), sl.Executor(dask=cluster.scheduler_address)):
            with executor:
                results = sl.compare(file, {"a": lambda _, now: split}, 1, executor=executor)
            found = json.loads(to_json(results.summary["policies"]["a"]["slices"]))
            assert found == {name: pytest.approx(one) for name, one in expected.items()}


def test_the_options_of_simulate_mean_what_a_file_does(cli, tmp_path):
    options = "--ue", "urllc=call", "--users", "0,0,2", "--seconds", 8, "--seed", 1, "--json"
    flags = cli("simulate", *options, "--channel", "fading", "-o", tmp_path).json
    cells = [{"users": (0, 0, 2), "ues": [{"traffic": "call"}]}]
    plants = {"radio": {"channel": "fading"}, "user_plane": {"plant": "none"}}
    assert sl.run(sl.Scenario(seconds=8, seed=1, cells=cells, **plants)).summary == flags


def test_ctrl_c_keeps_the_finished_trials(file, tmp_path):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sl.compare(file, ["configured"], 50, out=tmp_path / "c", progress=interrupt)
    assert pl.read_csv(tmp_path / "c/trials.csv")["trial"].to_list() == [0, 0, 1, 1]
    assert sl.Run.open(tmp_path / "c").summary["complete"] is False
    assert "stopped early" in (tmp_path / "c/report.html").read_text()


def test_a_policy_cannot_edit_what_is_scored(file):
    def in_kbps(observation, now):
        observation.kpis[:, sl.Kpi.TX_BRATE] *= 1000

    with pytest.raises(ValueError, match="read-only"):
        sl.run(file, in_kbps)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--policy", "3,5,9"), "give 4 whole RBG counts"),
        (("--policy", "dqn"), "slices"),
        (("--policy", "default,gain=2"), "unknown key 'gain'"),
        (("--figure", "late"), "a name and a function"),
        (("--figure", "trial=builtins:id"), "two figures are called trial"),
        (("--figure", "x=builtins:str"), "give a number"),
        (("--baseline", "expert"), "not among"),
        (("--trials", 0), "at least 1"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_folder(cli, file, tmp_path, options, cause):
    outcome = cli("compare", file, *options, "--out", tmp_path / "run")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert not (tmp_path / "run").exists()


def test_several_seeds_pool_as_one_policy_whose_interval_counts_them(tmp_path):
    scenario = sl.Scenario(seconds=3, cells=[{"users": (1, 2, 2)}], user_plane={"plant": "none"})
    members = ["1,1,15", "3,5,9", "1,15,1"]
    policies = {"pool": members, **{name: name for name in members}}
    results = sl.compare(scenario, policies, 3, out=tmp_path / "a", executor=sl.Executor(1))
    rows = results.table.filter(slice="embb", figure="downlink_mbps")
    assert rows["mean"][0] == pytest.approx(rows["mean"][1:].mean())
    assert rows["ci95"][0] > rows["mean"][1:].std()
    assert results.summary["members"] == {"pool": 3}
    assert results.run("pool", 1, member=2).summary["policy"] == members[2]
    assert sl.rerun(tmp_path / "a", tmp_path / "b") == []
    with pytest.raises(sl.UserError, match="no file matches"):
        sl.compare(scenario, [str(tmp_path / "ppo-*.npz")])
