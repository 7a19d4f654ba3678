import pytest

import sliceloop as sl

FLOOD = [{"slice": "b", "traffic": [{"play": "constant", "mbps": 40}]}]


def mbps(cell, policy, **radio):
    cells = [{"ues": FLOOD, **cell}]
    slices = {"a": {"min_share": 15 / 17}, "b": {"min_share": 2 / 17}}
    radio = {"channel": "cqi8", **radio}
    scenario = sl.Scenario(seconds=1, slices=slices, cells=cells, radio=radio)
    return sl.run(scenario, policy).summary["slices"]["b"]["downlink_mbps"]


@pytest.mark.parametrize("cell", [{}, {"radio": "nr30", "prbs": 51}])
def test_capacity_multiplies_a_full_cells_rate(cell):
    assert mbps(cell, "none", capacity=0.8) == pytest.approx(0.8 * mbps(cell, "none"), rel=0.01)


def test_the_first_mask_has_whole_rbgs_and_meets_system_information():
    ratio = mbps({}, "configured", mask_order=["b", "a"]) / mbps({}, "configured")
    assert ratio == pytest.approx(6 / 5 * (1 - 17 / 250), rel=0.05)
    with pytest.raises(sl.UserError, match="must name each of a, b once"):
        mbps({}, "configured", mask_order=["b"])
