"""A real kube-apiserver, and a stand-in that keeps the kubelet's rules for resizes."""

import json
import math
import os
import shutil
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuCommand, CpuSpec
from sliceloop.hosts import kubernetes
from sliceloop.hosts.host import Host
from sliceloop.hosts.lease import restore_all
from sliceloop.hosts.plant import HostPlant

TOOLS = Path(__file__).parents[2] / ".tools/kube/bin"
SPEC = CpuSpec(low=20, high=400, delay=0)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, config, port):
        self.config = config
        self.api = httpx.Client(
            base_url=f"https://127.0.0.1:{port}/api/v1/namespaces/default",
            headers={"Authorization": "Bearer test-token"},
            verify=False,
            trust_env=False,
            timeout=60,
        )

    def ready(self):
        try:
            return self.api.get("").is_success
        except httpx.TransportError:
            return False

    def create(self, name, resources, container_id=None, **extra):
        containers = [{"name": "upf", "image": "none", "resources": resources, **extra}]
        pod = {"metadata": {"name": name}, "spec": {"containers": containers}}
        self.api.post("pods", json=pod).raise_for_status()
        if container_id:
            status = {"name": "upf", "containerID": f"containerd://{container_id}"}
            self.report(name, containerStatuses=[status])
        return Host(
            pod=f"default/{name}",
            kubeconfig=self.config,
            control=True,
            watch=0,
            cut=1,
            period_s=0.1,
        )

    def report(self, name, **status):
        kind = {"Content-Type": "application/merge-patch+json"}
        answer = self.api.patch(f"pods/{name}/status", json={"status": status}, headers=kind)
        answer.raise_for_status()

    def resources(self, name):
        return self.api.get(f"pods/{name}").json()["spec"]["containers"][0]["resources"]


def millicores(quantity):
    return int(quantity[:-1]) if quantity.endswith("m") else 1000 * int(quantity)


class Kubelet:
    """Admits a resize by its request, and defers one that needs more than the node has ``free``."""

    def __init__(self, cluster, name, group):
        self.cluster, self.name, self.group = cluster, name, group
        self.free, self.allocated = math.inf, None

    def sync(self):
        wanted, conditions = self.cluster.resources(self.name), []
        if millicores(wanted["requests"]["cpu"]) > self.free:
            pending = {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
            conditions = [pending | {"message": "Node didn't have enough resource: cpu"}]
        elif wanted != self.allocated:
            self.allocated = wanted
            self.group.write(10 * math.ceil(millicores(wanted["limits"]["cpu"]) / 10))  # as runc
        status = {"name": "upf", "containerID": f"containerd://{self.group.path.name}"}
        status["resources"] = self.allocated
        self.cluster.report(self.name, conditions=conditions, containerStatuses=[status])

    @contextmanager
    def running(self):
        def loop():
            while not over.wait(0.1):
                self.sync()

        self.sync()
        over, thread = threading.Event(), threading.Thread(target=loop)
        thread.start()
        try:
            yield self
        finally:
            over.set()
            thread.join()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, wait_for):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(TOOLS), prepend=os.pathsep)
        if not all(map(shutil.which, ("etcd", "kube-apiserver", "kubectl", "openssl"))):
            pytest.skip("needs etcd, kube-apiserver and kubectl: see .ci/setup/cpu.sh")
        folder = tmp_path_factory.mktemp("cluster")
        port = free_port()
        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], capture_output=True)
        (folder / "tokens").write_text("test-token,tester,1,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "test-token"}}],
        }
        (folder / "config").write_text(json.dumps(config))
        commands = [
            f"etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} "
            f"--advertise-client-urls={store} --listen-peer-urls={peer}",
            f"kube-apiserver --etcd-servers={store} --cert-dir=certs --secure-port={port} "
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --token-auth-file=tokens "
            "--endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 "
            "--service-account-key-file=key --service-account-signing-key-file=key "
            "--service-account-issuer=test --disable-admission-plugins=ServiceAccount",
        ]
        with (folder / "log").open("w") as log:
            running = [subprocess.Popen(c.split(), cwd=folder, stderr=log) for c in commands]
        try:
            made = Cluster(folder / "config", port)

            def ready():
                assert all(process.poll() is None for process in running), folder / "log"
                return made.ready()

            wait_for(ready)
            yield made
        finally:
            for process in running:
                process.kill()
                process.wait()


def cpu(limit, request, memory="64Mi"):
    return {
        "limits": {"cpu": limit, "memory": memory},
        "requests": {"cpu": request, "memory": memory},
    }


@pytest.mark.parametrize(
    ("name", "original", "resized"),
    [
        ("guaranteed", cpu("2", "2"), cpu("120m", "120m")),
        ("burstable", cpu("2", "50m"), cpu("120m", "50m")),
        ("large-request", cpu("2", "500m"), cpu("120m", "119m")),
    ],
)
def test_a_resize_keeps_the_qos_class_and_is_undone(cluster, name, original, resized):
    target = cluster.create(name, original).changed(lower_request=True).open_target()
    try:
        snapshot = target.snapshot()
        assert target.read() == (2000, "acknowledged")
        target.write(120)
        assert cluster.resources(name) == resized
        assert target.read() == (120, "acknowledged")
        target.restore(snapshot)
    finally:
        target.close()
    assert cluster.resources(name) == original


