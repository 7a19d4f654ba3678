import numpy as np
import pytest
import sigmf
from sigmf import sigmffile

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.traffic.interference import Interferer
from sliceloop.traffic.sigmf import open_samples
from sliceloop.twin.interference import interfere

RATE = 15.36e6


def samples(text, seconds=0.02):
    return np.concatenate(list(Interferer.parse(text).blocks(seconds)))


def share_within(wave, low, high):
    power, hertz = np.abs(np.fft.fft(wave)) ** 2, np.fft.fftfreq(len(wave), 1 / RATE)
    return power[(low <= hertz) & (hertz <= high)].sum() / power.sum()


@pytest.mark.parametrize(
    ("text", "low", "high", "share"),
    [
        ("tone,offset_hz=-2e6", -2.001e6, -1.999e6, 1),
        ("square,offset_hz=1e5", -1.01e5, 1.01e5, 8 / np.pi**2),
        ("chirp,bandwidth_hz=2e6,offset_hz=3e6", 2e6, 3e6, 0.5),
        ("noise,bandwidth_hz=4e6", 0, 1e6, 0.25),
    ],
)
def test_waveforms_have_unit_power_where_they_should(text, low, high, share):
    wave = samples(text)
    assert np.mean(np.abs(wave) ** 2) == pytest.approx(1, abs=0.02)
    assert share_within(wave, low, high) == pytest.approx(share, abs=0.02)


def test_pulses_and_seeds():
    assert np.mean(samples("tone,duty=0.25,pulse_ms=2") != 0) == pytest.approx(0.25, abs=1e-3)
    assert np.array_equal(samples("noise"), samples("noise"))
    assert not np.array_equal(samples("noise"), samples("noise,seed=1"))


def test_recording_passes_the_reference_library_and_plays_back(cli, tmp_path):
    arguments = ("chirp,sample_rate_hz=2e7", "-o", tmp_path / "a.1", "--carrier-hz", 98e7, "--json")
    written = cli("trace", "interference", *arguments, "--seconds", 0.01).json
    recording = sigmffile.fromfile(written["meta"])  # checks the SHA-512
    recording.validate()
    stored = recording.read_samples()
    assert (len(stored), np.abs(stored).max()) == (200_000, pytest.approx(0.9))
    assert recording.get_captures()[0]["core:frequency"] == 98e7
    looped = samples(f"samples,samples={written['meta']}")
    assert np.allclose(looped, np.tile(stored, 2) / 0.9, atol=1e-5)
    assert cli("trace", "interference", *arguments).code == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tone,offset_hz=9e6", "half the sample rate"),
        ("samples", "takes a file"),
        ("samples,samples=absent.npy", "no samples"),
        ("noise,power", "no interferer"),
        ("noise,powr_db=3", "did you mean 'power_db'"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(UserError, match=cause):
        samples(text)


def effect(*texts):
    interferers = [Interferer.parse(text) for text in texts]
    return interfere(interferers, Cell(), np.array([0.0, 10, 20]), np.full((3, 1), 9.0))


def test_flat_noise_costs_what_the_formula_says_only_while_on():
    found = effect("noise,link=uplink,power_db=-10,start_s=5,stop_s=15")
    assert 33 - found["uplink_db"].ravel() == pytest.approx(
        [0, 10 * np.log10(1 + 10**2.3), 0], abs=0.1
    )
    assert found["uplink_errors"].ravel() == pytest.approx([0, 0.1, 0], abs=0.01)
    assert (found["cqi"] == 9).all()


@pytest.mark.parametrize("waveform", ["tone", "square", "chirp", "noise"])
def test_more_power_does_more_harm(waveform):
    weak, strong = effect(f"{waveform},power_db=-20"), effect(f"{waveform},power_db=10")
    assert 9 > weak["cqi"][0, 0] > strong["cqi"][0, 0]
    assert 0 < weak["downlink_errors"][0, 0] < strong["downlink_errors"][0, 0]
    assert (strong["uplink_db"] == 33).all()


def test_interferers_add_up_and_miss_outside_the_carrier():
    both = effect("noise,power_db=-6", "noise,power_db=-6,seed=1")
    assert both["cqi"] == pytest.approx(effect("noise,power_db=-3")["cqi"], abs=0.05)
    assert effect("tone,offset_hz=6e6")["cqi"] == pytest.approx(9, abs=0.01)


@pytest.mark.parametrize(
    ("datatype", "dtype"),
    [("cu8", "u1"), ("ci16_be", ">i2"), ("cu32_le", "<u4"), ("cf32_be", ">f4"), ("ri8", "i1")],
)
def test_sample_types_and_archives_agree_with_the_sigmf_library(tmp_path, datatype, dtype):
    np.array([0, 100, 7, 127, 64, 1], dtype).tofile(data := tmp_path / "a.sigmf-data")
    recording = sigmf.SigMFFile(data_file=data, global_info={"core:datatype": datatype})
    recording.tofile(tmp_path / "a")
    recording.archive(tmp_path / "packed.sigmf")
    expected = recording.read_samples()
    for name in ("a", "packed.sigmf"):
        ours = open_samples(tmp_path / name)[0]
        assert ours / abs(ours).max() == pytest.approx(expected / abs(expected).max(), abs=1e-6)
