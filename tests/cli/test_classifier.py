import shutil

import numpy as np
import polars as pl
import pytest

from sliceloop.classify.load import KPI_SETS, load_classifier, open_model
from sliceloop.experiment.classifier import outcomes
from sliceloop.experiment.classifier.corpus import Corpus, read_recordings
from sliceloop.experiment.classifier.evaluation import evaluate_trained
from sliceloop.kpi.schema import MODEL_INPUTS, SCOPE_HEADERS
from sliceloop.traffic.models import Application
from sliceloop.traffic.write import write_traces

QUICK = ("--budget", "quick")
FIRST_UE = 1010123456002


def predicted(cli, log, out, *options):
    assert cli("classifier", "predict", log, "-o", out, "--force", *options).code == 0
    return pl.read_csv(out)


def test_predict_gives_a_row_for_each_row(cli, logs, tmp_path):
    table = predicted(cli, logs / "urllc_0.csv", tmp_path / "out.csv")
    assert table.columns[:4] == ["timestamp", "class", "slice", "confidence"]
    assert table["timestamp"].equals(pl.read_csv(logs / "urllc_0.csv")["Timestamp"])
    assert (table["slice"] == "urllc").mean() > 0.8


def test_a_spreadsheets_copy_gives_the_same_verdicts(cli, logs, tmp_path):
    clean = predicted(cli, logs / "embb_0.csv", tmp_path / "out.csv")
    table = pl.read_csv(logs / "embb_0.csv").select(
        SCOPE_HEADERS[kpi] for kpi in MODEL_INPUTS[::-1]
    )
    table.with_columns(Timestamp=pl.lit("1.67088E+12")).write_csv(
        tmp_path / "saved.csv", separator=";"
    )
    damaged = predicted(cli, tmp_path / "saved.csv", tmp_path / "out.csv")
    assert damaged.drop("timestamp", "ue").equals(clean.drop("timestamp", "ue"))


def test_a_broken_line_keeps_its_place(cli, logs, tmp_path):
    lines = (logs / "embb_0.csv").read_text().splitlines()
    lines[5] = lines[5][:30]
    (tmp_path / "cut.csv").write_text("\n".join(lines) + "\n")
    table = predicted(cli, tmp_path / "cut.csv", tmp_path / "out.csv")
    assert len(table) == len(lines) - 1
    assert table["class"].is_null().arg_true().to_list() == [4]


