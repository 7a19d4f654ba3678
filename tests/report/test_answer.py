import math

import sliceloop as sl
from sliceloop.loop.verdicts import judged
from sliceloop.report.answer import answer, page_answer


def result(**shares):
    slices = {
        name: {"violation_share": share, "downlink_delay_violation_share": share}
        for name, share in shares.items()
    }
    pooled = sum(shares.values()) / len(shares)
    return judged({"violation_share": pooled, "slices": slices | {"internet": {}}}, 0.01)


def test_one_result_names_the_slices_that_failed():
    said, (_, rows) = answer(result(a=0.01, b=0.5, c=math.nan) | {"tolerance": 0.01})
    assert said.startswith("The SLA of b is NOT met. An SLA is met if at most 1% ")
    assert [row[1:] for row in rows] == [
        ["met", "1.0%", "downlink delay"],
        ["NOT met", "50.0%", "downlink delay"],
        ["not judged", "–", "–"],
    ]


def test_a_slice_with_no_traffic_is_not_called_met():
    assert answer(result(a=math.nan))[0] == "No SLA could be judged."
    assert answer(result(a=math.nan, b=0))[0] == "Every SLA that could be judged is met."
    assert answer({"slices": {"a": {"downlink_mbps": 1}}}) == []


def test_the_best_arm_is_set_against_the_next_and_the_noise():
    arms = {"policies": {"far": result(a=0.5), "best": result(a=0), "next": result(a=0.02)}}
    said = answer(arms)[0]
    assert "Only best meets every SLA" in said
    assert "under best: 0.00%, against 2.00% under next. One trial cannot" in said
    assert "within the noise of ±3.00" in answer(arms | {"lead_ci95": 0.03})[0]
    assert "beyond the noise" in answer(arms | {"lead_ci95": 0.01})[0]


def test_runs_comparisons_and_their_pages_lead_with_the_verdict(tmp_path):
    flood = {"play": "constant", "mbps": 30}
    ues = [{"slice": "gold", "traffic": flood}, {"slice": "rest", "traffic": flood, "count": 3}]
    scenario = sl.Scenario(
        seconds=4,
        slices={"gold": {"downlink": {"mbps": 20}}, "rest": {}},
        radio={"channel": "cqi9"},
        cells=[{"radio": "nr30", "prbs": 51, "ues": ues}],
        compare={"none": {"policy": "none"}, "best": {"policy": "static"}},
    )
    run = sl.run(scenario)
    assert [arm["met"] for arm in run.summary["arms"].values()] == [False, True]
    assert run.summary["arms"]["none"]["slices"]["gold"]["cause"] == "downlink rate"
    results = sl.compare(scenario, ["none", "priority"], trials=2)
    assert results.summary["lead_ci95"] == 0
    for shown, winner in ((run, "best"), (results, "priority")):
        shown.report(page := tmp_path / f"{winner}.html")
        assert f"</h1>\n<p>Only {winner} meets every SLA." in page.read_text()
        assert f"Only {winner} meets" in shown._repr_html_()


def test_with_no_sla_it_says_where_arms_differ_and_whether_that_is_noise():
    def arm(mbps):
        return {"slices": {"web": {"downlink_mbps": mbps, "late_share": 0}}}

    def said(half):
        gaps = {"mine": {"slices": {"web": {"downlink_mbps": {"mean": 2, "ci95": half}}}}}
        policies = {"none": arm(8), "mine": arm(10)}
        (text,) = answer({"policies": policies, "baseline": "none", "differences": gaps})
        return text

    start = "Down, Mbit/s of web: most under mine, at 10.00 against 8.00 under none, which is "
    assert (said(1), said(3)) == (f"{start}beyond the noise.", f"{start}within the noise.")
    assert answer({"arms": {"a": arm(1), "b": arm(1)}}) == ["The arms give the same results."]


def test_equal_figures_are_called_a_tie():
    arms = {name: {"urllc_late_share": late} for name, late in (("a", 0.2), ("b", 0), ("c", 0))}
    assert answer({"arms": arms})[0] == "URLLC late: least under b and c, which tie at 0.0%."


def test_a_deadline_that_was_not_owed_is_said_so():
    over = result(robots=0)
    assert "owed" not in answer(over | {"tolerance": 0.01})[0]
    over["slices"]["robots"]["excused_share"] = 1.0
    assert "more than its mbps: robots (100% of" in answer(over | {"tolerance": 0.01})[0]


def test_a_lone_run_with_no_sla_says_what_was_served():
    slices = {
        "web": {"downlink_mbps": 8, "uplink_mbps": 1, "late_share": 0.25},
        "idle": {"downlink_mbps": 0, "uplink_mbps": None, "late_share": math.nan},
    }
    plane = {"mean_millicores": 900, "mean_usage": 600, "beta": None}
    assert page_answer({"slices": slices, **plane}) == [
        "No slice has an SLA. The cell carried 8.0 Mbit/s down and 1.0 up. "
        "The greatest share of late packets is 25.0%, in web.",
        "The mean CPU limit was 900 millicores for a use of 600.",
    ]
