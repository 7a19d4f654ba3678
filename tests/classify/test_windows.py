from dataclasses import replace

import numpy as np
import pytest
import torch

from sliceloop.classify.fit_windows import NETWORKS, fit_windows
from sliceloop.classify.load import load_model, open_model
from sliceloop.classify.recipes import window_recipe
from sliceloop.classify.recording import Examples
from sliceloop.classify.windows import cnn_logits, softmax, transformer_logits
from sliceloop.core.slices import CTRL, EMBB, UNKNOWN, URLLC
from sliceloop.kpi.schema import Kpi

RATES = ("tx_brate", "rx_brate")


@pytest.mark.parametrize(
    ("kind", "logits"), [("cnn", cnn_logits), ("transformer", transformer_logits)]
)
def test_numpy_agrees_with_pytorch(kind, logits):
    torch.manual_seed(0)
    network, windows = NETWORKS[kind](8, 17, 4).eval(), torch.rand(5, 8, 17)
    weights = {name: values.numpy() for name, values in network.state_dict().items()}
    expected = network(windows).exp().detach().numpy()
    np.testing.assert_allclose(softmax(logits(weights, windows.numpy())), expected, atol=1e-5)


def test_the_cnn_is_the_papers_convolution():
    torch.manual_seed(0)
    network, windows = NETWORKS["cnn"](8, 17, 4), torch.rand(2, 8, 17)
    kernels = network.kernels.weight.reshape(20, 1, 4, 1)
    maps = torch.nn.functional.conv2d(windows[:, None], kernels, network.kernels.bias).relu()
    expected = network.output(network.hidden(maps.permute(0, 2, 3, 1).flatten(1)).relu())
    torch.testing.assert_close(network(windows), expected.log_softmax(1))


@pytest.fixture
def examples(recording):
    """Two classes that differ in direction, and a wild row that is not taught."""
    random = np.random.default_rng(0)
    high, low = random.uniform(4, 8, 400), random.uniform(0.1, 1, 400)
    high[0] = 500
    labels = [np.where(np.arange(400), label, UNKNOWN) for label in (URLLC, EMBB)]
    return Examples.of([recording(URLLC, low, high), recording(EMBB, high, low)], labels)


@pytest.mark.parametrize("kind", NETWORKS)
def test_networks_learn_and_survive_saving(examples, kind, tmp_path):
    recipe = window_recipe(kind, 4, "quick").changed(epochs=3, epoch_windows=512)
    model = fit_windows(examples, RATES, 250, recipe)
    assert (model.scaling.high <= 8).all()
    assert model.card.classes == ("urllc", "embb")
    model.save(tmp_path / "model.npz")
    before, after = (
        one.run(examples.kpis, examples.fresh)
        for one in (model, open_model(tmp_path / "model.npz"))
    )
    assert (after.classes == examples.labels).mean() > 0.98
    np.testing.assert_allclose(after.confidence, before.confidence, atol=0.02)


def test_training_repeats_with_its_seed_and_stops_early(examples):
    recipe = window_recipe("cnn", 4).changed(epochs=2, epoch_windows=128)
    first, again, other = (
        fit_windows(examples, RATES, 250, recipe.changed(seed=seed)).weights["output.weight"]
        for seed in (0, 0, 1)
    )
    assert (first == again).all()
    assert (first != other).any()
    stalled = fit_windows(examples, RATES, 250, recipe.changed(epochs=99, rate=1e-30))
    assert stalled.card.training["windows_seen"] == 9 * 128


def test_idle_traffic_removal_waits_for_a_whole_idle_window(rows):
    model = load_model("cnn")
    kpis = np.concatenate([rows["urllc"][:40], np.zeros((20, len(Kpi)))])
    biased = replace(model, weights={**model.weights, "output.bias": np.array([0, 1e6, 0, 0])})
    classes = biased.run(kpis, np.arange(60) == 0).classes
    assert classes[39:].tolist() == [URLLC] * model.window + [CTRL] * (21 - model.window)
    assert CTRL not in replace(biased, itr=False).run(kpis, np.arange(60) == 0).classes


def test_chosen_rows_get_the_same_verdicts_as_a_whole_run(rows):
    model, kpis = load_model("cnn"), rows["embb"][:90]
    fresh, chosen = np.arange(90) % 50 == 0, np.arange(0, 90, 3)
    whole, part = model.run(kpis, fresh), model.run_at(kpis, fresh, chosen)
    np.testing.assert_allclose(part.confidence, whole.confidence[chosen], atol=1e-5)
