import json
import subprocess
import sys


def test_the_demo_needs_no_pytorch_and_the_defaults_beat_the_papers(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from sliceloop.cli.main import main; main()"
    line = [sys.executable, "-c", code, "demo", "--out", tmp_path]
    table = subprocess.run(line, check=True, capture_output=True, text=True).stdout
    _, fixed, papers, default = json.loads((tmp_path / "summary.json").read_text())["arms"].values()
    assert f"{default['score']:.3f}" in table
    assert "Over time: default" in (tmp_path / "report.html").read_text()
    for other in (fixed, papers):
        assert default["score"] > other["score"]
        assert default["urllc_late_share"] < other["urllc_late_share"]
        assert default["mean_millicores"] < other["mean_millicores"]
