"""``fit_twin``: a scenario from a log, tuned by replaying it and checked on its last quarter."""

import math
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sliceloop.core.arrays import Floats, ratio
from sliceloop.core.carrier import Carrier, Radio
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.link import bytes_per_prb, cqi_of_mcs
from sliceloop.core.radio import Command, Service
from sliceloop.core.slices import PAPER_SLICES, SLICES, Share
from sliceloop.experiment.fit.carrier import channels, first_capacity, fit_carrier
from sliceloop.experiment.fit.demand import (
    LARGEST_PACKET,
    Queue,
    backlogged,
    find_demand,
    held_back,
)
from sliceloop.experiment.fit.history import History, history_of
from sliceloop.experiment.fit.slicing import Slicing, find_slicing, listed
from sliceloop.experiment.fit.write import HIDDEN_SHARE, Model, files_of
from sliceloop.experiment.scenario.build import build_plant
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.files.output import check_output, replacing
from sliceloop.kpi.logged_cell import logged_cell
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.layout import PERIODS
from sliceloop.loop.recording import CellRecording
from sliceloop.ran.ocudu.config import read_gnb_config
from sliceloop.twin.interference import sinr_db
from sliceloop.twin.lte.radio import LteRadio
from sliceloop.twin.nr.radio import NrRadio
from sliceloop.twin.ue import FIRST_IMSI

_KPIS = [Kpi.TX_BRATE, Kpi.RX_BRATE, Kpi.DL_BUFFER, Kpi.SUM_GRANTED_PRBS]
_ROUNDS = 2
_LEAST_PERIODS = 20
_POOR_FIT = 0.1


@dataclass(frozen=True, repr=False)
class Fit:
    """A fitted twin.

    Attributes:
        summary: What ``--json`` prints. ``docs/what-if.md`` explains each figure.
    """

    scenario: Scenario
    summary: dict[str, Any]

    def __repr__(self) -> str:
        error, hidden = self.summary["held_out"]["error"], len(self.summary["hidden_ues"])
        return f"Fit({self.scenario}, off by {error:.1%}, {hidden} UEs with hidden demand)"


class _Carried(NamedTuple):
    """By period and UE: the bytes of each link's blocks and of the queue, and the PRBs granted."""

    down: Floats
    up: Floats
    queued: Floats
    prbs: Floats
    ip_bytes: Floats


def fit_twin(
    logs: Path | str,
    out: Path | str,
    *,
    ue_slices: Mapping[str, Collection[int]] | None = None,
    gnb_config: Sequence[Path | str] | Path | str = (),
    radio: Radio | None = None,
    prbs: int | None = None,
    numbering: str | Sequence[str] | None = None,
    period_ms: int | None = None,
    start_s: float = 0,
    seconds: float | None = None,
    force: bool = False,
) -> Fit:
    """Write a scenario that replays one cell's logs: its slices, UEs, channels and demand.

    Args:
        logs: Whatever ``read_log`` reads, with ``ue_slices``, ``prbs``, ``numbering`` and
            ``period_ms`` as there.
        out: The TOML file. Its rates go in a folder beside it, named after it.
        gnb_config: The gNB's YAML, which gives the carrier and the slices' shares.
        radio: Where the logs do not show it.
        start_s: Fit only from so long after the first report, and for ``seconds``.
        force: Replace an earlier fit.
    """
    out = Path(out)
    configs = list(map(Path, [gnb_config] if isinstance(gnb_config, Path | str) else gnb_config))
    if out.is_dir():
        raise UserError(f"{out}: is a folder; name the scenario's file, such as cell.toml")
    check_output(out, [logs if Path(logs).is_file() else None, *configs], force)
    log = read_log(logs, numbering=numbering, period_ms=period_ms, prbs=prbs, ue_slices=ue_slices)
    if radio and radio != log.carrier.get("radio"):
        log = replace(
            log,
            carrier={"radio": radio} | ({} if radio == "lte" else {**log.carrier, "radio": radio}),
        )
    history, periods, homes = _with_run(
        history_of(log, start_s, math.inf if seconds is None else seconds)
    )
    cell = _cell(history, configs, periods is not None)
    named = [ue for ues in (ue_slices or {}).values() for ue in ues]
    slicing = find_slicing(history, cell, named, periods, homes, numbering == "coloran")
    capacity, settled = first_capacity(history, slicing.cell)
    model = _first_model(history, slicing, _rounded(capacity))
    # Unless the shares and their members are known, a cap would pass for a slow cell.
    settled |= slicing.cell.sliced and (slicing.shares is None or bool(slicing.guessed))

    queued, granted = map(history.filled, _KPIS[2:])
    logged = _Carried(history.amounts(Kpi.TX_BRATE), model.uplink, queued, granted, queued * np.nan)
    for _ in range(_ROUNDS):
        _improve(model, logged, _replay(model), settled)
    held_out = _check(model, logged, _replay(model))
    hidden = _remark(model, held_out)

    files = files_of(model, out)
    for path in files:
        check_output(path, [*(file.path for file in log.files), *configs], force)
    _write(files)
    scenario, cell = Scenario.read(out), slicing.cell
    ues = {
        str(ue): {
            "slice": cell.names[slicing.homes[index]],
            "slice_guessed": ue in slicing.guessed,
            "logged_mbps": demand.sent.mean() * 8e-6 / history.period_s,
            "cqi": model.cqi[:, index].mean(),
            "hidden_share": model.hidden_share(index),
        }
        for index, (ue, demand) in enumerate(zip(history.ues.tolist(), model.demands, strict=True))
    }
    summary = {
        "scenario": str(out),
        "seconds": scenario.seconds,
        "cell": {key: getattr(cell, key) for key in Carrier.model_fields},
        "capacity": model.radio["capacity"],
        "ues": ues,
        "hidden_ues": hidden,
        "held_out": held_out,
        "notes": history.notes,
    }
    return Fit(scenario, summary)


