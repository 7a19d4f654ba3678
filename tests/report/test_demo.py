import json
import subprocess
import sys


def demo(folder, *options):
    """What the command printed without PyTorch, and its arms."""
    code = "import sys; sys.modules['torch'] = None; from sliceloop.cli.main import main; main()"
    line = [sys.executable, "-c", code, "demo", "--out", folder, *options]
    printed = subprocess.run(line, check=True, capture_output=True, text=True).stdout
    assert "<summary>default</summary>" in (folder / "report.html").read_text()
    return printed, json.loads((folder / "summary.json").read_text())["arms"].values()


def test_the_default_keeps_the_slas_and_leaves_best_effort_more_than_a_constant(tmp_path):
    printed, (none, static, default) = demo(tmp_path)
    assert printed.startswith("Only static and default meet every SLA.")
    assert (none["met"], default["met"]) == (False, True)
    left = [arm["slices"]["internet"]["downlink_mbps"] for arm in (static, default)]
    assert left[1] > left[0] + 1


def test_the_defaults_beat_the_papers(tmp_path):
    printed, (_, fixed, papers, default) = demo(tmp_path, "--papers")
    assert f"{default['score']:.3f}" in printed
    for other in (fixed, papers):
        assert default["score"] > other["score"]
        assert default["urllc_late_share"] < other["urllc_late_share"]
        assert default["mean_millicores"] < other["mean_millicores"]
