import pytest

TRACE = "time_s,direction,ip_bytes\n0,uplink,99\n1,downlink,99\n"


@pytest.mark.parametrize(
    "command",
    [
        "trace plot {}",
        "trace import {}",
        "trace import other.csv --map {}",
        "trace synth flood --base {}",
        "kpi plot {}",
        "prb transitions {}",
        "prb train {}",
        "cpu fit {}",
        "cpu microopt {}",
        "cpu microopt other.csv --check {}",
        "classifier predict {}",
        "classifier predict other.csv --classifier {}",
        "classifier train {}",
        "classifier train list.csv",
        "classifier evaluate other.csv --trained {}",
    ],
)
def test_force_never_replaces_an_input(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "embb.csv").write_text(TRACE)
    (tmp_path / "list.csv").write_text("file,class\nembb.csv,embb\n")
    result = cli(*command.format(file.name).split(), "-o", file, "--force")
    assert (result.code, "being read" in result.err, file.read_text()) == (2, True, TRACE)


def test_a_start_that_no_trace_can_hold_is_refused(cli, tmp_path):
    (file := tmp_path / "embb.csv").write_text(TRACE)
    options = "--base", file, "--start", "inf", "--seconds", 0.01, "-o", tmp_path / "out.csv"
    assert "cannot start" in cli("trace", "synth", "flood", *options).err
