import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dpkt
import pytest
from ran.scope.rig import SLICELOOP, listening, process, until

from sliceloop.ran.ipsec import NAME, Tunnel, read_status
from sliceloop.system.programs import daemon, run_program

HOSTS = {"gnb": "192.0.2.1", "ric": "192.0.2.2"}
WRITE = ("ipsec", "write", "--gnb", HOSTS["gnb"], "--ric", HOSTS["ric"])
CHARON = Path("/usr/lib/ipsec/charon")
LISTING = (
    "list-sa event {sliceloop-e2 {uniqueid=1 version=2 state=ESTABLISHED encr-alg=AES_GCM_16 "
    "child-sas {sliceloop-e2-1 {name=sliceloop-e2 state=INSTALLED mode=TUNNEL protocol=ESP "
    "encr-alg=AES_GCM_16 encr-keysize=256 packets-in=3 packets-out=4 "
    "local-ts=[192.0.2.1/32] remote-ts=[192.0.2.2/32]}}}}\n"
)


def key(folder, host):
    path = folder / host / "swanctl" / "conf.d" / f"{NAME}.conf"
    assert path.stat().st_mode & 0o777 == 0o600
    return re.search(r"secret = 0x([\da-f]{64})\n", path.read_text())[1]


def test_the_key_is_shared_private_fresh_and_never_replaced_unasked(cli, tmp_path):
    outcome = cli(*WRITE, "--out", tmp_path)
    first = key(tmp_path, "gnb")
    assert first == key(tmp_path, "ric")
    assert first not in outcome.out
    assert cli(*WRITE, "--out", tmp_path).code == 2
    assert key(tmp_path, "gnb") == first
    assert cli(*WRITE, "--out", tmp_path, "--force").code == 0
    assert key(tmp_path, "gnb") != first


@pytest.mark.parametrize("ric", ["192.0.2.1", "0.0.0.0", "::1", "192.0.2.2\n}", "ric.example", ""])
def test_only_two_hosts_addresses_are_written(cli, tmp_path, ric):
    assert cli(*WRITE[:-1], ric, "--out", tmp_path).code == 2
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("ESTABLISHED", "CONNECTING", "not up"),
        ("version=2", "version=1", "not up"),
        ("=256", "=128", "not AES-256-GCM"),
        ("2.2/32]", "2.2/32[tcp]]", "not all traffic of 192.0.2.2"),
        ("2.1/32]", "2.9/32]", "not all traffic of 192.0.2.1"),
    ],
)
def test_a_tunnel_that_falls_short_is_named(old, new, said):
    assert not read_status(LISTING, HOSTS["ric"], HOSTS["gnb"]).problems
    (problem,) = read_status(LISTING.replace(old, new), HOSTS["ric"], HOSTS["gnb"]).problems
    assert said in problem


@contextmanager
def host(folder):
    """strongSwan with its own network and /run. Yields the prefix of commands to run there."""
    settings, ready = folder / "strongswan.conf", folder / "charon.vici"
    settings.write_text(
        f"include /etc/strongswan.conf\ninclude {folder}/strongswan.d/*.conf\n"
        f"charon {{\n plugins {{\n vici {{\n socket = unix://{ready}\n }}\n }}\n}}\n"
    )
    script = f"mount -t tmpfs tmpfs /run && ip link set lo up && exec {CHARON}"
    command = ["env", f"STRONGSWAN_CONF={settings}", "unshare", "-mn", "sh", "-c", script]
    with daemon(command, folder / "charon.log", ready.exists) as pid:
        yield ("nsenter", "-n", "-t", str(pid))


def join(gnb, ric, addresses):
    run_program(*gnb, *f"ip link add name wire type veth peer name wire netns {ric[-1]}".split())
    for inside, address in zip((gnb, ric), addresses, strict=True):
        options = [f"{address}/64", "nodad"] if ":" in address else [f"{address}/24"]
        run_program(*inside, "ip", "address", "add", *options, "dev", "wire")
        run_program(*inside, "ip", "link", "set", "wire", "up")


def load_firewall(inside, folder):
    run_program(*inside, "nft", "-f", str(folder / f"{NAME}.nft"))


def load_tunnel(folder):
    settings = folder / "swanctl" / "conf.d" / f"{NAME}.conf"
    uri = f"unix://{folder}/charon.vici"
    run_program("swanctl", "--load-all", "--file", str(settings), "--uri", uri)


needs_tools = pytest.mark.skipif(
    os.geteuid() or not (CHARON.exists() and shutil.which("tcpdump") and shutil.which("nft")),
    reason="needs root, strongSwan, nftables and tcpdump",
)


