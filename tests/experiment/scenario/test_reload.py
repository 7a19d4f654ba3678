import json
import os
from itertools import count

import pytest

from sliceloop import Scenario, Sla
from sliceloop.experiment.scenario import reload
from sliceloop.loop.live.base import LiveConfig, Promises

LAB = """
[slices]
robots = { snssai = "2", downlink = { delay_ms = 15 } }
north = { snssai = "1", downlink = { mbps = 3 } }
[[cells]]
radio = "nr30"
ues = [{ slice = "north", traffic = "tcp" }]
"""
STAMPS = count(1)


def save(file, text):
    file.write_text(text)
    os.utime(file, (stamp := next(STAMPS), stamp))


def a1(kbps):
    objectives = {"guaDlThptPerSlice": kbps}
    return json.dumps({"scope": {"sliceId": {"sst": 1}}, "sliceSlaObjectives": objectives})


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.setattr(reload, "POLL_S", 0)

    def start(text=LAB, change=lambda scenario: scenario, policy="configured"):
        save(tmp_path / "lab.toml", text)
        scenario, promises = change(Scenario.read(tmp_path / "lab.toml")), Promises()
        files = reload.SlaFiles(scenario, LiveConfig(policy=policy, classifier="none"), promises)

        def edit(text, name="lab.toml", looks=2):
            save(tmp_path / name, text)
            for _ in range(looks):
                files()
            return promises

        return edit

    return start


def test_an_edit_is_taken_once_the_file_is_still_and_can_be_undone(follow, caplog):
    edit = follow()
    assert not edit(LAB.replace("= 3", "= 5"), looks=1).edits
    promises = edit("tolerance = 0.1" + LAB.replace("= 3", "= 50").replace("tcp", "call"))
    assert (promises.edits, promises.tolerance) == ({"north": {"downlink": Sla(mbps=50)}}, 0.1)
    assert "north has downlink mbps=50; the tolerance is 0.1" in caplog.text
    assert not edit(LAB).edits
    assert [one["slices"]["north"]["downlink"]["mbps"] for one in promises.changes] == [50, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (LAB[:50], "lab.toml: "),
        ("radio = 5" + LAB, "the SLAs stay"),
        (LAB.replace("= 3", "= -3"), "greater than 0"),
        (LAB.replace("robots", "drones"), "other slices need a restart"),
        (LAB.replace('"1",', '"1", min_share = 0.2,'), "slices.north.min_share needs a restart"),
        (LAB.replace("nr30", "nr15"), "cells.0.radio needs a restart"),
        (LAB.replace("= 15", "= 5"), "delay_budget_ms is over robots's delay_ms"),
        ('a1 = ["gone.json"]' + LAB, "gone.json: No such file"),
    ],
)
def test_a_bad_edit_keeps_the_last_good_slas_and_says_why(follow, caplog, text, cause):
    edit = follow(policy="default,delay_budget_ms=10")
    edit(good := LAB.replace("mbps = 3", "mbps = 4"))
    promises = edit(text, looks=4)
    assert promises.edits == {"north": {"downlink": Sla(mbps=4)}}
    assert cause in promises.refusal
    assert caplog.text.count("the SLAs stay as they were") == 1
    assert (edit(good).refusal, len(promises.changes)) == ("", 1)


@pytest.mark.parametrize("in_file", [True, False])
def test_an_a1_policy_is_followed_whoever_named_it(follow, tmp_path, in_file):
    save(policy := tmp_path / "north.json", a1(5000))
    edit = follow('a1 = ["north.json"]' * in_file + LAB, lambda read: read.changed(a1=[policy]))
    assert edit(a1(7000), "north.json").edits == {"north": {"downlink": Sla(mbps=7)}}
    assert "north.json: is not JSON" in edit(a1(9000)[:30], "north.json").refusal


def test_an_a1_file_that_is_named_before_it_is_written_is_taken_when_it_comes(follow):
    edit = follow()
    assert "No such file" in edit('a1 = ["north.json"]' + LAB).refusal
    assert edit(a1(7000), "north.json").edits == {"north": {"downlink": Sla(mbps=7)}}
