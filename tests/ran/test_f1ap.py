import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.cells import CELL

from sliceloop.core.errors import UserError
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC, Snssai
from sliceloop.ran.e2.pcap import file_header, record
from sliceloop.ran.f1ap import capture
from sliceloop.ran.f1ap.capture import _bearer, _ie
from sliceloop.ran.f1ap.contexts import Ie
from sliceloop.ran.f1ap.follow import F1apFile

BROAD, FAST, METERS = (Snssai(sst, 1) for sst in (1, 2, 3))
TYPES = {
    "cu": (Ie.CU_ID, "GNB-CU-UE-F1AP-ID"),
    "du": (Ie.DU_ID, "GNB-DU-UE-F1AP-ID"),
    "old": (Ie.OLD_DU_ID, "GNB-DU-UE-F1AP-ID"),
    "rnti": (Ie.RNTI, "C-RNTI"),
}
CODES = {
    "InitialULRRCMessageTransfer": 11,
    "DLRRCMessageTransfer": 12,
    "UEContextSetupRequest": 5,
    "UEContextSetupResponse": 5,
    "UEContextModificationRequest": 7,
    "UEContextModificationResponse": 7,
    "UEContextReleaseCommand": 6,
    "F1SetupRequest": 1,
}
FIRST, DOWNLINK, SETUP, SET_UP, MODIFY, MODIFIED, RELEASE, F1_SETUP = CODES


def lost(number, name, bearer):
    return _ie(
        number + 1, f"DRBs-{name}-List", [_ie(number, f"DRBs-{name}-Item", {"dRBID": bearer})]
    )


def as_packet(name, ies):
    kind = "successfulOutcome" if name.endswith("Response") else "initiatingMessage"
    return capture.packet(CODES[name], name, ies, kind)


def as_lines(name, ies):
    """As OCUDU's json_writer has it: a number's key is Value, and octets are hexadecimal."""

    def plain(value):
        if isinstance(value, dict) and "criticality" in value:
            return {"id": value["id"], "criticality": "reject", "Value": plain(value["value"][1])}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return value.hex() if isinstance(value, bytes) else value

    body = {"procedureCode": CODES[name], "value": {name: {"protocolIEs": plain(ies)}}}
    text = json.dumps({"initiatingMessage": body}, indent=2)
    return f"2027-01-04T10:00:00.000000 [DU-F1   ] [I] Rx PDU du=1: {name}\n{text}\n".encode()


class Gnb:
    def __init__(self, folder, form):
        self.path, self.form = folder / "f1ap", form
        self.restart()

    def restart(self):
        self.path.write_bytes(file_header() if self.form is as_packet else b"Built in Release\n")

    def send(self, name, *more, **ids):
        with self.path.open("ab") as file:
            file.write(self.form(name, [*(_ie(*TYPES[key], ids[key]) for key in ids), *more]))

    def attach(self, number, rnti, snssai):
        self.send(FIRST, du=number, rnti=rnti)
        self.send(MODIFY, _bearer(snssai), cu=number + 100, du=number)


@pytest.fixture(params=[as_packet, as_lines])
def gnb(request, tmp_path):
    return Gnb(tmp_path, request.param)


def now_in(gnb, ues, kind=Ie.RNTI):
    return list(F1apFile(gnb.path, kind, CELL).slices(ues, 0).values())


def test_a_ue_is_known_by_its_rnti_and_by_the_id_that_kpm_uses(gnb):
    gnb.attach(0, 0x4601, FAST)
    gnb.attach(1, 0x4602, BROAD)
    assert now_in(gnb, [0x4601, 0x4602, 0x4603]) == [URLLC, EMBB, UNKNOWN]
    assert now_in(gnb, [101, 100, 0], Ie.CU_ID) == [EMBB, URLLC, UNKNOWN]


def test_a_slice_follows_its_ue_through_a_re_establishment_and_a_handover(gnb):
    gnb.attach(0, 70, FAST)
    gnb.send(FIRST, du=1, rnti=71)
    gnb.send(DOWNLINK, cu=101, du=1, old=0)
    gnb.send(RELEASE, cu=100, du=0)
    gnb.send(SETUP, cu=102)
    gnb.send(MODIFY, _bearer(METERS), cu=102)
    gnb.send(SET_UP, cu=102, du=2, rnti=72)
    assert now_in(gnb, [70, 71, 72]) == [UNKNOWN, URLLC, MMTC]


