"""Takes the published figures, and writes each command's output to ``results/NAME.txt``.

    python benchmarks/take.py $DATA NAME_OR_GROUP ...

``repeatable`` is seeded simulation and real logs. ``timed`` needs a quiet machine, and each script
names the peers that it looks for. ``real`` needs root, and ``gpu`` would take days without one.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHUNKS = "$DATA/tractor_plus/chunks"
SLAS = "slas.py $DATA $WORK test"
PPO = "ppo_tenants.py $DATA $WORK"

#: Each name's commands share the empty folder $WORK. A script is one of this folder.
GROUPS = {
    "repeatable": {
        "classifier_default": ["classifier_default.py $DATA"],
        "classifier_networks": [
            f"classifier_networks.py $DATA $WORK {kind} --windows 32"
            for kind in ("cnn", "transformer")
        ],
        "classifier_unknown": ["classifier_unknown.py $DATA"],
        "stock_scope": ["stock_scope.py $DATA/tractor/logs/SingleUE/Trial7/Raw"],
        "slas": [f"{SLAS} tenants tenants_tcp streams flood download upload"],
        "slas_wide": [f"{SLAS} factory factory_doubled eight eight_tripled"],
        "slas_conditions": [f"{SLAS} conditions"],
        "slas_headroom": [f"{SLAS} headrooms"],
        "live_slas": ["live_slas.py --data $DATA --only tenants streams factory_doubled"],
        "ppo": [f"{PPO} train", f"{PPO} plain", f"{PPO} test"],
        "ppo_shares": [f"{PPO} shares", f"{PPO} tuning"],
        "offline": ["offline.py $DATA $WORK"],
        "prb": [
            f"sliceloop prb compare --traces {CHUNKS} --days second,third,11_18 --seed 1 --trials 8"
            " --baseline default --policy default --policy none --policy priority"
            " --policy headroom --policy dqn --policy expert"
        ],
        "ocudu_closed_loop": [
            f"ocudu_closed_loop.py --traces {CHUNKS} --trials 2",
            f"ocudu_closed_loop.py --traces {CHUNKS} --trials 2 --no-sharing",
        ],
        "e2_ue_caps": [f"e2_ue_caps.py --traces {CHUNKS} --trials 2"],
        "twin_fidelity": ["twin_fidelity.py $DATA"],
        "twin_ocudu": ["twin_ocudu.py $DATA --held-out"],
        "twin_scope": ["twin_scope.py $DATA", "twin_tcp.py --data $DATA"],
        "twin_fit": [
            "twin_fit.py $DATA",
            "twin_fit.py $DATA --held-out",
            "twin_fit.py $DATA --held-out --only F --verbose",
        ],
        "microopt": [
            "sliceloop cpu microopt $DATA/microopt/train_dataset.csv.gz"
            " --check $DATA/microopt/test_dataset.csv --threshold 3"
        ],
        "rl_loop": ["rl_loop.py"],
        "cpu_controllers": ["cpu_controllers.py drift jump few strict"],
        "joint_loop": [f"joint_loop.py {CHUNKS}"],
    },
    "timed": {
        "classifier_speed": ["classifier_speed.py"],
        "prb_speed": ["prb_speed.py"],
        "slas_speed": [f"{SLAS} speed planning"],
        "cpu_speed": ["cpu_speed.py"],
        "twin_speed": [f"twin_speed.py {CHUNKS}", "twin_fit.py $DATA --speed"],
        "env_speed": ["env_speed.py $DATA $WORK 1 2"],
        "capture_import": ["capture_import.py"],
        "log_loading": [
            "log_loading.py $DATA/tractor/logs $DATA/ocudu_du/traceB_slices/frames.jsonl.gz"
        ],
        "e2_decode": ["e2_decode.py 2>&1 > /dev/null"],
        "xapp": ["xapp.py latency --cells 100 --seconds 12"],
        "replay_timing": [f"replay_timing.py --traces {CHUNKS} --only sliceloop"],
        "commands": ["commands.py"],
        "first_demo": ["first_demo.py"],
    },
    "real": {
        "twin_tcp": ["twin_tcp.py --linux"],
        "cpu_step": ["cpu_step.py"],
        "cpu_bursts": ["cpu_ggsn.py bursts"],
        "cpu_drift": ["cpu_ggsn.py drift"],
        "cpu_twin": ["cpu_twin.py udp", "cpu_twin.py tcp"],
    },
    "gpu": {
        "classifier_cnn": ["classifier_networks.py $DATA $WORK cnn --paper"],
        "classifier_transformer": ["classifier_networks.py $DATA $WORK transformer --paper"],
    },
}
COMMANDS = {name: lines for group in GROUPS.values() for name, lines in group.items()}


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def output(command, data, work):
    """The command and its standard output, with no path of this machine."""
    command = command if command.startswith("sliceloop") else f"python benchmarks/{command}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"DATA": data, "WORK": work, "PATH": path, "COLUMNS": "160"}
    done = subprocess.run(
        command, shell=True, cwd=HERE.parent, env=env, capture_output=True, encoding="utf-8"
    )
    text = done.stdout
    if done.returncode:
        raise ChildProcessError(f"{command} failed:\n{text}{done.stderr}")
    for folder, name in ((data, "$DATA"), (work, "$WORK"), (sys.prefix, "."), (HERE.parent, ".")):
        text = text.replace(str(folder), name)
    return "\n".join([f"$ {command}", *map(str.rstrip, text.splitlines()), ""])


def take(name, data):
    git = ["git", "-C", HERE.parent]
    commit = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    paths = ["src", "benchmarks", ":!benchmarks/results"]
    if subprocess.check_output([*git, "status", "--porcelain", *paths]):
        commit += " with changes"
    before = cpu_seconds()
    with tempfile.TemporaryDirectory() as work:
        parts = [output(command, data, work) for command in COMMANDS[name]]
    head = f"Commit {commit}, {cpu_seconds() - before:,.0f} s of CPU\n"
    (HERE / "results").mkdir(exist_ok=True)
    (HERE / "results" / f"{name}.txt").write_text("\n".join([head, *parts]))


def main(data=None, *wanted):
    names = [name for one in wanted for name in GROUPS.get(one, [one])]
    if not names or set(names) - set(COMMANDS):
        sys.exit("\n".join([__doc__, *(f"{key}: {' '.join(one)}" for key, one in GROUPS.items())]))
    failed = []
    for name in names:
        began = time.monotonic()
        try:
            take(name, str(Path(data).resolve()))
        except ChildProcessError as error:
            failed.append(name)
            print(error, file=sys.stderr)
        print(f"{name}: {time.monotonic() - began:.0f} s", flush=True)
    if failed:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
