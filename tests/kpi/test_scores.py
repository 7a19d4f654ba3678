import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Observation
from sliceloop.core.slices import CTRL, EMBB, MMTC, URLLC
from sliceloop.kpi.schema import MODEL_INPUTS, Kpi
from sliceloop.kpi.scores import SCORE_INPUTS, period_score, score_rows


def row(**values):
    kpis = np.zeros((1, len(Kpi)))
    for name, value in values.items():
        kpis[0, Kpi[name.upper()]] = value
    return kpis


@pytest.mark.parametrize(
    ("label", "values", "score"),
    [
        (EMBB, {}, 0.5),
        (EMBB, {"tx_brate": 6, "dl_buffer": 75_000}, (1.5 + 1.5 - 0.6) / 3),
        (EMBB, {"dl_buffer": 193_000}, 0),
        (URLLC, {}, 1),
        (URLLC, {"tx_brate": 2, "dl_buffer": 50_000}, 0.8),
        (URLLC, {"dl_buffer": 1}, 0),
        (MMTC, {"slice_prb": 9}, 1 / 9),
        (CTRL, {"sum_requested_prbs": 40, "sum_granted_prbs": 10}, 0.25),
        (MMTC, {"sum_requested_prbs": 4, "sum_granted_prbs": 6}, 1),
        (MMTC, {"slice_prb": 0}, math.nan),
        (URLLC, {"dl_buffer": math.nan}, math.nan),
        (EMBB, {"dl_buffer": math.nan}, math.nan),
    ],
)
def test_the_papers_equations(label, values, score):
    assert score_rows(row(**values), np.array([label]), 0.25)[0] == pytest.approx(
        score, nan_ok=True
    )


@given(st.integers(0, 3), st.lists(st.floats(0, 1e9), min_size=4, max_size=4), st.integers(1, 275))
def test_scores_lie_between_zero_and_one(label, values, prbs):
    kpis = row()
    kpis[0, SCORE_INPUTS] = [*values, prbs]
    assert 0 <= score_rows(kpis, np.array([label]), 0.25)[0] <= 1


def test_calling_a_ue_urllc_earns_nothing():
    seen = Observation(0, Cell(), np.array([1]), row(), np.array([URLLC]), None)
    assert period_score(seen) == 1
    seen = replace(seen, labels=np.array([EMBB]))
    assert period_score(seen) == 0.5


def test_no_model_input_is_an_identifier_or_a_slice_setting():
    assert len(MODEL_INPUTS) == 17
    assert min(MODEL_INPUTS) > Kpi.SCHEDULING_POLICY
