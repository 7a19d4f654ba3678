"""Against a stand-in that keeps the rules of Docker, Podman and runc for updates."""

import json
import math
import socketserver
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec
from sliceloop.hosts.host import Host
from sliceloop.hosts.lease import restore_all
from sliceloop.hosts.plant import HostPlant

SPEC = CpuSpec(low=20, high=400, delay=0)
CORES = 1


class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        engine = self.server
        if engine.broken:
            return self.answer(500, {"message": "the daemon is restarting"})
        if self.path == "/info":
            return self.answer(200, {"NCPU": CORES})
        if self.path == "/version":
            return self.answer(200, {"Components": [{"Name": engine.name}]})
        if self.path.split("/")[2] not in ("upf", engine.id):
            return self.answer(404, {"message": "No such container"})
        if self.path.endswith("/json"):
            return self.answer(200, {"Id": engine.id, "HostConfig": engine.config})
        engine.polls += 1
        throttling = {"periods": 10 * engine.polls, "throttled_periods": 2 * engine.polls}
        usage = {"total_usage": 10**7 * engine.polls}
        return self.answer(200, {"cpu_stats": {"cpu_usage": usage, "throttling_data": throttling}})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.broken:
            return self.answer(500, {"message": "the daemon is restarting"})
        merged = self.server.config | {key: value for key, value in asked.items() if value}
        if merged["NanoCpus"] > 0 and (merged["CpuQuota"] > 0 or merged["CpuPeriod"] > 0):
            return self.answer(409, {"message": "Conflicting options"})
        if merged["NanoCpus"] > CORES * 10**9:
            return self.answer(400, {"message": f"Range of CPUs is from 0.01 to {CORES}.00"})
        if self.server.name == "Podman Engine":
            merged |= {"NanoCpus": self.server.config["NanoCpus"], "RestartPolicy": {"Name": "no"}}
        self.server.config = merged
        if self.server.group:  # With the systemd driver, runc rounds up to a whole percent.
            self.server.group.write(10 * math.ceil(merged["NanoCpus"] / 1e7))
        return self.answer(200, {"Warnings": []})

    def answer(self, status, body):
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def engine():
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        socketserver.UnixStreamServer(f"{folder}/docker.sock", Engine) as server,
    ):
        server.id, server.polls, server.broken = uuid.uuid4().hex, 0, False
        server.name, server.group = "Engine", None
        server.config = {"NanoCpus": 0, "CpuQuota": 0, "CpuPeriod": 0}
        address = Path(server.server_address)
        server.host = Host(
            container="upf", docker_socket=address, control=True, watch=0, cut=1, period_s=0.1
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("original", "during", "before"),
    [
        ({"NanoCpus": 10**9}, {"NanoCpus": 120 * 10**6}, 1000),
        ({"CpuQuota": 25_000, "CpuPeriod": 50_000}, {"CpuQuota": 6000}, 500),
        ({}, {"CpuQuota": 12_000}, math.inf),
    ],
)
def test_a_container_keeps_its_style_of_limit_and_gets_it_back(engine, original, during, before):
    engine.config |= original
    with HostPlant(engine.host, SPEC) as plant:
        plant.observe()
        plant.apply(CpuCommand(120))
        seen = [plant.observe() for _ in range(2)][-1]
        assert engine.config.items() >= during.items()
    assert (seen.limit, seen.status) == (120, "acknowledged")
    assert seen.throttled == pytest.approx(0.2)
    assert engine.host.open_target().read()[0] == before


def test_a_limit_that_could_not_be_put_back_is_kept_until_it_can(engine):
    engine.config["NanoCpus"] = 10**9
    with pytest.raises(UserError, match="cpu restore"), HostPlant(engine.host, SPEC) as plant:
        engine.broken = True
        assert plant.observe().stale
    assert restore_all()["container upf"].startswith("failed")
    engine.broken = False
    assert restore_all() == {"container upf": "restored"}
    assert engine.config["NanoCpus"] == 10**9


def test_a_new_container_of_the_same_name_does_not_get_the_old_ones_limit(engine):
    with pytest.raises(UserError), HostPlant(engine.host, SPEC):
        engine.broken = True
    engine.broken, engine.id = False, uuid.uuid4().hex
    engine.config["CpuQuota"] = 77_000
    assert restore_all() == {"container upf": "gone"}
    assert engine.config["CpuQuota"] == 77_000


def test_a_wrong_name_is_one_line(engine, cli, tmp_path):
    address = engine.host.docker_socket
    result = cli("cpu", "run", "--container", "ufp", "--docker-socket", address, "-o", tmp_path)
    assert (result.code, result.err) == (2, "sliceloop: ufp: no such container; see `docker ps`\n")


def test_limits_come_in_the_steps_that_runc_keeps(engine, confine):
    engine.group, _ = confine("sleep", "3600")
    engine.id, engine.config["NanoCpus"] = engine.group.path.name, 150 * 10**6
    with HostPlant(engine.host, SPEC) as plant:
        for wish in (203, 171, 222):
            plant.observe()
            plant.apply(CpuCommand(wish))
        assert [plant.observe().limit for _ in range(2)][-1] == 230
    assert plant.counts["held"] == plant.counts["unapplied"] == 0


@pytest.mark.parametrize(("spec", "first"), [(CpuSpec(), 800), (CpuSpec(high=4000), 1000)])
def test_a_small_host_is_never_asked_for_more_cores_than_it_has(engine, spec, first):
    engine.config["NanoCpus"] = 800 * 10**6
    with HostPlant(engine.host, spec) as plant:
        assert plant.observe().limit == first


def test_podman_is_observed_but_never_updated(engine):
    engine.name = "Podman Engine"
    engine.config["RestartPolicy"] = {"Name": "always"}
    with pytest.raises(UserError, match=r"Podman.*--cgroup"):
        HostPlant(engine.host, SPEC).__enter__()
    with HostPlant(engine.host.changed(control=False), SPEC) as plant:
        assert not plant.observe().stale
    assert engine.config["RestartPolicy"] == {"Name": "always"}
