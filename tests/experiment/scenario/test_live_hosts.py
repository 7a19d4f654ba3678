"""A scenario on a base station behind a real socket, and a process in a real cgroup."""

import json

import polars as pl
import pytest
from ran.scope.rig import free_address

from sliceloop.kpi.read import read_log


@pytest.mark.parametrize("control", [False, True])
def test_both_loops_run_and_act_only_with_control(confine, start_cli, wait_for, tmp_path, control):
    group, _ = confine("sleep", 600)
    address, out = free_address(), tmp_path / "run"
    (tmp_path / "lab.toml").write_text(f"""
        seconds = 600
        [[cells]]
        users = [1, 1, 1]
        [controllers]
        policy = "2,6,9"
        cpu = "static"
        cpu_setting = [100, 120, 300]
        [slices.urllc]
        headroom = 1
        [radio]
        plant = "scope"
        listen = ["{address}"]
        dialect = "paper"
        [user_plane]
        plant = "host"
        hosts.urllc = {{ cgroup = "{group.folder}", period_s = 0.2 }}
    """)
    run = start_cli("run", tmp_path / "lab.toml", "--out", out, *["--control"] * control)
    wait_for((out / "cpu-urllc.csv").exists)
    start_cli("gnb", "--connect", address, "--users", "1,1,1", "--seconds", 600)

    def periods():
        lines = (out / "periods.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    wait_for((out / "periods.jsonl").exists)
    wait_for(lambda: len(periods()) > 8 and (not control or periods()[-1]["split"] == [2, 6, 9]))
    run.terminate()
    assert run.wait() == 0

    sizes = set(read_log(out).table["slice_prb"])
    assert (6 in sizes or 18 in sizes) == control
    assert pl.read_csv(out / "cpu-urllc.csv")["limit_millicores"][-1] == (120 if control else 150)
    assert group.read() == (150, "applied")
    assert json.loads((out / "summary.json").read_text())["user_planes"]["urllc"]["periods"] > 0
