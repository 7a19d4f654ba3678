"""The default classifier's part of ``sliceloop classifier study``, as tables.

python benchmarks/classifier_default.py $DATA
"""

import sys
from pathlib import Path

from sliceloop.cli.common import print_table
from sliceloop.experiment.classifier.corpus import Corpus
from sliceloop.papers.classifier.study import default_results
from sliceloop.papers.classifier.tractor import logged

SCORES = ("accuracy", "in_call_accuracy", "moves_per_minute", "calibration_error", "unknown_share")


def show(title, rows, columns=None):
    """A table of named rows, each of which maps columns to values."""
    columns = list(columns or next(iter(rows.values())))
    cells = [
        [name, *(f"{v:.3f}" if isinstance(v, float) else v for v in map(row.get, columns))]
        for name, row in rows.items()
    ]
    print_table([title, *columns], cells)


def main(data):
    found = default_results(data, Corpus.of(logged(data)))
    default = found["default"]
    print("Days of each fold:", "; ".join(map(" + ".join, found["days"])))
    timed = {f"{one['kpis']}, {one['period_ms']} ms": one for one in found["kpi_sets"]}
    timed = {"scope, 250 ms": default} | timed
    scored = timed | {
        "scope, on the 14 and 18 PRB logs": default["sliced_logs"],
        "scope, on simulated logs": default["twin_logs"],
        "The paper's split and training": found["paper_split"]["plain"],
        "The paper's split, our training": found["paper_split"]["shipped"],
    }
    show("Days held out, but for the last two", scored, SCORES)
    show("Calls", {name: one["reaction"] for name, one in timed.items()})
    show("Recall", {"Active rows": default["recall"], "In call": default["in_call_recall"]})
    show("Median, s", {"Handover": default["handover_median_s"]})
    show("In the twin's closed loop", default["closed_loop"])
    logs = {Path(one["name"]).name: one for one in default["recordings"]}
    show("Log", logs, ("group", "active_rows", "recall", "unknown_share", "moves_per_minute"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
