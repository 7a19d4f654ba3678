import sliceloop as sl


def test_calls_that_barely_fit_are_served_nearly_as_by_the_best_constant(data):
    call = {"play": str(data / "tractor_plus/chunks/urllc_3_part3.csv.gz")}
    bulk = {"play": "constant", "mbps": 30, "true_class": "embb"}
    scenario = sl.Scenario(
        seconds=60,
        cells=[{"ues": [{"traffic": call, "count": 3}, {"traffic": bulk}]}],
        radio={"channel": "cqi7"},
        controllers={"classifier": "none"},
    )
    late, least = (
        sl.run(scenario, one).summary["urllc_late_share"] for one in ("default", "1,15,1")
    )
    assert late < 1.3 * least
