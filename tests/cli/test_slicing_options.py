import pytest
from hypothesis import given
from hypothesis import strategies as st
from ran.cells import GNB_YAML

from sliceloop.cli import xapp
from sliceloop.cli.slicing_options import build, ue_slices
from sliceloop.core.errors import UserError
from sliceloop.experiment.scenario.nr import E2


def cell(slices=None, resting=None, control=False, file=None, settings=None, **carrier):
    return build(file, E2, settings or {}, carrier, slices, resting, control).shape()


def test_the_papers_names_give_all_three_slices():
    made = cell(["eMBB = 1", "urllc=1:010203"], ["embb=10-80"])
    assert [one.snssai for one in made.slices] == [None, (1, 66051), (1, None)]
    assert made.configured == ((0, 1), (0, 1), (0.1, 0.8))


def test_other_names_give_those_slices_alone():
    made = cell([f"Tenant{n}={n}" for n in range(16)], ["tenant3=5-50"], True, prbs=52)
    assert (len(made.slices), made.slices[3].name, made.radio) == (16, "Tenant3", "nr15")
    assert made.configured[3] == (0.05, 0.5)


def test_options_name_the_yamls_slices_and_change_a_scenario(tmp_path):
    (config := tmp_path / "gnb.yml").write_text(GNB_YAML)
    assert cell(["robots=2:1"], settings={"gnb_config": [config]}, prbs=51).names[0] == "robots"
    (file := tmp_path / "lab.toml").write_text(
        '[slices.a]\n[slices.b]\nsnssai = "2"\n[[cells]]\nues = [{traffic = "call", slice = "a"}]'
    )
    made = cell(["a=1"], control=True, file=file, period_ms=500)
    assert ([one.snssai for one in made.slices], made.period_ms) == ([(1, None), (2, None)], 500)


def test_a_scenario_for_the_other_route_keeps_its_yaml(tmp_path):
    (tmp_path / "gnb.yml").write_text(GNB_YAML)
    (file := tmp_path / "lab.toml").write_text(
        '[radio]\nplant = "ocudu"\nurls = ["ws://127.0.0.1:1"]\ngnb_config = "gnb.yml"'
    )
    assert cell(file=file).configured[2] == (0.1, 0.9)


@given(st.integers(0x4601, 0xFFEF))
def test_an_rnti_is_read_in_each_form_that_the_gnb_writes(rnti):
    assert ue_slices([f"a={rnti},{rnti:#x}", f"a={rnti:X}"], rntis=True) == {"a": [rnti] * 3}


def test_other_ids_are_decimal():
    assert ue_slices(["a=70,4600"], rntis=True) == {"a": [70, 4600]}
    assert ue_slices(["a=4601"], rntis=False) == {"a": [4601]}
    with pytest.raises(UserError, match="as in embb=0x4601"):
        ue_slices(["embb=x"], rntis=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"slices": ["embb"]}, "as in embb=1:42"),
        ({"slices": ["embb=256"]}, "0-255"),
        ({"slices": ["embb=1:102030"]}, "hexadecimal or decimal"),
        ({"slices": ["embb=2:1", "urllc=2:1"]}, "two slices have the S-NSSAI SST 2 SD 1"),
        ({"resting": ["emb=0-40"]}, "did you mean 'embb'"),
        ({"resting": ["embb=50-40"]}, "min_share <= max_share"),
        ({"resting": ["embb=60-90", "mmtc=60-90"]}, "add up to more than 1"),
        ({"slices": ["a=1", "a=2"]}, "a is both SST 1 and SST 2"),
        ({"resting": ["embb=0-101"]}, "as in embb=10-80"),
        ({"prbs": 106}, "give --radio nr15 or nr30"),
        ({"slices": ["a=1"], "prbs": 51, "control": True}, "give --resting"),
        ({"slices": ["a=1"], "resting": ["a=0-100"], "control": True}, "and --prbs"),
        ({"settings": {"ue_slices": {"a": [1]}}}, "unknown slice 'a'"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(UserError, match=cause):
        cell(**options)


@pytest.mark.parametrize("radio", ["", '[radio]\nplant = "ocudu"'])
def test_a_file_for_the_xapp_alone_needs_neither_ues_nor_an_address(tmp_path, radio):
    (file := tmp_path / "slas.toml").write_text(f'[slices.north]\nsnssai = "1"\n{radio}')
    built = xapp.ocudu(True, file, "ws://127.0.0.1:1")
    assert (built.radio.urls, built.shape().names) == (("ws://127.0.0.1:1",), ("north",))
    assert (xapp.e2(True, False, file).shape().prbs, xapp.scope(file, None).shape().prbs) == (
        51,
        50,
    )
