import math
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from sliceloop.core.radio import Service
from sliceloop.experiment import executor
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.prb.compare import Comparison, compare
from sliceloop.experiment.prb.trials import ALL_TUPLES, Trial, TwinTestbed, run_trial
from sliceloop.kpi.schema import Kpi
from sliceloop.prb.load import SHIPPED
from sliceloop.report.comparison import latex_table

SHORT = TwinTestbed(seconds=10)
SPREAD = Comparison(policies=("default", "random"), trials=6, testbed=SHORT)


def test_with_one_seed_policies_meet_the_same_arrivals_and_channel():
    def world(policy, seed):
        rows = []

        def watch(seen, _):
            rows.append([seen.service[:, Service.OFFERED], seen.kpis[:, Kpi.DL_CQI]])

        run_trial(TwinTestbed(seconds=10, channel="fading"), Trial((1, 2, 3), seed, policy), watch)
        return np.array(rows)

    assert np.array_equal(world("random", 1), world("default", 1))
    assert not np.array_equal(world("default", 1), world("default", 2))


def test_a_policy_differs_from_itself_by_exactly_zero():
    twice = Comparison(policies=("default", str(SHIPPED["default"])), trials=2, testbed=SHORT)
    differences = compare(twice).differences.drop_nans()
    assert len(differences) > 20
    assert differences.select("mean", "ci95").unique().rows() == [(0, 0)]


def test_intervals_are_those_of_a_paired_t_test():
    results = compare(SPREAD)
    ours, theirs = (results.trials.filter(policy=name) for name in ("random", "default"))
    low, high = stats.ttest_rel(ours["score"], theirs["score"]).confidence_interval()
    gap, found = results.summary["differences"]["random"], results.summary["policies"]
    assert gap["score"] == pytest.approx({"mean": (low + high) / 2, "ci95": (high - low) / 2})
    assert found["random"]["cv"] == pytest.approx(stats.variation(ours["score"], ddof=1))
    late = found["random"]["urllc_late_share"] - found["default"]["urllc_late_share"]
    assert gap["urllc_late_share"]["mean"] == pytest.approx(late)


def test_trials_are_added_only_where_an_interval_is_too_wide():
    plan = Comparison(policies=("expert",), tuples=((0, 1, 0), (3, 1, 1)), trials=3, testbed=SHORT)
    summary = compare(plan.changed(precision=0.1)).summary
    steady, noisy = summary["tuples"].values()
    assert steady["trials"] == 3 < noisy["trials"] < plan.most_trials
    assert 2 * noisy["ci95"] <= 0.1 * noisy["score"]
    assert summary["policies"]["expert"]["score"] == pytest.approx(
        compare(plan).trials["score"].mean()
    )


def test_best_fixed_matches_a_search_of_every_split():
    splits = [f"{m},{u},{17 - m - u}" for m in range(1, 16) for u in range(1, 17 - m)]
    plan = Comparison(
        policies=(*splits, "best-fixed"), tuples=((1, 2, 3),), trials=1, testbed=SHORT
    )
    *fixed, best = compare(plan).trials["score"]
    assert best == pytest.approx(max(fixed), abs=0.002)


def test_foresight_beats_forecasting():
    plan = Comparison(policies=("default", "clairvoyant"), trials=1, testbed=SHORT)
    assert compare(plan).summary["differences"]["clairvoyant"]["score"]["mean"] > 0


def test_default_wins_on_days_that_it_was_not_trained_on(data):
    days = TwinTestbed(traces=data / "tractor_plus" / "chunks", days=("second", "third", "11_18"))
    plan = Comparison(policies=("default", "expert", "dqn"), trials=4, testbed=days)
    default, expert, dqn = compare(plan).summary["policies"].values()
    assert default["score"] > dqn["score"] > expert["score"]
    assert default["urllc_late_share"] < expert["urllc_late_share"] / 5
    assert default["embb_bytes"] > expert["embb_bytes"]
    assert default["mmtc_drop_share"] <= expert["mmtc_drop_share"]


def test_the_command_gives_the_public_keys_and_the_exports(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("=a_b.npz").write_bytes(SHIPPED["dqn"].read_bytes())
    command = ("prb", "compare", "--policy", "=a_b.npz", "--policy", "expert", "--trials", 2)
    found = cli(*command, "--seconds", 5, "--out", "run", "--json").json["policies"]
    keys = ("score", "ci95", "cv", "urllc_late_share", "urllc_p99_ms", "embb_bytes")
    assert all(math.isfinite(found["expert"][key]) for key in (*keys, "mmtc_drop_share"))
    assert pl.read_csv("run/policies.csv").select("policy", "score").rows() == [
        ("'=a_b.npz", found["=a_b.npz"]["score"]),
        ("expert", found["expert"]["score"]),
    ]
    assert r"=a\_b.npz mean" in Path("run/table-v.tex").read_text()
    assert "--force" in cli(*command, "--out", "run").err


def test_a_slice_with_no_ue_has_no_service_figures(cli):
    outcome = cli("prb", "compare", "--users", "0,0,1", "--trials", 1, "--seconds", 2, "--json")
    assert outcome.json["policies"]["default"]["urllc_late_share"] is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--policy", "exprt"), "did you mean 'expert'"),
        (("--policy", "9,9,9"), "does not fit"),
        (("--trials", 0), "trials"),
        (("--trials", 10**7), "at most"),
        (("--users", "101,0,0"), "1 to 100"),
        (("--days", "first"), "--traces"),
        (("--baseline", "dqn"), "not among"),
        (("--channel", "cqi99"), "unknown channel"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_folder(cli, tmp_path, options, cause):
    outcome = cli("prb", "compare", *options, "--out", tmp_path / "run")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert not (tmp_path / "run").exists()


def test_latex_keeps_text_as_text():
    table = latex_table((["a"], [[r"[\input{x}_5%"]]))
    assert r"{[}\textbackslash{}input\{x\}\_5\% \\" in table


def test_there_are_285_tuples():
    assert len(set(ALL_TUPLES)) == 285


def test_local_workers_give_the_same_results(monkeypatch):
    monkeypatch.setattr(executor, "_WORKER_START_S", 0)
    with Executor(workers=2) as pool:
        assert compare(SPREAD, pool).trials.equals(compare(SPREAD).trials)


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_results():
    from distributed import LocalCluster

    expected, killed = compare(SPREAD), []
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:

        def kill_one(done, total):
            if not killed:
                os.kill(cluster.workers[0].pid, 9)
                killed.append(done / total)

        with Executor(dask=cluster.scheduler_address) as pool:
            results = compare(SPREAD, pool, kill_one)
    assert killed[0] < 0.5
    assert results.trials.equals(expected.trials)
    assert results.summary["policies"] == expected.summary["policies"]
