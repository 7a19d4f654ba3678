import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec
from sliceloop.cpu.baselines import Static
from sliceloop.loop.cpu import CpuTally
from sliceloop.loop.cpu_log import logging_to, read_cpu_log
from sliceloop.loop.cpu_setup import describe_setup
from sliceloop.loop.runner import run_loop
from sliceloop.twin.load_file import read_load
from sliceloop.twin.userplane import SimulatedUserPlane, share_budget
from sliceloop.twin.workload import WORKLOADS, Load, Workload, draw_load


def draw(workload, seconds=900, seed=0):
    return draw_load(workload, seconds, np.random.default_rng(seed))


@pytest.mark.parametrize(("name", "users"), [("drift", 63.6), ("steady", 100), ("few", 3.2)])
def test_users_follow_littles_law(name, users):
    assert draw(WORKLOADS[name], 40_000).users.mean() == pytest.approx(users, rel=0.05)


def test_buffers_drain_then_stall_then_refill_after_the_delay():
    ones = np.ones(12, int)
    load = Load(10 * ones, 10 * ones, 100.0 * ones, 10.0 * ones)
    plane = SimulatedUserPlane(Workload(), load, CpuSpec(), start=500)
    seen = [plane.observe() for _ in range(8)]
    assert [one.stalled for one in seen] == pytest.approx([0] * 6 + [0.5] * 2)
    plane.apply(CpuCommand(3000))
    after = [plane.observe() for _ in range(4)]
    assert [one.limit for one in after] == [500, 3000, 3000, 3000]
    assert [one.served for one in after] == pytest.approx([50, 300, 200, 100])
    assert [one.throttled for one in after] == [1, 1, 0, 0]


def test_the_papers_threshold_hides_stalls():
    spec, workload = CpuSpec(floor_mbps=1), Workload()
    tally = CpuTally(spec)
    run_loop(SimulatedUserPlane(workload, draw(workload), spec), Static(500), tally)
    assert tally.result().beta == 0
    assert tally.result().stall_share > 0.3


def test_a_fit_recovers_the_cost_behind_a_log(tmp_path, cli):
    workload, spec, log = Workload(cost=0.6, overhead=40, noise=0.1), CpuSpec(), tmp_path / "a.csv"
    load = draw(workload, 3000)
    with logging_to(log, spec) as record:
        run_loop(SimulatedUserPlane(workload, load, spec), Static(4000), record)
    assert [row.users for row in read_cpu_log(log)] == load.users.tolist()
    fitted = cli("cpu", "fit", log, "-o", tmp_path / "fit.json", "--json").json
    assert fitted == pytest.approx({"cost": 0.6, "overhead": 40, "noise": 0.1}, rel=0.08)
    assert describe_setup(str(tmp_path / "fit.json")).spec.cost == fitted["cost"]
    assert draw(describe_setup(fit=log).workload, 3000).mbps == pytest.approx(load.mbps)


@pytest.mark.parametrize(
    "text",
    [
        "users\n2\n3\n4\n",
        "Mbps\n30\n45\n60\n",
        "Cell 7\n\nTime;Users\n0;2\n2;4\n",
        "timestamp,n_users\n2024-05-18 11:00:02,4\n2024-05-18 11:00:00,2\n",
        "time,users\n1716030000000,2\n1716030001000,3\n1716030002000,4\n",
        "time,users\n45430.45833333,2\n45430.45835648,4\n",
        "time,users\n45430,2\n45432,4\n",
        "time,users\n0,1\n0.5,3\n0.999,3\n2.01,4\n",
    ],
)
def test_load_files_as_users_save_them(tmp_path, text):
    (tmp_path / "load.csv").write_text(text)
    users, mbps = read_load(tmp_path / "load.csv", 15)
    assert (users.tolist(), mbps.tolist()) == ([2, 3, 4], [30, 45, 60])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("users\n2\n-3\n", "line 3"),
        ("time,users\n0,2\n1,many\n", "line 3"),
        ("time,other\n0,2\n", "no load"),
        ("users\n0\n0\n", "peak"),
        ("time,users\n0,1\n900000000,1\n", "ten weeks"),
    ],
)
def test_a_bad_load_file_names_its_fault(tmp_path, text, cause):
    (tmp_path / "load.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_load(tmp_path / "load.csv", 15)


@given(
    st.lists(st.floats(0, 5000), min_size=1, max_size=6),
    st.floats(0, 20_000),
    st.sampled_from([0, 300, 500]),
)
def test_shared_limits_fit_the_budget_and_never_exceed_the_request(asked, spare, step):
    spec = CpuSpec(step=step)
    budget = spec.low * len(asked) + spare
    granted = share_budget(asked, spec, budget)
    assert sum(granted) <= budget + 1e-6
    assert sum(granted) >= min(budget, sum(map(spec.snap, asked))) - 2 * step - 1e-6
    for wish, limit in zip(asked, granted, strict=True):
        assert spec.snap(limit) == limit <= spec.snap(wish)
