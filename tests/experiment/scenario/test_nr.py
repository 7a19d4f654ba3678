import pytest
from ran.cells import GNB_YAML

from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.nr import E2, Ocudu
from sliceloop.experiment.scenario.schema import Scenario

URL = "ws://127.0.0.1:1"  # never dialled: a plant connects once it is entered and waited on


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "gnb.yml").write_text(GNB_YAML)
    return path


def connect(scenario, control=True):
    return scenario.radio.connect([("cell", scenario.shape())], control)


def test_a_released_slicing_table_keeps_its_meaning(tmp_path):
    (path := tmp_path / "lab.toml").write_text(f"""
        [radio]
        plant = "ocudu"
        urls = ["{URL}"]
        [radio.slicing]
        plmn = "99970"
        snssais = [[3, 1], [2, 42], [1]]
        resting = [[0, 100], [20, 100], [10, 80]]
        """)
    scenario = Scenario.read(path)
    (plant,) = connect(scenario)
    assert [one.snssai for one in plant.cell.slices] == [(3, 1), (2, 42), (1, None)]
    assert plant.cell.configured == ((0, 1), (0.2, 1), (0.1, 0.8))
    assert (scenario.radio.network().plmn, plant.cell.sharing) == ("99970", True)


def test_the_gnbs_yaml_completes_the_users_slices(config):
    slices = {"robots": {"snssai": "2:1", "downlink": {"delay_ms": 15}}, "web": {"snssai": "1:1"}}
    scenario = Scenario(radio=E2(gnb_config=config), slices=slices)
    cell = scenario.shape()
    assert (cell.names, cell.prbs, cell.period_ms) == (("robots", "web", "mmtc"), 51, 250)
    assert (cell.slices[0].late_ms(), cell.configured[1]) == (15, (0.1, 0.9))
    assert config in scenario.inputs()
    assert Scenario(**scenario.record_of()).shape() == cell


def test_a_slice_of_the_paper_that_the_gnb_lacks_is_left_out(config):
    config.write_text(GNB_YAML.replace("- {sst: 3, sd: 1}", ""))
    scenario = Scenario(radio=E2(gnb_config=config), slices={"urllc": {"priority": 1}})
    assert scenario.shape().names == ("urllc", "embb")


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"cells": [{"prbs": 106, "radio": "nr30"}]}, "makes prbs 51, not 106"),
        ({"cells": [{"period_ms": 1000}]}, "makes period_ms 250, not 1000"),
        ({"slices": {"embb": {"min_share": 0.5}}}, "makes embb's min_share 0.1, not 0.5"),
        ({"slices": {"robots": {"snssai": "2:2"}}}, r"no slice for robots \(SST 2 SD 2\)"),
    ],
)
def test_a_scenario_that_contradicts_the_yaml_is_refused(config, tables, cause):
    with pytest.raises(UserError, match=cause):
        Scenario(radio=E2(gnb_config=config), **tables)


@pytest.mark.parametrize("table", [lambda **keys: Ocudu(URL, **keys), E2])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no S-NSSAI is given for mmtc, urllc, embb"),
        ("cell_cfg: {pci: 1}", "lists no slices under cell_cfg.slicing"),
        (GNB_YAML.replace("90}", "90, ded_prb_policy_ratio: 5}"), "dedicated ratio of embb"),
    ],
)
def test_control_that_could_not_be_undone_is_refused(config, table, text, cause):
    config.write_text(text or "")
    scenario = Scenario(radio=table(gnb_config=[config] if text else []))
    assert connect(scenario, control=False)
    with pytest.raises(UserError, match=cause):
        connect(scenario)


def test_caps_need_no_slices_and_hard_ratios_are_warned_of(config, caplog):
    assert connect(Scenario(radio=E2(via="ues")))
    connect(Scenario(radio=Ocudu(URL, gnb_config=config), cells=[{"sharing": False}]))
    assert "can be starved" in caplog.text
