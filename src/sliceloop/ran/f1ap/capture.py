"""F1AP messages in a gNB's own capture, read and written through pycrate."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sliceloop.core.errors import UserError
from sliceloop.core.slices import Snssai
from sliceloop.ran.e2.e2ap import CODING
from sliceloop.ran.e2.pcap import UPPER_PDU, file_header, record
from sliceloop.ran.f1ap.contexts import PROCEDURES, Field, Ie, Message, Procedure, message_of
from sliceloop.system.extras import needs_extra

with needs_extra("e2"):
    from pycrate_asn1dir import F1AP

HEADER_BYTES, _RECORD_BYTES = 24, 16
#: What precedes each message: the name of Wireshark's dissector, and the end of the tags.
_TAGS = b"\x00\x0c\x00\x04f1ap" + bytes(4)
_LONGEST = 1 << 20
_PDU = F1AP.F1AP_PDU_Descriptions.F1AP_PDU
_NOT_OURS = "is no capture that OCUDU made of F1AP; give its pcap.f1ap_filename, or its log"


def check_header(header: bytes) -> None:
    if header[:4] != file_header()[:4] or header[20:] != UPPER_PDU.to_bytes(4, "little"):
        raise UserError(_NOT_OURS)


def split(data: bytes) -> tuple[list[Message | None], bytes]:
    """The whole messages in a piece of a capture, with None for a damaged one, and its end."""
    messages, at = [], 0
    while (start := at + _RECORD_BYTES) + len(_TAGS) <= len(data):
        (size,) = struct.unpack_from("<I", data, at + 8)
        if size > _LONGEST or not data.startswith(_TAGS, start):
            raise UserError(_NOT_OURS)
        if start + size > len(data):
            break
        at, pdu = start + size, data[start + len(_TAGS) : start + size]
        if len(pdu) > 1 and pdu[1] in PROCEDURES:
            messages.append(message_of(pdu[1], _decoded(pdu)))
    return messages, data[at:]


def _decoded(pdu: bytes) -> Iterator[Field]:
    if pdu[1] != Procedure.F1_SETUP:  # it is long, and only its coming matters
        with CODING:
            _PDU.from_aper(pdu)
            value = _PDU.get_val()
        yield from _fields(value)


def _fields(value: Any, key: str = "") -> Iterator[Field]:
    if key == "sNSSAI":
        yield "snssai", value["sST"] + value.get("sD", b"")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _fields(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _fields(item, key)
    elif isinstance(value, int):
        yield key.lower(), value


def write_attaches(path: Path, ues: Sequence[tuple[int, Snssai | None]]) -> None:
    """For a stand-in: what OCUDU's messages say of the ids and the bearer of each UE.

    Args:
        ues: Each one's RNTI and slice. Its F1AP ids are its index.
    """
    with path.open("wb") as file:
        file.write(file_header())
        for index, (rnti, snssai) in enumerate(ues):
            cu_id = _ie(Ie.CU_ID, "GNB-CU-UE-F1AP-ID", index)
            du_id = _ie(Ie.DU_ID, "GNB-DU-UE-F1AP-ID", index)
            first = [du_id, _ie(Ie.RNTI, "C-RNTI", rnti)]
            file.write(packet(Procedure.FIRST_UPLINK, "InitialULRRCMessageTransfer", first))
            later = [cu_id, du_id, *([_bearer(snssai)] if snssai else [])]
            file.write(packet(Procedure.MODIFICATION, "UEContextModificationRequest", later))


def packet(code: int, name: str, ies: list[Any], kind: str = "initiatingMessage") -> bytes:
    """One message as a record of a capture."""
    body = {"procedureCode": int(code), "criticality": "reject"}
    with CODING:
        _PDU.set_val((kind, body | {"value": (name, {"protocolIEs": ies})}))
        return record(_TAGS + _PDU.to_aper())


def _ie(number: int, name: str, value: Any) -> dict[str, Any]:
    return {"id": int(number), "criticality": "reject", "value": (name, value)}


def _bearer(snssai: Snssai, number: int = 1) -> dict[str, Any]:
    retention = {
        "priorityLevel": 8,
        "pre-emptionCapability": "shall-not-trigger-pre-emption",
        "pre-emptionVulnerability": "not-pre-emptable",
    }
    qos = {
        "qoS-Characteristics": ("non-Dynamic-5QI", {"fiveQI": 9}),
        "nGRANallocationRetentionPriority": retention,
    }
    named = {"sST": snssai.octets[:1]} | ({} if snssai.sd is None else {"sD": snssai.octets[1:]})
    flows = [{"qoSFlowIdentifier": 1, "qoSFlowLevelQoSParameters": qos}]
    about = {"dRB-QoS": qos, "sNSSAI": named, "flows-Mapped-To-DRB-List": flows}
    tunnel = {"transportLayerAddress": (0x7F000001, 32), "gTP-TEID": number.to_bytes(4)}
    bearer = {
        "dRBID": number,
        "qoSInformation": ("choice-extension", _ie(Ie.BEARER, "DRB-Information", about)),
        "uLUPTNLInformation-ToBeSetup-List": [{"uLUPTNLInformation": ("gTPTunnel", tunnel)}],
        "rLCMode": "rlc-am",
    }
    return _ie(37, "DRBs-ToBeSetupMod-List", [_ie(36, "DRBs-ToBeSetupMod-Item", bearer)])
