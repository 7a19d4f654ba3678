import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.ran.ocudu.config import read_gnb_config


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yaml")

    def read_texts(*texts):
        paths = [folder / f"{index}.yml" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_gnb_config(paths)

    return read_texts


def test_ocudus_defaults(read):
    _, cell, plmn = read("cell_cfg: {pci: 1}")
    assert (cell.radio, cell.prbs, cell.period_ms, plmn) == ("nr15", 106, 1000, "00101")
    assert (cell.tdd, cell.modulation, cell.layers) == ("fdd", "qam256", 1)
    assert not any(one.snssai for one in cell.slices)


@pytest.mark.parametrize(
    ("keys", "carrier"),
    [
        ("band: 3, tdd_ul_dl_cfg: {nof_dl_slots: 2}", {"tdd": "fdd"}),
        ("dl_arfcn: 632628", {"tdd": "DDDDDDSUUU", "special_symbols": 8}),
        ("band: 41, nof_antennas_dl: 4, pdsch: {max_rank: 2}", {"tdd": "DDDDDDSUUU", "layers": 2}),
        (
            "band: 78, tdd_ul_dl_cfg: {dl_ul_tx_period: 6, nof_dl_slots: 3, nof_dl_symbols: 6, "
            "nof_ul_slots: 2, pattern2: {dl_ul_tx_period: 4, nof_dl_slots: 4, nof_ul_slots: 0}}",
            {"tdd": "DDDSUUDDDD", "special_symbols": 6},
        ),
        ("band: 78, tdd_ul_dl_cfg: {nof_dl_symbols: 0}", {"tdd": "DDDDDDUUUU"}),
    ],
)
def test_the_carrier(read, keys, carrier):
    assert read(f"cell_cfg: {{{keys}}}").cell.given().items() >= carrier.items()


def test_a_later_file_overrides_and_numbers_are_read_as_the_gnb_reads_them(read):
    base = "cell_cfg: {common_scs: 30, channel_bandwidth_MHz: 20, plmn: 00102, slicing: [sst: 9]}"
    more = """
    cell_cfg:
      channel_bandwidth_MHz: 100
      slicing:
        - {sst: 1, sd: 0x010203, sched_cfg: {min_prb_policy_ratio: 29, priority: 7}}
        - {sst: 1, sd: 010}
        - {sst: 2, sd: 16777215, sched_cfg: {max_prb_policy_ratio: 57}}
    """
    _, cell, plmn = read(base, more)
    assert (cell.radio, cell.prbs, plmn) == ("nr30", 273, "00102")
    assert cell.names == ("urllc", "sst1-sd66051", "sst1-sd8")
    assert [one.snssai for one in cell.slices] == [(2, None), (1, 66051), (1, 8)]
    assert cell.configured == ((0, 0.57), (0.29, 1), (0, 1))
    assert [one.scheduler_priority for one in cell.slices] == [0, 7, 0]


@pytest.mark.parametrize(("name", "prbs"), [("xapp_dedicated", 51), ("steps_fdd", 52)])
def test_the_recorded_cells(data, read, name, prbs):
    setup = json.loads((data / "ocudu_du" / name / "setup.json").read_text())
    cell = read(yaml.dump({"cell_cfg": setup["cell"]})).cell
    assert (cell.prbs, cell.is_paper) == (prbs, True)
    assert any(one.dedicated_share for one in cell.slices) == (name == "xapp_dedicated")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [", "is not YAML"),
        ("just words", "holds no settings"),
        ("cu_cp: {}", "has no cell_cfg"),
        ("cell_cfg: {common_scs: 120}", "no carrier at 15 or 30 kHz"),
        ("cell_cfg: {slicing: [{sst: 1, sd: 00002a}]}", "sd is 00002a; write"),
        ("cell_cfg: {slicing: {sst: 1}}", "slicing must be a list"),
        ("cell_cfg: {slicing: [sst: 1, sst: 1]}", "two slices have"),
        ("cells: [pci: 1, slicing: [sst: 1]]", "its cells differ"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(UserError, match=rf"0\.yml: .*{cause}") as error:
        read(text)
    assert "\n" not in str(error.value)


KEYS = "slicing sst sd sched_cfg min_prb_policy_ratio common_scs band plmn pdsch tdd_ul_dl_cfg"
junk = st.recursive(
    st.none() | st.integers(-1, 300) | st.text("01x-", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=6,
)


@given(junk, junk)
def test_any_yaml_is_read_or_refused(read, cell, cells):
    try:
        assert read(yaml.dump({"cell_cfg": cell, "cells": cells})).cell.sharing
    except UserError as error:
        assert "0.yml" in str(error)
