"""The user's own classes, from a capture's import to a live decision."""

import polars as pl
import pytest

import sliceloop as sl
from sliceloop.cli.main import main
from sliceloop.loop.export import export_run
from sliceloop.traffic.play import Phase
from sliceloop.traffic.write import write_traces

#: Two of them are just the kind of traffic that is otherwise unknown.
TRAFFIC = {
    "robots": {"play": "constant", "mbps": 0.2, "packet_bytes": 200},
    "cameras": {"play": "poisson", "mbps": 1.5, "direction": "uplink"},
    "gaming": {"play": "call"},
    "embb": {"play": "video"},
}
SCENARIO = """
seconds = 30
[slices.internet]
classes = ["ctrl", "embb"]
[slices.uploads]
classes = ["Cameras"]
[slices.fast]
classes = ["robots", "gaming"]
[[cells]]
radio = "nr30"
prbs = 51
ues = [
    { traffic = { play = "constant", mbps = 0.2, packet_bytes = 200, true_class = "robots" } },
    { traffic = "caps/cameras_0.csv" },
    { traffic = { play = "call", true_class = "gaming" } },
    { traffic = { play = "constant", mbps = 6, true_class = "embb" } },
]
"""


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, words)))
    assert not stop.value.code


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name, phase in TRAFFIC.items():
        for seed in range(2):
            raw = folder / f"{seed}.csv"
            write_traces({raw: Phase(**phase).open(seed).window(0, 60)}, force=True)
            command("trace", "import", raw, "--class", name.title(), "-o", folder / "caps")
    (folder / "lab.toml").write_text(SCENARIO)
    sl.train_classifier(folder / "caps", folder / "own.npz", kpis="kpm", budget="quick")
    return folder


@pytest.fixture(scope="module")
def own_run(lab):
    scenario = sl.Scenario.read(lab / "lab.toml").changed(classifier=str(lab / "own.npz"))
    return sl.run(scenario, out=lab / "run")


def test_each_class_reaches_its_slice_and_other_traffic_stays(own_run):
    slices = own_run.summary["slices"]
    assert min(slices[name]["placed_share"] for name in ("uploads", "fast")) > 0.85
    assert slices["internet"]["unknown_share"] > 0.85
    last = own_run.ues.filter(pl.col("time") == 30)
    assert last["label"].to_list() == ["robots", "cameras", "gaming", "embb"]
    assert last["class"].to_list() == ["robots", "cameras", "gaming", None]


def test_a_run_of_them_is_predicted_and_scored_by_class_and_by_slice(cli, lab, own_run):
    options = ("--scenario", lab / "lab.toml")
    text = cli("classifier", "predict", own_run.path, "--classifier", lab / "own.npz", *options).out
    last = pl.read_csv(text.encode()).group_by("ue", maintain_order=True).last()
    assert last["class"].to_list() == ["robots", "cameras", "gaming", "unknown"]
    assert last["slice"].to_list() == ["fast", "uploads", "fast", None]
    trained = ("--trained", lab / "own.npz", "--trained", "default", "--json")
    found = cli("classifier", "evaluate", own_run.path, *options, *trained).json
    own, shipped = found["models"].values()
    assert own["recall"] == pytest.approx(
        {"embb": 0, "cameras": 1, "gaming": 1, "robots": 1}, abs=0.1
    )
    assert own["slice_recall"] == pytest.approx({"internet": 0, "uploads": 1, "fast": 1}, abs=0.1)
    assert own["unknown_share"] == pytest.approx(0.25, abs=0.05)
    assert shipped["recall"]["gaming"] == 0


def test_a_live_report_gets_its_class_by_name(lab):
    cell = sl.Scenario.read(lab / "lab.toml").shape()
    bridge = sl.KpmBridge(cell, classifier=str(lab / "own.npz"))
    for period in range(40):
        kbps = 6.6 * (32 if period % 4 == 0 else 31)  # whole packets, 125 a second
        advice = bridge.decide({7: {"DRB.UEThpDl": [kbps], "DRB.UEThpUl": [0]}}, period / 4)
    assert advice.classes == {7: "robots"}


def test_the_papers_networks_learn_them_too(cli, lab, tmp_path):
    options = ("--model", "cnn", "--window", 4, "--budget", "quick", "--json")
    card = cli("classifier", "train", lab / "caps", "-o", tmp_path / "cnn.npz", *options).json
    assert card["classes"] == ["embb", "cameras", "gaming", "robots"]


def test_a_class_that_no_slice_takes_is_refused(cli, lab, tmp_path):
    simulate = ("simulate", "--seconds", 1, "-o", tmp_path / "run")
    error = cli(*simulate, "--users", "1,1,1", "--classifier", lab / "own.npz").err
    assert "cameras, gaming, robots, which no slice takes" in error
    assert "'gaming' in a slice's classes" in cli(*simulate, "--ue", "gaming=call").err


def test_an_export_keeps_the_classes_apart_and_their_names_back(own_run, tmp_path):
    export_run(own_run, tmp_path / "shared")
    labels = sl.Run(tmp_path / "shared").ues["label"].unique()
    assert len(labels) == 4
    assert set(labels) & set(TRAFFIC) == {"embb"}
