"""Running totals of a radio run, in constant memory."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sliceloop.core.arrays import Floats, Ints, jit, ratio
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command, Observation
from sliceloop.core.slices import SLICE_OF_CLASS, SLICES, UNKNOWN
from sliceloop.kpi.scores import row_score, scored_classes
from sliceloop.twin.delivery import SliceService

_SCORE, _SCORED, _PLACED, _ROWS, _UNKNOWN = range(5)
#: What a run says of a UE that the classifier calls unknown.
STAYS = "sends traffic unlike any that the classifier learnt, and stays where it is"
#: A few unknown periods are no news: phones have them too.
_NOTED_SHARE, _NOTED_S = 0.05, 5.0
#: The figures that stand beside the paper's score, as a slice and one of its figures.
PAPER_HEADLINE = {
    "urllc_late_share": ("urllc", "late_share"),
    "urllc_p99_ms": ("urllc", "p99_ms"),
    "embb_bytes": ("embb", "delivered_bytes"),
    "mmtc_drop_share": ("mmtc", "drop_share"),
}


class Tally:
    """A watcher that averages over UEs and periods, by each UE's home slice.

    Attributes:
        classified: Whether a classifier gives the commands' classes.
    """

    def __init__(self, cell: Cell, classified: bool = True) -> None:
        self.cell, self.periods = cell, 0
        self.classified = classified and any(one.classes for one in cell.slices)
        self._homes_known = False
        self._sums = np.zeros((len(cell.slices), 5))
        self._unknown_since: dict[int, float] = {}

    def __call__(self, observation: Observation, command: Command | None = None) -> None:
        self.periods += 1
        classes, homes = scored_classes(observation), observation.homes
        self._homes_known = homes is not None or observation.labels is not None
        if homes is None:
            by_class = np.array([*SLICE_OF_CLASS, UNKNOWN])[classes]
            homes = by_class if self.cell.is_paper else observation.slices
        period_s = observation.cell.period_s
        _add(self._sums, observation.kpis, classes, homes, observation.slices, period_s)
        said = command.classes if command and self.classified else None
        if said is not None and UNKNOWN in said.tolist():
            np.add.at(self._sums[:, _UNKNOWN], homes[(said == UNKNOWN) & (homes != UNKNOWN)], 1)

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally(self.cell, self.classified)
        both.periods, both._sums = self.periods + other.periods, self._sums + other._sums
        both._homes_known = self._homes_known and other._homes_known
        return both

    @property
    def score_sums(self) -> Floats:
        """By slice, the scores of all its UEs and periods."""
        return self._sums[:, _SCORE]

    @property
    def score(self) -> float:
        """The paper's score. NaN where the plant lacks a KPI that some slice's score needs."""
        if ((self._sums[:, _SCORED] == 0) & (self._sums[:, _ROWS] > 0)).any():
            return math.nan
        return ratio(self._sums[:, _SCORE].sum(), self._sums[:, _SCORED].sum())

    def summary(self, service: Mapping[str, SliceService] | None = None) -> dict[str, Any]:
        """Each slice's figures, with the service that a twin measured.

        ``placed_share`` is the share of UE-periods spent at home, where classes place UEs, and
        ``unknown_share`` the share that the classifier called unknown. Only the paper's slices
        have a score.
        """
        slices: dict[str, dict[str, float]] = {name: {} for name in self.cell.names}
        for (name, figures), sums in zip(slices.items(), self._sums, strict=True):
            if self.cell.is_paper:
                figures["score"] = ratio(sums[_SCORE], sums[_SCORED])
            if self._homes_known and self.cell.sliced and any(s.classes for s in self.cell.slices):
                figures["placed_share"] = ratio(sums[_PLACED], sums[_ROWS])
            if any(one.classes for one in self.cell.slices):
                figures["unknown_share"] = ratio(sums[_UNKNOWN], sums[_ROWS])
            if service:
                figures |= service[name].figures()
        score = {"score": self.score} if self.cell.is_paper else {}
        return {**score, **headline(service or {}), "periods": self.periods, "slices": slices}

    def unknown_note(self) -> str:
        """A sentence on the slices whose UEs the classifier often did not know, if any."""
        often = [
            f"{sums[_UNKNOWN] / sums[_ROWS]:.0%} of {one.name}'s"
            for one, sums in zip(self.cell.slices, self._sums, strict=True)
            if one.classes and sums[_UNKNOWN] > _NOTED_SHARE * sums[_ROWS]
        ]
        if not often:
            return ""
        return (
            f"the classifier called {', '.join(often)} traffic unknown, and left those UEs where "
            "they were; give them a slice, use --classifier none, or train on that traffic"
        )

    def newly_unknown(self, observation: Observation, command: Command) -> list[int]:
        """The UEs that have just been unknown for some seconds on end."""
        if not self.classified or command.classes is None:
            return []
        before, now = self._unknown_since, observation.time
        ues = observation.ues[command.classes == UNKNOWN].tolist()
        self._unknown_since = since = {ue: before.get(ue, now) for ue in ues}
        due = [ue for ue in ues if now - since[ue] >= _NOTED_S]
        since |= dict.fromkeys(due, math.inf)
        return due


def headline(service: Mapping[str, SliceService]) -> dict[str, float]:
    """The figures of the cell as a whole. The paper's score can be gamed, so these go with it."""
    found = {}
    if promised := _promised(service):
        violated = sum(one.violated_s for one in promised)
        found["violation_share"] = ratio(violated, sum(one.traffic_s for one in promised))
    if tuple(service) == SLICES:
        figures = {name: one.figures() for name, one in service.items()}
        found |= {key: figures[name][figure] for key, (name, figure) in PAPER_HEADLINE.items()}
    return found


def headline_wholes(service: Mapping[str, SliceService]) -> dict[str, float]:
    """For each share in ``headline``, what it is a share of."""
    wholes = {name: one.wholes() for name, one in service.items()}
    paper = PAPER_HEADLINE.items() if tuple(service) == SLICES else ()
    found = {key: wholes[name][figure] for key, (name, figure) in paper if figure in wholes[name]}
    if promised := _promised(service):
        found["violation_share"] = sum(one.traffic_s for one in promised)
    return found


def _promised(service: Mapping[str, SliceService]) -> list[SliceService]:
    return [one for one in service.values() if one.clause_s is not None]


@jit
def _add(
    sums: Floats, kpis: Floats, classes: Ints, homes: Ints, slices: Ints, period_s: float
) -> None:
    for i in range(len(homes)):
        home = homes[i]
        if home != UNKNOWN:
            sums[home, _ROWS] += 1
            sums[home, _PLACED] += slices[i] == home
            score = row_score(kpis[i], classes[i], period_s)
            if not math.isnan(score):
                sums[home, _SCORE] += score
                sums[home, _SCORED] += 1