def test_a_ue_in_two_slices_is_unknown_until_one_bearer_goes(gnb, caplog):
    gnb.attach(0, 70, FAST)
    gnb.send(MODIFY, _bearer(FAST, 2), cu=100, du=0)
    followed = F1apFile(gnb.path, Ie.RNTI, CELL)
    assert followed.slices([70], 0) == {70: URLLC}
    for going in (lost(32, "ToBeReleased", 3), lost(16, "FailedToBeSetupMod", 3)):
        gnb.send(MODIFY, _bearer(BROAD, 3), cu=100, du=0)
        assert followed.slices([70], 20) == {70: UNKNOWN}
        gnb.send(MODIFY if going["id"] == 33 else MODIFIED, going, cu=100, du=0)
        assert followed.slices([70], 21) == {70: URLLC}
    assert caplog.text.count("UE 70 is in SST 1 SD 1 and SST 2 SD 1") == 1


def test_a_restarted_gnb_gives_old_rntis_to_other_ues(gnb):
    gnb.attach(0, 70, FAST)
    gnb.attach(1, 71, FAST)
    followed = F1apFile(gnb.path, Ie.RNTI, CELL)
    assert followed.slices([70, 71], 0) == {70: URLLC, 71: URLLC}
    gnb.restart()
    gnb.attach(0, 70, BROAD)
    assert followed.slices([70, 71], 1) == {70: EMBB, 71: UNKNOWN}
    gnb.send(F1_SETUP)
    assert followed.slices([70], 2) == {70: UNKNOWN}


def test_an_unknown_ue_gets_its_cause(gnb, caplog):
    gnb.attach(0, 70, Snssai(9))
    followed = F1apFile(gnb.path, Ie.RNTI, CELL)
    for now in (0, 11, 12):
        assert followed.slices([70, 71], now) == {70: UNKNOWN, 71: UNKNOWN}
    first, second = caplog.messages
    assert "UE 70 is in SST 9, which no slice has" in first
    assert ("8 kB" if gnb.form is as_packet else "f1ap_level: debug") in second


@given(st.sampled_from([as_packet, as_lines]), st.lists(st.integers(0, 3000), max_size=6))
def test_a_file_may_grow_by_any_pieces(form, cuts):
    with tempfile.TemporaryDirectory() as folder:
        gnb = Gnb(Path(folder), form)
        gnb.attach(0, 70, FAST)
        gnb.attach(1, 71, BROAD)
        whole = gnb.path.read_bytes()
        gnb.path.unlink()
        followed = F1apFile(gnb.path, Ie.RNTI, CELL)
        for cut in sorted(cut % len(whole) for cut in cuts):
            gnb.path.write_bytes(whole[:cut])
            assert followed.slices([70], 0)[70] in (UNKNOWN, URLLC)
        gnb.path.write_bytes(whole)
        assert followed.slices([70, 71], 0) == {70: URLLC, 71: EMBB}


def test_a_damaged_message_is_left_out(tmp_path, caplog):
    gnb = Gnb(tmp_path, as_packet)
    gnb.path.write_bytes(file_header() + record(capture._TAGS + b"\x00\x07\x00\x7f" + bytes(30)))
    gnb.attach(0, 70, FAST)
    assert now_in(gnb, [70]) == [URLLC]
    assert "left out an F1AP message" in caplog.text


@pytest.mark.parametrize(
    "content",
    [file_header() + record(b"\x00\x0c\x00\x04ngap" + bytes(60)), b"\x0a\x0d\x0d\x0a" + bytes(80)],
)
def test_another_capture_is_refused(tmp_path, content):
    (path := tmp_path / "other.pcap").write_bytes(content)
    with pytest.raises(UserError, match=r"other\.pcap: .*pcap\.f1ap_filename, or its log"):
        F1apFile(path, Ie.RNTI, CELL)
