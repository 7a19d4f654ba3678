import json
import subprocess
import sys
import time
from dataclasses import dataclass, field

import pytest

from sliceloop.core.errors import UserError
from sliceloop.experiment.prb import methods
from sliceloop.experiment.prb.compare import Comparison, compare
from sliceloop.experiment.prb.improve import Rounds, improve
from sliceloop.experiment.prb.trials import TwinTestbed
from sliceloop.papers import prb as paper
from sliceloop.prb.qlearning import Dqn, Tabular
from sliceloop.report.page import write_page
from sliceloop.report.reproduce import paper_blocks

SHORT = TwinTestbed(seconds=5)
SMALL = Rounds(rounds=3, tuples=((1, 1, 2), (1, 2, 3)), trials=4, exploring=3)


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    monkeypatch.setattr(methods, "Dqn", lambda: Dqn(steps=400, batch=64, refresh=20))
    monkeypatch.setattr(methods, "Tabular", lambda: Tabular(updates=500_000))


@dataclass
class Lab:
    """A testbed that, like a real one, runs one trial at a time and hides drops."""

    parallel = False
    config = SHORT
    most_users = 6
    stop_after: int | None = None
    finished: list = field(default_factory=list)

    def run(self, trial, *watchers):
        SHORT.run(trial, *watchers)
        if len(self.finished) == self.stop_after:
            raise KeyboardInterrupt
        self.finished.append(trial)


def test_rounds_from_random_pass_the_expert(tmp_path):
    testbed = TwinTestbed(seconds=60)
    summary = improve(SMALL.changed(trials=10), testbed, tmp_path)
    first, *_, last = summary["rounds"]
    assert first["policies"]["random"]["difference"] < 0
    assert last["selected"] == min(last["errors"], key=last["errors"].get)
    fresh = Comparison(policies=(str(summary["policy"]), "expert"), tuples=SMALL.tuples, trials=8)
    (gain,) = compare(fresh.changed(testbed=testbed)).summary["differences"].values()
    assert gain["score"]["mean"] > gain["score"]["ci95"]


def test_a_stopped_run_loses_and_repeats_no_trial(tmp_path):
    whole, lab = Lab(), Lab()
    expected = improve(SMALL, whole, tmp_path / "whole")
    for lab.stop_after in (5, 19, 30):
        with pytest.raises(KeyboardInterrupt):
            improve(SMALL, lab, tmp_path / "cut")
    lab.stop_after = None
    assert improve(SMALL, lab, tmp_path / "cut")["rounds"] == expected["rounds"]
    assert [(t.users, t.seed) for t in lab.finished] == [(t.users, t.seed) for t in whole.finished]
    assert len(lab.finished) == expected["trials"]
    new = {trial.users for trial in lab.finished} - set(SMALL.tuples)
    assert len(new) == 6 and max(map(sum, new)) <= Lab.most_users


def test_a_killed_command_resumes_to_the_same_result(tmp_path, cli):
    options = [
        "prb",
        "improve",
        "--rounds",
        "1",
        "--trials",
        "10",
        "--seconds",
        "30",
        "--workers",
        "1",
    ]
    program = [sys.executable, "-c", "from sliceloop.cli.main import main; main()"]
    trials = tmp_path / "cut" / "round-1" / "trials"
    with subprocess.Popen([*program, *options, "--out", tmp_path / "cut"]) as process:
        while len(list(trials.glob("[!.]*"))) < 5 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    saved = {path: path.stat().st_mtime_ns for path in trials.glob("[!.]*")}
    resumed, whole = (cli(*options, "--out", tmp_path / n, "--json").json for n in ("cut", "whole"))
    assert resumed == whole
    assert saved and saved == {path: path.stat().st_mtime_ns for path in saved}


def test_a_run_is_extended_but_never_mixed_with_another(tmp_path):
    improve(SMALL.changed(rounds=2), SHORT, tmp_path / "longer")
    extended = improve(SMALL, SHORT, tmp_path / "longer")
    assert extended["rounds"] == improve(SMALL, SHORT, tmp_path / "direct")["rounds"]
    assert (
        json.loads((tmp_path / "longer" / "run.json").read_text())["config"]["plan"]["rounds"] == 3
    )
    with pytest.raises(UserError, match="whose seed is 0"):
        improve(SMALL.changed(seed=1), SHORT, tmp_path / "longer")
    with pytest.raises(UserError, match="whose rounds is 3"):
        improve(SMALL.changed(rounds=2), SHORT, tmp_path / "longer")


def test_rollouts_can_select(tmp_path):
    plan = SMALL.changed(rounds=2, select="rollouts", rollouts=2, test_all=False)
    last = improve(plan, SHORT, tmp_path)["rounds"][-1]
    assert last["selected"] == max(last["rollouts"], key=last["rollouts"].get)
    assert list(last["policies"]) == [last["selected"], "expert"]


@pytest.mark.parametrize("select", ["error", "rollouts"])
def test_the_default_policy_goes_through_the_same_rounds(tmp_path, select):
    plan = SMALL.changed(method="default", rounds=2, exploring=20, select=select, rollouts=1)
    summary = improve(plan, Lab(), tmp_path, twin=SHORT)
    last = summary["rounds"][-1]
    assert list(last["errors"]) == ["kept", "refit"]
    assert last["policies"][last["selected"]]["difference"] > 0
    assert (
        summary["policy"].read_bytes()
        == (tmp_path / "round-2" / f"{last['selected']}.npz").read_bytes()
    )


def test_the_papers_tables_are_drawn_beside_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "_QUICK", (Rounds(trials=1, exploring=2), 2))
    monkeypatch.setattr(paper.TwinTestbed, "model_validate", lambda _: SHORT)
    results = paper.reproduce_prb(None, tmp_path / "rounds")
    write_page(tmp_path / "page.html", "Paper", paper_blocks(results))
    ours = results["comparison"]["tuples"]["0,1,0"]["score"]
    assert (
        f"<td>0,1,0</td><td>0.9972</td><td>{ours:.4f}</td>" in (tmp_path / "page.html").read_text()
    )
