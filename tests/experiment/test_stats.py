import numpy as np
import pytest

from sliceloop.experiment.stats import estimate_pooled


@pytest.mark.parametrize(("by_member", "by_trial"), [(1, 0.1), (0.1, 1), (1, 1)])
def test_a_pooled_interval_covers_the_mean_whichever_variation_is_greater(by_member, by_trial):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        trials = rng.normal(0, 5, (1, 12))  # which pairing removes
        own = rng.normal(0, by_member, (4, 1)) + rng.normal(0, by_trial, (1, 12))
        found = estimate_pooled(trials + own + rng.normal(0, 0.3, (4, 12)), trials)
        covered += abs(found.mean) < found.ci95
    assert 0.92 < covered / 400 < 0.99
