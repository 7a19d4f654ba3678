from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.classify.base import Verdict
from sliceloop.classify.recording import Recording, cut_down, idle_rows, row_labels
from sliceloop.classify.splice import Splicer
from sliceloop.core.slices import CTRL, EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.experiment.classifier.outcomes import Predictions
from sliceloop.experiment.classifier.scores import score, splice_delays, summarise
from sliceloop.experiment.classifier.splits import deal_groups, held_out, shuffled
from sliceloop.experiment.classifier.training import fit_temperature
from sliceloop.files.days import recording_day
from sliceloop.kpi.schema import MODEL_INPUTS, NAMES, Kpi
from sliceloop.papers.classifier.study import held


def test_a_row_is_idle_with_over_ten_zeros():
    kpis = np.ones((2, len(Kpi)))
    kpis[0, list(MODEL_INPUTS[:10])] = kpis[1, list(MODEL_INPUTS[:11])] = 0
    assert idle_rows(kpis).tolist() == [False, True]


def test_active_rows_start_at_the_sixteenth_and_last_sixteen(recording):
    rates = np.zeros(60)
    rates[[2, 30]] = 1
    assert np.flatnonzero(recording(MMTC, rates).active).tolist() == [15, 16, 17, *range(30, 46)]


def test_in_call_rows_need_25_of_the_33_around(recording):
    rates = np.repeat([0.1, 1, 0.1], 100)
    assert np.flatnonzero(recording(URLLC, rates).in_call).tolist() == list(range(108, 192))
    assert recording(EMBB, rates).in_call.sum() == 285


def test_background_around_a_call_is_untaught_unless_urllc_is_all_sparse(recording):
    call = recording(URLLC, np.repeat([0, 1, 0], 100))
    assert np.flatnonzero(row_labels([call], "calls")[0] == URLLC).tolist() == list(range(100, 200))
    assert UNKNOWN not in row_labels([call], "files")[0]
    assert UNKNOWN not in row_labels([recording(URLLC, np.arange(300) % 5 == 0)], "calls")[0]


def test_scores_weigh_slices_equally_and_count_ctrl_as_mmtc(recording):
    quiet = Predictions(recording(MMTC, np.ones(1015)), np.full(1015, CTRL), np.full(1015, 0.75))
    video = Predictions(
        recording(EMBB, np.ones(425)), np.repeat([EMBB, MMTC], [220, 205]), np.full(425, 0.75)
    )
    scores = score([quiet, video])
    assert scores.recall == {"mmtc": 1, "embb": 0.5}
    assert scores.accuracy == 0.75
    assert scores.calibration_error == pytest.approx(0)
    assert scores.moves_per_minute == pytest.approx(1 / 6)
    assert scores.confusion[EMBB] == [205, 0, 205, 0]


def test_calibration_tempers_overconfidence(recording):
    classes = np.where(np.arange(1015) % 10, EMBB, MMTC)
    outcome = Predictions(recording(EMBB, np.ones(1015)), classes, np.full(1015, 81 / 82))
    assert fit_temperature([outcome]) == pytest.approx(2, rel=0.05)  # odds of 81 become 9


def test_reaction_times_a_known_lag(recording):
    class Lagging:
        def run(self, kpis, fresh):
            calling = np.roll(kpis[:, Kpi.RX_BRATE] > 0.5, 5)
            return Verdict(np.where(calling, URLLC, MMTC), np.ones(len(kpis)))

    recordings = [recording(URLLC, np.ones(400)), recording(MMTC, np.zeros(900))]
    reaction = summarise(splice_delays(Lagging(), recordings))
    assert (reaction.recognise_p95_s, reaction.release_median_s) == (1.5, 1.5)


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


def test_splices_change_class_and_teach_no_hidden_row(recording):
    hidden = np.arange(3000) % 2 == 1
    recordings = [recording(label, np.where(hidden, 1e6, 1)) for label in (MMTC, URLLC, EMBB)]
    labels = [np.where(hidden, UNKNOWN, one.label) for one in recordings]
    examples, weights = Splicer(recordings, labels, np.random.default_rng(0)).draw(50_000)
    taught = examples.labels != UNKNOWN
    assert examples.kpis[taught][:, Kpi.TX_BRATE].max() < 100
    runs = np.cumsum(examples.fresh)[taught]
    assert ((np.diff(examples.labels[taught]) != 0) & (np.diff(runs) == 0)).any()
    assert weights.max() > 1


def test_cutting_down_averages_rates_sums_counts_and_holds_verdicts_causally():
    kpis = np.tile(np.arange(9.0)[:, None], len(NAMES))
    whole = Recording("", EMBB, "", kpis, np.arange(9) == 0)
    cut = cut_down(whole, ("tx_brate", "tx_pkts", "dl_buffer"), 1000)
    assert cut.kpis[:, [Kpi.DL_BUFFER, Kpi.TX_BRATE, Kpi.TX_PKTS]].tolist() == [
        [3, 1.5, 6],
        [7, 5.5, 22],
    ]
    assert np.isnan(cut.kpis[:, Kpi.RX_BRATE]).all()
    outcome = held(Predictions(cut, np.array([EMBB, URLLC]), np.ones(2)), whole)
    assert outcome.classes.tolist() == [CTRL] * 3 + [EMBB] * 4 + [URLLC] * 2


@pytest.mark.parametrize(
    ("path", "day"),
    [
        ("Trial4/embb_clean.csv", "third"),
        ("Trial6/mmtc_t6r_clean.csv.gz", "11_18"),
        ("Trial7/Raw/urll.csv", "first"),
        ("chunks/embb_03_03a_part2.csv", "03_03"),
        ("chunks/embb_2_part3.csv", "second"),
        ("Trial5/null_clean.csv", "ctrl"),
    ],
)
def test_replays_and_chunks_belong_to_their_captures_day(path, day):
    assert recording_day(Path(path)) == day