@needs_tools
def test_kpis_and_controls_cross_the_wire_only_as_esp(cli, tmp_path):
    assert cli(*WRITE, "--userspace", "--out", tmp_path).code == 0
    capture, uri = tmp_path / "wire.pcap", f"unix://{tmp_path}/gnb/charon.vici"
    check = ("ipsec", "check", "--peer", HOSTS["ric"], "--uri", uri, "--json", "--seconds")
    with ExitStack() as held:
        gnb, ric = (held.enter_context(host(tmp_path / name)) for name in HOSTS)
        join(gnb, ric, HOSTS.values())
        down = subprocess.run([*gnb, *SLICELOOP, *check, "0"], capture_output=True)
        assert (down.returncode, json.loads(down.stdout)["protected"]) == (1, False)

        for name in ("ric", "gnb"):
            load_tunnel(tmp_path / name)
        load_firewall(ric, tmp_path / "ric")
        open_ = subprocess.run([*gnb, *SLICELOOP, *check, "25"], capture_output=True)
        assert "nothing blocks the link" in "".join(json.loads(open_.stdout)["problems"])
        load_firewall(gnb, tmp_path / "gnb")
        assert json.loads(run_program(*gnb, *SLICELOOP, *check, "25"))["protected"]

        dump = [*gnb, "tcpdump", "-Z", "root", "-U", "--immediate-mode", "-i", "wire", "-w"]
        held.enter_context(daemon([*dump, str(capture), "ip"], tmp_path / "log", capture.exists))
        options = ("--control", "--dialect", "paper", "--policy", "1,6,10", "--json")
        options += ("--listen", f"{HOSTS['ric']}:0", "--out", tmp_path / "run")
        xapp = held.enter_context(process("xapp", "scope", *options, before=ric))
        options = ("--connect", listening(xapp), "--placed", "--speed", 4)
        held.enter_context(process("gnb", *options, before=gnb))
        periods = tmp_path / "run" / "periods.jsonl"
        until(lambda: periods.exists() and '"split":[1,6,10]' in periods.read_text())
        xapp.send_signal(signal.SIGINT)
        assert json.loads(xapp.communicate()[0])["counts"]["controls sent"] >= 1

    with capture.open("rb") as file:
        packets = [dpkt.ethernet.Ethernet(frame).data for _, frame in dpkt.pcap.Reader(file)]
    datagrams = [packet.data for packet in packets]
    assert {(type(udp), udp.sport, udp.dport) for udp in datagrams} == {(dpkt.udp.UDP, 4500, 4500)}
    assert sum(udp.data[:4] != bytes(4) for udp in datagrams) >= 10, "IKE alone starts with zeros"
    assert b"1010123456" not in capture.read_bytes()


SSH, E2 = 22, 4200
LISTEN = """
import signal, socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
held = [socket.create_server((sys.argv[1], port), family=family) for port in (22, 4200)]
print("listening", flush=True)
signal.pause()
"""
DIAL = """
import socket, sys
socket.create_connection((sys.argv[1], int(sys.argv[2])), int(sys.argv[3]))
"""


def reaches(inside, address, port, seconds=20):
    command = [*inside, sys.executable, "-IS", "-c", DIAL, address, port, seconds]
    said = subprocess.run(list(map(str, command)), capture_output=True, text=True).stderr
    assert not said or "TimeoutError" in said, said
    return not said


def fails_closed(folder, hosts, userspace, bring_up=True):
    """Set the hosts up one at a time, then stop strongSwan on both, which clears its policies."""
    Tunnel(**hosts, userspace=userspace).write(folder)
    with ExitStack() as held:
        gnb, ric = (held.enter_context(host(folder / name)) for name in hosts)
        join(gnb, ric, hosts.values())
        daemons, inside = (int(gnb[-1]), int(ric[-1])), {}
        for (name, address), prefix in zip(hosts.items(), (gnb, ric), strict=True):
            log, command = folder / name / "log", [*prefix, sys.executable, "-ISc", LISTEN, address]
            pid = held.enter_context(daemon(command, log, log.read_text))
            inside[name] = (*prefix[:-1], str(pid))
        gnb, ric = inside.values()
        ways = [(gnb, hosts["ric"]), (ric, hosts["gnb"])]

        def only_ssh_passes():
            return all(reaches(*way, SSH) and not reaches(*way, E2, 1) for way in ways)

        assert all(reaches(*way, E2) for way in ways)
        load_firewall(ric, folder / "ric")
        load_firewall(ric, folder / "ric")
        assert only_ssh_passes()
        load_tunnel(folder / "ric")
        assert only_ssh_passes()
        load_firewall(gnb, folder / "gnb")
        if bring_up:
            load_tunnel(folder / "gnb")
            assert all(reaches(*way, port) for way in ways for port in (E2, SSH))
        os.kill(daemons[1], signal.SIGSTOP)
        assert all(reaches(*way, SSH) for way in ways), "SSH must not depend on the tunnel"
        os.kill(daemons[1], signal.SIGCONT)
        for pid in daemons:
            os.kill(pid, signal.SIGTERM)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert only_ssh_passes()
        for prefix in (gnb, ric):
            run_program(*prefix, "nft", "delete", "table", "inet", NAME)
        assert reaches(gnb, hosts["ric"], E2), "without the firewall, it would flow in the clear"


HOSTS_V6 = {"gnb": "2001:db8::1", "ric": "2001:db8::2"}


@needs_tools
@pytest.mark.parametrize("hosts", [HOSTS, HOSTS_V6], ids=["v4", "v6"])
def test_the_userspace_tunnel_fails_closed_and_never_cuts_ssh(tmp_path, hosts):
    fails_closed(tmp_path, hosts, userspace=True)


@needs_tools
def test_the_kernel_tunnel_blocks_all_but_ssh_until_it_is_up(tmp_path):
    """Many containers have no ESP, so vm_ipsec.py brings this tunnel up."""
    fails_closed(tmp_path, HOSTS, userspace=False, bring_up=False)
