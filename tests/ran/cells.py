"""A gNB's cell with the paper's slices, as the recorded one was configured."""

from sliceloop.core.slices import PAPER_SLICES, Snssai
from sliceloop.ran.ratios import NR_CELL


def configured(**changes):
    """The cell, with a table of changes for any slice by its name."""
    slices = [
        one.changed(**{"snssai": Snssai(sst, 1)} | changes.get(one.name, {}))
        for one, sst in zip(PAPER_SLICES, (3, 2, 1), strict=True)
    ]
    return NR_CELL.changed(slices=slices)


CELL = configured()

GNB_YAML = """
cell_cfg:
  band: 78
  common_scs: 30
  channel_bandwidth_MHz: 20
  slicing:
    - {sst: 1, sd: 1, sched_cfg: {min_prb_policy_ratio: 10, max_prb_policy_ratio: 90}}
    - {sst: 2, sd: 1}
    - {sst: 3, sd: 1}
metrics:
  periodicity:
    du_report_period: 250
"""
