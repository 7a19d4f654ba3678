"""Measures what stock SCOPE's missing idle rows cost the classifier, on real single-UE logs.

python benchmarks/stock_scope.py tractor/logs/SingleUE/Trial7/Raw

Each class's recall is taken over the rows that stock SCOPE sends, which every arm has.
"""

import argparse
import json
import math
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from sliceloop.classify.load import load_classifier
from sliceloop.core.arrays import Floats
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Observation
from sliceloop.core.slices import CLASSES, CTRL, class_from_prefix
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.scope.periods import Periods
from sliceloop.ran.scope.reports import is_idle

#: Whether idle rows are left out, and whether they are then supplied.
ARMS = {"every row": (False, False), "left out": (True, False), "supplied": (True, True)}


def classes(kpis: Floats, supplied: bool) -> list[int]:
    """The class at each busy row, once the rows have been sorted into periods as the xApp does."""
    cell, classifier = Cell(), load_classifier("default")
    periods, found = Periods(cell.period_ms, Counter()), []
    periods.omits_idle = supplied
    for row in kpis:
        periods.add((row[Kpi.TIMESTAMP], 1, row[Kpi.IMSI], row), 0.0)
        periods.close_overdue(math.inf)
    for period in periods.ready:
        rows, one = np.array(list(period.rows.values())), np.zeros(1, np.int64)
        verdict = classifier.classify(
            Observation(period.time, cell, one, rows, one, None), period.time
        )
        found += verdict.classes[~is_idle(rows)].tolist()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, help="a folder of logs whose names start with a class")
    right: dict[str, dict[str, list[bool]]] = {arm: defaultdict(list) for arm in ARMS}
    for file in sorted(parser.parse_args().logs.iterdir()):
        if (label := class_from_prefix(file.name)) is None or label == CTRL:
            continue
        kpis = read_log(file).kpis
        for arm, (left_out, supplied) in ARMS.items():
            found = classes(kpis[~is_idle(kpis)] if left_out else kpis, supplied)
            right[arm][CLASSES[label]] += [one == label for one in found]
    for arm, by_class in right.items():
        recall = {name: round(float(np.mean(hits)), 3) for name, hits in by_class.items()}
        print(json.dumps({"arm": arm, **recall, "mean": round(np.mean([*recall.values()]), 3)}))


if __name__ == "__main__":
    main()
