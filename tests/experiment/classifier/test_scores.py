import numpy as np
import pytest

from sliceloop.classify.base import Verdict
from sliceloop.core.slices import CTRL, EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.experiment.classifier.outcomes import Predictions
from sliceloop.experiment.classifier.scores import score, splice_delays, summarise
from sliceloop.experiment.classifier.training import fit_temperature
from sliceloop.kpi.schema import Kpi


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
    assert scores.confusion[EMBB] == [205, 0, 205, 0, 0]


def test_unknown_is_a_miss_and_no_move(recording):
    classes = np.repeat([MMTC, UNKNOWN, MMTC], [115, 50, 50])
    scores = score([Predictions(recording(MMTC, np.ones(215)), classes, np.ones(215))])
    assert (scores.accuracy, scores.unknown_share, scores.moves_per_minute) == (0.75, 0.25, 0)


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
