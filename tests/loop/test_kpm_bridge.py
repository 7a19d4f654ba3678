import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from sliceloop.core.errors import UserError
from sliceloop.loop.kpm_bridge import KpmBridge
from sliceloop.ran.ratios import NR_CELL, Bounds

EXAMPLE = Path(__file__).parents[2] / "examples" / "existing_xapp.py"


def rates(down, up):
    return {"DRB.UEThpDl": down, "DRB.UEThpUl": up}


def test_reports_become_classes_and_bounds():
    bridge = KpmBridge(NR_CELL.changed(sharing=False), policy="2,4,7")
    for second in range(30):
        reports = {1: rates([9000, 11_000], [150]), 2: rates([0], [0]), 3: rates([None], [-5])}
        advice = bridge.decide(reports, 1.7e9 + second)
    assert advice.classes[1] == "embb"
    assert advice.classes[2] in ("mmtc", "ctrl")
    assert advice.slices == {"mmtc": (15, 15), "urllc": (31, 31), "embb": (54, 54)}
    assert advice.ues[1].high > advice.ues[2].high
    assert bridge.counts == {"impossible rx_brate": 30}
    assert bridge.decide({}, 1.7e9 + 30).ues == {}


def test_a_report_without_the_rates_is_refused_and_not_called_idle():
    with pytest.raises(UserError, match=r"UE 0 lacks DRB.UEThpDl and DRB.UEThpUl"):
        KpmBridge().decide({0: {"DRB.RlcSduTransmittedVolumeDL": [28800]}}, 1.7e9)
    with pytest.raises(UserError, match=r"the subscription lacks DRB.UEThpUl"):
        KpmBridge(names=["DRB.UEThpDl"])


def test_a_policy_that_asks_for_nothing_advises_the_configured_ratios():
    advice = KpmBridge(policy="configured").decide({0: rates([9000], [150])}, 1.7e9)
    assert (advice.slices["embb"], advice.ues[0]) == ((0, 100), (0, 100))


def test_the_example_caps_ues_from_a_stand_in_xapps_callback(capsys):
    callbacks, caps = [], {}
    xapp = SimpleNamespace(
        e2sm_kpm=SimpleNamespace(
            subscribe_report_service_style_4=lambda *arguments: callbacks.append(arguments[-1]),
            extract_meas_data=lambda ues: {"ueMeasData": ues},
        ),
        e2sm_rc=SimpleNamespace(
            control_slice_level_prb_quota=lambda _, ue, low, high, dedicated, ack_request: (
                caps.update({ue: Bounds(low, high)})
            )
        ),
    )
    attach = runpy.run_path(str(EXAMPLE))["attach"]
    strict = NR_CELL.changed(sharing=False)
    message = {ue: {"measData": rates([9000], [150])} for ue in (0, 1)}
    attach(xapp, "gnb", KpmBridge(strict), control=False)
    callbacks[0]("gnb", 1, None, message)
    assert not caps
    assert "UE 1: " in capsys.readouterr().out

    restore = attach(xapp, "gnb", KpmBridge(strict), control=True)
    callbacks[1]("gnb", 1, None, message)
    assert caps == {0: (0, 50), 1: (0, 50)}
    restore()
    assert caps == {0: (0, 100), 1: (0, 100)}


@pytest.mark.parametrize("kbps", [1000, 2000, 4000])
def test_steady_udp_is_unknown_and_never_a_call(kbps):
    bridge = KpmBridge()
    said = [bridge.decide({1: rates([kbps], [0])}, second).classes[1] for second in range(30)]
    assert set(said[2:]) == {"unknown"}
