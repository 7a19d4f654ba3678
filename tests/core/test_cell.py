import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.cell import Cell, percentages
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Slice


def test_the_default_is_the_papers_cell():
    cell = Cell()
    assert (cell.rbgs, cell.start_split) == (17, (3, 5, 9))
    assert cell.slice_prbs(cell.start_split) == (9, 15, 26)


@given(st.sampled_from([25, 50, 100]), st.lists(st.floats(0, 1e6), min_size=3, max_size=3))
def test_apportion_uses_every_prb_and_empties_no_slice(prbs, weights):
    cell = Cell(prbs=prbs)
    split = cell.check_split(cell.apportion(weights))
    assert sum(cell.slice_prbs(split)) == prbs


@pytest.mark.parametrize("split", [(0, 8, 9), (3, 5, 10), (8, 9), (1.5, 5, 9), None, "359"])
def test_a_split_that_does_not_fit_is_refused(split):
    with pytest.raises(UserError, match="does not fit"):
        Cell().check_split(split)


def test_a_misspelt_key_gets_a_suggestion():
    with pytest.raises(UserError, match="did you mean 'prbs'"):
        Cell(prb=50)


def named(count, **carrier):
    return Cell(slices=[Slice(name=f"s{index}") for index in range(count)], **carrier)


@st.composite
def shares(draw):
    weights = draw(st.lists(st.integers(0, 100), min_size=2, max_size=17))
    leasts = [weight / max(sum(weights), 1) for weight in weights[1:]]
    return [(least, draw(st.floats(least, 1))) for least in leasts]


@given(shares(), st.sampled_from([50, 75, 100]))
def test_any_shares_round_to_masks_that_fit_and_to_percentages_that_add_up(asked, prbs):
    cell = named(len(asked), prbs=prbs)
    checked = cell.check_shares(asked)
    cell.check_split(cell.split_of(checked))
    bounds = percentages(checked)
    assert sum(low for low, _ in bounds) <= 100
    for (low, high), (least, _) in zip(bounds, asked, strict=True):
        assert low <= high <= 100 and abs(low - 100 * least) < 1


def test_hard_slices_get_their_least_and_share_the_rest_up_to_their_most():
    cell = named(3)
    assert cell.split_of(cell.check_shares([(0.47, 1), (0, 0.12), (0, 1)])) == (11, 2, 4)


@pytest.mark.parametrize("asked", [[(0.6, 1), (0.6, 1)], [(0.5, 0.4), (0, 1)], [(0, 100), (0, 1)]])
def test_shares_that_do_not_fit_are_refused(asked):
    with pytest.raises(UserError, match="do not fit"):
        named(2).check_shares(asked)


@pytest.mark.parametrize(
    ("count", "carrier", "cause"),
    [(0, {}, "1 to 16"), (17, {"prbs": 100}, "1 to 16"), (7, {"prbs": 6}, "6 RBGs cannot")],
)
def test_the_number_of_slices_is_bounded(count, carrier, cause):
    with pytest.raises(UserError, match=cause):
        named(count, **carrier)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", (1, None)),
        ("1:42", (1, 42)),
        ("1:010203", (1, 66051)),
        ("2:00002A", (2, 42)),
        ("1:0x112233", (1, 0x112233)),
        ("1:ffffff", (1, None)),
    ],
)
def test_an_snssai_reads_as_cores_and_base_stations_write_it(text, expected):
    assert Slice(name="a", snssai=text).snssai == expected


def test_an_sd_that_could_be_either_base_is_refused():
    with pytest.raises(UserError, match="write 0x112233 if a core wrote it, or 0x01b669"):
        Slice(name="a", snssai="1:112233")
