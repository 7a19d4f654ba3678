"""Train the PRB policies that ship, on three of the six recording days of TRACTOR+'s chunks.

    python scripts/fit_policies.py $DATA/tractor_plus/chunks WORK [default] [paper]

The chunks are by Groen et al. (github.com/genesys-neu/oran-resource-opt). The other days are left
for ``benchmarks/prb.py``. A run that was stopped resumes from WORK.
"""

import logging
import shutil
import sys
from pathlib import Path

from varied_testbed import VariedTestbed

from sliceloop.experiment.executor import Executor
from sliceloop.experiment.prb.improve import Rounds, improve
from sliceloop.experiment.prb.trials import TwinTestbed
from sliceloop.prb.load import SHIPPED

TUNING_DAYS = ("first", "03_03", "05_18")


def fit_default(traces: Path, work: Path, pool: Executor) -> None:
    plan = Rounds(method="default", start="headroom", rounds=3, trials=2, exploring=600)
    testbed = VariedTestbed(traces=traces, days=TUNING_DAYS, seconds=80)
    shutil.copyfile(improve(plan, testbed, work, pool)["policy"], SHIPPED["default"])


def fit_paper(traces: Path, work: Path, pool: Executor) -> None:
    plan = Rounds()
    improve(plan, TwinTestbed(traces=traces, days=TUNING_DAYS), work, pool)
    for name in ("dqn", "tabular"):
        shutil.copyfile(work / f"round-{plan.rounds}" / f"{name}.npz", SHIPPED[name])


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    traces, work, *wanted = sys.argv[1:]
    with Executor() as pool:
        for name, fit in {"default": fit_default, "paper": fit_paper}.items():
            if name in wanted or not wanted:
                fit(Path(traces), Path(work) / name, pool)
