import pytest

from sliceloop.core.errors import UserError
from sliceloop.loop.cpu_log import read_cpu_log
from sliceloop.twin.load_file import read_load


@pytest.fixture
def save(tmp_path):
    def write(text):
        (path := tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return str(path)

    return write


@pytest.mark.parametrize(
    "text",
    [
        "throughput,cpu_usage\n8,250\n16,1500\n",
        "Throughput (kbps),CPU usage [cores]\n8000,0.25\n16000,1.5\n",
        "throughput_bps,cpu_usage_mc\n8e6,250\n16e6,1500\n",
        "Throughput (MB/s),usage (% of one core)\n1,25%\n2,150%\n",
        "throughput,usage\n8 Mb/s,250m\n0.016 Gb/s,1500000000n\n",
        "throughput;usage (cores)\n8,0;250m\n16;1,5\n",
        "throughput (peak),throughput,usage\n9,8,250\n20,16,1500\n",
        "run,throughput,usage\na,8,250\nb,16,1500\nTotal,24,1750\n",
    ],
)
def test_units_are_converted(save, text):
    rows = read_cpu_log(save(text))
    assert [x for row in rows for x in (row.served, row.usage)] == pytest.approx([8, 250, 16, 1500])


def test_light_usage_passes_once_its_unit_is_named(save):
    assert read_cpu_log(save("throughput,usage_millicores\n1,4\n"))[0].usage == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("throughput,cpu_usage\n8,0.25\n", "'cpu_usage' peaks at 0.25 and names no unit"),
        ("throughput,cpu_usage\n8,25\n", "names no unit"),
        ("throughput,cpu_usage\n8000000,250\n", "'throughput' peaks at 8e.06"),
        ("throughput,CPU usage (%)\n8,125\n", "percent, of one core or of all"),
        ("throughput,cpu_usage_percent\n8,125\n", "percent"),
        ("throughput,cpu_usage\n8,125%\n", "percent"),
        ("throughput,cpu_usage\n8,250m\n16,2\n", "lacks a unit in places"),
        ("throughput (pps),cpu_usage\n8,250\n", "'pps'"),
        ("time,usage\n00:00,250\n05:00,300\n", "hours and minutes, or minutes and seconds"),
    ],
)
def test_doubtful_units_are_refused(save, text, cause):
    with pytest.raises(UserError, match=cause):
        read_cpu_log(save(text))


@pytest.mark.parametrize(
    ("header", "first", "last"),
    [
        ("Time (min)", 0, 2),
        ("minute", 0, 2),
        ("time_ms", 0, 120_000),
        ("elapsed_s", 0, 120),
        ("Time (mm:ss)", "59:00", "01:00"),
        ("Time (hh:mm)", "23:59", "00:01"),
        ("Time (UTC)", "2024-05-18 11:00", "2024-05-18 11:02"),
        ("timestamp", 1716030000 * 10**6, 1716030120 * 10**6),
    ],
)
def test_two_minutes_in_any_unit(save, header, first, last):
    assert len(read_load(save(f"{header},users\n{first},1\n{last},3\n"), 1)[0]) == 121


def test_a_column_that_may_be_the_time_is_remarked_on(save, caplog):
    assert len(read_load(save("uptime,users\n0,1\n60,3\n"), 1)[0]) == 2
    assert "a second apart" in caplog.text


def test_public_loads_and_units(cli, data):
    users, mbps = read_load(data / "outside/srsenb-cell/enb_metrics.csv", 1)
    assert [len(users), users.mean(), mbps.mean()] == pytest.approx([60, 3.8167, 8.7045], abs=1e-4)
    fitted = cli("cpu", "fit", data / "outside/cpu-units/grafana_formatted.csv", "--json").json
    assert (fitted["cost"], fitted["overhead"]) == pytest.approx((3.6, 28), rel=0.05)
    for name in ("cores.csv", "cores_and_bits.csv"):
        assert "names no unit" in cli("cpu", "fit", data / "outside/cpu-units" / name).err