def test_an_unenforced_cut_is_no_saving(cluster, confine):
    group, _ = confine("sleep", "3600")
    host = cluster.create("unenforced", cpu("150m", "10m"), group.path.name)
    with HostPlant(host, SPEC, start=150) as plant:
        plant.apply(CpuCommand(40))
        assert cluster.resources("unenforced") == cpu("40m", "10m")
        assert plant.observe().limit == 150
        group.write(40)  # as a kubelet would
        assert [plant.observe().limit for _ in range(2)][-1] == 40
        group.write(150)
    assert cluster.resources("unenforced") == cpu("150m", "10m")


def test_an_operators_resize_stays(cluster, confine, wait_for):
    group, _ = confine("sleep", "3600")
    host = cluster.create("resized", cpu("150m", "10m"))
    with Kubelet(cluster, "resized", group).running(), HostPlant(host, SPEC, start=50) as plant:
        wait_for(lambda: plant.observe().limit == 50)
        with closing(host.open_target()) as operator:
            operator.snapshot()
            operator.write(700)
        wait_for(lambda: plant.observe() and plant.state == "yielded")
    assert cluster.resources("resized") == cpu("700m", "10m")


def test_a_pod_with_no_quota_in_force_keeps_to_its_manifests_limit(cluster, confine):
    group, _ = confine("sleep", "3600")
    group.restore({"quota_us": -1, "burst_us": 0})
    host = cluster.create("no-quota", cpu("600m", "10m"), group.path.name)
    with HostPlant(host, CpuSpec()):
        assert cluster.resources("no-quota") == cpu("600m", "10m")


def test_restore_undoes_a_hard_kill(cluster, confine, start_cli, wait_for, tmp_path):
    group, _ = confine("sleep", "3600")
    cluster.create("killed", cpu("150m", "10m"))
    target = ("--pod", "default/killed/upf", "--kubeconfig", cluster.config, "--low", 33)
    with Kubelet(cluster, "killed", group).running():
        process = start_cli("cpu", "run", *target, "--control", "--watch", 0, "-o", tmp_path / "r")
        wait_for(lambda: group.read()[0] == 40 or process.poll() is not None)
        process.kill()
        process.wait()
        assert cluster.resources("killed") == cpu("40m", "10m")
        assert restore_all() == {"pod default/killed/upf": "restored"}
        assert group.read()[0] == 150


def test_by_default_the_request_stays_so_a_full_node_cannot_hold_the_limit_down(
    cluster, confine, wait_for
):
    group, _ = confine("sleep", "3600")
    host = cluster.create("reserved", cpu("1", "300m"))
    with Kubelet(cluster, "reserved", group).running() as kubelet:
        with HostPlant(host, CpuSpec(low=20)) as plant:
            plant.apply(CpuCommand(20))
            assert cluster.resources("reserved") == cpu("310m", "300m")
            wait_for(lambda: plant.observe().limit == 310)
            kubelet.free = 300
        assert group.read()[0] == 1000


def test_a_deferred_restore_is_an_error_and_is_kept_until_it_reads_back(
    cluster, confine, wait_for, monkeypatch
):
    group, _ = confine("sleep", "3600")
    host = cluster.create("deferred", cpu("1", "1")).changed(lower_request=True)
    with Kubelet(cluster, "deferred", group).running() as kubelet:
        with monkeypatch.context() as hurried:
            hurried.setattr(kubernetes, "RESTORE_S", 2)
            with pytest.raises(UserError, match="not back"), HostPlant(host, CpuSpec()) as plant:
                plant.apply(CpuCommand(500))
                wait_for(lambda: plant.observe().limit == 500)
                kubelet.free = 500
            assert "Deferred: Node didn't have" in restore_all()["pod default/deferred"]
        kubelet.free = math.inf
        assert restore_all() == {"pod default/deferred": "restored"}
        assert (kubelet.allocated, group.read()[0]) == (cpu("1", "1"), 1000)


def test_an_infeasible_resize_is_shown_beside_the_limit_in_force(cluster, data, caplog):
    pod = json.loads((data / "outside/pod-resize/pod.json").read_text())
    host = cluster.create("infeasible", pod["spec"]["containers"][0]["resources"])
    status = pod["status"]
    cluster.report("infeasible", **{k: status[k] for k in ("conditions", "containerStatuses")})
    with closing(host.open_target()) as target:
        assert target.read() == (2000, "applied")
    assert caplog.text.count("Infeasible: static CPU manager policy") == 1
    with pytest.raises(UserError, match="Infeasible"):
        HostPlant(host, SPEC).__enter__()


RESTARTS = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]


@pytest.mark.parametrize(
    ("name", "resources", "extra", "cause"),
    [
        ("unlimited", {}, {}, "has no CPU limit"),
        ("restarting", cpu("1", "1"), {"resizePolicy": RESTARTS}, "restarts at every resize"),
        ("remote", cpu("1", "10m"), {}, "run on the pod's node"),
        ("pinned", cpu("1", "1"), {}, "--lower-request"),
    ],
)
def test_a_pod_that_cannot_be_controlled_is_left_as_it_was(cluster, name, resources, extra, cause):
    with pytest.raises(UserError, match=cause):
        HostPlant(cluster.create(name, resources, **extra), SPEC).__enter__()
    assert cluster.resources(name) == resources
