import json
import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.e2.peers import recorded, recording

from sliceloop.core.slices import Snssai
from sliceloop.ran.e2 import asn, ccc, e2ap, kpm, plmn, rc
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.controls import control_request
from sliceloop.ran.e2.e2ap import Ie, Message
from sliceloop.ran.e2.measurements import RLC
from sliceloop.ran.e2.node import Node, answer
from sliceloop.ran.e2.subscriptions import subscription_request
from sliceloop.ran.ratios import Bounds

OCUDU, FLEXRIC = "ocudu-e2", ["flexric-e2ap2-kpm2", "flexric-e2ap3-kpm3"]
AGENTS = [OCUDU, *FLEXRIC]
NAMES = ("DRB.UEThpDl", "DRB.UEThpUl", "RRU.PrbUsedDl")
QUOTAS = {Snssai(1, 1): Bounds(10, 53), Snssai(2, 1): Bounds(5, 29)}
RATIOS = QUOTAS | {Snssai(3, 1): Bounds(5, 18)}


def message(data, agent, name, index=0):
    return e2ap.decode(recorded(data, agent, name, index))


def offered(data, agent):
    functions = message(data, agent, "E2setupRequest").items(Ie.FUNCTIONS_ADDED)
    return kpm.offered(functions[0]["ranFunctionDefinition"])


@pytest.mark.parametrize("agent", [*AGENTS, "ocudu-unit-tests"])
def test_every_recorded_message_decodes_and_survives_encoding(data, agent):
    for line in recording(data, agent):
        decoded = e2ap.decode(line["bytes"])
        assert decoded.name == line["name"].split("-")[0]
        again = e2ap.decode(e2ap.encode(decoded))
        assert again.ies == {ie: value for ie, value in decoded.ies.items() if value != []}


def test_ocudu_offers_everything(data):
    node = Node.from_setup(message(data, OCUDU, "E2setupRequest"))
    cell = {"plmnIdentity": {"mcc": "001", "mnc": "01"}, "nRCellIdentity": "00066C000"}
    assert node == Node("gnb-00101-411-du1", {2: (*NAMES, *RLC)}, {4: [cell]}, frozenset({3}))


@pytest.mark.parametrize("agent", FLEXRIC)
def test_flexric_offers_no_prb_control(data, agent):
    node = Node.from_setup(message(data, agent, "E2setupRequest"))
    assert node == Node("gnb-50501-1", {2: NAMES[:2]})


@pytest.mark.parametrize("agent", AGENTS)
def test_setup_subscription_and_deletion_are_the_accepted_bytes(data, agent):
    response = answer(message(data, agent, "E2setupRequest"), "00101")
    assert e2ap.encode(response) == recorded(data, agent, "E2setupResponse")
    request = subscription_request(4, 2, kpm.Request(offered(data, agent), b"\x01", 250))
    assert e2ap.encode(request) == recorded(data, agent, "RICsubscriptionRequest-style4")
    deletion = e2ap.request("RICsubscriptionDeleteRequest", 4, 2)
    assert e2ap.encode(deletion) == recorded(data, agent, "RICsubscriptionDeleteRequest")


@pytest.mark.parametrize("agent", AGENTS)
def test_the_quota_is_the_accepted_bytes(data, agent):
    indication = message(data, agent, "RICindication")[Ie.INDICATION_MESSAGE]
    *_, (number, report) = kpm.read_reports(indication, NAMES).items()
    parts = rc.write_quota(report.identity, "00101", QUOTAS)
    request = control_request(9, 3, *parts)
    assert e2ap.encode(request) == recorded(data, agent, "RICcontrolRequest-rc-quota")
    assert rc.read_quota(*parts) == (number, list(QUOTAS.values()))


def test_slice_ratios_are_the_accepted_bytes(data):
    cells = Node.from_setup(message(data, OCUDU, "E2setupRequest")).ratios[4]
    body = ccc.write_ratios(cells, "00101", RATIOS)
    accepted = recorded(data, OCUDU, "RICcontrolRequest-ccc-dedicated1")
    assert e2ap.encode(control_request(9, 4, ccc.HEADER, body)) == accepted
    outcome = message(data, OCUDU, "RICcontrolAcknowledge", 1)[Ie.CONTROL_OUTCOME]
    assert ccc.read_outcome(outcome) == RATIOS


def test_the_twin_answers_ccc_as_ocudu_did(data):
    accepted, refused = (
        message(data, OCUDU, f"RICcontrolRequest-ccc-dedicated{ratio}")[Ie.CONTROL_MESSAGE]
        for ratio in (1, 0)
    )
    assert ccc.read_ratios(accepted) == {"00101": RATIOS}
    outcome = message(data, OCUDU, "RICcontrolAcknowledge", 1)[Ie.CONTROL_OUTCOME]
    assert ccc.write_outcome(accepted) == outcome
    with pytest.raises(MalformedError, match="dedicated"):
        ccc.read_ratios(refused)
    assert message(data, OCUDU, "RICcontrolFailure").cause == "misc: unspecified"
    functions = message(data, OCUDU, "E2setupRequest").items(Ie.FUNCTIONS_ADDED)
    theirs = json.loads(functions[2]["ranFunctionDefinition"])
    assert json.loads(ccc.definition("00101", 0x66C000)) == theirs


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize("exact", [True, False])
def test_ocudus_indications_hold_the_expected_values(data, index, exact):
    body = message(data, OCUDU, "RICindication", index)[Ie.INDICATION_MESSAGE]
    reports = kpm.read_reports(body, offered(data, OCUDU) if exact else NAMES)
    assert list(reports) == ([0, 1, 2] if index < 3 else [1, 2])
    for ue, report in reports.items():
        assert [report.values[name] for name in NAMES] == [1000 * ue, 32 * ue, 10 * ue]
        assert index >= 3 or math.isnan(report.values["DRB.AirIfDelayUl"])


