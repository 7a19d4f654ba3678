import pytest

from sliceloop.kpi.read import read_log

DOWN, UP = "27 {} 990 10 1%", "28 550k 40 0 0%"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "pci rnti cqi mcs brate ok nok (%) | pusch mcs brate ok nok (%) bsr",
            f"15 {DOWN} | 30.5 {UP} 1.5k",
        ),
        (
            "pci rnti | cqi ri mcs brate ok nok (%) dl_bs | "
            "pusch rsrp ri mcs brate ok nok (%) bsr ta phr",
            f"| 15 1.0 {DOWN} 1e+03k | 30.5 ovl 1 {UP} 1.5k -80n n/a",
        ),
        (
            "rat pci rnti cqi ri mcs brate ok nok (%) | pusch pucch phr mcs brate ok nok (%) bsr",
            f"15 0 {DOWN} | 30.5 n/a 40 {UP} 1.5k",
        ),
    ],
    ids=["23.5", "25.10", "srsenb"],
)
def test_each_releases_table(tmp_path, caplog, header, row):
    start = "gnb-1 | " + "lte " * header.startswith("rat")
    rows = [
        f"{start}1 {rnti} {row.format(rate)}" for rnti, rate in [("4601", "37M"), ("460a", "0")]
    ]
    text = ["Cell pci=1, bw=20 MHz", header, *rows, "Late: 0; Underflow: 3", *rows, header, rows[1]]
    (tmp_path / "gnb.txt").write_text("\n".join([*text, rows[0][:-12]]))
    log = read_log(tmp_path)
    assert log.table.select("timestamp", "ue", "tx_brate").rows() == [
        *((1000, 0x4601, 37), (1000, 0x460A, 0), (2000, 0x4601, 37), (2000, 0x460A, 0)),
        (3000, 0x460A, 0),
    ]
    names = ("dl_cqi", "dl_mcs", "tx_errors", "ul_sinr", "ul_mcs", "rx_brate", "ul_buffer")
    assert log.table.select(names).unique().rows() == [(15, 27, 1, 30.5, 28, 0.55, 1500)]
    assert (log.skipped, log.bad_values) == ({"wrong number of fields": 1}, {})
    assert "give --period-ms" in caplog.text
    assert read_log(tmp_path, period_ms=250).table["timestamp"].max() == 750
