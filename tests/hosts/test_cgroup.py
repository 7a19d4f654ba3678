"""Real processes in real cgroups: v1 or v2, whichever the machine has."""

import csv
import hashlib
import json
import math
import os
import signal
import uuid

import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec
from sliceloop.cpu.load import load_cpu_controller, load_ppo
from sliceloop.hosts.cgroup import Cgroup, Hierarchy, container_cgroup
from sliceloop.hosts.gauge import Gauge
from sliceloop.hosts.host import Host
from sliceloop.hosts.lease import restore_all
from sliceloop.hosts.plant import HostPlant
from sliceloop.hosts.sandbox import private_cgroup

IDLE, BUSY = ("sleep", "3600"), ("sh", "-c", "while :; do :; done")
QUICK = ("--period", 0.2, "--watch", 2, "--low", 20, "--high", 100)
SPEC = CpuSpec(low=20, high=100, delay=0)


def limit(group):
    return group.read()[0]


def rows(folder):
    path = folder / "cpu.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


@pytest.fixture
def controlling(confine, start_cli, tmp_path, wait_for):
    """An idle process whose limit a running controller has cut to the least."""
    group, _ = confine(*IDLE)
    out = tmp_path / "first"
    process = start_cli("cpu", "run", "--cgroup", group.path, "--control", *QUICK, "-o", out)
    wait_for(lambda: limit(group) == 20 and len(rows(out)) > 1)
    return group, process, out


def test_a_limit_throttles_a_busy_process(confine):
    group, _ = confine(*BUSY)
    with HostPlant(Host(cgroup=group.path, control=True, period_s=0.5), SPEC, start=50) as plant:
        seen = [plant.observe() for _ in range(4)][1:]
    assert {one.limit for one in seen} == {50}
    assert 0 < sum(one.usage for one in seen) / 3 < 100
    assert max(one.throttled for one in seen) >= 0.5
    assert limit(group) == 150


def test_the_default_raises_a_starved_process_to_the_top(confine):
    group, process = confine(*BUSY)
    controller = load_cpu_controller("default", SPEC)
    with HostPlant(Host(pid=process.pid, control=True, period_s=0.3), SPEC, 60, start=20) as plant:
        while (seen := plant.observe()).limit < 100:
            plant.apply(controller.decide(seen, seen.time))
        assert limit(group) == 100


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_limit_and_leaves_a_whole_run(controlling, how, state):
    group, process, out = controlling
    process.send_signal(how)
    assert process.wait() == 0
    assert limit(group) == 150
    assert not list(state.glob("*.json"))
    summary = json.loads((out / "summary.json").read_text())
    logged = [float(row["limit_millicores"]) for row in rows(out)]
    assert summary["mean_millicores"] == pytest.approx(sum(logged) / len(logged))


def test_restore_undoes_a_hard_kill_but_leaves_a_running_controller_alone(controlling, cli):
    group, process, _ = controlling
    assert cli("cpu", "restore", "--json").json["targets"] == {group.name: "in use"}
    process.kill()
    process.wait()
    assert limit(group) == 20
    assert cli("cpu", "restore", "--json").json["targets"] == {group.name: "restored"}
    assert limit(group) == 150
    assert cli("cpu", "restore", "--json").json["targets"] == {}


def test_a_second_owner_is_refused_and_the_next_one_restores(
    controlling, cli, tmp_path, monkeypatch
):
    group, process, _ = controlling
    command = ("cpu", "run", "--cgroup", group.path, "--control", *QUICK, "--seconds", 2)
    with monkeypatch.context() as other_user:
        other_user.setenv("SLICELOOP_STATE", str(tmp_path / "elsewhere"))
        assert "another sliceloop controls it" in cli(*command, "-o", tmp_path / "second").err
    assert limit(group) == 20
    assert not (tmp_path / "second").exists()
    process.kill()
    process.wait()
    assert cli(*command, "-o", tmp_path / "third").code == 0
    assert limit(group) == 150


def test_without_control_nothing_is_written(confine):
    group, _ = confine(*IDLE)
    with HostPlant(Host(cgroup=group.path, period_s=0.1), SPEC) as plant:
        plant.apply(CpuCommand(20))
        assert plant.observe().limit == limit(group) == 150
    assert not plant.counts["written"]


def test_no_limit_and_a_burst_both_come_back(confine):
    group, _ = confine(*IDLE)
    original = {"quota_us": -1, "burst_us": 9000}
    group.restore(original)
    with HostPlant(Host(cgroup=group.path, control=True), SPEC, start=20):
        assert limit(group) == 20
    assert math.isinf(limit(group))
    assert group.snapshot() == original


def test_a_failing_controller_leaves_the_original_limit(confine):
    group, _ = confine(*IDLE)
    with pytest.raises(ZeroDivisionError), HostPlant(Host(cgroup=group.path, control=True), SPEC):
        raise ZeroDivisionError
    assert limit(group) == 150


