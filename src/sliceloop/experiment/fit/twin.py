"""``fit_twin``: a scenario from a log, tuned by replaying it and checked on its last quarter."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sliceloop.core.carrier import Carrier, Radio
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import PAPER_SLICES, SLICES
from sliceloop.experiment.fit.carrier import first_capacity, fit_carrier
from sliceloop.experiment.fit.history import History, history_of
from sliceloop.experiment.fit.model import HIDDEN_SHARE, Model, first_model
from sliceloop.experiment.fit.slicing import Recorded, find_slicing, listed
from sliceloop.experiment.fit.tuning import tune
from sliceloop.experiment.fit.write import files_of, write_files
from sliceloop.experiment.scenario.schema import Scenario
from sliceloop.files.output import check_output
from sliceloop.kpi.logged_cell import logged_cell
from sliceloop.kpi.read import read_log
from sliceloop.kpi.schema import Kpi
from sliceloop.loop.layout import PERIODS
from sliceloop.loop.recording import CellRecording
from sliceloop.ran.ocudu.config import read_gnb_config

_USUAL_PRBS = 51
_POOR_FIT = 0.1


@dataclass(frozen=True, repr=False)
class Fit:
    """A fitted twin.

    Attributes:
        scenario: What it wrote, ready to run or change.
        summary: What ``--json`` prints. ``docs/what-if.md`` explains each figure.
    """

    scenario: Scenario
    summary: dict[str, Any]

    def __repr__(self) -> str:
        error, hidden = self.summary["held_out"]["error"], len(self.summary["hidden_ues"])
        return f"Fit({self.scenario}, off by {error:.1%}, {hidden} UEs with hidden demand)"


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
    if radio:
        log = replace(log, carrier=({} if radio == "lte" else {**log.carrier}) | {"radio": radio})
    history = history_of(log, start_s, math.inf if seconds is None else seconds)
    history, recorded = _with_run(history)
    cell, described = _cell(history, configs, recorded)
    named = [ue for ues in (ue_slices or {}).values() for ue in ues]
    slicing = find_slicing(history, cell, described, named, recorded, numbering == "coloran")
    capacity, counted = first_capacity(history, slicing.cell)
    model = first_model(history, slicing, capacity)
    held_out = tune(model, settled=counted or not slicing.certain)
    hidden = _remark(model, held_out)

    files = files_of(model, out)
    for path in files:
        check_output(path, [*(file.path for file in log.files), *configs], force)
    write_files(files)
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


def _with_run(history: History) -> tuple[History, Recorded | None]:
    """The history with the packets that a run counted, and what else that run recorded."""
    log = history.log
    recording = CellRecording(log.files[0].path.parent)
    if not (recording.folder / PERIODS).is_file():
        return history, None
    rows = recording.ues.with_columns(position=pl.int_range(pl.len()).over("ue"))
    own = pl.DataFrame({"ue": log.ues, "position": log.positions})
    rows = own.join(rows, ["ue", "position"], "left", maintain_order="left")
    counted = {f"dl_{key}_packets": rows[key].to_numpy() for key in ("offered", "dropped")}
    history = replace(history, log=replace(log, counters={**counted, **log.counters}))
    times = pl.DataFrame({"time": np.fmax.reduce(history.grid(rows["time"].to_numpy()), axis=1)})
    periods = times.join(recording.periods.unique("time"), "time", "left", maintain_order="left")
    names = recording.slice_names
    homes = rows["home"].replace_strict(names, range(len(names)), default=None).to_numpy()
    simulated = rows["delay_max_ms"].is_not_null().any()  # no base station reports it
    return history, Recorded(Cell(**recording.cell), periods, history.grid(homes), simulated)


def _cell(
    history: History, configs: Sequence[Path], recorded: Recorded | None
) -> tuple[Cell, bool]:
    """The cell, and whether something describes it. If not, it is the one that suits the log."""
    log = history.log
    found = logged_cell(log)
    cell, doubt, described = found.cell, found.doubt, False
    if set(cell.names) <= set(SLICES) and "slice_prb" not in log.reported:
        cell = cell.changed(slices=PAPER_SLICES)
    if configs:
        own, described = read_gnb_config(configs).cell, True
        sliced = "slices" in own.given()
        cell = own.changed(sliced=sliced, slices=own.slices if sliced else cell.slices)
    elif recorded:
        own = recorded.cell
        # An xApp that only watches a 5G cell may have been told nothing of it.
        described = recorded.simulated or own.radio == "lte" or any(s.snssai for s in own.slices)
        doubt = None if log.prbs else "it has the default" if own.prbs == _USUAL_PRBS else None
        added = [one for one in cell.slices if one.name in set(log.slice_names) - set(own.names)]
        cell = cell if log.carrier else own
        cell = cell.changed(slices=[*own.slices, *added], sliced=own.sliced)
    cell = cell.changed(period_ms=log.period_ms, prbs=log.prbs or cell.prbs)

    free = set() if described else {"modulation"}
    if doubt and not described and not (log.kpis[:, Kpi.SLICE_PRB] > 0).any():
        free.add("prbs")
    cell = fit_carrier(history, cell, free)
    if doubt and not described:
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
    return cell, described


def _remark(model: Model, held_out: Mapping[str, Any]) -> list[int]:
    """Add notes on how far to trust the fit, and return the UEs whose demand was hidden."""
    history, causes = model.history, defaultdict[str, list[int]](list)
    for index, (ue, demand) in enumerate(zip(history.ues.tolist(), model.demands, strict=True)):
        if model.hidden_share(index) < HIDDEN_SHARE:
            continue
        if model.hidden_share(index) > demand.hidden_share:
            cause = "a steady uplink backlog. There it is an endless upload"
        elif demand.reacting.sum() > demand.full.sum():
            cause = "a steady queue, as TCP keeps. There it is an endless download"
        elif demand.unbounded:
            cause = "a queue that stayed full. There it floods the cell, which is an upper bound"
        else:
            cause = "a queue that was full at times. There it is estimated from other periods"
        causes[cause].append(ue)
    for cause, ues in causes.items():
        history.notes.append(f"The demand of {listed(ues)} was hidden by {cause}.")
    if held_out["error"] > _POOR_FIT:
        history.notes.append(
            f"The twin misses the held-out rates by {held_out['error']:.0%}, so its answers are "
            "no better than that. Check the cell and the slices' shares in the scenario."
        )
    return sorted(ue for ues in causes.values() for ue in ues)
