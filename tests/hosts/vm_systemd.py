"""Needs systemd as process 1, so scripts/check_in_vm.sh runs it in a VM."""

import math
import subprocess
from pathlib import Path

import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec
from sliceloop.hosts.cgroup import Hierarchy
from sliceloop.hosts.host import Host
from sliceloop.hosts.lease import restore_all
from sliceloop.hosts.plant import HostPlant
from sliceloop.hosts.systemd import SystemdUnit

SPEC = CpuSpec(low=20, high=400, delay=0)
UNIT = "sliceloop-test.service"
HOST = Host(unit=UNIT, control=True, watch=0, cut=1, period_s=0.5)


def systemctl(*arguments):
    return subprocess.run(["systemctl", *arguments], check=True, capture_output=True, text=True)


@pytest.fixture
def service():
    file = Path("/etc/systemd/system") / UNIT

    def define(quota):
        file.write_text(
            "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=sleep 3600\n"
            f"StandardOutput=null\nCPUQuota={quota}\n"
        )
        systemctl("daemon-reload")
        systemctl("restart", UNIT)
        return SystemdUnit(UNIT)

    yield define
    systemctl("stop", UNIT)
    file.unlink()


def test_this_is_cgroup_v2():
    assert Hierarchy.find().v2


@pytest.mark.parametrize(("quota", "original"), [("", math.inf), ("150%", 1500)])
def test_a_limit_survives_a_reload_and_the_original_returns(service, quota, original):
    unit = service(quota)
    with HostPlant(HOST, SPEC) as plant:
        plant.observe()
        plant.apply(CpuCommand(335))
        systemctl("daemon-reload")
        seen = [plant.observe() for _ in range(2)][-1]
        assert (seen.limit, seen.status, seen.stale) == (340, "applied", False)
        with pytest.raises(UserError, match="another sliceloop"):
            HostPlant(Host(cgroup=unit.folder, control=True), SPEC).__enter__()
    assert unit.read()[0] == original
    assert service("30%").read()[0] == 300, "a drop-in was left to override the unit's file"


def test_a_stopped_unit_is_a_lost_signal_until_it_is_back(service):
    service("15%")
    with HostPlant(HOST, SPEC, start=50) as plant:
        systemctl("stop", UNIT)
        assert plant.observe().stale
        plant.apply(CpuCommand(20))
        systemctl("start", UNIT)
        seen = [plant.observe() for _ in range(2)][-1]
        assert (seen.limit, seen.stale) == (400, False)


def test_restore_undoes_a_hard_kill(service, start_cli, tmp_path, wait_for):
    unit = service("15%")
    process = start_cli(
        "cpu", "run", "--unit", UNIT, "--control", "--low", 20, "-o", tmp_path / "r"
    )
    wait_for(lambda: unit.read()[0] == 20)
    process.kill()
    process.wait()
    assert restore_all() == {unit.name: "restored"}
    assert unit.read()[0] == 150
