import numpy as np

from sliceloop.classify.splice import Splicer
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.kpi.schema import Kpi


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
