"""Times every command that ends by itself, at a usual size and at ten times that, in CPU seconds.

Each runs twice in a new process. The command line's time is all but the second turn, so it includes
start-up and exit. The Python call's is the second turn, with only arguments left to parse.
Commands that follow the wall clock or a network (xapp, gnb, replay, cpu run, load and testbed,
ipsec check, data fetch) are left out, as are reproduce and the classifier's study and rebuild,
which have no size.

Usage: python benchmarks/commands.py [WORD...]    runs the commands that contain a WORD
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from capture_import import write_capture

import sliceloop as sl
from sliceloop.ran.ocudu.messages import metrics_frames
from sliceloop.traffic.models import Application
from sliceloop.twin.cell import Twin, TwinConfig, Ue

#: `{a}` in a command is a × the scale. Inputs come from `prepare` and `INPUTS`.
COMMANDS = {
    "--help": "--help",
    "doctor": "doctor",
    "restore": "restore",
    "ipsec write": "ipsec write --gnb 192.0.2.1 --ric 192.0.2.2 -o out",
    "demo": "demo -o out",
    "demo --papers": "demo --papers -o out",
    "simulate": "simulate --users 1,3,4 --seconds {120} -o out",
    "simulate, more UEs": "simulate --users {3},{3},{4} -o out",
    "run": "run scenario.toml --workers 1 -o out",
    "compare": "compare --users 1,3,4 --trials {2} --workers 1",
    "compare, SLAs": "compare slas.toml --policy static --policy default --trials 2 --workers 1",
    "plan": "plan slas.toml --workers 1",
    "rerun": "rerun run -o out",
    "report": "report run -o out.html",
    "report, PDF": "report run -o out.pdf",
    "export": "export run -o out",
    "trace info": "trace info phone.pcap",
    "trace import": "trace import phone.pcap --class embb -o out",
    "trace split": "trace split traces/urllc.csv -o out",
    "trace synth": "trace synth call --seconds {600} -o out.csv",
    "trace plot": "trace plot traces/urllc.csv -o out.html",
    "trace interference": "trace interference chirp --seconds {0.1} -o out",
    "kpi info": "kpi info run",
    "kpi info, JSON": "kpi info frames.jsonl",
    "kpi plot": "kpi plot run -o out.html",
    "kpi convert": "kpi convert run -o out.parquet",
    "twin fit": "twin fit run -o out/cell.toml",
    "twin check": "twin check traces/urllc.csv lone",
    "classifier info": "classifier info",
    "classifier predict": "classifier predict run -o out.csv",
    "classifier train": "classifier train run --budget quick -o out.npz",
    "classifier evaluate": "classifier evaluate run --trained default",
    "prb compare": "prb compare --policy default --policy expert --trials {2} --workers 1",
    "prb improve": "prb improve --rounds 2 --trials {1} --exploring {5} --workers 1 -o out",
    "prb transitions": "prb transitions walk -o out.csv",
    "prb train": "prb train walk -o out.npz",
    "cpu compare": "cpu compare --controller default --controller static --trials {3} --workers 1",
    "cpu train": "cpu train --offline-steps 0 --steps {640} -o out.npz",
    "cpu fit": "cpu fit joint/cpu-embb.csv",
    "cpu microopt": "cpu microopt qos.csv",
}
SIZELESS = ("--help", "doctor", "restore", "ipsec", "demo", "classifier info")
#: By the first part of the path that a command names.
INPUTS = {
    "traces": ["trace synth call --seconds {600} -o traces/urllc.csv"],
    "run": ["simulate --users 1,3,4 --seconds {600} -o run"],
    "lone": ["simulate --ue urllc=traces/urllc.csv --policy none --seconds {600} -o lone"],
    "walk": [
        f"simulate --users 1,1,2 --policy random --classifier none --seconds {{600}} {place}"
        for place in ("-o walk/a", "--seed 1 -o walk/b")
    ],
    "joint": ["run long.toml -o joint"],
}
SLAS = """
[slices]
games = { snssai = "2", downlink = { mbps = 3, delay_ms = 20 } }
cameras = { snssai = "1:000001", uplink = { mbps = 2 } }
internet = { snssai = "1" }

