"""The controllers of ``sliceloop reproduce --part cpu``, as a table: RL-Loop's, and its rivals."""

from sliceloop.cli.common import print_table
from sliceloop.experiment.cpu.paper import run_paper

rows = [
    (name, f"{one.mean_millicores:.0f}", f"{one.mean_usage:.0f}", f"{one.beta:.3f}", f"{lax:.3f}")
    for name, (one, lax) in run_paper().results.items()
]
print_table(("Controller", "Limit, millicores", "Usage", "β", "β by the paper's 1 Mbit/s"), rows)
