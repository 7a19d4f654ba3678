import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dpkt
import pytest
from ran.scope.rig import SLICELOOP, listening, process, until

from sliceloop.ran.ipsec import NAME, read_status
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


@pytest.mark.skipif(
    os.geteuid() or not (CHARON.exists() and shutil.which("tcpdump")),
    reason="needs root, strongSwan and tcpdump",
)
def test_kpis_and_controls_cross_the_wire_only_as_esp(cli, tmp_path):
    assert cli(*WRITE, "--userspace", "--out", tmp_path).code == 0
    capture, uri = tmp_path / "wire.pcap", f"unix://{tmp_path}/gnb/charon.vici"
    check = ("ipsec", "check", "--peer", HOSTS["ric"], "--uri", uri, "--json", "--seconds")
    with ExitStack() as held:
        gnb, ric = (held.enter_context(host(tmp_path / name)) for name in HOSTS)
        veth = f"ip link add name wire type veth peer name wire netns {ric[-1]}"
        run_program(*gnb, *veth.split())
        for inside, address in zip((gnb, ric), HOSTS.values(), strict=True):
            run_program(*inside, "ip", "address", "add", f"{address}/24", "dev", "wire")
            run_program(*inside, "ip", "link", "set", "wire", "up")
        down = subprocess.run([*gnb, *SLICELOOP, *check, "0"], capture_output=True)
        assert (down.returncode, json.loads(down.stdout)["protected"]) == (1, False)

        for name in ("ric", "gnb"):
            settings = tmp_path / name / "swanctl" / "conf.d" / f"{NAME}.conf"
            vici = f"unix://{tmp_path}/{name}/charon.vici"
            run_program("swanctl", "--load-all", "--file", str(settings), "--uri", vici)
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

        assert cli(*WRITE, "--out", tmp_path / "kernel").code == 0
        settings = tmp_path / "kernel" / "gnb" / "swanctl" / "conf.d" / f"{NAME}.conf"
        loaded = run_program("swanctl", "--load-conns", "--file", str(settings), "--uri", uri)
        assert "successfully loaded 1 connections" in loaded

    with capture.open("rb") as file:
        packets = [dpkt.ethernet.Ethernet(frame).data for _, frame in dpkt.pcap.Reader(file)]
    datagrams = [packet.data for packet in packets]
    assert {(type(udp), udp.sport, udp.dport) for udp in datagrams} == {(dpkt.udp.UDP, 4500, 4500)}
    assert sum(udp.data[:4] != bytes(4) for udp in datagrams) >= 10, "IKE alone starts with zeros"
    assert b"1010123456" not in capture.read_bytes()
