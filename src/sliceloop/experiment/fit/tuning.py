"""Replays a fitted scenario beside its log, to tune it and then to check it."""

import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sliceloop.core.arrays import Floats, ratio
from sliceloop.core.radio import Command, Service
from sliceloop.core.slices import Share
from sliceloop.experiment.fit.carrier import rounded
from sliceloop.experiment.fit.demand import (
    backlogged,
    held_back,
)
from sliceloop.experiment.fit.model import Model
from sliceloop.experiment.fit.write import files_of, write_files
from sliceloop.experiment.scenario.build import build_plant
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.kpi.schema import Kpi
from sliceloop.twin.ue import FIRST_IMSI

_KPIS = [Kpi.TX_BRATE, Kpi.RX_BRATE, Kpi.DL_BUFFER, Kpi.SUM_GRANTED_PRBS]
_ROUNDS = 2
_LEAST_PERIODS = 20


class _Carried(NamedTuple):
    """By period and UE: the bytes of each link's blocks and of the queue, and the PRBs granted."""

    down: Floats
    up: Floats
    queued: Floats
    prbs: Floats
    ip_bytes: Floats


def tune(model: Model, settled: bool) -> dict[str, Any]:
    """Correct the model, and return its figures on the periods that were left out.

    Once they have checked it, those periods count towards its capacity too.

    Args:
        settled: Leave its capacity as it is.
    """
    history = model.history
    queued, granted = map(history.filled, _KPIS[2:])
    logged = _Carried(history.amounts(Kpi.TX_BRATE), model.uplink, queued, granted, queued * np.nan)
    for _ in range(_ROUNDS):
        real, twin = (
            _Carried._make(one[: history.fitted] for one in both)
            for both in (logged, _replay(model))
        )
        _correct_payloads(model, real, twin)
        if not settled:
            _correct_capacity(model, real, twin)
    held_out = _check(model, logged, twin := _replay(model))
    if not settled:
        _correct_capacity(model, logged, twin)
    return held_out


def _replay(model: Model) -> _Carried:
    """Run the scenario as it would be written, with the logged shares and moves on time."""
    history, slicing = model.history, model.slicing
    with tempfile.TemporaryDirectory(prefix="sliceloop-") as folder:
        write_files(files_of(model, path := Path(folder, "draft.toml")))
        scenario = Scenario.read(path)
        twin = build_plant(scenario.changed(radio=scenario.radio.changed(command_delay_ms=0))).twin
    columns = np.array([ue for ue, _, _ in history.stays()])
    places, shares = slicing.places[:, columns], slicing.shares
    moved = set(np.nonzero(np.diff(places, axis=0, prepend=-1))[0].tolist())
    found = np.zeros((len(history), len(history.ues), len(_KPIS) + 1))
    for period in range(len(history)):
        if period in moved:
            twin.apply(Command(moves=dict(zip(twin.imsis, places[period].tolist(), strict=True))))
        if shares is not None and (not period or (shares[period] != shares[period - 1]).any()):
            twin.apply(Command(shares=tuple(map(Share._make, shares[period].tolist()))))
        seen = twin.observe()
        assert seen is not None and seen.service is not None
        ues = columns[seen.ues - FIRST_IMSI]
        found[period, ues, :-1] = seen.kpis[:, _KPIS]
        found[period, ues, -1] = seen.service[:, Service.DELIVERED_BYTES]
    found[:, :, :2] *= history.period_s * 125_000
    return _Carried(*found.transpose(2, 0, 1))


def _correct_payloads(model: Model, logged: _Carried, twin: _Carried) -> None:
    down, up = twin.down.sum(axis=0), twin.up.sum(axis=0)
    np.divide(twin.ip_bytes.sum(axis=0), down, model.payload, where=down > 0)
    model.payload = model.payload.clip(0.3, 1)
    model.uplink_payload *= np.divide(logged.up.sum(axis=0), up, np.ones(len(up)), where=up > 0)
    model.uplink_payload = model.uplink_payload.clip(0.02, 1)


def _correct_capacity(model: Model, logged: _Carried, twin: _Carried) -> None:
    gain = _capacity_gain(logged, twin, model.history.period_s)
    model.radio["capacity"] = rounded(model.radio["capacity"] * gain)


def _capacity_gain(logged: _Carried, twin: _Carried, period_s: float) -> float:
    """How much more the real cell's grants carried than the twin's, where queues filled them."""
    real, own = (held_back(one.queued, one.down, period_s) for one in (logged, twin))
    if twin.down[both := real & own].any():
        return float(logged.down[both].sum() / twin.down[both].sum())
    # A short backlog may end within a period, so only the bytes of each PRB compare.
    both = backlogged(logged.queued, logged.down) & backlogged(twin.queued, twin.down)
    if np.count_nonzero(both := both & (logged.prbs * twin.down > 0)) >= _LEAST_PERIODS:
        first, second = (one.down[both].sum() / one.prbs[both].sum() for one in (logged, twin))
        return float(first / second)
    # Where only the twin fell behind, the real cell could carry at least what it sent.
    return max(float(logged.down[own].sum() / max(twin.down[own].sum(), 1)), 1)


def _check(model: Model, logged: _Carried, twin: _Carried) -> dict[str, Any]:
    """Each slice's figures over the periods that the fit left out."""
    history, slices = model.history, {}
    part, seconds = slice(history.fitted, None), (len(history) - history.fitted) * history.period_s
    gaps = 0.0
    for home in np.unique(model.slicing.homes):
        figures = {}
        for side, carried in (("logged", logged), ("twin", twin)):
            down, up, queued, *_ = (one[part, model.slicing.homes == home].sum() for one in carried)
            figures[f"{side}_mbps"] = down * 8e-6 / seconds
            figures[f"{side}_uplink_mbps"] = up * 8e-6 / seconds
            figures[f"{side}_wait_ms"] = ratio(queued * history.log.period_ms, down)  # Little's law
        if "dl_buffer" not in history.log.reported:
            figures["logged_wait_ms"] = math.nan
        figures["error"] = ratio(figures["twin_mbps"], figures["logged_mbps"]) - 1
        gaps += abs(figures["twin_mbps"] - figures["logged_mbps"])
        slices[model.slicing.cell.names[home]] = figures
    error = ratio(gaps, sum(figures["logged_mbps"] for figures in slices.values()))
    return {"seconds": seconds, "error": error, "slices": slices}
