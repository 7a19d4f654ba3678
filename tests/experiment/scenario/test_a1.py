import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.core.slices import Sla, Slice
from sliceloop.experiment.scenario.a1 import with_a1
from sliceloop.experiment.scenario.schema import Scenario

SLICES = (Slice(name="robots", snssai="2:0x100010"), Slice(name="web", snssai="1"))
RELIABLE = {"packetSize": 200, "userPlaneLatency": 10, "successProbability": 0.999}


def policy(name=None, **objectives):
    name = name or {"sst": 2, "sd": "100010", "plmnId": {"mcc": "001", "mnc": "01"}}
    return {"scope": {"sliceId": name}, "sliceSlaObjectives": objectives}


def applied(folder, content):
    path = folder / f"{len(list(folder.iterdir()))}.json"
    path.write_text(json.dumps(content))
    return with_a1(SLICES, [path])


def test_rates_are_kbps_and_the_sd_is_hexadecimal(tmp_path):
    robots, web = applied(
        tmp_path,
        [
            policy(guaDlThptPerSlice=1500, minDlReliabilityPerUe=RELIABLE, dlSlicePriority=1),
            policy({"sst": 1}, guaUlThptPerSlice=8000, maxUlPacketDelayPerUe=40),
        ],
    )
    assert robots.downlink == Sla(mbps=1.5, delay_ms=10, reliability=0.999)
    assert (robots.priority, robots.uplink) == (1, None)
    assert (web.downlink, web.uplink) == (None, Sla(mbps=8, delay_ms=40))


@pytest.mark.parametrize(("budget", "kept"), [(5, 5), (20, 10)])
def test_the_tighter_of_two_deadlines_is_kept(tmp_path, budget, kept):
    content = policy(maxDlPacketDelayPerUe=budget, minDlReliabilityPerUe=RELIABLE)
    assert applied(tmp_path, content)[0].downlink == Sla(delay_ms=kept, reliability=0.999)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (policy(guaDlThptPerSlice=1, maxDlJitterPerUe=2), "maxDlJitterPerUe cannot be kept"),
        (policy(guaDlThptPerSlice=1) | {"sliceSlaResources": {}}, "sliceSlaResources"),
        (policy(dlSlicePriority=1, ulSlicePriority=2), "ulSlicePriority alike"),
        (policy({"sst": 3, "sd": "00002a"}, guaDlThptPerSlice=1), 'snssai = "3:0x00002a"'),
        (policy(minDlReliabilityPerUe=0.999), "minDlReliabilityPerUe"),
        (policy(guaDlThptPerSlice=None), "guaDlThptPerSlice is null"),
        ({"qosObjectives": {}}, "ORAN_SliceSLATarget"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(tmp_path, content, cause):
    with pytest.raises(UserError, match=f"0.json: .*{cause}"):
        applied(tmp_path, content)


ANY = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


@given(ANY, ANY, st.sampled_from(["guaDlThptPerSlice", "minUlReliabilityPerUe", "dlSlicePriority"]))
def test_any_json_gives_slices_or_one_line(tmp_path_factory, name, value, key):
    folder = tmp_path_factory.mktemp("a1")
    for content in (name, policy(name, **{key: 1}), policy(**{key: value})):
        try:
            outcome = ",".join(one.name for one in applied(folder, content))
        except UserError as error:
            outcome = str(error)
        assert outcome == "robots,web" or (".json: " in outcome and "\n" not in outcome)


def test_a_scenario_takes_its_slas_from_policies_beside_it(tmp_path):
    (tmp_path / "sla.json").write_text(json.dumps(policy({"sst": 1}, guaDlThptPerSlice=2000)))
    (tmp_path / "cell.toml").write_text(
        'a1 = ["sla.json"]\n[slices.web]\nsnssai = "1"\n'
        '[[cells]]\n[[cells.ues]]\nslice = "web"\ntraffic = "call"\n'
    )
    scenario = Scenario.read(tmp_path / "cell.toml")
    assert scenario.shape().slices[0].downlink == Sla(mbps=2)
    assert tmp_path / "sla.json" in scenario.inputs()
    record = scenario.record_of()
    (tmp_path / "sla.json").rename(tmp_path / "gone.json")
    assert Scenario(**record).shape().slices[0].downlink == Sla(mbps=2)
