import errno
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from ran.cells import GNB_YAML
from ran.e2.peers import MemoryNetwork
from ran.interrupt import interrupting

from sliceloop.cli.gnb import e2 as gnb_command
from sliceloop.experiment.gnb import serve
from sliceloop.ran.e2 import sctp
from sliceloop.ran.ratios import FREE
from sliceloop.system.signals import Stop
from sliceloop.traffic.models import Application
from sliceloop.twin.cell import Twin, TwinConfig
from sliceloop.twin.ue import Ue


@pytest.mark.parametrize("command", ["xapp", "gnb"])
def test_a_kernel_without_sctp_gets_the_fix(cli, tmp_path, monkeypatch, command):
    def refuse(*_):
        raise OSError(errno.EPROTONOSUPPORT, "Protocol not supported")

    monkeypatch.setattr(sctp, "socket", type("Kernel", (), vars(socket) | {"socket": refuse}))
    outcome = cli(command, "e2", "--out", tmp_path / "run")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert "sudo modprobe sctp" in outcome.err
    assert not (tmp_path / "run").exists()


def test_a_capture_is_not_overwritten(cli, tmp_path):
    (capture := tmp_path / "e2.pcap").write_text("kept")
    outcome = cli("xapp", "e2", "--out", tmp_path / "run", "--pcap", capture)
    assert (outcome.code, capture.read_text()) == (2, "kept")
    assert "--force" in outcome.err


def test_two_nodes_get_a_loop_and_a_folder_each(cli, tmp_path, monkeypatch):
    network, stop, out = MemoryNetwork(), Stop(), tmp_path / "run"
    monkeypatch.setattr(sctp, "SctpListener", lambda _: network)
    monkeypatch.setattr(sctp, "dial", lambda *_: network.dial())
    monkeypatch.setattr(sctp, "require_sctp", lambda: None)

    def node(gnb_id, like):
        served = gnb_command(None, gnb_id=gnb_id, like=like, slices=["embb=1:1", "urllc=2:1"])
        ues = [Ue(Application(name, gnb_id)) for name in ("call", "download")]
        twin = Twin(ues, TwinConfig(cell=served.cell.changed(period_ms=250), seconds=3600))
        with served.make_station(twin) as station:
            serve(twin, station, 1, stop)
        return station.agent.ratios.slices

    def enough(text):
        return '"acknowledged"' in text or '"slices":[1,2]' in text or '"slices":[2,1]' in text

    names = ["gnb-00101-1-du1", "gnb-00101-2-du1"]
    (config := tmp_path / "gnb.yml").write_text(GNB_YAML)
    options = ["--control", "--gnb-config", config, "--policy", "1,5,7", "--pcap", out / "e2.pcap"]
    with ThreadPoolExecutor() as pool, interrupting(enough, *(out / name for name in names)):
        ocudu, oai = pool.submit(node, 1, "ocudu"), pool.submit(node, 2, "oai")
        try:
            cells = cli("xapp", "e2", "--out", out, "--json", *options).json["cells"]
        finally:
            stop()
    assert [cells[name]["split"] for name in names] == [[1, 5, 7], None]
    assert ocudu.result() == [FREE, FREE, (10, 90)]
    assert oai.result() == [FREE] * 3
    assert (out / "e2.pcap").read_bytes().count(b"ORAN-E2SM-KPM") == 2
    info = cli("kpi", "info", out, "--json").json
    assert (info["rows"], info["ues"]) == (sum(cell["rows"] for cell in cells.values()), 4)
