import sliceloop as sl
from sliceloop.report.comparison import comparison_blocks
from sliceloop.report.page import Chart


def test_charts_are_named_and_show_only_figures_that_are_not_zero():
    ues = [
        {"slice": "robots", "traffic": [{"play": "constant", "mbps": 0.2}]},
        {"slice": "cameras", "traffic": [{"play": "constant", "mbps": 1, "direction": "uplink"}]},
    ]
    slices = {"robots": {"downlink": {"mbps": 1}}, "cameras": {"uplink": {"mbps": 1}}}
    scenario = sl.Scenario(seconds=3, slices=slices, cells=[{"radio": "nr30", "ues": ues}])
    summary = sl.compare(scenario, ["none", "configured"], trials=2).summary
    assert [figures["violation_share"] for figures in summary["policies"].values()] == [0, 0]
    captions = [block.caption for block in comparison_blocks(summary) if isinstance(block, Chart)]
    titles = [caption.partition(", by slice")[0] for caption in captions if "by slice" in caption]
    assert titles == ["Down, Mbit/s", "Up, Mbit/s"]
