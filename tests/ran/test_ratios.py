from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.cells import CELL

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CTRL, EMBB, UNKNOWN, URLLC, Share, Sla, Slice
from sliceloop.ran.ledger import SliceLedger
from sliceloop.ran.ratios import FREE, NR_CELL, Bounds, Slicing, slice_bounds, ue_bounds

weights = st.tuples(*[st.integers(0, 20)] * 3)
SNSSAIS = [one.snssai for one in CELL.slices]


def wanted(split):
    return dict(zip(SNSSAIS, slice_bounds(CELL.shares_of(split)), strict=True))


def caps(cell, split, classes):
    return ue_bounds(cell, cell.shares_of(split), classes, [UNKNOWN] * len(classes))


def ledger(cell=CELL, plmn="00101"):
    return SliceLedger("gnb", cell, plmn, Counter())


def test_the_expert_split_in_percent():
    assert slice_bounds(Cell().shares_of((3, 5, 9))) == [(18, 18), (29, 29), (53, 53)]
    assert slice_bounds(Cell(sharing=True).shares_of((3, 5, 9)))[2] == (53, 100)


@given(st.integers(11, 275), weights)
def test_ratios_fit_the_carrier_and_give_the_split_back(prbs, shares):
    cell = CELL.changed(prbs=prbs)
    book, split = ledger(cell), cell.apportion(shares)
    book.want_shares(cell.shares_of(split))
    book.sent(1, book.due(0), 0)
    book.acknowledged(1, 0)
    assert sum(bounds.low for bounds in book.confirmed.values()) == 100
    assert book.in_force()[::2] == (split, "acknowledged")


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(6, 100)), min_size=1, max_size=16))
def test_configured_ratios_come_back_exactly(ratios):
    assert slice_bounds([Bounds(*pair).share for pair in ratios]) == ratios


def test_ues_share_their_class_and_none_is_shut_out():
    assert caps(Cell(), (3, 5, 9), [CTRL, EMBB, EMBB]) == [(0, 25), (0, 37), (0, 37)]
    assert set(caps(NR_CELL.changed(sharing=False), (2, 4, 7), [URLLC] * 100)) == {(0, 8)}


def test_with_sharing_caps_only_keep_others_out_of_urllcs_share():
    assert caps(NR_CELL, (2, 4, 7), [CTRL, URLLC, EMBB]) == [(0, 69), FREE, (0, 69)]
    assert caps(NR_CELL, (2, 4, 7), [CTRL, EMBB]) == [FREE, FREE]


def test_caps_guard_the_users_slices_that_have_an_sla():
    slices = [Slice(name=name, downlink=Sla(mbps=1)) for name in "ab"] + [Slice(name="c")]
    shares = (Share(0.2, 1), Share(0.3, 1), Share(0.1, 0.4))
    bounds = ue_bounds(NR_CELL.changed(slices=slices), shares, [UNKNOWN] * 4, [0, 1, 2, UNKNOWN])
    assert [cap.high for cap in bounds] == [70, 80, 40, 50]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"plmn": "1"}, "as in 00101"),
        ({"ue_slices": {"embb": [7], "urllc": [8, 7]}}, "UE 7 is in both embb and urllc"),
        ({"ue_slices": {"emb": [7]}}, "did you mean 'embb'"),
    ],
)
def test_mistakes_name_their_cause(values, cause):
    with pytest.raises(UserError, match=cause):
        Slicing(**values).homes(CELL)


@given(st.lists(st.tuples(weights, st.lists(st.booleans(), max_size=4)), max_size=12))
def test_minimums_never_exceed_the_carrier_whatever_is_refused(steps):
    book, held, flying, token = ledger(), dict.fromkeys(SNSSAIS, FREE), [], 0
    for now, (shares, answers) in enumerate(steps):
        book.want(wanted(NR_CELL.apportion(shares)))
        for accepted in [*answers, True, True, True]:
            for key, bounds in book.affordable(book.due(now)).items():
                book.sent(token := token + 1, {key: bounds}, now)
                flying.append((token, key, bounds))
            assert len(flying) <= 3
            if flying and accepted:
                number, key, held[key] = flying.pop(0)
                book.acknowledged(number, now)
            elif flying:
                book.refused(flying.pop(0)[0], now, "no")
            assert sum(bounds.low for bounds in held.values()) <= 100


def test_a_killed_runs_slices_are_restored_and_the_newer_configuration_wins():
    left = {"plmn": "00101", "ratios": [[1, 1, 10, 80], [9, None, 5, 50]]}
    book = ledger()
    book.resume(left)
    book.restore(book.resting.__getitem__)
    assert book.due(0) == {(1, 1): FREE, (9, None): (5, 50)}
    with pytest.raises(UserError, match="in PLMN 00101; run `sliceloop restore` first"):
        ledger(plmn="99970").resume(left)


def test_a_refusal_is_retried_ever_less_often():
    book, asked = ledger(), []
    book.want({SNSSAIS[0]: Bounds(20, 100)})
    for now in range(100):
        if due := book.due(now):
            book.sent(now, due, now)
            book.refused(now, now, "no")
            asked.append(now)
    assert asked == [0, 1, 3, 7, 15, 31, 61, 91]
    book.restore(lambda _: FREE)
    assert book.settled  # nothing took effect, so nothing is undone


def test_an_unanswered_split_is_unconfirmed():
    book = ledger()
    book.want(wanted((2, 4, 7)))
    book.sent(1, book.due(0), 0)
    assert (book.due(1), book.in_force()) == ({}, (None, CELL.configured, "unconfirmed"))
    book.due(10)
    assert book.in_force()[::2] == ((2, 4, 7), "unconfirmed")
    assert book.pending[0] == "gnb: mmtc (SST 3 SD 1): 15-100% was not answered"
