"""``plan``: whether a scenario's SLAs fit, how far they could grow, and whether a constant does."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import DIRECTIONS, Slice
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.scenario.outcome import Outcome, check_simulated
from sliceloop.experiment.scenario.schema import Scenario, as_scenario
from sliceloop.experiment.static import best_static, outcomes, with_slas
from sliceloop.loop.verdicts import best_effort_mbps, judged
from sliceloop.prb.load import STATIC
from sliceloop.system.plugins import Spec, short_name
from sliceloop.twin.settings import MAX_UES

#: Headroom is sought between one over this and this.
MOST_HEADROOM = 16.0

_HALVINGS = 4  # of a doubling, which leaves 4%
_STATIC_SETTINGS = 12
_EVENTS = 3  # a share can be told from zero, at 95% confidence, once it would bring this many

_Figures = Mapping[str, Any]


@dataclass(frozen=True)
class SliceVerdict:
    """How one slice's SLA fared.

    Attributes:
        cause: The clause that failed most, such as ``downlink rate``, if any failed.
    """

    met: bool
    violation_share: float
    cause: str | None


@dataclass(frozen=True, repr=False)
class Plan:
    """What ``plan`` found, all of it on the twin. ``docs/slas.md`` explains each figure."""

    policy: str
    met: bool
    violation_share: float
    slices: dict[str, SliceVerdict]
    headroom: float | None
    first_to_fail: str | None
    first_cause: str | None
    more_ues: dict[str, int]
    best_effort_mbps: float
    static_met: bool
    static_violation_share: float
    static_best_effort_mbps: float
    static: Scenario
    notes: list[str]

    @property
    def summary(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        keys = ("min_share", "max_share", "scheduler_priority")
        static = {one.name: {key: getattr(one, key) for key in keys} for one in self.static.slices}
        slices = {name: asdict(verdict) for name, verdict in self.slices.items()}
        return vars(self) | {"slices": slices, "static": static}

    def ocudu_yaml(self) -> str:
        """The best constant configuration, as a file to give an OCUDU gNB after its own."""
        return ocudu_yaml(self.static.shape())

    def __repr__(self) -> str:
        headroom = "" if self.headroom is None else f", headroom {self.headroom:.2f}"
        return f"Plan({'met' if self.met else 'not met'} under {self.policy}{headroom})"


def plan(
    scenario: Scenario | Path | str,
    policy: Spec = None,
    trials: int = 3,
    more: tuple[str, ...] = (),
    executor: Executor | None = None,
) -> Plan:
    """Simulate a scenario at its own load and at others, and search a constant configuration.

    Args:
        policy: In place of the scenario's own. ``static`` is searched anew at every load.
        trials: At each load.
        more: Slices for which to count how many more of their UEs fit.
    """
    scenario = with_slas(as_scenario(scenario))
    policy = scenario.controllers.policy if policy is None else policy
    scenario = scenario.changed(policy="configured" if policy == STATIC else policy)
    if trials < 1:
        raise UserError("trials: a plan takes at least 1")
    check_simulated(scenario)
    crowds = {name: _crowding(scenario, name) for name in more}
    with nullcontext(executor) if executor else Executor() as pool:

        def search(one: Scenario) -> Scenario:
            return best_static(one, pool, _STATIC_SETTINGS, trials)

        def simulate(one: Scenario) -> _Figures:
            return outcomes([search(one) if policy == STATIC else one], trials, pool)[0].summary()

        static = search(scenario)
        found = outcomes([static] if policy == STATIC else [static, scenario], trials, pool)
        constant, figures = found[0].summary(), found[-1].summary()
        if math.isnan(figures["violation_share"]):
            raise UserError("no slice with an SLA had any traffic; give one a UE that sends")
        factor, beyond = headroom(scenario, simulate, figures)
        more_ues = {name: _more_ues(scenario, simulate, *crowd) for name, crowd in crowds.items()}

    verdicts, failing = _verdicts(scenario, figures), _verdicts(scenario, beyond or figures)
    first = max(failing, key=lambda name: failing[name].violation_share)
    return Plan(
        policy=short_name(policy),
        met=_is_met(scenario, figures),
        violation_share=figures["violation_share"],
        slices=verdicts,
        headroom=factor,
        first_to_fail=None if failing[first].met else first,
        first_cause=None if failing[first].met else failing[first].cause,
        more_ues=more_ues,
        best_effort_mbps=best_effort_mbps(figures),
        static_met=_is_met(scenario, constant),
        static_violation_share=constant["violation_share"],
        static_best_effort_mbps=best_effort_mbps(constant),
        static=static,
        notes=_notes(scenario, found[-1]),
    )


def scaled(scenario: Scenario, factor: float) -> Scenario:
    """With every guaranteed rate multiplied, and the test traffic of those slices on that link."""
    slices = scenario.shape().slices
    rated = {(s.name.lower(), k) for s in slices for k in DIRECTIONS if (a := s.sla(k)) and a.mbps}
    cells = []
    for cell in scenario.cells:
        ues = []
        for ue in cell.ues:
            traffic = [
                phase.changed(mbps=phase.mbps * factor)
                if phase.mbps and ((ue.slice or "").lower(), phase.direction) in rated
                else phase.changed(scale=phase.scale * factor)
                if phase.rates and any(((ue.slice or "").lower(), k) in rated for k in DIRECTIONS)
                else phase
                for phase in ue.traffic
            ]
            ues.append(ue.changed(traffic=traffic))
        cells.append(cell.changed(ues=ues))
    return scenario.changed(cells=cells, slices=[_times(one, factor) for one in slices])


def headroom(
    scenario: Scenario, simulate: Callable[[Scenario], _Figures], at_one: _Figures
) -> tuple[float | None, _Figures | None]:
    """The largest factor that keeps the pooled violation share within the tolerance, to 4%.

    Also return the figures at the least factor that failed. With no guaranteed rate, both are None.
    """
    if all(_times(one, 2) == one for one in scenario.slices):
        return None, None
    found = {1.0: at_one}

    def passes(factor: float) -> bool:
        if factor not in found:
            found[factor] = simulate(scaled(scenario, factor))
        return not found[factor]["violation_share"] > scenario.tolerance

    low = 1.0
    while not passes(low):
        if low <= 1 / MOST_HEADROOM:
            return 0.0, found[low]
        low /= 2
    while passes(high := 2 * low):
        if (low := high) >= MOST_HEADROOM:
            return low, None
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if passes(middle) else (low, middle)
    return low, found[high]


def ocudu_yaml(cell: Cell) -> str:
    """A cell's slices as OCUDU's ``cell_cfg.slicing``."""
    if cell.radio == "lte" or not cell.sharing:
        raise UserError('OCUDU runs NR cells whose slices share; give the cell radio = "nr30"')
    listed = []
    for one in cell.slices:
        if one.snssai is None:
            raise UserError(
                f'OCUDU knows a slice by its S-NSSAI; give {one.name} snssai = "SST:SD"'
            )
        ratios = {
            "min_prb_policy_ratio": round(100 * one.min_share),
            "max_prb_policy_ratio": max(1, round(100 * one.max_share)),
            "priority": one.scheduler_priority,
        }
        if dedicated := round(100 * one.dedicated_share):  # OCUDU refuses a 0 here
            ratios["ded_prb_policy_ratio"] = dedicated
        name = {key: value for key, value in one.snssai._asdict().items() if value is not None}
        listed.append(name | {"sched_cfg": ratios})
    return yaml.safe_dump({"cell_cfg": {"slicing": listed}}, sort_keys=False)


def _times(one: Slice, factor: float) -> Slice:
    slas = {link: sla for link in DIRECTIONS if (sla := one.sla(link)) and sla.mbps}
    return one.changed(**{k: sla.changed(mbps=(sla.mbps or 0) * factor) for k, sla in slas.items()})


def _crowding(scenario: Scenario, name: str) -> tuple[Callable[[int], Scenario], int]:
    """A way to add UEs like a slice's first to its cell, and the most that the twin takes.

    The slice's guarantees grow with its UEs, or the new ones would be owed nothing.
    """
    index = scenario.shape().index(name)
    for cell in scenario.cells:
        if own := [ue for ue in cell.ues if (ue.slice or "").lower() == name.lower()]:
            break
    else:
        raise UserError(f'no UE has slice = "{name}", so there is none to add more of')

    def crowded(count: int) -> Scenario:
        cells, slices = list(scenario.cells), list(scenario.slices)
        cells[cells.index(cell)] = cell.changed(ues=(*cell.ues, own[0].changed(count=count)))
        slices[index] = _times(slices[index], 1 + count / sum(ue.count for ue in own))
        return scenario.changed(cells=cells, slices=slices)

    return crowded, MAX_UES - cell.ue_count


def _more_ues(
    scenario: Scenario,
    simulate: Callable[[Scenario], _Figures],
    crowded: Callable[[int], Scenario],
    most: int,
) -> int:
    fits, fails = 0, most + 1
    while fails - fits > 1:
        count = min(2 * fits + 1, (fits + fails) // 2)
        fits, fails = (
            (count, fails) if _is_met(scenario, simulate(crowded(count))) else (fits, count)
        )
    return fits


def _verdicts(scenario: Scenario, figures: _Figures) -> dict[str, SliceVerdict]:
    """A slice that had no traffic was owed nothing."""
    return {
        name: SliceVerdict(
            one["met"] is not False, float(np.nan_to_num(one["violation_share"])), one["cause"]
        )
        for name, one in judged(figures, scenario.tolerance)["slices"].items()
        if "met" in one
    }


def _is_met(scenario: Scenario, figures: _Figures) -> bool:
    return all(verdict.met for verdict in _verdicts(scenario, figures).values())


def _notes(scenario: Scenario, outcome: Outcome) -> list[str]:
    """What the verdicts do not show."""
    cell = scenario.shape()
    notes = [
        f"as on OCUDU, {one.name}'s min_share of {one.min_share:.0%} is also its cap while it has "
        "one busy UE; the policy default lifts it then, and a constant configuration cannot"
        for one in cell.slices
        if cell.sharing and cell.radio != "lte" and 0 < one.min_share < one.max_share
    ]
    for one in (one for one in scenario.slices if one.has_sla):
        service = outcome.service[one.name]
        if service.traffic_s * scenario.tolerance < _EVENTS:
            notes.append(
                f"{one.name} had traffic in {service.traffic_s} s, too few to support a violation "
                f"share of {100 * scenario.tolerance:g}%; raise seconds or trials"
            )
        if (excused := service.figures().get("excused_share", 0)) > scenario.tolerance:
            notes.append(
                f"{one.name} offered more than its mbps in {excused:.0%} of its seconds, in which "
                "its deadline was not judged; raise mbps to cover what it sends"
            )
        for link, sent in zip(DIRECTIONS, (service.downlink, service.uplink), strict=True):
            sla = one.sla(link)
            if sent and sla and sla.delay_ms and sent.offered * (1 - sla.reliability) < _EVENTS:
                notes.append(
                    f"{one.name} sent {sent.offered:,} {link} packets, too few to support a "
                    f"reliability of {sla.reliability}; raise seconds or trials"
                )
    return notes
