import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sliceloop.core.errors import UserError
from sliceloop.experiment import executor
from sliceloop.experiment.executor import Executor


@pytest.fixture
def eager(monkeypatch):
    """Start workers however little there is to do."""
    monkeypatch.setattr(executor, "_WORKER_START_S", -1)


def test_small_jobs_start_no_process():
    with Executor(workers=2) as pool:
        assert pool.map(lambda _: os.getpid(), range(5)) == [os.getpid()] * 5


def test_workers_give_results_in_the_order_of_the_jobs(eager):
    def job(number):
        time.sleep(0.001 * (number % 3))
        return number * number, os.getpid()

    counts = []
    with Executor(workers=2) as pool:
        results = pool.map(job, range(50), lambda done, total: counts.append((done, total)))
    squares, processes = zip(*results, strict=True)
    assert squares == tuple(number * number for number in range(50))
    assert set(processes) - {os.getpid()}
    assert counts == [(done, 50) for done in range(1, 51)]


def test_a_mistake_found_by_a_worker_stays_a_user_error(eager):
    def job(number):
        if number == 30:
            raise UserError("thirty")

    with Executor(workers=2) as pool, pytest.raises(UserError, match="thirty"):
        pool.map(job, range(50))


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "dask": "tcp://127.0.0.1:1"}])
def test_impossible_choices_are_refused(options):
    with pytest.raises(UserError, match="workers"):
        Executor(**options)


def test_a_killed_worker_costs_no_result(eager, tmp_path):
    def job(number):
        if number == 20 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    with Executor(workers=2) as pool:
        assert sorted(pool.completed(job, range(40))) == [(n, n) for n in range(40)]
    assert (tmp_path / "died").exists()


def test_a_job_that_always_kills_its_worker_ends_in_one_line(eager):
    with Executor(workers=2) as pool, pytest.raises(UserError, match="keep dying"):
        pool.map(os._exit, [1])


def test_ctrl_c_stops_busy_workers_at_once(eager, tmp_path):
    def job(seconds):
        time.sleep(seconds)
        (tmp_path / str(seconds)).touch()
        return os.getpid()

    with pytest.raises(KeyboardInterrupt), Executor(workers=2) as pool:
        for _, worker in pool.completed(job, [0, 600, 600]):
            raise KeyboardInterrupt(worker)
    assert not (tmp_path / "600").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


NOTEBOOK = """
import sys
from pathlib import Path
import sibling
from sliceloop.experiment import executor
executor._WORKER_START_S = -1
class Gain:
    def __init__(self, gain): self.gain = gain
def job(one):
    return Gain(one.gain() * sibling.factor() * int(Path("factor.txt").read_text()))
with executor.Executor(**eval(sys.argv[1])) as pool:
    print([one.gain for one in pool.map(job, [Gain(lambda: 1), Gain(lambda: 2)])])
"""


def notebook(folder, **options):
    (folder / "sibling.py").write_text("def factor(): return 3")
    (folder / "factor.txt").write_text("5")
    line = [sys.executable, "-c", NOTEBOOK, repr(options)]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=200)


def test_a_notebooks_classes_reach_local_workers(tmp_path):
    assert notebook(tmp_path, workers=2).stdout == "[15, 30]\n"


def test_the_manuals_cluster_needs_its_key_and_takes_the_callers_folder(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    page = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    keys = re.search(r"^keys=.*?(?=^address=)", page, re.DOTALL | re.MULTILINE)[0]
    (tmp_path / "elsewhere").mkdir()
    made = subprocess.check_output(
        ["bash", "-ec", keys + "trap - EXIT; env"], cwd=tmp_path, text=True
    )
    secure = dict(line.split("=", 1) for line in made.splitlines() if line.startswith("DASK_"))
    cluster = """
import sys, distributed
with distributed.LocalCluster(n_workers=1, processes=False, protocol="tls://", host="127.0.0.1",
    security=distributed.Security(), dashboard_address="127.0.0.1:0") as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    place = {"cwd": tmp_path / "elsewhere", "env": os.environ | secure}
    with subprocess.Popen([sys.executable, "-c", cluster], **pipes, **place) as server:
        address = server.stdout.readline().strip()
        monkeypatch.setattr(executor, "_CONNECT_S", 1)
        for keyless in (address, address.replace("tls:", "tcp:")):
            with pytest.raises(UserError, match="lets us in"), Executor(dask=keyless) as pool:
                pool.map(abs, [1])
        for name, value in secure.items():
            monkeypatch.setenv(name, value)
        done = notebook(tmp_path, dask=address)
    assert done.stdout == "[15, 30]\n", done.stderr
