"""Each slice's SLA state, second by second, from a base station's own counters.

The twin's clauses judge both accounts of ``Evidence``. A clause is violated if it fails at best,
kept if it holds at worst, and otherwise unjudged.
"""

import math
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from sliceloop.core.arrays import Floats, ratio
from sliceloop.core.cell import Cell
from sliceloop.core.radio import Observation
from sliceloop.core.slices import DIRECTIONS, UNKNOWN, Sla, Slice
from sliceloop.loop.live.evidence import FIELDS, Evidence
from sliceloop.twin.delivery import violations

State = Literal["violated", "unjudged", "kept", "idle"]
#: A slice is in the first of these that any of its clauses is in.
STATES: tuple[State, ...] = ("violated", "unjudged", "kept", "idle")

_WORDS = {"unjudged": "not judgeable", "idle": "no traffic"}
_ACCOUNT = np.dtype([(name, float) for name in FIELDS])


class SlaState(NamedTuple):
    """One slice's last second.

    Attributes:
        clauses: The state of each clause that it has, such as ``downlink_rate``.
        detail: The clauses that are in its state, with what was measured or what is missing.
    """

    state: State
    clauses: dict[str, State]
    detail: str = ""

    def __str__(self) -> str:
        return _WORDS.get(self.state, self.state) + (f" ({self.detail})" if self.detail else "")

    def unjudged(self, why: str) -> "SlaState":
        return SlaState("unjudged", dict.fromkeys(self.clauses, "unjudged"), why)


class SlaWatch:
    """Judges one cell. Each second is held to the SLAs that were in force at its end.

    Attributes:
        states: By name, each slice with an SLA. It is replaced, so any thread may read it.
        seconds: By slice, the seconds in each state, and those in which each clause failed.
    """

    def __init__(self, cell: Cell) -> None:
        self.states: dict[str, SlaState] = {}
        self.seconds: dict[str, Counter[str]] = {name: Counter() for name in cell.names}
        self._names, self._evidence = cell.names, Evidence()
        self._rlc = np.zeros((3, len(cell.slices)))
        self._second: list[tuple[Floats, Floats]] = []

    def __call__(self, obs: Observation) -> list[State | None] | None:
        """Take a period. If it ends a second, give each slice's state in that second."""
        cell = obs.cell
        counted = obs.service is not None or obs.counters
        if not (counted or self.states or any(one.has_sla for one in cell.slices)):
            return None
        self._second.append((self._evidence.of(obs), self._evidence.rlc))
        self._rlc += self._evidence.rlc
        length_s = len(self._second) * cell.period_s
        if length_s + cell.period_s / 2 < 1:
            return None
        accounts, rlc = (np.sum(parts, axis=0) for parts in zip(*self._second, strict=True))
        self._second, states, present = [], {}, set(obs.slices.tolist())
        for index, one in enumerate(cell.slices):
            if one.has_sla:
                state = _state(one, accounts[..., index], _mean_ms(rlc[:, index]), length_s)
                if UNKNOWN in present and index not in present:
                    state = state.unjudged("no UE is known to be in it")
                failed = [clause for clause in state.clauses if state.clauses[clause] == "violated"]
                passed = dict.fromkeys(state.clauses, 0)
                self.seconds[one.name].update(passed)
                self.seconds[one.name].update([state.state, *failed] * max(round(length_s), 1))
                states[one.name] = state
        self.states = states
        return [states[name].state if name in states else None for name in cell.names] or None

    def skip(self, seconds: float) -> None:
        """Count a time without reports, in which anything may have happened."""
        self._evidence, self._second = Evidence(), []
        for name in self.states:
            self.seconds[name]["unjudged"] += round(seconds)

    def figures(self, name: str) -> dict[str, float]:
        """A slice's figures for the summary. Its ``violation_share`` is only what was seen."""
        found, rlc = {}, self._rlc[:, self._names.index(name)]
        if seconds := dict(self.seconds[name]):
            idle, kept, unjudged, violated = (seconds.pop(state, 0) for state in STATES[::-1])
            parts = {f"{clause}_violation": failed for clause, failed in seconds.items()}
            parts = {"violation": violated, "unjudged": unjudged, **parts}
            whole = kept + unjudged + violated
            found = {f"{key}_share": ratio(part, whole) for key, part in parts.items()}
            found |= {"traffic_s": whole, "idle_s": idle}
        if rlc[0]:
            found |= {"drop_share": rlc[1] / rlc[0], "mean_delay_ms": _mean_ms(rlc)}
        return found


def _mean_ms(rlc: Floats) -> float:
    offered, dropped, delay_ms = rlc.tolist()
    return ratio(delay_ms, offered - dropped)


def _state(one: Slice, accounts: Floats, mean_ms: float, length_s: float) -> SlaState:
    """Judge a slice's accounts, which are by [``FIELDS``, best or worst, link]."""
    clauses: dict[str, State] = {}
    details = {}
    for link, direction in enumerate(DIRECTIONS):
        if sla := one.sla(direction):
            both = np.array(list(map(tuple, accounts[..., link].T / length_s)), _ACCOUNT)
            (best, worst) = (violations(both[i : i + 1], sla, 1, 1)[:, 0] for i in range(2))
            for row, (kind, given) in enumerate((("rate", sla.mbps), ("delay", sla.delay_ms))):
                state: State = "violated" if best[row] else "unjudged" if worst[row] else "kept"
                if given:
                    clauses[clause := f"{direction}_{kind}"] = state
                    measured = both["delivered_bytes"][0] * 8e-6, math.nan if link else mean_ms
                    details[clause] = f"{direction} {kind}{_measure(sla, kind, state, *measured)}"
    if not accounts[FIELDS.index("busy"), 1].any():
        return SlaState("idle", dict.fromkeys(clauses, "idle"))
    state = min(clauses.values(), key=STATES.index)
    return SlaState(state, clauses, "; ".join(details[c] for c in clauses if clauses[c] == state))


def _measure(sla: Sla, kind: str, state: State, mbps: float, mean_ms: float) -> str:
    if kind == "rate":
        near = mbps > 0.95 * (sla.mbps or 0)
        doubt = "which is too near to tell" if near else "but it may have wanted no more"
        return f": {mbps:.2f} of {sla.mbps:g} Mbit/s" + f", {doubt}" * (state == "unjudged")
    if math.isnan(mean_ms):
        by_state = {"violated": ": its queue is too long", "unjudged": ": no delay is reported"}
        return by_state.get(state, "")
    doubt = f", which cannot show that {100 * sla.reliability:g}% met {sla.delay_ms:g} ms"
    return f": a mean of {mean_ms:.1f} ms{doubt * (state == 'unjudged')}"
