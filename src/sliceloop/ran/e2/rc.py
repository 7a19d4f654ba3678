"""E2SM-RC control style 2, action 6: a PRB quota, which OCUDU applies to one UE."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sliceloop.core.slices import Snssai
from sliceloop.ran.e2 import asn, plmn
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.kpm import UeId
from sliceloop.ran.ratios import Bounds

OID = "1.3.6.1.4.1.53148.1.1.2.3"
_STYLE, _ACTION = 2, 6

# RAN parameter ids, from E2SM-RC section 8.4.3.6.
_GROUPS, _GROUP, _POLICY = 1, 2, 3
_MEMBERS, _MEMBER, _PLMN, _SNSSAI, _SST, _SD, _MIN, _MAX, _DEDICATED = range(5, 14)

_Field = dict[str, Any]


def offers_quota(definition: bytes) -> bool:
    """Whether a node advertises the action. OAI aborts on one that it does not."""
    styles = asn.decode("RcFunction", definition).get("controls", {}).get("styles", ())
    return any(
        (style["style"], action["id"]) == (_STYLE, _ACTION)
        for style in styles
        for action in style.get("actions", ())
    )


def definition() -> bytes:
    style = {
        "style": _STYLE,
        "name": "Radio Resource Allocation Control",
        "actions": [{"id": _ACTION, "name": "Slice-level PRB quota"}],
        **dict.fromkeys(("headerFormat", "messageFormat", "outcomeFormat"), 1),
    }
    name = {"short": "ORAN-E2SM-RC", "oid": OID, "description": "RAN Control"}
    return asn.encode("RcFunction", {"name": name, "controls": {"styles": [style]}})


def write_quota(ue: UeId, network: str, quotas: Mapping[Snssai, Bounds]) -> tuple[bytes, bytes]:
    """The control header and message."""
    groups = _list(_GROUPS, [_group(network, *quota) for quota in quotas.items()])
    header = {"ue": ue, "style": _STYLE, "action": _ACTION}
    return (
        asn.encode("RcHeader", {"format": ("single", header)}),
        asn.encode("RcMessage", {"format": ("single", {"fields": [groups]})}),
    )


def read_quota(header: bytes, message: bytes) -> tuple[int, list[Bounds]]:
    """The UE's number, and each group's bounds."""
    with asn.reading("RC quota"):
        target = asn.decode("RcHeader", header)["format"][1]
        if (target["style"], target["action"]) != (_STYLE, _ACTION):
            raise MalformedError(
                f"RC style {target['style']} action {target['action']} is no quota"
            )
        (groups,) = asn.decode("RcMessage", message)["format"][1]["fields"]
        values = (dict(_elements(group)) for group in groups["content"][1]["value"]["items"])
        return target["ue"][1]["number"], [Bounds(int(v[_MIN]), int(v[_MAX])) for v in values]


def _group(network: str, snssai: Snssai, bounds: Bounds) -> _Field:
    identity = [_element(_SST, bytes([snssai.sst]))]
    if snssai.sd is not None:
        identity.append(_element(_SD, snssai.sd.to_bytes(3)))
    member = [_element(_PLMN, plmn.to_octets(network)), _structure(_SNSSAI, identity)]
    policy = _structure(_POLICY, [_list(_MEMBERS, [_structure(_MEMBER, member)])])
    ratios = map(_element, (_MIN, _MAX, _DEDICATED), (*bounds, 0))
    return _structure(_GROUP, [policy, *ratios])


def _element(number: int, value: int | bytes) -> _Field:
    kind = "integer" if isinstance(value, int) else "octets"
    return {"id": number, "content": ("element", {"value": (kind, value)})}


def _structure(number: int, fields: list[_Field]) -> _Field:
    return {"id": number, "content": ("structure", {"value": {"fields": fields}})}


def _list(number: int, items: Iterable[_Field]) -> _Field:
    value = {"items": [{"fields": [item]} for item in items]}
    return {"id": number, "content": ("list", {"value": value})}


def _elements(structure: Mapping[str, Any]) -> Iterator[tuple[int, Any]]:
    """The plain values at any depth outside lists, since senders nest them differently."""
    for field in structure.get("fields", ()):
        kind, content = field["content"]
        if kind == "structure":
            yield from _elements(content["value"])
        elif kind != "list":
            yield field["id"], content["value"][1]
