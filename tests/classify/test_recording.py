import numpy as np

from sliceloop.classify.recording import Recording, cut_down, idle_rows, row_labels
from sliceloop.core.slices import CTRL, EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.experiment.classifier.outcomes import Predictions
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
