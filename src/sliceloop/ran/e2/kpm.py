"""E2SM-KPM report style 4: periodic measurements of every UE that matches a condition."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sliceloop.ran.e2 import asn
from sliceloop.ran.e2.asn import MalformedError
from sliceloop.ran.e2.measurements import mean
from sliceloop.ran.e2.plain_reports import read_plain

OIDS = ("1.3.6.1.4.1.53148.1.2.2.2", "1.3.6.1.4.1.53148.1.3.2.2")
_STYLE = 4
_NTP_EPOCH = 2_208_988_800

#: A ``UeId`` of the schema: its kind and its fields. Control requests quote it unchanged.
UeId = tuple[str, dict[str, Any]]


class UeReport(NamedTuple):
    """One UE's measurements by name. NaN stands for ``noValue``."""

    identity: UeId
    values: Mapping[str, float]


class Request(NamedTuple):
    """A subscription. ``condition`` is an SST's byte, then optionally an SD's three."""

    names: tuple[str, ...]
    condition: bytes
    period_ms: int


def offered(definition: bytes) -> tuple[str, ...]:
    """The measurements that a node advertises for style 4."""
    styles = asn.decode("KpmFunction", definition).get("reports", ())
    return tuple(m["name"] for s in styles if s["style"] == _STYLE for m in s["measurements"])


def definition(names: Iterable[str]) -> bytes:
    """What a node that offers these measurements advertises."""
    formats = {"actionFormat": 4, "headerFormat": 1, "messageFormat": 3}
    style = {"style": _STYLE, "name": "Matching UEs", "measurements": [{"name": n} for n in names]}
    function = {
        "name": {"short": "ORAN-E2SM-KPM", "oid": OIDS[0], "description": "KPM Monitor"},
        "triggers": [{"style": 1, "name": "Periodic Report", "format": 1}],
        "reports": [style | formats],
    }
    return asn.encode("KpmFunction", function)


def write_request(request: Request) -> tuple[bytes, bytes]:
    """The event trigger and the action definition."""
    test = {
        "subject": ("snssai", "true"),
        "relation": "equal",
        "value": ("octets", request.condition),
    }
    wanted = {"measurements": _unlabelled(request.names), "period": request.period_ms}
    action = ("matchingUes", {"conditions": [{"test": test}], "wanted": wanted})
    return (
        asn.encode("KpmTrigger", {"format": ("periodic", {"period": request.period_ms})}),
        asn.encode("KpmAction", {"style": _STYLE, "format": action}),
    )


def read_request(trigger: bytes, action: bytes) -> Request:
    """A style 4 subscription. Its condition is empty unless it is on the S-NSSAI."""
    with asn.reading("KPM style 4 subscription"):
        period = asn.decode("KpmTrigger", trigger)["format"][1]["period"]
        body = asn.decode("KpmAction", action)["format"][1]
        test = body["conditions"][0]["test"]
        kind, value = test.get("value", (None, None))
        condition = value if (test["subject"][0], kind) == ("snssai", "octets") else b""
        return Request(_names(body["wanted"]["measurements"]), condition, period)


def read_reports(message: bytes, names: tuple[str, ...]) -> dict[int, UeReport]:
    """Each UE's report by its number, from an indication for the measurements ``names``.

    Several records for one UE are averaged. Of reports that repeat a number, the first is kept.
    """
    envelope = asn.decode("KpmMessage", message)
    if not envelope["added"] or envelope["addition"]:
        raise MalformedError("a KPM indication is not in format 3")
    body, reports = envelope["body"], dict[int, UeReport]()
    with asn.reading("KPM indication"):
        ues = read_plain(body, names, _echo(names)) or [
            (ue["ue"], _values(ue["report"], names)) for ue in asn.decode("KpmReports", body)["ues"]
        ]
        for ue in map(UeReport._make, ues):
            reports.setdefault(ue.identity[1]["number"], ue)
    return reports


def write_reports(reports: Iterable[UeReport], request: Request) -> bytes:
    """An indication message. There must be at least one report."""
    echo = _echo(request.names)
    ues = [
        {
            "ue": report.identity,
            "report": {
                "records": [{"values": [_item(report.values[name]) for name in request.names]}],
                "measurements": echo,
                "period": request.period_ms,
            },
        }
        for report in reports
    ]
    body = bytes(asn.codec(len(echo)).encode("KpmReports", {"ues": ues}))
    return asn.encode("KpmMessage", {"added": True, "addition": 0, "body": body})


def write_header(unix_time: float) -> bytes:
    stamp = int((unix_time + _NTP_EPOCH) * 2**32) % 2**64
    return asn.encode("KpmHeader", {"format": ("plain", {"time": stamp.to_bytes(8)})})


def _values(report: Mapping[str, Any], requested: tuple[str, ...]) -> dict[str, float]:
    names = _names(report["measurements"]) if "measurements" in report else requested
    records = [[value for _, value in record["values"]] for record in report["records"]]
    return {name: mean(values) for name, *values in zip(names, *records, strict=True)}


@lru_cache(maxsize=32)
def _echo(names: tuple[str, ...]) -> bytes:
    return asn.encode("Measurements", _unlabelled(names))


def _unlabelled(names: Sequence[str]) -> list[dict[str, Any]]:
    return [{"type": ("name", name), "labels": [{"label": {"none": "true"}}]} for name in names]


def _names(measurements: Iterable[Mapping[str, Any]]) -> tuple[str, ...]:
    """One name per value in a record. A labelled value is only a part, so it gets no name."""
    return tuple(
        str(measurement["type"][1]) if set(label["label"]) <= {"none"} else ""
        for measurement in measurements
        for label in measurement["labels"]
    )


def _item(value: float) -> tuple[str, float | None]:
    if math.isnan(value):
        return "none", None
    return "integer" if isinstance(value, int) else "real", value
