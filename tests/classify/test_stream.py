import subprocess
import sys
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sliceloop as sl
from sliceloop.classify.features import FeatureSet
from sliceloop.classify.load import KPI_SETS, PERIODS_MS, load_classifier, load_model, open_model
from sliceloop.classify.recording import Recording, cut_down, merged
from sliceloop.core.slices import CTRL, EMBB, MMTC, SLICE_OF_CLASS, UNKNOWN, URLLC
from sliceloop.kpi.schema import NAMES, Kpi


def run(model, kpis):
    return model.run(kpis, np.arange(len(kpis)) == 0)


def test_features_follow_their_formulas(rows):
    kpis, features = rows["embb"][:200], FeatureSet.of(NAMES)
    inputs = {name: kpis[:, NAMES.index(name)] for name in features.kpis}
    for name in ("tx_pkts", "rx_pkts", "sum_requested_prbs"):
        inputs[name] = inputs[name] * 4
    averages, expected = np.zeros((6, len(features.signals))), []
    rates = 1 - np.exp(-0.25 / np.array(features.time_constants_s))
    for n in range(len(kpis)):
        signals = []
        for name, level, steady, rival, weight, power in features.signals:
            x, before = inputs[name][n], inputs[name][n - 1] if n else 0
            high = x**2 / (x**2 + level**2 + (weight * inputs[rival or name][n]) ** 2)
            signals.append(
                (2 * x * before / (x**2 + before**2 + level**2)) ** power if steady else high
            )
        averages += np.maximum(rates, 1 / (n + 1))[:, None] * (signals - averages)
        expected.append(
            [*(1 + np.sqrt(averages) - np.sqrt(1 - averages)).ravel(), (n + 1) / (n + 65)]
        )
    found = features.extract(kpis, np.arange(200) == 0, np.ones(200, bool), 250)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_verdicts_match_a_plain_reference(rows):
    model = replace(load_model("default"), temperature=1.5)
    kpis = np.concatenate([rows[name][:150] for name in ("mmtc", "urllc", "embb")])
    values = model.features.extract(kpis, np.arange(450) == 0, np.ones(450, bool), 250)
    for layer in model.layers:
        values = np.maximum(values, 0) @ layer[:-1] + layer[-1]
    chances = np.exp(values) / np.exp(values).sum(axis=1, keepdims=True)
    current, doubt, slices = MMTC, 0, []
    for row in chances:
        other = max({0, 1, 2, 3} - {current}, key=row.__getitem__)
        wariness = 0 if 3 in (current, other) else 3 * row[3]
        doubt = max(0, doubt + (row[other] - row[current] - wariness) / 4)
        if doubt > model.patience_s:
            current, doubt = other, 0
        slices.append(current)
    chosen = chances[np.arange(450), slices]
    verdict = run(model, kpis)
    assert set(slices) >= {MMTC, URLLC, EMBB}
    assert np.take((*SLICE_OF_CLASS, 3), verdict.classes).tolist() == slices
    np.testing.assert_allclose(
        verdict.confidence, 1 / (1 + (1 / chosen - 1) ** (1 / 1.5)), atol=2e-3
    )


@pytest.mark.parametrize("period_ms", [*PERIODS_MS, 500])
@pytest.mark.parametrize("kpi_set", KPI_SETS)
def test_every_shipped_default_knows_the_built_in_traffic(rows, kpi_set, period_ms):
    model = load_model("default", KPI_SETS[kpi_set], period_ms)
    assert set(model.card.kpis) == set(KPI_SETS[kpi_set])
    for label, kpis in enumerate(rows.values()):
        whole = Recording("", label, "", kpis, np.arange(len(kpis)) == 0)
        cut = cut_down(whole, KPI_SETS[kpi_set], period_ms)
        slices = merged(run(model, cut.kpis).classes)
        assert (slices[cut.in_call] == label).mean() > 0.7


def test_faster_reports_are_pooled_into_the_same_verdicts(rows):
    kpis = np.concatenate([rows["mmtc"][:100], rows["urllc"][:100]])
    fifths = np.repeat(kpis, 5, axis=0)
    fifths[:, [Kpi.TX_PKTS, Kpi.RX_PKTS, Kpi.SUM_REQUESTED_PRBS, Kpi.SUM_GRANTED_PRBS]] /= 5
    slow, fast = run(load_model("default"), kpis), run(load_model("default", None, 50), fifths)
    np.testing.assert_allclose(fast.confidence[4::5], slow.confidence, atol=1e-3)