def _with_run(history: History) -> tuple[History, pl.DataFrame | None, Floats | None]:
    """What a run's recording adds: its periods, each row's home, and counts of packets."""
    log = history.log
    recording = CellRecording(log.files[0].path.parent)
    if not (recording.folder / PERIODS).is_file():
        return history, None, None
    periods = recording.periods
    rows = recording.ues.with_columns(position=pl.int_range(pl.len()).over("ue"))
    own = pl.DataFrame({"ue": log.ues, "position": log.positions})
    rows = own.join(rows, ["ue", "position"], "left", maintain_order="left")
    counted = {f"dl_{key}_packets": rows[key].to_numpy() for key in ("offered", "dropped")}
    history = replace(history, log=replace(log, counters={**log.counters, **counted}))
    times = pl.Series("time", np.fmax.reduce(history.grid(rows["time"].to_numpy()), axis=1))
    periods = times.to_frame().join(periods.unique("time"), "time", "left", maintain_order="left")
    names = recording.slice_names
    homes = rows["home"].replace_strict(names, range(len(names)), default=None).to_numpy()
    return history, periods, homes if np.isfinite(homes).any() else None


def _cell(history: History, configs: Sequence[Path], recorded: bool) -> Cell:
    """The cell as the gNB's configuration or a run gives it, or else as the log suggests."""
    log = history.log
    found = logged_cell(log)
    cell, free = found.cell, {"bler", "layers"}
    if recorded:
        cell = cell.changed(**CellRecording(log.files[0].path.parent).cell)
        extra = [one for one in found.cell.slices if one.name not in cell.names]
        cell = cell.changed(slices=[*cell.slices, *extra]) if log.slice_names else cell
    elif set(cell.names) <= set(SLICES) and not log.reported & {"slice_prb"}:
        cell = cell.changed(slices=PAPER_SLICES)
    if configs:
        cell = read_gnb_config(configs).cell.changed(period_ms=log.period_ms)
    elif not recorded:
        masks = (log.kpis[:, Kpi.SLICE_PRB] > 0).any()
        free |= {"modulation", "prbs"} if found.doubt and not masks else {"modulation"}
    cell = fit_carrier(history, cell, free)
    if found.doubt and not (configs or recorded):
        history.notes.append(
            f"The cell's size is not logged, and {cell.prbs} PRBs suit its traffic. If it had "
            "another, give --prbs."
        )
    if not log.reported & {"dl_cqi", "dl_mcs"}:
        history.notes.append("No CQI is logged, so it is assumed, and capacity makes up for it.")
    if "dl_buffer" not in log.reported:
        history.notes.append(
            "No queue is logged, so demand is what was carried, and congestion goes unseen."
        )
    return cell


