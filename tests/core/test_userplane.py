import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuSpec, fast_limit

MILLICORES = st.floats(0, 1e6)


@pytest.mark.parametrize("odd", [{"beta": 1e-20}, {"cost": 1e300}, {"step": 1e-320}], ids=str)
def test_values_that_no_arithmetic_survives_are_refused(odd):
    with pytest.raises(UserError, match=next(iter(odd))):
        CpuSpec(**odd)


@given(MILLICORES, MILLICORES, MILLICORES)
def test_the_fast_path_covers_the_need_wastes_little_and_settles_in_one_write(limit, asked, need):
    new = fast_limit(limit, asked, need)
    assert max(asked, need) <= new <= 1.22 * max(asked, need)
    assert fast_limit(new, asked, need) == new
