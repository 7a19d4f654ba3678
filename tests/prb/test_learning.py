import numpy as np
import pytest

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Observation
from sliceloop.experiment.prb.journal import record_trial
from sliceloop.experiment.prb.methods import METHODS
from sliceloop.experiment.prb.trials import Trial, TwinTestbed, run_trial
from sliceloop.prb.fit_planner import PlannerFit, prediction_error
from sliceloop.prb.load import load_model, load_policy
from sliceloop.prb.losses import Samples
from sliceloop.prb.mdp import take_action
from sliceloop.prb.network import Adam, Network
from sliceloop.prb.qlearning import Dqn, Experience, QFunction, Tabular
from sliceloop.prb.transitions import Transitions

BEST = (7, 2, 8)
LEARNERS = [Tabular(updates=4_000_000), Dqn(steps=1500, batch=128, refresh=25)]


@pytest.fixture(scope="module")
def walk():
    """A random walk whose reward falls with the distance from BEST."""
    splits = [(3, 5, 9)]
    for action in np.random.default_rng(0).integers(7, size=20_000).tolist():
        splits.append(take_action(splits[-1], action))
    rows = np.hstack([np.ones((len(splits), 3), int), splits])
    rewards = 0.8 - 0.02 * abs(rows[1:, 3:] - BEST).sum(axis=1)
    return Transitions.between(rows[:-1], rows[1:], rewards, 17)


def destination(policy, split, slices=(0, 1, 2), cell=Cell()):  # noqa: B008
    for _ in range(30):
        ues, kpis = np.arange(len(slices)), np.zeros((len(slices), 31))
        split = policy.decide(Observation(0, cell, ues, kpis, np.array(slices), split), 0)
    return split


@pytest.mark.parametrize("learner", LEARNERS, ids=["tabular", "dqn"])
def test_learners_find_a_known_best_split(learner, walk, tmp_path):
    q = learner.fit(Experience(walk), seed=0)
    q.policy().stored().save(tmp_path / "policy.npz")
    policy = load_policy(str(tmp_path / "policy.npz"))
    for start in [(3, 5, 9), (1, 15, 1), (15, 1, 1)]:
        assert abs(np.subtract(destination(policy, start), BEST)).sum() <= 2
    assert q.bellman_error(walk) < 0.05
    assert np.array_equal(learner.fit(Experience(walk), seed=0).values, q.values)
    assert not np.array_equal(learner.fit(Experience(walk), seed=1).values, q.values)


def test_states_never_seen_lead_to_the_experts_split(walk, caplog):
    policy = LEARNERS[0].fit(Experience(walk), 0).policy()
    assert destination(policy, (15, 1, 1), slices=(0, 1, 1, 2)) == (3, 5, 9)
    assert destination(policy, (20, 3, 2), cell=Cell(prbs=100)) == Cell(prbs=100).start_split
    assert caplog.text.count("trained on a cell of 17 RBGs") == 1


def test_the_bellman_error_is_the_papers():
    rows = np.array([[1, 1, 1, 3, 5, 9], [1, 1, 1, 4, 4, 9], [1, 1, 1, 4, 4, 9]])
    data = Transitions.between(rows[:-1], rows[1:], np.array([0.5, 0.25]), 17)
    values = np.array([[0, 0, 0, 10, 0, 0, 0], [20, 0, 0, 0, 0, 0, 30]], float)
    expected = (abs(10 - 0.5 - 0.99 * 30) + abs(20 - 0.25 - 0.99 * 30)) / 2
    assert QFunction(rows[:2, :5], values, 17, "dqn").bellman_error(data) == pytest.approx(expected)


def test_adam_takes_pytorchs_steps():
    import torch

    rng = np.random.default_rng(0)
    start = Network.random(5, 16, 7, rng)
    inputs, targets = (rng.random((32, width), np.float32) for width in (5, 7))
    weights = [torch.tensor(part, requires_grad=True) for part in start]
    ours, theirs = Adam(start), torch.optim.Adam(weights, lr=0.01)
    for _ in range(20):
        ours.step(inputs, lambda outputs: 2 * (outputs - targets), 0.01)
        outputs = (
            torch.relu(torch.tensor(inputs) @ weights[0] + weights[1]) @ weights[2] + weights[3]
        )
        theirs.zero_grad()
        (outputs - torch.tensor(targets)).square().sum().backward()
        theirs.step()
    for part, weight in zip(ours.network, weights, strict=True):
        assert part == pytest.approx(weight.detach().numpy(), abs=1e-4)


@pytest.fixture(scope="module")
def samples():
    trials = [Trial((1, 2, 3), seed, "headroom", explore=0.5) for seed in range(30)]
    return [record_trial(TwinTestbed(seconds=60), METHODS["default"], t).data for t in trials]


def test_a_planner_learnt_from_nothing_beats_the_expert(samples, tmp_path):
    training, held_out = Samples.join(samples[6:]), Samples.join(samples[:6])
    untrained, model = (PlannerFit(steps=n, batch=128).fit(training, 0) for n in (0, 600))
    assert prediction_error(model, held_out) < prediction_error(untrained, held_out) / 2
    model.stored().save(path := tmp_path / "planner.npz")
    ours, experts = (
        [run_trial(TwinTestbed(seconds=60), Trial((1, 2, 3), 100 + n, name)) for n in range(5)]
        for name in (str(path), "expert")
    )
    assert sum(a.tally.score - b.tally.score for a, b in zip(ours, experts, strict=True)) > 0.1
    late = [sum(one.service["urllc"].downlink.late for one in side) for side in (ours, experts)]
    assert late[0] < late[1]


def test_refitting_on_logs_that_hide_drops_keeps_what_was_known_of_them(samples):
    whole, shipped = Samples.join(samples), load_model("default")
    logged, dropped = (
        Samples(whole.slices, whole.loads, whole.prbs, whole.losses * mask)
        for mask in ([1, np.nan], [np.nan, 1])
    )
    refit = PlannerFit(steps=300, batch=128).fit(logged, 0, shipped)
    assert prediction_error(refit, logged) < prediction_error(shipped, logged)
    assert prediction_error(refit, dropped) < 1.15 * prediction_error(shipped, dropped)


def test_the_planner_is_not_trained_on_a_cell_that_would_not_use_it():
    cell, nobody = Cell(radio="nr30", prbs=51), np.empty(0, np.int64)
    with pytest.raises(UserError, match="no model to train"):
        METHODS["default"].record(
            [Observation(0, cell, nobody, np.empty((0, 31)), nobody, None)], []
        )
