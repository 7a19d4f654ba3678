import pytest

from sliceloop.classify.load import load_model
from sliceloop.classify.recipes import stream_recipe
from sliceloop.papers.classifier import closed_loop, costs, study, tractor
from sliceloop.traffic.library import open_library

LOGS = "tractor/logs/SingleUE"


@pytest.mark.parametrize("split", [None, (1, 5, 11)])
def test_no_ue_stays_stuck_in_a_wrong_slice(split):
    pairs = closed_loop.run_pairs(load_model("default"), open_library(), (2, 2, 3), 0, split)
    found = closed_loop.compare(pairs)
    assert all(moved.classes[0] != moved.recording.label for _, moved in pairs)
    assert found.stuck == 0
    assert found.closed_in_call_accuracy > max(0.85, found.open_in_call_accuracy - 0.03)


@pytest.fixture
def little(data, tmp_path, monkeypatch):
    """A few short logs and traces, and next to no training."""
    names = ("embb_3", "embb_05_18_a", "mmtc_3", "mmtc_03_03", "urllc_05_18", "urllc_03_03")
    for source in (f"{LOGS}/Trial7/Raw", "tractor/raw"):
        (tmp_path / source).mkdir(parents=True)
        for file in (data / source).iterdir():
            if file.name.removesuffix(".csv.gz") in names:
                (tmp_path / source / file.name).symlink_to(file)
    tiny = stream_recipe("quick").changed(spliced_rows=5000, whole_rows=2000, steps=20)
    monkeypatch.setattr(tractor, "_TCP_FLOWS", 1)
    for module in (study, tractor):
        monkeypatch.setattr(module, "stream_recipe", lambda budget: tiny)
        recipe = module.window_recipe
        monkeypatch.setattr(
            module, "window_recipe", lambda *a, r=recipe: r(*a).changed(epochs=1, epoch_windows=64)
        )
    monkeypatch.setattr(study, "PAPER_WINDOWS", (4, 8))
    monkeypatch.setattr(costs, "_UES", (1, costs.USUAL_UES))
    return tmp_path


def test_the_study_draws_every_figure(cli, little):
    out = little / "study"
    found = cli("classifier", "study", little, "-o", out, "--budget", "quick", "--json").json
    assert len(found["networks"]) == 2 * 2 * 2
    assert len(found["kpi_sets"]) == 5
    page = (out / "report.html").read_text()
    assert all(text in page for text in ("Figure 5", "Figure 6", "Figure 7", "Memory, bytes"))


def test_rebuild_writes_every_shipped_model(cli, little):
    files = cli("classifier", "rebuild", little, "-o", little / "models", "--json").json["files"]
    assert {
        load_model(file, None, 1000 if "1000.npz" in file else 250).card.period_ms for file in files
    } == {250, 1000}
    assert len(files) == 8