def test_a_call_is_recognised_and_released(rows):
    call = rows["urllc"][rows["urllc"][:, Kpi.RX_BRATE] > 0.5][:240]
    classes = run(
        load_model("default"), np.concatenate([rows["mmtc"][:400], call, call * 0])
    ).classes
    assert (classes[400 + 32 : 640] == URLLC).all()
    assert URLLC not in classes[640 + 60 :]


def test_a_silent_ue_is_ctrl_and_video_is_given_up_after_long_silence(rows):
    model, silence = load_model("default"), np.zeros((2400, len(Kpi)))
    assert (run(model, silence).classes == CTRL).all()
    after = run(model, np.concatenate([rows["embb"], silence])).classes[len(rows["embb"]) :]
    assert (after[:40] == EMBB).all()
    assert after[-1] == CTRL


def test_verdicts_ignore_the_slice_the_identity_and_the_future(rows):
    kpis, model = rows["embb"], load_model("default")
    changed = kpis.copy()
    changed[:, : Kpi.DL_MCS] = 1
    changed[300:] = 0
    np.testing.assert_array_equal(
        run(model, changed).confidence[:300], run(model, kpis).confidence[:300]
    )


def test_a_dead_throughput_counter_does_not_make_a_download_idle(rows):
    kpis = rows["embb"].copy()
    kpis[:, [Kpi.TX_BRATE, Kpi.RX_BRATE]] = 0
    assert (run(load_model("default"), kpis).classes[200:] == EMBB).mean() > 0.8


def test_lost_cells_do_not_end_a_call(rows):
    kpis = rows["urllc"][rows["urllc"][:, Kpi.RX_BRATE] > 0.5]
    kpis[::7] = np.nan
    assert (run(load_model("default"), kpis).classes[20:] == URLLC).all()


@given(kpis=arrays(float, (12, len(Kpi)), elements=st.floats()))
@pytest.mark.parametrize("name", ["default", "cnn", "transformer"])
def test_any_values_give_a_class_and_a_probability(name, kpis):
    with np.errstate(over="ignore"):
        classes, confidence = run(load_model(name), kpis)
    assert set(classes) <= {MMTC, URLLC, EMBB, CTRL, UNKNOWN}
    assert ((confidence >= 0) & (confidence <= 1)).all()


def test_each_cell_has_its_own_state():
    assert load_classifier("default") is not load_classifier("default")


def test_shipped_models_run_without_pytorch():
    script = (
        "import sys, numpy as np; from sliceloop.classify.load import load_model\n"
        "for name in 'default', 'cnn', 'transformer':\n"
        "    load_model(name).run(np.ones((3, 31)), np.ones(3, bool))\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("cell", [{}, {"radio": "nr30", "prbs": 51, "period_ms": 1000}])
def test_test_traffic_is_unknown_and_stays_where_it_is(cell, caplog):
    traffic = [
        {"play": "constant", "mbps": 2, "true_class": "embb"},
        {"play": "poisson", "mbps": 0.1, "packet_bytes": 153, "true_class": "urllc"},
        {"play": "background"},
    ]
    cells = [{**cell, "ues": [{"traffic": one} for one in traffic]}]
    slices = sl.run(sl.Scenario(seconds=40, cells=cells)).summary["slices"]
    assert [one["unknown_share"] for one in slices.values()] == pytest.approx([0, 1, 1], abs=0.1)
    assert slices["embb"]["placed_share"] == slices["urllc"]["placed_share"] == 0
    assert "traffic unknown" in caplog.text


@pytest.mark.parametrize("play", ["tcp", "dash"])
def test_reacting_traffic_reaches_embb_on_nr(play):
    cells = [{"radio": "nr30", "prbs": 51, "ues": [{"traffic": play, "count": 2}]}]
    assert (
        sl.run(sl.Scenario(seconds=30, cells=cells)).summary["slices"]["embb"]["placed_share"] > 0.9
    )


def test_a_released_model_says_what_it_said_then(released):
    kpis = np.zeros((400, len(Kpi)))
    kpis[40:120, [Kpi.TX_BRATE, Kpi.RX_BRATE, Kpi.TX_PKTS, Kpi.RX_PKTS]] = 0.5, 1.5, 30, 35
    kpis[240:, [Kpi.TX_BRATE, Kpi.DL_BUFFER, Kpi.TX_PKTS]] = 8, 1e5, 200
    classes = run(open_model(released / "models/classifier-stream.npz"), kpis).classes
    spells = [(label, len(list(rows))) for label, rows in groupby(classes)]
    assert spells == [(3, 40), (0, 3), (1, 90), (0, 2), (3, 105), (0, 2), (2, 158)]
