from sliceloop.files.labels import labelled_files
from sliceloop.papers.reproduce import _cut_chunks
from sliceloop.traffic.read import read_trace


def test_missing_data_is_named_with_the_command_that_gets_it(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    outcome = cli("reproduce", "--out", tmp_path / "out")
    assert outcome.code == 2
    assert "sliceloop data fetch tractor" in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_page_sets_results_beside_the_printed_values(cli, data, tmp_path):
    options = ["--data", data, "--part", "twin", "--part", "cpu", "--out", tmp_path, "--json"]
    assert len(cli("reproduce", *options).json["twin"]["pairs"]) == 13
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("1330.76", "Departures", "dl_buffer"))
    assert page.index("where the paper has 1331") < page.index("Departures")


def test_chunks_are_cut_from_whole_traces(data, tmp_path):
    chunks = labelled_files(_cut_chunks(data / "tractor/raw", tmp_path))
    assert {chunk.label for chunk in chunks} == {0, 1, 2}
    assert len([chunk for chunk in chunks if chunk.path.name.startswith("embb_3_")]) == 6
    assert all(read_trace(chunk.path).duration <= 160 for chunk in chunks)