def test_a_process_that_shares_its_cgroup_is_refused(confine, start):
    group, process = confine(*IDLE)
    (group.path / "cgroup.procs").write_text(str(start(*IDLE).pid))
    with pytest.raises(UserError, match="would slow too"):
        Cgroup.of_process(process.pid)


@pytest.mark.parametrize("path", ["/", "../../etc", "sliceloop-absent"])
def test_only_a_real_child_cgroup_is_a_target(path):
    with pytest.raises(UserError, match=r"root cgroup|no such cgroup"):
        Host(cgroup=path).open_target()


def test_a_child_above_its_parent_is_refused_or_reads_as_the_parent(confine):
    parent, process = confine(*IDLE)
    process.kill()
    process.wait()
    (parent.path / "child").mkdir()
    try:
        child = Cgroup(parent.path / "child")
        if Hierarchy.find().v2:
            (parent.path / "cgroup.subtree_control").write_text("+cpu")
            child.write(300)
            assert limit(child) == 150
        else:
            with pytest.raises(UserError, match="parent"):
                child.write(300)
    finally:
        (parent.path / "child").rmdir()


def test_learning_goes_on_with_a_live_process(cli, confine, tmp_path):
    group, _ = confine("sleep", "3600")
    options = ("--controller", "ppo", "--learn", *QUICK, "--seconds", 2, "-o", tmp_path / "r")
    summary = cli("cpu", "run", "--cgroup", group.path, "--control", *options, "--json").json
    steps = load_ppo(str(tmp_path / "r/policy.npz")).meta["steps"] - load_ppo("ppo").meta["steps"]
    assert steps == summary["periods"] - 1
    assert group.read()[0] == 150


@pytest.mark.parametrize("own", [150, 1000, math.inf])
def test_the_range_ends_at_the_targets_own_limit_or_the_hosts_cores(confine, own):
    group, _ = confine(*IDLE)
    group.restore({"quota_us": -1 if math.isinf(own) else own * 100, "burst_us": 0})
    top = min(own, 1000 * os.cpu_count())
    with HostPlant(Host(cgroup=group.path, control=True), CpuSpec()) as plant:
        assert limit(group) == top
        assert (plant.spec.low, plant.spec.high) == (min(500, top / 2), top)
        plant.apply(CpuCommand(1e6))
        assert limit(group) == top


def test_a_killed_runs_limit_is_not_taken_for_the_targets_own(controlling):
    group, process, _ = controlling
    process.kill()
    process.wait()
    with HostPlant(Host(cgroup=group.path, control=True), CpuSpec()) as plant:
        assert plant.spec.high == limit(group) == 150


def test_a_least_limit_above_the_targets_own_is_refused(confine, state):
    group, _ = confine(*IDLE)
    with pytest.raises(UserError, match=r"150 millicores.*--high"):
        HostPlant(Host(cgroup=group.path, control=True), CpuSpec(low=200)).__enter__()
    assert limit(group) == 150
    assert not list(state.glob("*.json"))


def test_an_emptied_cgroup_waits_at_the_safe_limit_for_its_process(confine, start, caplog):
    group, process = confine(*IDLE)
    with HostPlant(Host(cgroup=group.path, control=True, period_s=0.1), SPEC, start=20) as plant:
        process.kill()
        process.wait()
        assert plant.observe().stale
        plant.apply(CpuCommand(20))
        assert limit(group) == 100
        assert "holds no process" in caplog.text
        (group.path / "cgroup.procs").write_text(str(start(*IDLE).pid))
        assert plant.observe().stale, "usage averaged over the gap would read too low"
        assert not plant.observe().stale


def test_a_process_that_restarts_within_a_period_is_watched_anew(confine, start):
    group, process = confine(*IDLE)
    host = Host(cgroup=group.path, control=True, period_s=0.1, watch=2)
    with HostPlant(host, SPEC, start=20) as plant:
        (group.path / "cgroup.procs").write_text(str(start(*IDLE).pid))
        process.kill()
        process.wait()
        limits = []
        for _ in range(5):
            plant.observe()
            plant.apply(CpuCommand(20))
            limits.append(limit(group))
    assert limits == [100, 100, 100, 70, 49]
    assert plant.counts["restarts"] == 1


@pytest.mark.parametrize("fast", [False, True])
def test_the_fast_path_raises_a_limit_within_the_period(confine, fast):
    group, _ = confine(*BUSY)
    with HostPlant(Host(cgroup=group.path, control=True), SPEC, start=20) as plant:
        assert plant.observe().has_fast_path
        plant.apply(CpuCommand(20, fast))
        seen = plant.observe()
        assert limit(group) == (100 if fast else 20)
    assert (20 < seen.limit <= 100) == fast


def test_the_fast_path_takes_its_raise_back_and_then_leaves_a_coarse_target_alone(
    confine, monkeypatch
):
    monkeypatch.setattr(Cgroup, "resolution", 10.0)
    group, process = confine(*BUSY)
    with HostPlant(Host(cgroup=group.path, control=True), SPEC, start=20) as plant:
        plant.observe()
        plant.apply(CpuCommand(21, fast=True))
        plant.observe()
        assert limit(group) == 100
        process.send_signal(signal.SIGSTOP)
        plant.observe()
        assert limit(group) == 30
        before = plant.counts.total()
        plant.observe()
        assert plant.counts.total() == before


