import numpy as np
import pytest

from sliceloop.classify.load import load_classifier, load_model
from sliceloop.classify.predict import classify_log
from sliceloop.core.slices import EMBB, MMTC, UNKNOWN, URLLC
from sliceloop.kpi.read import read_log
from sliceloop.kpi.replay import LogPlant


@pytest.mark.parametrize("name", ["default", "cnn", "transformer"])
def test_a_log_and_a_live_run_agree_across_gaps(run, tmp_path, name):
    # One UE joins late, one reconnects within a second, and one is away for five.
    missed = [range(40), range(60, 63), range(80, 100)]
    for file, gap in zip(sorted(run.glob("*.csv")), missed, strict=False):
        header, *lines = file.read_text().splitlines()[:160]
        kept = [line for index, line in enumerate(lines) if index not in gap]
        (tmp_path / file.name).write_text("\n".join([header, *kept]) + "\n")
    log = read_log(tmp_path)
    expected, classifier = classify_log(log, name)[0], load_classifier(name)
    plant, count = LogPlant(log), 0
    for observation in plant:
        classes, confidence = classifier.classify(observation, observation.time)
        np.testing.assert_array_equal(classes, expected.classes[plant.rows])
        np.testing.assert_allclose(confidence, expected.confidence[plant.rows], atol=1e-4)
        count += len(classes)
    assert count == len(log)


def test_state_follows_the_id_when_rows_change_order(rows, observe):
    classifier, found = load_classifier("default"), {7: [], 9: []}
    traffic = {7: rows["urllc"], 9: rows["embb"]}
    for n in range(100):
        ues = [7, 9] if n % 3 else [9, 7]
        verdict = classifier.classify(observe(n / 4, ues, [traffic[ue][n] for ue in ues]), n / 4)
        for ue, confidence in zip(ues, verdict.confidence, strict=True):
            found[ue].append(confidence)
    for ue, kpis in traffic.items():
        alone = load_model("default").run(kpis[:100], np.arange(100) == 0)
        assert found[ue] == alone.confidence.tolist()


@pytest.mark.parametrize(("back_at", "remembered"), [(26, True), (31, False), (3, False)])
def test_a_reconnect_keeps_state_but_a_gap_or_a_step_back_does_not(
    rows, observe, back_at, remembered
):
    classifier, call = load_classifier("default"), rows["urllc"]
    first = classifier.classify(observe(0, [1], call[0]), 0)
    for n in range(1, 101):
        classifier.classify(observe(n / 4, [1], call[n]), n / 4)
    again = classifier.classify(observe(back_at, [1], call[0]), back_at)
    assert (again.confidence != first.confidence) == remembered


def test_memory_is_freed_as_ues_come_and_go(rows, observe):
    classifier = load_classifier("default")
    for n in range(300):
        classifier.classify(observe(n / 4, [n], rows["embb"][n]), n / 4)
    assert len(classifier.state) < 12
    assert not len(classifier.classify(observe(99, [], []), 99).classes)
    assert not len(classifier.state)


def test_none_takes_the_true_class_or_else_the_slice(observe):
    labels, slices = np.array([EMBB, UNKNOWN, UNKNOWN]), [MMTC, URLLC, UNKNOWN]
    observation = observe(0, [1, 2, 3], np.zeros((3, 31)), labels=labels, slices=slices)
    classes, confidence = load_classifier("none").classify(observation, 0)
    assert classes.tolist() == [EMBB, URLLC, MMTC]
    assert confidence.tolist() == [1, 0, 0]
