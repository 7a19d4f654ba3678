"""The twin against every real log whose trace is known.

Usage: python benchmarks/twin_fidelity.py $DATA
"""

import sys
from dataclasses import replace
from pathlib import Path

from sliceloop.cli.common import print_table
from sliceloop.experiment.fidelity import agreement, check_twin, pair_up
from sliceloop.report.tables import figure_table
from sliceloop.traffic.read import read_trace

#: Logs of 14- and 18-PRB slices, and the trace that each replays.
SLICED = {
    "Trial1/Raw/embb1010123456002": "embb",
    "Trial2/Raw/urll_1010123456002": "urll_2",
    "Trial3/Raw/embb3_1010123456002": "embb_3",
    "Trial3/Raw/mmtc_1010123456002": "mmtc_3",
    "Trial4/Raw/embb_1010123456002": "embb_3",
    "Trial4/Raw/mmtc_1010123456002": "mmtc_3",
    "Trial5/Raw/embb_1010123456002": "embb_11_18",
    "Trial5/Raw/mmtc_1010123456002": "mmtc_11_18",
    "Trial6/Raw/t2_1010123456003": "embb_11_18",
    "Trial6/Raw/t3_1010123456003": "mmtc_2",
    "Trial6/Raw/t4_1010123456003": "embb_3",
    "Trial6/Raw/t5_1010123456003": "mmtc_3",
    "Trial6/Raw/t6_1010123456002": "mmtc",
    "Trial6/Raw/t6_1010123456003": "mmtc_11_18",
}


def totals(found):
    return {key: round(float(found[key]), 4) for key in found if key not in ("pairs", "kpis")}


def show(pairs):
    found = agreement(pairs)
    print_table(*figure_table("Log", found["pairs"]))
    print_table(*figure_table("KPI", found["kpis"]))
    print(totals(found))


def main(data):
    traces, logs = data / "tractor/raw", data / "tractor/logs/SingleUE"
    show(check_twin(traces, logs / "Trial7/Raw"))
    slower = agreement(check_twin(traces, logs / "Trial7/Raw", request_period_ms=40))
    print("With scheduling requests every 40 ms:", totals(slower))
    sliced = []
    for log, trace in SLICED.items():
        pair = pair_up(read_trace(traces / f"{trace}.csv.gz"), logs / f"{log}_metrics.csv.gz")
        sliced.append(replace(pair, name=f"{log[:6]} {trace}"))
    show(sliced)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
