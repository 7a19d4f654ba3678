import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.scope.rig import EPOCH, IMSI, row

from sliceloop.kpi.schema import Kpi
from sliceloop.ran.scope.periods import Periods
from sliceloop.ran.scope.reports import ACK, MAX_LINE_BYTES, Lines, ReportRows, chunks


def read(pieces, counts=None):
    counts = Counter() if counts is None else counts
    lines, rows = Lines(counts), ReportRows(counts)
    return [list(kpis) for piece in pieces for *_, kpis in rows.read(lines.feed(piece))]


def values(line):
    return [float(field) for field in line.strip().split(b",") if field]


def cut(stream, sizes):
    pieces, start = [], 0
    while start < len(stream):
        size = sizes[len(pieces) % len(sizes)]
        pieces.append(stream[start : start + size])
        start += size
    return pieces


def periods_of(pieces):
    counts = Counter()
    lines, rows, periods = Lines(counts), ReportRows(counts), Periods(250, counts)
    for piece in pieces:
        for parsed in rows.read(lines.feed(piece)):
            periods.omits_idle = rows.omits_idle
            periods.add(parsed, 0.0)
        periods.close_whole()
    whole = len(periods.ready)
    periods.close_overdue(math.inf)
    return list(periods.ready), whole


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=30), st.integers(0, 120))
def test_the_forks_stream_yields_its_distinct_rows_however_it_is_cut(data, sizes, ack_at):
    saved = json.loads((data / "protocol" / "scope-fork-stream.json").read_text())
    sent = [chunk.encode() for chunk in saved["chunks"]]
    sent.insert(ack_at, ACK)
    periods, _ = periods_of(cut(b"".join(sent), sizes))
    found = [list(kpis) for period in periods for kpis in period.rows.values()]
    assert sorted(found) == sorted(values(line.encode()) for line in saved["distinct_rows"])
    assert [len(period.rows) for period in periods] == [4] * 6


@given(
    st.lists(st.integers(1, 700), min_size=1, max_size=10),
    st.sampled_from([b"m", b"mJQCx"]),
    st.sampled_from([b"", b"\x00", b"\xf3\x7fU", b"Xy z"]),
    st.integers(1, 12),
)
def test_markers_and_stray_bytes_change_no_row(sizes, marker, stray, ues):
    reports = [
        b"".join(row(period + age, ue, ues, mbps=1e-5) for ue in range(ues) for age in (0, 1))
        for period in range(4)
    ]
    sent = [chunk.replace(b"m", marker) + stray for report in reports for chunk in chunks(report)]
    periods, whole = periods_of(cut(b"".join(sent), sizes))
    assert whole == 5, "every period closes on its last row, with no wait"
    for number, period in enumerate(periods):
        expected = [values(row(number, ue, ues, mbps=1e-5)) for ue in range(ues)]
        assert [list(kpis) for kpis in period.rows.values()] == expected


@given(st.lists(st.binary(max_size=200)))
def test_garbage_costs_no_later_row(garbage):
    assert read([*garbage, b"\n", row(1)]) == [values(row(1))]


@pytest.mark.parametrize(
    "line",
    [
        row(0)[4:],
        row(0)[:50] + row(1)[20:],
        row(0).replace(b"9.5", b"high"),
        row(0).replace(b"9.5", b"9.5.1"),
        row(0).replace(str(IMSI).encode(), b"nan"),
        b"0,1,2,3,4,5\n",
    ],
)
def test_a_damaged_row_is_counted_and_does_not_hide_its_repeat(line):
    counts = Counter()
    assert read([line, row(0)], counts) == [values(row(0))]
    assert counts["damaged rows"] == 1


@given(st.floats(allow_infinity=False, allow_nan=False))
def test_a_number_reads_as_the_base_station_prints_it(value):
    line = row(0).replace(b"9.5", b"%g" % value)
    assert read([line]) == [values(line)]


def test_stock_rows_and_windows_line_ends_read_alike():
    assert read([row(0).replace(b",,", b",")]) == read([row(0)[:-1] + b"\r\n"]) == read([row(0)])


def test_an_endless_line_is_not_kept():
    counts = Counter()
    lines = Lines(counts)
    assert not any(lines.feed(b"7" * MAX_LINE_BYTES) for _ in range(100))
    assert lines.feed(b"7\n" + row(0)) == [row(0)[:-1]]
    assert +counts == {"overlong lines": 1}


def test_a_joining_ue_is_waited_for_and_a_silent_one_is_dropped():
    pieces = [row(0), row(1, 0, 2), row(1, 1, 2), row(2, 0, 2), row(3, 0, 2)]
    periods, _ = periods_of(pieces)
    assert [len(period.rows) for period in periods] == [1, 2, 1, 1]


def stock(period, ue=0, ues=2, granted=b"40"):
    line = row(period, ue, ues, mbps=2).replace(b",,0,0,,", b",,0,%s,," % granted)
    return line.replace(b",,", b",")


def test_the_rows_that_stock_scope_leaves_out_are_supplied():
    periods, _ = periods_of([stock(0), stock(0, 1), stock(1, 1), stock(4)])
    rates = [[p.rows[IMSI + ue][Kpi.TX_BRATE] for ue in (0, 1)] for p in periods]
    assert rates == [[2, 2], [0, 2], [0, 0], [0, 0], [2, 0]]
    idle = periods[2].rows[IMSI]
    assert idle[[Kpi.TIMESTAMP, Kpi.DL_CQI, Kpi.RNTI]].tolist() == [EPOCH + 500, 9.5, 70]
    assert math.isnan(idle[Kpi.SLICE_PRB]), "an old value must not pass for a reading"


def test_no_row_is_supplied_for_a_ue_that_has_left_or_by_a_sender_of_idle_rows():
    periods, _ = periods_of([stock(0), stock(0, 1), stock(1, 1, ues=1), stock(1000, 0)])
    assert [list(p.rows) for p in periods[1:]] == [[IMSI + 1]] * 241 + [[IMSI]]
    periods, _ = periods_of([stock(0) + stock(0, 1, granted=b"0"), stock(4)])
    assert [len(period.rows) for period in periods] == [2, 1]


def test_a_late_row_is_kept_but_starts_no_period():
    periods, _ = periods_of([row(0), row(0, 1), row(1), row(1, 1)])
    assert [(p.time - EPOCH / 1000, len(p.rows)) for p in periods] == [(0, 1), (0, 1), (0.25, 2)]


def test_ues_whose_clocks_differ_share_periods():
    def shifted(period, ue):
        stamp = EPOCH + 250 * period
        return row(period, ue, 3).replace(b"%d" % stamp, b"%d" % (stamp + 100 * ue + period % 2))

    periods, whole = periods_of([shifted(period, ue) for period in range(9) for ue in range(3)])
    assert [len(period.rows) for period in periods] == [3] * 9 == [3] * whole


@pytest.mark.parametrize("first", [range(4000, 4010), [*range(-10, 0), 10**9]])
def test_decisions_resume_after_the_clock_steps_back(first):
    periods, _ = periods_of([row(period) for period in (*first, *range(10))])
    times = [period.time for period in periods]
    assert len(periods) == len(first) + 10
    assert times == sorted(times)
    assert len(set(times[-7:])) == 7