def test_predict_takes_a_folder_and_a_users_class(cli, logs, tmp_path, monkeypatch):
    (tmp_path / "always.py").write_text(
        "class Embb:\n"
        "    def classify(self, observation, now):\n"
        "        return [2] * len(observation.ues), [0.5] * len(observation.ues)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    table = predicted(cli, logs, tmp_path / "out.csv", "--classifier", "always:Embb")
    assert table["file"].value_counts()["count"].to_list() == [720] * 6
    assert table["class"].unique().to_list() == ["embb"]


def test_a_users_classifier_is_scored_as_a_model_is(cli, logs, tmp_path):
    (rule := tmp_path / "rule.py").write_text(
        "def says(observation, now, label): return [label], [1]"
    )
    embb, unsure = f"{rule}:says,label=2", f"{rule}:says,label=-1"
    options = ("--trained", embb, "--trained", unsure, "--period-ms", 1000, "--json")
    found = cli("classifier", "evaluate", logs, *options).json["models"]
    assert found[embb]["recall"] == {"mmtc": 0, "urllc": 0, "embb": 1}
    assert found[unsure]["unknown_share"] == 1
    table = predicted(cli, logs / "embb_0.csv", tmp_path / "out.csv", "--classifier", unsure)
    assert table.select("class", "slice").unique().rows() == [("unknown", None)]


def test_an_object_scores_as_the_model_inside_it(logs):
    corpus = Corpus.of(read_recordings(str(logs)), "kpm", 1000)
    tracker = load_classifier("default", corpus.kpis, 1000)
    named, given = evaluate_trained(corpus, ["default", tracker])["models"].values()
    assert given["confusion"] == named["confusion"]


def test_a_capture_whose_clock_was_set_is_refused(cli, tmp_path):
    (tmp_path / "urllc.csv").write_text("time_s,direction,ip_bytes\n0,up,99\n1700000000,up,99\n")
    assert "too long" in cli("classifier", "evaluate", tmp_path, "--trained", "default").err


def test_predict_never_replaces_a_file_unasked_or_its_log(cli, logs, tmp_path):
    log = shutil.copy(logs / "embb_0.csv", tmp_path)
    (taken := tmp_path / "taken.csv").write_text("mine")
    assert "--force" in cli("classifier", "predict", log, "-o", taken).err
    assert "being read" in cli("classifier", "predict", log, "-o", log, "--force").err


def test_a_model_refuses_a_log_without_its_kpis(cli, logs, tmp_path):
    pl.read_csv(logs / "embb_0.csv").drop("dl_mcs").write_csv(tmp_path / "less.csv")
    outcome = cli("classifier", "predict", tmp_path / "less.csv", "--classifier", "cnn")
    assert outcome.code == 2
    assert "less.csv" in outcome.err
    assert "dl_mcs" in outcome.err


def test_a_recorded_run_trains_a_smaller_model_in_one_command(cli, run, logs, tmp_path):
    model, options = tmp_path / "kpm.npz", ("--kpis", "kpm", "--period-ms", 1000)
    card = cli("classifier", "train", run, "-o", model, *options, *QUICK, "--json").json
    assert (card["kpis"], card["period_ms"]) == (list(KPI_SETS["kpm"]), 1000)
    found = cli("classifier", "evaluate", logs, "--trained", model, *options, "--json").json
    assert found["models"][str(model)]["in_call_accuracy"] > 0.85
    assert "every 1000 ms" in cli("classifier", "predict", logs, "--classifier", model).err


def test_training_learns_the_labels_that_it_is_given(cli, run, logs, tmp_path):
    swapped = ("--ue", f"{FIRST_UE + 1}=embb", "--ue", f"{FIRST_UE + 2}=mmtc")
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli("classifier", "train", run, "-o", tmp_path / name, *swapped, *QUICK, "--seed", seed)
    table = predicted(
        cli, logs / "urllc_1.csv", tmp_path / "out.csv", "--classifier", tmp_path / "a"
    )
    assert (table["class"] == "embb").mean() > 0.8
    a, b, c = (open_model(tmp_path / name).layers[0] for name in "abc")
    assert (a == b).all()
    assert (a != c).any()


def test_captures_go_through_the_twin_and_chunks_stay_together(cli, tmp_path):
    for name, application in (("embb_part1", "video"), ("embb_part2", "video"), ("urllc", "call")):
        trace = Application(application).window(0, 30)
        write_traces({tmp_path / f"{name}.csv": trace})
    recordings = read_recordings([tmp_path])
    assert {one.group for one in recordings} == {"embb", "urllc"}
    assert all(one.simulated for one in recordings)
    assert len({size for one in recordings for size in one.kpis[:, 6]}) > 3
    card = cli("classifier", "train", tmp_path, "-o", tmp_path / "m.npz", *QUICK, "--json").json
    assert card["training"]["recordings"] == len(recordings)


def test_evaluation_holds_out_recordings_and_draws_a_page(cli, logs, tmp_path):
    page = tmp_path / "page.html"
    found = cli("classifier", "evaluate", logs, *QUICK, "-o", page, "--json").json
    result = found["models"]["default"]
    assert (found["split"], found["folds"], found["never_held_out"]) == ("recordings", 5, [])
    assert [one["name"] for one in result["recordings"]] == sorted(p.stem for p in logs.iterdir())
    assert np.sum(result["confusion"]) == sum(one["active_rows"] for one in result["recordings"])
    assert result["in_call_accuracy"] > 0.8
    assert "urllc_1" in page.read_text()


def test_the_papers_split_compares_windows_and_resumes(cli, logs, tmp_path, monkeypatch):
    options = ("--model", "cnn", "--window", 4, "--window", 8, "--split", "paper", *QUICK)
    first = cli("classifier", "evaluate", logs, *options, "--cache", tmp_path)
    assert "cnn-8" in first.out
    monkeypatch.delattr(outcomes, "_train_and_test")
    assert cli("classifier", "evaluate", logs, *options, "--cache", tmp_path).out == first.out


@pytest.mark.parametrize(
    ("files", "command", "message"),
    [
        ([], "train", "no file's class is known"),
        (["embb_0", "embb_1"], "train", "only embb traffic"),
        (["embb_0", "mmtc_0"], "evaluate", "two or more recordings of each class"),
    ],
)
def test_too_little_input_is_an_error(cli, logs, tmp_path, files, command, message):
    for name in files:
        shutil.copy(logs / f"{name}.csv", tmp_path)
    outcome = cli("classifier", command, tmp_path, "-o", tmp_path / "out")
    assert outcome.code == 2
    assert message in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_run_without_true_classes_asks_for_them(cli, run, tmp_path):
    live = shutil.copytree(run, tmp_path / "live")
    (live / "periods.jsonl").write_text('{"ues": [1], "labels": [-1]}\n{"ues": [1], "lab')
    assert "--ue ID=CLASS" in cli("classifier", "train", live, "-o", tmp_path / "m.npz").err
