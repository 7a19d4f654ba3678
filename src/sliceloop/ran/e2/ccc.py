"""E2SM-CCC control style 2: slice ratios as ``O-RRMPolicyRatio``, in JSON."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sliceloop.core.slices import Snssai
from sliceloop.ran.e2 import asn
from sliceloop.ran.ratios import Bounds

#: The arc before these is the version, which is 6 on OCUDU.
OID_START, OID_END = "1.3.6.1.4.1.53148.1.", ".2.4"
OID = f"{OID_START}6{OID_END}"
HEADER = b'{"controlHeaderFormat":{"ricStyleType":2}}'

_STYLE = 2
_NAME = {"ranConfigurationStructureName": "O-RRMPolicyRatio"}
_MIN, _MAX, _DEDICATED = "rRMPolicyMinRatio", "rRMPolicyMaxRatio", "rRMPolicyDedicatedRatio"
_ACCEPTED, _FAILED = (f"ranConfigurationStructures{end}List" for end in ("Accepted", "Failed"))

#: A ``cellGlobalID`` object, quoted unchanged.
CellId = Mapping[str, Any]


def controllable_cells(definition: bytes) -> list[CellId]:
    """The cells whose minimum and maximum ratios a node advertises for control."""
    with asn.reading("CCC definition"):
        return [
            cell["cellGlobalID"]
            for cell in json.loads(definition).get("listOfCellsForRANFunctionDefinition", ())
            for structure in cell.get("listOfSupportedCellLevelRANConfigurationStructures", ())
            if _NAME.items() <= structure.items() and {_MIN, _MAX} <= set(_controlled(structure))
        ]


def definition(plmn: str, cell_identity: int) -> bytes:
    style = {
        "controlServiceStyleType": _STYLE,
        "controlServiceStyleName": "Cell Configuration and Control",
        "controlServiceHeaderFormatType": 1,
        "controlServiceMessageFormatType": 2,
        "controlServiceControlOutcomeFormatType": 2,
    }
    services = {"controlService": {"listOfSupportedControlStyles": [style]}}
    attributes = [
        {"attributeName": name, "supportedServices": services}
        for name in ("resourceType", "rRMPolicyMemberList", _MAX, _MIN, _DEDICATED)
    ]
    cell = {
        "cellGlobalID": {"plmnIdentity": _plmn(plmn), "nRCellIdentity": f"{cell_identity:09X}"},
        "listOfSupportedCellLevelRANConfigurationStructures": [
            {**_NAME, "listOfSupportedAttributes": attributes}
        ],
    }
    name = {
        "ranFunctionShortName": "ORAN-E2SM-CCC",
        "ranFunctionServiceModelOID": OID,
        "ranFunctionDescription": "Cell Configuration and Control",
        "ranFunctionInstance": 0,
    }
    return _dump({"ranFunctionName": name, "listOfCellsForRANFunctionDefinition": [cell]})


def write_ratios(cells: Sequence[CellId], plmn: str, ratios: Mapping[Snssai, Bounds]) -> bytes:
    """The control message. The old values are required but cannot be read, so the new stand in."""
    policies = [_policy(plmn, *ratio) for ratio in ratios.items()]
    structures = [
        {**_NAME, "oldValuesOfAttributes": policy, "newValuesOfAttributes": policy}
        for policy in policies
    ]
    listed = [{"cellGlobalId": cell, "listOfConfigurationStructures": structures} for cell in cells]
    return _dump({"controlMessageFormat": {"listOfCellsControlled": listed}})


def read_ratios(message: bytes) -> dict[str, dict[Snssai, Bounds]]:
    """The ratios in a control message by PLMN, refusing what OCUDU refuses."""
    ratios: dict[str, dict[Snssai, Bounds]] = {}
    with asn.reading("CCC request"):
        for cell in json.loads(message)["controlMessageFormat"]["listOfCellsControlled"]:
            for structure in cell["listOfConfigurationStructures"]:
                policy = structure["newValuesOfAttributes"]
                if not policy["ranConfigurationStructure"][_DEDICATED]:
                    raise asn.MalformedError("a dedicated ratio of 0 is refused")
                for plmn, snssai, bounds in _members(policy):
                    ratios.setdefault(plmn, {})[snssai] = bounds
    return ratios


def write_outcome(message: bytes) -> bytes:
    """The outcome that accepts all of a control message."""
    cells = [
        {
            "cellGlobalId": cell.get("cellGlobalId"),
            _ACCEPTED: [
                {
                    **_NAME,
                    "oldValuesOfAttributes": structure.get("oldValuesOfAttributes"),
                    "currentValuesOfAttributes": structure["newValuesOfAttributes"],
                }
                for structure in cell["listOfConfigurationStructures"]
            ],
        }
        for cell in json.loads(message)["controlMessageFormat"]["listOfCellsControlled"]
    ]
    return _dump({"listOfCellsForControlOutcome": cells})


def read_outcome(outcome: bytes) -> dict[Snssai, Bounds | str]:
    """For each slice, the ratios that an outcome says are in force or why it failed."""
    with asn.reading("CCC outcome"):
        cells = json.loads(outcome)["listOfCellsForControlOutcome"]
        current = {
            snssai: bounds
            for structure in _listed(cells, _ACCEPTED)
            for _, snssai, bounds in _members(structure["currentValuesOfAttributes"])
        }
        failed = {
            snssai: str(structure.get("cause", "no cause given"))
            for structure in _listed(cells, _FAILED)
            for _, snssai, _ in _members(structure["requestedValuesOfAttributes"])
        }
        return {**current, **failed}


def _listed(cells: Iterable[Mapping[str, Any]], key: str) -> list[Any]:
    return [structure for cell in cells for structure in cell.get(key, ())]


def _controlled(structure: Mapping[str, Any]) -> Iterator[str]:
    for attribute in structure.get("listOfSupportedAttributes", ()):
        service = attribute["supportedServices"].get("controlService", {})
        for style in service.get("listOfSupportedControlStyles", ()):
            if style["controlServiceStyleType"] == _STYLE:
                yield attribute["attributeName"]


def _policy(plmn: str, snssai: Snssai, bounds: Bounds) -> dict[str, Any]:
    identity = {"sst": snssai.sst} | ({} if snssai.sd is None else {"sd": f"{snssai.sd:06X}"})
    members = [{"plmnId": _plmn(plmn), "snssai": identity}]
    # OCUDU refuses a dedicated ratio of 0. Whatever is sent, the slice is left with none.
    ratios = {_MAX: bounds.high, _MIN: bounds.low, _DEDICATED: 1}
    values = {"resourceType": "PRB_DL", "rRMPolicyMemberList": members, **ratios}
    return {"ranConfigurationStructure": values}


def _members(policy: Mapping[str, Any]) -> Iterator[tuple[str, Snssai, Bounds]]:
    values = policy["ranConfigurationStructure"]
    bounds = Bounds(int(values[_MIN]), int(values[_MAX]))
    if not 0 <= bounds.low <= bounds.high <= 100:
        raise asn.MalformedError(f"{bounds} are no ratios")
    for member in values["rRMPolicyMemberList"]:
        plmn, identity = member["plmnId"], member["snssai"]
        sd = int(identity["sd"], 16) if "sd" in identity else None
        yield plmn["mcc"] + plmn["mnc"], Snssai(int(identity["sst"]), sd), bounds


def _plmn(plmn: str) -> dict[str, str]:
    return {"mcc": plmn[:3], "mnc": plmn[3:]}


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
