import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.stats import norm

from sliceloop.core.userplane import CpuObservation, CpuSpec
from sliceloop.cpu.load import load_cpu_controller
from sliceloop.cpu.microopt import QosModel, SliceLoad, _loss, allocate


@pytest.fixture(scope="module")
def model():
    """Learned where QoS is millicores / (100 × users), with 10% noise."""
    rng = np.random.default_rng(0)
    users, cpu = rng.integers(1, 11, 6000), rng.integers(2, 41, 6000) * 100
    qos = cpu / (100 * users) * rng.lognormal(0, 0.1, 6000)
    return QosModel.fit(np.column_stack([users, cpu]).astype(float), qos)


def test_the_gradient_is_the_losss():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(5, 3)), rng.random(5), rng.normal(size=5), rng.random(5) + 3
    weights = rng.normal(0, 0.3, 3 * 16 + 34)
    assert check_grad(lambda w: _loss(w, *data)[0], lambda w: _loss(w, *data)[1], weights) < 1e-2


@pytest.mark.parametrize("beta", [0.01, 0.1, 0.3])
def test_the_optimum_is_the_known_one(model, beta):
    found = allocate(model, [SliceLoad(np.array([5.0]), 3, beta)])
    assert found.feasible
    assert found.resources[0, 0] == pytest.approx(1500 * np.exp(0.1 * norm.isf(beta)), rel=0.03)
    assert found.betas[0] == pytest.approx(beta, rel=0.05)


def test_slices_share_a_capacity_or_are_told_that_they_cannot(model):
    slices = [SliceLoad(np.array([2.0, 3.0]), 3, 0.1), SliceLoad(np.array([6.0]), 3, 0.1)]
    roomy = allocate(model, slices, np.array([3300.0]))
    assert roomy.feasible
    assert 2900 < roomy.resources.sum() < 3300
    assert not allocate(model, slices, np.array([2500.0])).feasible


def test_the_real_data_gives_the_limits_that_were_measured_to_suffice(cli, data, tmp_path):
    folder, saved = data / "microopt", tmp_path / "model.npz"
    options = ("--check", folder / "test_dataset.csv", "--threshold", 3, "-o", saved, "--json")
    found = cli("cpu", "microopt", folder / "train_dataset.csv.gz", *options).json
    assert (found["low"], found["high"], found["fit"]["rows"]) == (500, 4000, 16_539)
    assert 1500 < found["start"] < 2500  # five users had 3 Mbps at 2000, and not at 1500
    assert found["check"]["mae_mbps"] < 0.8
    controller = load_cpu_controller(str(saved), CpuSpec())
    assert controller.decide(CpuObservation(0, 1, 1, users=5), 0).millicores == found["start"]


def test_one_limit_is_not_enough_to_fit(cli, tmp_path):
    (tmp_path / "m.csv").write_text("users,cpu,qos\n" + "2,500,3.5\n" * 40)
    assert "several CPU limits" in cli("cpu", "microopt", tmp_path / "m.csv").err
