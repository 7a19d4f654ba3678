import pytest

from sliceloop.core.errors import UserError
from sliceloop.kpi.read import read_log


@pytest.fixture
def read(tmp_path):
    def saved(text):
        (path := tmp_path / "a.csv").write_text(text)
        return read_log(path)

    return saved


def test_kpm_by_3gpp_names_with_slices_and_further_counters(read):
    rows = "".join(f"{t},ue-{u},1:{u},{500 * u},2,{t},ok\n" for t in range(3) for u in (1, 2))
    log = read("time,UE ID,S-NSSAI,DRB.UEThpDl,drb_uethpul (Mbps),DRB.RlcSduDelayDl,note\n" + rows)
    columns = log.table.select("ue", "slice_id", "tx_brate", "rx_brate", "drb_rlcsdudelaydl")
    assert columns.rows()[-2:] == [(1, 0, 0.5, 2, 2), (2, 1, 1, 2, 2)]
    assert (log.slice_names, log.period_ms) == (("slice1-1", "slice1-2"), 1000)
    assert (list(log.counters), log.bad_values) == (["drb_rlcsdudelaydl"], {})


def test_a_saved_ue_list_has_hexadecimal_rntis(read):
    log = read("timestamp,pci,rnti,cqi,dl_brate\n1,1,4601,9,2e6\n1,1,460a,-1,0\n2,1,4601,9,2e6\n")
    assert log.table.select("ue", "dl_cqi", "tx_brate").rows()[:2] == [
        (17921, 9, 2),
        (17930, None, 0),
    ]


def test_srsues_carriers_add_up(read):
    rows = "".join(f"{t};{cc};3400;9;{1e6 + cc * 1e6};0.5\n" for t in (1000, 2000) for cc in (0, 1))
    log = read("time;cc;earfcn;dl_mcs;dl_brate;dl_bler\n" + rows + "#eof\n")
    assert log.table.select("timestamp", "tx_brate", "tx_errors").rows() == [
        (1000, 3, 0.5),
        (2000, 3, 0.5),
    ]
    assert not log.skipped


def test_counters_survive_conversion_and_are_drawn(read, cli, tmp_path):
    log = read("Timestamp,dl_cqi,DL delay (ms)\n250,9,4.5\n500,9,\n750,9,1.5\n")
    assert cli("kpi", "convert", log.path, "-o", tmp_path / "b.csv").code == 0
    assert cli("kpi", "info", tmp_path / "b.csv", "--json").json["mean_dl_delay_ms"] == 3
    assert cli("kpi", "plot", log.path, "-o", page := tmp_path / "a.html").code == 0
    assert "</span> dl_delay_ms" in page.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,DRB.RlcSduTransmittedVolumeDL\n1,5\n", "subscribe to DRB.UEThpDl"),
        ("time,name,value\n1,DRB.UEThpDl,5\n", "a column of its own"),
        ("time,who,DRB.UEThpDl\n1,a,5\n1,b,6\n2,a,5\n2,b,6\n", "head that column ue_id"),
        ("time,slice,DRB.UEThpDl\n1,a,5\n1,a,6\n2,a,5\n2,a,6\n", "head that column ue_id"),
        ("UE 4601: dlsch_rounds 5/0/0/0, dlsch_errors 0\n", "OAI's MAC statistics"),
        ("2025-06-15T15:06:40.1 [GNB     ] [I] Built in Release mode\n", "event log"),
        ('{"timestamp": 1, "cell_metrics": {}, "ue_list": []}', "none of a UE"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_a_refusal_says_what_the_file_is(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("folder", "counts", "rates"),
    [
        ("srsran-json", (3, 90, 1000), (5.844493, 0.173957)),
        ("kpm-csv", (1, 120, 1000), (0.158394, 0.897307)),
        ("srsenb-cell", (1, 60, 1000), (8.704472, 0.435224)),
        ("coloran-folder", (4, 52, 250), (0.383718, 0.071875)),
    ],
)
def test_public_logs(cli, data, folder, counts, rates):
    facts = cli("kpi", "info", data / "outside" / folder, "--json").json
    assert (facts["ues"], facts["rows"], facts["period_ms"]) == counts
    assert (facts["mean_dl_mbps"], facts["mean_ul_mbps"]) == pytest.approx(rates, abs=1e-6)


def test_a_public_stall_and_two_slices(cli, data):
    facts = cli("kpi", "info", data / "outside/stalled-ue", "--json").json
    assert "UE 17921 has 6.1 MB queued and no downlink throughput for 60 s" in facts["warnings"][0]
    facts = cli("kpi", "info", data / "outside/two-slices", "--json").json
    assert [(one["slice"], one["ues"]) for one in facts["by_slice"]] == [
        ("slice0", 2),
        ("slice1", 2),
    ]
