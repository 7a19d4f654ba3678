import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ran.e2.peers import recording

from sliceloop.ran.e2 import asn, e2ap
from sliceloop.ran.e2.plain_reports import read_plain

NAMES = tuple(f"DRB.Measurement{index}" for index in range(9))
GUAMI = {"plmn": b"abc", "region": (b"\t", 8), "group": (b"\2\xc0", 10), "pointer": (b"\x1c", 6)}

NUMBERS = st.integers(0, 9) | st.integers(0, 2**32 - 1)
RAN = {"ran": NUMBERS.map(lambda number: number.to_bytes(8))}
IDENTITIES = st.tuples(
    st.sampled_from(["du", "cuUp"]), st.fixed_dictionaries({"number": NUMBERS}, optional=RAN)
) | st.tuples(
    st.just("gnb"),
    st.fixed_dictionaries({"number": NUMBERS, "guami": st.just(GUAMI)}, optional=RAN),
)
REALS = st.just(0.0) | st.floats(1e-9, 1e12) | st.floats(-1e12, -1e-9)
VALUES = (
    st.just(("none", None))
    | st.tuples(st.just("integer"), NUMBERS)
    | st.tuples(st.just("real"), REALS)
)


def listed(names):
    return [{"type": ("name", name), "labels": [{"label": {"none": "true"}}]} for name in names]


@st.composite
def bodies(draw):
    names = NAMES[: draw(st.integers(1, len(NAMES)))]
    record = st.fixed_dictionaries({"values": st.tuples(*[VALUES] * len(names)).map(list)})
    report = st.fixed_dictionaries(
        {"records": st.tuples(record).map(list), "measurements": st.just(listed(names))},
        optional={"period": st.integers(1, 2**32 - 1)},
    )
    ue = st.fixed_dictionaries({"ue": IDENTITIES, "report": report})
    return asn.encode("KpmReports", {"ues": draw(st.lists(ue, min_size=1, max_size=3))}), names


def plainly(body, names):
    return read_plain(body, names, asn.encode("Measurements", listed(names)))


def assert_as_the_library_reads(found, body, names):
    ues = asn.decode("KpmReports", body)["ues"]
    for (identity, values), ue in zip(found, ues, strict=True):
        (record,) = ue["report"]["records"]
        assert ue["report"].get("measurements", listed(names)) == listed(names)
        assert (identity, tuple(values)) == (ue["ue"], names)
        known = [None if math.isnan(value) else value for value in values.values()]
        assert known == [value for _, value in record["values"]]


@given(bodies())
def test_plain_reports_read_as_the_library_reads_them(drawn):
    assert_as_the_library_reads(plainly(*drawn), *drawn)


@settings(max_examples=15)
@given(bodies(), st.integers(0, 7))
def test_damaged_reports_are_declined_or_read_as_the_library_reads_them(drawn, bit):
    body, names = drawn
    echo = asn.encode("Measurements", listed(names))
    for at in range(len(body)):
        assert read_plain(body[:at], names, echo) is None
        damaged = body[:at] + bytes([body[at] ^ 1 << (at + bit) % 8]) + body[at + 1 :]
        if found := read_plain(damaged, names, echo):
            assert_as_the_library_reads(found, damaged, names)


@pytest.mark.parametrize("agent", ["ocudu-e2", "flexric-e2ap2-kpm2", "flexric-e2ap3-kpm3"])
def test_real_nodes_send_plain_reports(data, agent):
    line = next(line for line in recording(data, agent) if line["name"] == "RICindication")
    message = e2ap.decode(line["bytes"])[e2ap.Ie.INDICATION_MESSAGE]
    body = asn.decode("KpmMessage", message)["body"]
    measurements = asn.decode("KpmReports", body)["ues"][0]["report"]["measurements"]
    names = tuple(measurement["type"][1] for measurement in measurements)
    assert_as_the_library_reads(plainly(body, names), body, names)
