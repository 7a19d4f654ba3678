import polars as pl
import pytest

from sliceloop.classify.load import KPI_SETS, load_model
from sliceloop.classify.recipes import stream_recipe
from sliceloop.experiment.classifier.outcomes import predict
from sliceloop.experiment.classifier.scores import score
from sliceloop.experiment.classifier.splits import held_out
from sliceloop.experiment.classifier.training import train_stream
from sliceloop.papers.classifier.tractor import is_scored, logged

LOGS = "tractor/logs/SingleUE"


@pytest.fixture(scope="module")
def recordings(data):
    return logged(data)


def test_the_shipped_default_fits_the_logs_that_it_learnt_from(recordings):
    scores = score([predict(load_model("default"), one) for one in recordings if is_scored(one)])
    assert scores.in_call_accuracy > 0.97
    assert scores.moves_per_minute < 1


def test_a_short_training_carries_over_to_an_unseen_day(recordings):
    fold = next(fold for fold in held_out(recordings) if fold.tests[0][0].group == "third")
    recipe = stream_recipe("quick").changed(calibration_folds=2)
    model = train_stream(fold, KPI_SETS["scope"], recipe)
    assert model.card.training["calibration_folds"] == 2
    assert score([predict(model, one) for one, _ in fold.tests]).in_call_accuracy > 0.9


def test_predict_reads_a_log_with_damaged_timestamps(cli, data, tmp_path):
    log = data / LOGS / "Trial3" / "urll_clean.csv.gz"
    assert cli("classifier", "predict", log, "-o", tmp_path / "out.csv").code == 0
    table = pl.read_csv(tmp_path / "out.csv")
    assert len(table) == len(pl.read_csv(log, infer_schema=False))
    assert (table["slice"] == "urllc").mean() > 0.9