[[cells]]
radio = "nr30"
prbs = 51
ues = [
  { slice = "games", count = 3, traffic = [{ play = "constant", mbps = 0.8 }] },
  { slice = "cameras", traffic = [{ play = "constant", mbps = 2, direction = "uplink" }] },
  { slice = "internet", count = 2, traffic = "tcp" },
]
"""
TWICE = """
import contextlib, io, json, pathlib, shutil, sys, time
from sliceloop.cli.main import main

def timed():
    began = time.process_time()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            main(sys.argv[1:])
    except SystemExit as stop:
        if stop.code:
            raise
    took = time.process_time() - began
    for made in pathlib.Path().glob("out*"):
        shutil.rmtree(made) if made.is_dir() else made.unlink()
    return took

timed()
status = pathlib.Path("/proc/self/status").read_text()  # getrusage would count the parent's too
peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
print(json.dumps([timed(), peak]))
"""


def scaled(command, scale):
    text, *rest = command.replace("}", "{").split("{")
    for amount, after in zip(rest[::2], rest[1::2], strict=True):
        text += f"{float(amount) * scale:g}{after}"
    return text.split()


def prepare(folder, scale):
    folder.mkdir()
    write_capture(folder / "phone.pcap", 100_000 * scale)
    (folder / "scenario.toml").write_text(f"[[cells]]\nusers = [1, 3, 4]\ncopies = {4 * scale}\n")
    (folder / "long.toml").write_text(f"seconds = {600 * scale}\n[[cells]]\nusers = [0, 0, 3]\n")
    rows = [
        f"{cpu},40,{users},{min(cpu / 115 / users, 11) * (0.9 + step % 7 / 30):.3f}\n"
        for cpu in range(500, 4001, 500)
        for users in range(1, 6)
        for step in range(40 * scale)
    ]
    (folder / "qos.csv").write_text("cpu,bw,n_users,qos\n" + "".join(rows))
    (folder / "slas.toml").write_text(f"seconds = {30 * scale}\n{SLAS}")
    config = TwinConfig(cell=sl.Cell(radio="nr30", prbs=51), seconds=120 * scale)
    twin = Twin([Ue(Application("call", seed=seed)) for seed in range(8)], config)
    with (folder / "frames.jsonl").open("w") as file:
        for seen in iter(twin.observe, None):
            frames = metrics_frames(seen, list(range(8)), np.ones((8, 4)), 1.8e9 + seen.time)
            print(*frames, sep="\n", file=file)


@cache
def make_input(folder, name, scale):
    for command in INPUTS.get(name, ()):
        line = [sys.executable, "-m", "sliceloop", *scaled(command, scale)]
        subprocess.run(line, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def measure(folder, name, scale):
    """The command line's seconds, the call's, and the peak of memory."""
    arguments = scaled(COMMANDS[name], scale)
    for argument in arguments[1:]:
        make_input(folder, argument.partition("/")[0], scale)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    line = [sys.executable, "-c", TWICE, *arguments]
    ran = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"{name}: {ran.stderr}")
    call, peak = json.loads(ran.stdout)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before - call, call, peak


def main(*words):
    root = Path(tempfile.mkdtemp())
    os.environ["SLICELOOP_STATE"] = str(root / "state")  # so `restore` meets no real target
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    try:
        for scale in (1, 10):
            prepare(root / str(scale), scale)
        print("| Command | CLI, s | at 10× | API, s | at 10× | Peak MiB | at 10× |")
        print("|---" * 7 + "|")
        for name in COMMANDS:
            if any(word in name for word in words or [""]):
                scales = (1,) if name.startswith(SIZELESS) else (1, 10)
                found = [measure(root / str(scale), name, scale) for scale in scales]
                cells = [
                    format(found[size][column], spec) if size < len(found) else ""
                    for column, spec in enumerate((".2f", ".2f", ".0f"))
                    for size in range(2)
                ]
                print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    finally:
        shutil.rmtree(root)


if __name__ == "__main__":
    main(*sys.argv[1:])