def test_pressure_shows_a_stall_that_usage_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(Hierarchy, "find", lambda: Hierarchy(tmp_path, tmp_path, v2=True))
    (folder := tmp_path / "upf").mkdir()

    def show(used_us, stalled_us):
        (folder / "cpu.stat").write_text(f"usage_usec {used_us}\nuser_usec 0\n")
        line = f"avg10=0.00 avg60=0.00 avg300=0.00 total={stalled_us}\n"
        (folder / "cpu.pressure").write_text(f"some {line}full {line}")

    show(0, 0)
    gauge = Gauge(folder)
    for check in range(6):
        show(2000 * check, 0)
        gauge.read(check / 50, 200)
    assert gauge.need == pytest.approx(100)
    show(10_000, 19_000)
    gauge.read(6 / 50, 200)
    assert gauge.need == pytest.approx(1.5 * 80)
    gauge.close()


@pytest.mark.parametrize("noticed", [False, True])
def test_an_operators_limit_stays_during_the_run_and_after_it(confine, state, noticed):
    group, _ = confine(*IDLE)
    with HostPlant(Host(cgroup=group.path, control=True, period_s=0.1), SPEC, start=20) as plant:
        plant.observe()
        group.write(400)
        if noticed:
            plant.apply(CpuCommand(50))
            assert (plant.state, limit(group)) == ("yielded", 400)
            assert not list(state.glob("*.json"))
    assert limit(group) == 400


def test_a_limit_that_a_restart_resets_is_no_operators(confine):
    group, process = confine(*IDLE)
    with HostPlant(Host(cgroup=group.path, control=True, period_s=0.1), SPEC, start=20) as plant:
        process.kill()
        process.wait()
        group.restore({"quota_us": -1, "burst_us": 0})
        plant.observe()
        plant.apply(CpuCommand(20))
        assert (plant.state, limit(group)) == ("lost", 100)
    assert limit(group) == 150


def test_a_burst_allowance_follows_the_quota_down_and_up(confine):
    group, _ = confine(*IDLE)
    group.restore({"quota_us": 15_000, "burst_us": 5000})
    with HostPlant(Host(cgroup=group.path, control=True), SPEC, start=20) as plant:
        assert group.snapshot()["burst_us"] == 2000
        plant.apply(CpuCommand(100))
        assert group.snapshot()["burst_us"] == 5000


def test_a_run_ends_with_its_process_and_restores_the_limit(confine):
    group, process = confine(*IDLE)
    plant = HostPlant(Host(pid=process.pid, control=True, period_s=0.1), SPEC)
    with pytest.raises(UserError, match=f"process {process.pid} has ended"), plant:
        process.kill()
        process.wait()
        assert plant.observe() is None
    assert limit(group) == 150


def test_a_run_whose_cgroup_is_removed_says_so_and_keeps_its_summary(
    root, start, start_cli, wait_for, tmp_path, state
):
    out = tmp_path / "run"
    with private_cgroup(f"sliceloop-test-{uuid.uuid4().hex}", start(*IDLE).pid) as folder:
        options = ("--cgroup", folder, "--control", *QUICK, "-o", out)
        process = start_cli("cpu", "run", *options, stderr=-1, text=True)
        wait_for(lambda: len(rows(out)) > 1)
    assert "the cgroup was removed" in process.communicate()[1].splitlines()[-1]
    assert process.returncode == 2
    assert json.loads((out / "summary.json").read_text())["periods"] == len(rows(out))
    assert not list(state.glob("*.json"))


def test_a_record_of_format_1_is_restored(confine, state):
    group, _ = confine(*IDLE)
    saved = {"format": 1, "name": group.name, "instance": group.instance, "folder": str(group.path)}
    saved |= {"host": {"cgroup": str(group.path)}, "original": {"quota_us": 70_000, "burst_us": 0}}
    state.mkdir(exist_ok=True)
    name = hashlib.sha256(group.instance.encode()).hexdigest()[:16]
    (state / f"{name}.json").write_text(json.dumps(saved))
    assert restore_all() == {group.name: "restored"}
    assert limit(group) == 700


@pytest.mark.parametrize("name", ["{}", "docker-{}.scope", "a.slice:cri-containerd:{}", "crio-{}"])
def test_only_a_containers_own_cgroup_is_taken_for_it(tmp_path, monkeypatch, name):
    monkeypatch.setattr(Hierarchy, "find", lambda: Hierarchy(tmp_path, tmp_path, v2=True))
    for other in ("var-lib-docker-containers-c0ffee-mounts-shm.mount", "crio-conmon-c0ffee.scope"):
        (tmp_path / other).mkdir()
    assert container_cgroup("c0ffee") is None
    (tmp_path / name.format("c0ffee")).mkdir()
    assert container_cgroup("c0ffee").path.name == name.format("c0ffee")
