"""Needs ESP in the kernel and systemd as process 1, so scripts/check_in_vm.sh runs it."""

import shutil

import pytest
from ran.test_ipsec import HOSTS, HOSTS_V6, fails_closed

from sliceloop.ran.ipsec import NAME, Tunnel
from sliceloop.system.programs import run_program


@pytest.mark.parametrize("hosts", [HOSTS, HOSTS_V6], ids=["v4", "v6"])
def test_the_kernel_tunnel_fails_closed_and_never_cuts_ssh(tmp_path, hosts):
    fails_closed(tmp_path, hosts, userspace=False)


def test_the_firewall_outlasts_the_flushes_of_nftables_service(tmp_path):
    Tunnel(**HOSTS).write(tmp_path)
    shutil.copytree(tmp_path / "gnb", "/etc", dirs_exist_ok=True)
    run_program("systemctl", "enable", "--now", NAME)
    for action in ("start", "reload", "restart", "stop"):
        run_program("systemctl", action, "nftables")
        assert "jump to_peer" in run_program("nft", "list", "ruleset"), action
