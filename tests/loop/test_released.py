"""Run folders and models of version 0.1.0 open whole."""

import json

import pytest

from sliceloop.loop.folder import Run
from sliceloop.loop.layout import files_in

#: Each folder's periods, rows of KPIs and seconds of user planes.
RUNS = {
    "simulate": (16, 48, 0),
    "simulate-unsliced": (12, 36, 0),
    "run": (64, 192, 48),
    "export": (64, 192, 0),
    "gnb": (12, 36, 0),
    "xapp-scope": (23, 69, 0),
    "prb-compare": (0, 0, 0),
    "prb-improve": (0, 0, 0),
    "prb-improve-unfinished": (0, 0, 0),
    "cpu-compare": (0, 0, 0),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_reports_and_exports(released, tmp_path, name):
    source = Run.open(released / name)
    assert source.summary == json.loads((source.path / "summary.json").read_text())
    for run in (source, source.export(tmp_path / "shared")):
        assert run.format == 1
        assert (len(run.periods), len(run.kpis), len(run.cpu)) == RUNS[name]
        assert len(run.ues) == len(run.kpis)
        assert len(run.slices) == len(source.slices)
        assert "<table>" in run.report().read_text()
        assert run.kind in run._repr_html_()


@pytest.mark.parametrize("name", RUNS)
def test_force_replaces_all_of_a_run_and_nothing_else(released, name):
    folder = released / name
    (folder / "backup").mkdir()
    mine = {"notes.md", "mine.npz", "cpu-notes.csv", "backup/1_metrics.csv", "backup/periods.jsonl"}
    mine |= {"cell.json"} | (
        {"1_metrics.csv"} if not (folder / "periods.jsonl").exists() else set()
    )
    mine |= {f"{place.name}/mine.npz" for place in folder.glob("*/")}
    for file in mine:
        (folder / file).write_text("mine")
    with Run.create(folder, "compare", {}, force=True):
        pass
    assert set(files_in(folder)) - {".lock"} == {*mine, "run.json"}


def test_a_log_that_the_user_put_beside_the_runs_own_is_kept(released, cli):
    log = released / "simulate/7_metrics.csv"
    log.write_text("mine")
    outcome = cli("simulate", "--users", "1,1,1", "--seconds", 1, "-o", log.parent, "--force")
    assert "7_metrics.csv" in outcome.err
    assert log.read_text() == "mine"
    assert len(Run.open(log.parent).periods) == 16


def test_an_unsliced_run_counts_ues_where_they_belong(released):
    figure = Run.open(released / "simulate-unsliced").plot()
    assert {"mmtc", "urllc", "embb"} <= {trace.name for trace in figure.data}
    assert not any("split" in title.text for title in figure.layout.annotations)


@pytest.mark.parametrize(
    "model",
    [
        "classifier-stream",
        "classifier-cnn",
        "classifier-transformer",
        "prb-dqn",
        "prb-table",
        "prb-planner",
    ],
)
def test_a_model_controls_a_cell(released, cli, tmp_path, model):
    option = "--policy" if model.startswith("prb") else "--classifier"
    file = released / f"models/{model}.npz"
    line = ["simulate", "--users", "1,1,1", "--seconds", 3, option, file, "--json"]
    assert cli(*line, "-o", tmp_path / "out").json["periods"] == 12


@pytest.mark.parametrize("model", ["cpu-ppo", "cpu-microopt"])
def test_a_model_sizes_a_user_plane(released, cli, model):
    file = str(released / f"models/{model}.npz")
    line = ["cpu", "compare", "--controller", file, "--trials", 2, "--seconds", 30, "--json"]
    (figures,) = cli(*line).json["controllers"].values()
    assert figures["mean_millicores"] > 0
