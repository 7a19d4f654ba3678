import numpy as np
import pytest

from sliceloop.core import nr
from sliceloop.core.carrier import Carrier
from sliceloop.core.errors import UserError
from sliceloop.core.link import cell_mbps, cqi_of_mcs, grants_per_slot, prb_limits
from sliceloop.core.slices import Share

TDD = Carrier(radio="nr30", prbs=51, modulation="qam64", bler=0)


@pytest.mark.parametrize(
    ("carrier", "recorded"),
    [
        (TDD, [6.92, 11.71, 19.01, 31.17, 44.41]),
        (TDD.changed(modulation="qam256"), [15.18, 21.71, 31.17, 44.57, 58.33]),
        (TDD.changed(radio="nr15", prbs=52), [5.39, 9.18, 14.76, 24.23, 34.86]),
    ],
)
def test_capacity_is_what_ocudu_reported(carrier, recorded):
    assert cell_mbps(carrier)[[5, 7, 9, 12, 15]] == pytest.approx(recorded, rel=0.015)


def test_blocks_never_shrink_with_more_prbs_and_nearly_double_with_two_layers():
    one, two = (nr.frames(Carrier(radio="nr30", prbs=273, layers=n))[0].block for n in (1, 2))
    assert (np.diff(one) >= 0).all()
    assert two[: nr.UPLINK, :, -1] == pytest.approx(2 * one[: nr.UPLINK, :, -1], rel=0.03)


def test_ratios_round_down_to_whole_prbs():
    shares = Share(0.08, 0.15), Share(0.31, 0.84)
    assert prb_limits(TDD, shares) == [(4, 7), (15, 42)]
    assert grants_per_slot(TDD) == 4


def test_an_uplink_mcs_gives_its_cqi():
    assert cqi_of_mcs(TDD, np.array([15, 21, 28])).tolist() == [9, 11.5, 15]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"radio": "nr30", "tdd": "DDDD"}, "no pattern"),
        ({"radio": "nr30", "tdd": "DDFU"}, "no pattern"),
        ({"layers": 2}, "an LTE cell has layers 1"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises(UserError, match=cause):
        Carrier(**keys)