def _first_model(history: History, slicing: Slicing, capacity: float) -> Model:
    cell, counters = slicing.cell, history.log.counters
    cqi, lte = channels(history, cell), cell.radio == "lte"
    sent, queued = history.amounts(Kpi.TX_BRATE), history.filled(Kpi.DL_BUFFER)
    radio: dict[str, Any] = {"capacity": capacity}
    radio["channel"] = f"cqi{np.median(cqi):.0f}"  # for the UEs that the user adds
    limit = Queue(*LteRadio.queue, LteRadio.headers + 1.5)
    if not lte:
        limit = Queue(*NrRadio.queue, NrRadio.headers)
        mcs = history.kpi(Kpi.UL_MCS)[history.kpi(Kpi.RX_BRATE) > 0]
        if len(mcs := mcs[np.isfinite(mcs)]):
            radio["uplink_sinr_db"] = round(float(np.median(sinr_db(cqi_of_mcs(cell, mcs)))), 1)
    elif (packets := math.ceil(queued.max() / (LARGEST_PACKET + 50))) > limit.packets:
        radio["queue_packets"] = min(packets, 16_384)
        limit = replace(limit, packets=packets)
    if slicing.mask_order:
        radio["mask_order"] = slicing.mask_order

    lost = np.full(sent.shape, np.nan)
    if counters.keys() >= {"dl_offered_packets", "dl_dropped_packets"}:
        offered = history.grid(counters["dl_offered_packets"])
        lost = history.grid(counters["dl_dropped_packets"]) / np.maximum(offered, 1)
    ceiling = bytes_per_prb(cell)[cqi.astype(np.int64)] * cell.prbs * cell.period_ms
    each = np.array([sent, queued, history.filled(Kpi.TX_PKTS), lost, ceiling * capacity])
    demands = [find_demand(own.T, limit, history.period_s, history.fitted) for own in each.T]
    ones, uplink = np.ones(len(demands)), history.amounts(Kpi.RX_BRATE)
    blocks = history.filled(Kpi.RX_PKTS).sum(axis=0)
    held = held_back(history.filled(Kpi.UL_BUFFER) * (not lte), uplink, history.period_s)
    payloads = 0.98 * ones, ones / (6 if lte else 1.1)  # SCOPE pads its uplink
    return Model(history, slicing, cqi, demands, uplink, blocks, held, *payloads, radio)


def _write(files: Mapping[Path, str]) -> None:
    for path, text in files.items():
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


def _replay(model: Model) -> _Carried:
    """Run the scenario as it would be written, with the logged shares and moves on time."""
    history, slicing = model.history, model.slicing
    with tempfile.TemporaryDirectory(prefix="sliceloop-") as folder:
        _write(files_of(model, path := Path(folder, "draft.toml")))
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


def _improve(model: Model, logged: _Carried, twin: _Carried, settled: bool) -> None:
    """Correct the overheads, and the capacity unless settled, by a replay of the fitted periods."""
    logged, twin = (
        _Carried._make(one[: model.history.fitted] for one in both) for both in (logged, twin)
    )
    down, up = twin.down.sum(axis=0), twin.up.sum(axis=0)
    np.divide(twin.ip_bytes.sum(axis=0), down, model.payload, where=down > 0)
    model.payload = model.payload.clip(0.3, 1)
    model.uplink_payload *= np.divide(logged.up.sum(axis=0), up, np.ones(len(up)), where=up > 0)
    model.uplink_payload = model.uplink_payload.clip(0.02, 1)
    if not settled:
        gain = _capacity_gain(logged, twin, model.history.period_s)
        model.radio["capacity"] = _rounded(model.radio["capacity"] * gain)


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


def _rounded(capacity: float) -> float:
    return round(float(np.clip(capacity, 0.1, 10)), 2)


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


def _remark(model: Model, held_out: Mapping[str, Any]) -> list[int]:
    """Add notes on how far to trust the fit, and return the UEs whose demand was hidden."""
    history, kinds = model.history, dict[str, list[int]]()
    for ue, demand, held in zip(
        history.ues.tolist(), model.demands, model.uplink_held.T, strict=True
    ):
        if held.any():
            kinds.setdefault("a lasting uplink backlog. There it is an endless upload", []).append(
                ue
            )
        if demand.hidden_share < HIDDEN_SHARE:
            continue
        if demand.reacting.sum() > demand.full.sum():
            kind = "a steady queue, as TCP keeps. There it is an endless download"
        elif demand.unbounded:
            kind = "a queue that stayed full. There it floods the cell, which is an upper bound"
        else:
            kind = "a queue that was full at times. There it is estimated from other periods"
        kinds.setdefault(kind, []).append(ue)
    history.notes.extend(
        f"The demand of {listed(ues)} was hidden by {kind}." for kind, ues in kinds.items()
    )
    if held_out["error"] > _POOR_FIT:
        history.notes.append(
            f"The twin misses the held-out rates by {held_out['error']:.0%}, so its answers are "
            "no better than that. Check the cell and the slices' shares in the scenario."
        )
    return sorted({ue for ues in kinds.values() for ue in ues})
