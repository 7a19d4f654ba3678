import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import EMBB, UNKNOWN
from sliceloop.kpi.schema import NAMES
from sliceloop.loop.tally import Tally


def test_a_ue_is_named_once_for_each_long_spell_of_unknown():
    tally, named = Tally(Cell()), []
    for second, label in enumerate([UNKNOWN] * 4 + [EMBB] + ([UNKNOWN] * 9 + [EMBB]) * 2):
        obs = Observation(
            second, Cell(), np.array([7]), np.ones((1, len(NAMES))), np.array([2]), None
        )
        tally(obs, sent := Command(classes=np.array([label])))
        named += [(second, ue) for ue in tally.newly_unknown(obs, sent)]
    assert named == [(10, 7), (20, 7)]
    assert tally.summary()["slices"]["embb"]["unknown_share"] == 22 / 25
    assert "88% of embb's" in tally.unknown_note()
