import sliceloop as sl
from sliceloop.report.comparison import comparison_blocks
from sliceloop.report.cpu import cpu_answer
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


def test_a_cpu_saving_is_given_with_what_is_known_of_its_noise():
    def said(half):
        return cpu_answer({"mine": {}, "static": {"saving": 0.4, "saving_ci95": half}})[0]

    assert said(0.1) == "The mean CPU limit of mine is 40.0% below static's."
    assert "40.0% below static's (a tie, within the noise)" in said(0.7)
    assert said(None).endswith("One trial cannot tell that from noise.")
