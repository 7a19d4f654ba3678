import csv
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.files import tables
from sliceloop.files.blocks import Blocks, write_blocks
from sliceloop.files.tables import Column, read_table

COLUMNS = [Column("time", required=True), Column("rate", ("Rate [Mbps]",)), Column("count")]
CLEAN = "time,rate,count\n0,1.5,1200\n1,,7\n2,-0.25,3\n"
ROWS = [(0, 1.5, 1200), (1, None, 7), (2, -0.25, 3)]

SAVED = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "case and units": CLEAN.replace("time,rate", "TIME,rate (mbps)"),
    "title": "Time, and what came of it\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "decimal commas": "time;rate;count\n0;1,5;1.200\n1;;7\n2;-0,25;3\n",
    "quoted commas": 'time,rate,count\n0,"1,5",1200\n1,N/A,7\n2,"-2,5E-1",3\n',
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "total": CLEAN + "Total,1.25,1210\n",
    "total labelled last": "time,rate,count,run\n0,1.5,1200,a\n1,,7,b\n2,-0.25,3,c\n3,1,1210,Sum\n",
    "a column of means": "stat,time,rate,count\nmean,0,1.5,1200\nmean,1,,7\nmean,2,-0.25,3\n",
    "later header": "time,rate,count\n0,1.5,1200\ncount,time,rate\n7,1,\n3,2,-0.25\n",
}


@pytest.fixture
def save(tmp_path):
    def write(text, pack=bytes):
        (path := tmp_path / "a.csv").write_bytes(pack(text.encode()))
        return path

    return write


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gz"])
def test_files_as_users_save_them(save, name, pack):
    path = save(SAVED[name], pack)
    assert read_table(path, COLUMNS).frame.rows() == ROWS


def test_damaged_rows_are_counted_and_keep_their_places(save):
    path = save("time,rate,count\n0,1,2\n1,2\n\n2,3,4\n3,43,4,5\n4,oops,6\n5,6")
    table = read_table(path, COLUMNS)
    assert table.skipped == {"wrong number of fields": 2, "cut last line": 1}
    assert (table.positions.tolist(), table.damaged) == ([0, 2, 4], [3, 6, 8])
    with pytest.raises(UserError, match="line 7 has no number for rate"):
        table.numbers("rate")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("time;count\n1;950\n2;1.200\n", "decimals or thousands"),
        ('{"rate": [1, 2]}', "is JSON"),
        ('time,rate\n0,"1\n1,2\n', "line 2 has a quote"),
        ("a,b\n1,2\n", "no known column .it starts 'a,b'"),
        ("rate,count\n1,2\n", "no time column"),
        ("time,rate,Rate\n1,2,3\n", "two columns"),
        ('time,count\n1,"1,234"\n', "decimals or thousands"),
    ],
)
def test_refusals_name_the_cause(save, text, cause):
    with pytest.raises(UserError, match=cause):
        read_table(save(text), COLUMNS)


def test_quotes_are_followed_from_one_chunk_to_the_next(save, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK", 5)
    table = read_table(save('note,time\n"a,b,\nc,d,e",1\n"f"\n"g,""h",2\n'), COLUMNS)
    assert (table.frame["time"].to_list(), table.damaged) == ([1, 2], [4])


def test_dates_that_read_two_ways_are_refused(save):
    columns = [Column("time", kind="time")]
    with pytest.raises(UserError, match="day or the month first"):
        read_table(save("time\n01/02/2024 23:59\n02/02/2024 00:01\n"), columns)
    times = read_table(save("time\n12/02/2024 23:59\n13/02/2024 00:01\n"), columns).frame["time"]
    assert (times[1] - times[0]).seconds == 120


numbers = st.builds(
    format,
    st.floats(-1e18, 1e18) | st.integers(-(10**15), 10**15),
    st.sampled_from([".0f", ".3f", "g", ".5E", ".15g", ".17g"]),
)


@given(st.lists(st.tuples(numbers, numbers | st.just(""), numbers), min_size=1, max_size=3))
def test_numbers_round_exactly_as_python_does(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("grid") / "a.csv"
    path.write_text("time,rate,count\n" + "".join(",".join(row) + "\n" for row in rows))
    expected = [[float(cell or "nan") for cell in row] for row in rows]
    np.testing.assert_array_equal(read_table(path, COLUMNS).frame.to_numpy(), expected)


@given(st.text('0123456789.,;-+eE"\r\n x', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, body):
    path = tmp_path_factory.mktemp("any") / "a.csv"
    path.write_bytes(b"time,rate,count\n" + body.encode())
    try:
        table = read_table(path, COLUMNS)
    except UserError:
        return
    assert len(table.frame) == len(table.lines) <= len(body.splitlines())


@given(st.lists(st.lists(st.text('ab ,"\n', max_size=4), min_size=1, max_size=3), max_size=5))
def test_cells_and_damaged_rows_agree_with_pythons_writer(tmp_path_factory, rows):
    rows = [["1", *row] for row in rows]
    path = tmp_path_factory.mktemp("quoted") / "a.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["time", "first", "second"], *rows])
    table = read_table(path, [Column("time"), Column("second", kind="text")])
    kept = dict(zip(table.positions.tolist(), table.frame["second"], strict=True))
    for index, row in enumerate(rows):
        if len(row) == 3:
            assert kept[index] == (row[2].strip() or None)
        elif len(row) == 2 or row[3].strip():
            assert index not in kept


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_text("time,rate,month\n0,1,März\n", encoding=encoding)
    with pytest.raises(UserError, match="is not UTF-8 text"):
        read_table(str(path), COLUMNS)


def test_gzip_members_follow_each_other_and_a_cut_keeps_the_rest(tmp_path):
    write_blocks(path := tmp_path / "a.gz", [b"ab" * 5000, b"c"])
    path.write_bytes(path.read_bytes() + bytes(3) + gzip.compress(b"defg", 0)[:-10])
    blocks = Blocks(path, 64)
    assert (b"".join(blocks), blocks.cut) == (b"ab" * 5000 + b"cde", True)
