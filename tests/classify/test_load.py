from dataclasses import replace

import pytest

from sliceloop.classify.load import KPI_SETS, SHIPPED, load_classifier, load_model, model_file
from sliceloop.core.errors import UserError
from sliceloop.files.models import StoredModel
from sliceloop.kpi.schema import NAMES


def test_all_shipped_models_fit_in_two_megabytes():
    sizes = [file.stat().st_size for file in SHIPPED.iterdir()]
    assert len(sizes) == 8
    assert sum(sizes) < 2_000_000


@pytest.mark.parametrize(
    ("kpis", "period_ms", "kpi_set", "trained_ms"),
    [
        (None, 250, "scope", 250),
        (set(NAMES) - {"sum_requested_prbs"}, 1000, "ocudu", 1000),
        ({"tx_brate", "rx_brate", "sum_granted_prbs"}, 100, "kpm", 250),
        ({"tx_brate", "rx_brate"}, 500, "kpm", 1000),
        (None, 5000, "scope", 1000),
    ],
)
def test_default_suits_the_plant(kpis, period_ms, kpi_set, trained_ms):
    card = load_model("default", kpis, period_ms).card
    assert (set(card.kpis), card.period_ms) == (set(KPI_SETS[kpi_set]), trained_ms)


@pytest.mark.parametrize(
    ("name", "kpis", "period_ms", "message"),
    [
        ("default", {"tx_brate"}, 250, "needs rx_brate"),
        ("cnn", KPI_SETS["scope"], 250, "needs dl_mcs, dl_n_samples"),
        ("cnn", None, 1000, "every 250 ms, not 1000"),
        ("defualt", None, 250, "did you mean 'default'"),
        ("gone.npz", None, 250, "no such model file"),
    ],
)
def test_unsuitable_input_is_refused(name, kpis, period_ms, message):
    with pytest.raises(UserError, match=message):
        load_classifier(name, kpis, period_ms)


@pytest.mark.parametrize("name", ["default", "cnn"])
def test_a_model_whose_parts_do_not_fit_is_refused(tmp_path, name):
    stored = StoredModel.load(model_file(name), "classifier")
    arrays = {key: values[:-1] for key, values in stored.arrays.items()}
    replace(stored, arrays=arrays).save(tmp_path / "cut.npz")
    with pytest.raises(UserError, match="train it again"):
        load_model(str(tmp_path / "cut.npz"))
