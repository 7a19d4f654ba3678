import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuSpec


@pytest.mark.parametrize("odd", [{"beta": 1e-20}, {"cost": 1e300}, {"step": 1e-320}], ids=str)
def test_values_that_no_arithmetic_survives_are_refused(odd):
    with pytest.raises(UserError, match=next(iter(odd))):
        CpuSpec(**odd)
