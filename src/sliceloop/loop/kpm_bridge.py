"""The controller for an xApp that runs on a RIC of its own and decodes KPM itself."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.radio import Capabilities, Observation
from sliceloop.loop.controller import SliceController
from sliceloop.ran.e2 import measurements
from sliceloop.ran.e2.measurements import RATES
from sliceloop.ran.ratios import NR_CELL, Bounds, Slicing, slice_bounds, ue_bounds
from sliceloop.ran.rows import Rows
from sliceloop.system.plugins import Spec


@dataclass(frozen=True)
class Advice:
    """One period's decision. Send ``slices`` by CCC, or ``ues`` by RC style 2 action 6."""

    classes: dict[int, str]
    slices: dict[str, Bounds]
    ues: dict[int, Bounds]


class KpmBridge:
    """Turns one E2 node's KPM reports into advice. It needs neither SCTP nor the ``e2`` extra.

    Args:
        cell: Its period must be that of the subscription.
        names: The measurements that were subscribed to. Both rates must be among them.
    """

    def __init__(
        self,
        cell: Cell = NR_CELL,
        policy: Spec = "default",
        classifier: Spec = "default",
        names: Sequence[str] = RATES,
        slicing: Slicing | None = None,
    ) -> None:
        _need_rates(names, "the subscription")
        self.cell, self.names, self._shares = cell, names, cell.configured
        self.counts: Counter[str] = Counter()
        self._rows = Rows("the node", (slicing or Slicing()).homes(cell), self.counts)
        plant = Capabilities(measurements.kpis_of(names), split=True, moves=False, ue_bounds=True)
        self._controller = SliceController.named(policy, classifier, plant, cell.period_ms)

    def decide(
        self, reports: Mapping[int, Mapping[str, Sequence[float | None]]], unix_time: float
    ) -> Advice:
        """Decide from each UE's records by measurement name, with None for ``noValue``."""
        for ue, report in reports.items():
            _need_rates(report, f"the report of UE {ue}")
        cell, ues = self.cell, list(reports)
        means = [{name: measurements.mean(r) for name, r in ue.items()} for ue in reports.values()]
        ids, kpis, slices = self._rows.make(
            ues, unix_time, lambda rows: measurements.fill_kpis(rows, cell, self.names, means)
        )
        observation = Observation(
            unix_time, cell, ids, kpis, slices, None, "unconfirmed", shares=self._shares
        )
        command = self._controller.decide(observation, unix_time)
        classes = [] if command.classes is None else command.classes.tolist()
        known = (*cell.classes, "unknown")
        names = {ue: known[label] for ue, label in zip(ues, classes, strict=True)}
        if self._controller.policy is None:
            return Advice(names, {}, {})
        shares = self._shares = command.as_shares(cell) or self._shares
        return Advice(
            names,
            dict(zip(cell.names, slice_bounds(shares), strict=True)),
            dict(zip(ues, ue_bounds(cell, shares, classes, slices.tolist()), strict=True)),
        )


def _need_rates(names: Collection[str], what: str) -> None:
    if missing := [name for name in RATES if name not in names]:
        raise UserError(f"{what} lacks {' and '.join(missing)}; subscribe to both rates")