@pytest.mark.parametrize("agent", FLEXRIC)
@pytest.mark.parametrize("index", range(2))
def test_flexrics_indications_read_alike_with_and_without_the_shortcut(data, agent, index):
    body = message(data, agent, "RICindication", index)[Ie.INDICATION_MESSAGE]
    reports = kpm.read_reports(body, offered(data, agent))
    assert reports == kpm.read_reports(body, NAMES)
    assert list(reports) == [112358132134]
    assert tuple(reports[112358132134].values) == offered(data, agent)
    assert 5 <= reports[112358132134].values["DRB.UEThpDl"] < 7


def test_quotas_from_ocudus_unit_tests(data):
    def parts(index):
        request = message(data, "ocudu-unit-tests", "RICcontrolRequest", index)
        return request[Ie.CONTROL_HEADER], request[Ie.CONTROL_MESSAGE]

    assert rc.read_quota(*parts(0)) == (0, [Bounds(10, 30)])
    assert rc.read_quota(*parts(2)) == (0, [Bounds(5, 25)])
    with pytest.raises(MalformedError, match="style 3 action 1"):
        rc.read_quota(*parts(1))


def indication(count, names=NAMES):
    reports = [
        kpm.UeReport(
            ("du", {"number": ue}), dict(zip(names, [ue * 1.5, math.nan, ue], strict=True))
        )
        for ue in range(count)
    ]
    return kpm.write_reports(reports, kpm.Request(names, b"", 250))


@pytest.mark.parametrize("count", [1, 100, 1000])
def test_indications_of_any_size_cross_the_16_kib_fragments(count):
    ies = {Ie.INDICATION_MESSAGE: indication(count)}
    sent = e2ap.encode(e2ap.request("RICindication", 1, 2, ies))
    reports = kpm.read_reports(e2ap.decode(sent)[Ie.INDICATION_MESSAGE], NAMES)
    assert [(r.values[NAMES[0]], r.values[NAMES[2]]) for r in reports.values()] == [
        (ue * 1.5, ue) for ue in range(count)
    ]


def test_values_follow_the_nodes_order_not_ours():
    swapped = (NAMES[1], NAMES[0], NAMES[2])
    values = kpm.read_reports(indication(3, swapped), NAMES)[2].values
    assert values["DRB.UEThpUl"] == 3
    assert math.isnan(values["DRB.UEThpDl"])


def test_records_are_averaged_and_names_may_be_left_out():
    records = [{"values": [("integer", 2), ("none", None)]}, {"values": [("real", 3.0)] * 2}]
    body = asn.encode(
        "KpmReports", {"ues": [{"ue": ("du", {"number": 7}), "report": {"records": records}}]}
    )
    sent = asn.encode("KpmMessage", {"added": True, "addition": 0, "body": body})
    assert kpm.read_reports(sent, NAMES[:2])[7].values == {NAMES[0]: 2.5, NAMES[1]: 3}
    with pytest.raises(MalformedError):
        kpm.read_reports(sent, NAMES)


def test_a_message_stuffed_with_ies_is_turned_away():
    body = b"\x00" + (2000).to_bytes(2) + bytes.fromhex("000f000101") * 2000
    sent = asn.encode("Envelope", {"kind": 0, "procedure": 5, "criticality": 64, "body": body})
    with pytest.raises(MalformedError, match="2000 IEs"):
        e2ap.decode(sent)


def test_a_missing_ie_is_named():
    with pytest.raises(MalformedError, match="lacks its request"):
        _ = Message("RICindication", {}).instance


@given(st.data())
def test_damaged_messages_raise_only_malformed_error(data, drawn):
    for line in recording(data, OCUDU):
        damaged = bytearray(line["bytes"])
        damaged[drawn.draw(st.integers(0, len(damaged) - 1))] ^= drawn.draw(st.integers(1, 255))
        with suppress(MalformedError):
            decoded = e2ap.decode(bytes(damaged))
            assert isinstance(decoded.name, str)
            if decoded.name == "RICindication":
                assert kpm.read_reports(decoded[Ie.INDICATION_MESSAGE], NAMES)


@given(st.text("0123456789", min_size=5, max_size=6))
def test_plmns_survive_their_octets(digits):
    assert plmn.from_octets(plmn.to_octets(digits)) == digits


def test_plmn_digit_order():
    assert plmn.to_octets("00101").hex() == "00f110"
    assert plmn.to_octets("310410").hex() == "134001"
