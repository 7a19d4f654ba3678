import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.classify.recording import Recording
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN
from sliceloop.experiment.classifier.splits import deal_groups, held_out, shuffled


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from("abcdef"), st.integers(1, 9)), min_size=1
    ),
    st.integers(2, 6),
)
def test_folds_share_no_group_and_leave_every_class_to_learn(files, count):
    recordings = [
        Recording("", label, group, np.ones((rows, 31)), np.ones(rows, bool))
        for label, group, rows in files
    ]
    folds = deal_groups(recordings, count)
    assert sum(map(len, folds)) == len(set().union(*folds))
    for groups in folds:
        left = {one.label for one in recordings if one.group not in groups}
        assert left == {one.label for one in recordings}


def test_a_days_twin_replays_are_held_out_with_it(recording):
    recordings = [
        recording(label, np.ones(40), group=day, simulated=simulated)
        for label in (MMTC, EMBB)
        for day in "abc"
        for simulated in (False, True)
    ]
    for fold in held_out(recordings):
        assert len(fold.tests) == 4
        assert {one.group for one, _ in fold.tests}.isdisjoint(one.group for one in fold.training)


def test_the_papers_split_teaches_no_test_row(recording):
    fold = shuffled([recording(EMBB, np.ones(2000))])
    (_, tested), labels = fold.tests[0], fold.labels[0]
    assert ((labels == UNKNOWN) == tested).all()
    assert tested.mean() == pytest.approx(0.2, abs=0.03)
