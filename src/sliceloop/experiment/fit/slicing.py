"""A log's slices: which there were, who belonged in them, and their shares over time."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from sliceloop.classify.predict import classify_log
from sliceloop.core.arrays import Floats, Ints
from sliceloop.core.cell import Cell
from sliceloop.core.errors import UserError
from sliceloop.core.slices import CTRL, EMBB, MMTC, SCHEDULERS, UNKNOWN, Slice
from sliceloop.experiment.fit.history import History
from sliceloop.kpi.read import COLORAN_FOLDER
from sliceloop.kpi.readback import NUMBERINGS
from sliceloop.kpi.schema import Kpi
from sliceloop.ran.ratios import STANDARD_SST

_MOVED_SHARE = 0.1
_MOST_LISTED = 6
_QUIET_MBPS = 0.05


@dataclass(frozen=True, eq=False)
class Slicing:
    """
    Attributes:
        cell: With ``sliced`` false if the base station did not slice.
        homes: Each UE's slice.
        guessed: The UEs whose slice nothing names.
        shares: By period and slice, the least and the greatest. None if the log hides them.
        places: By period and UE, the slice that it was scheduled in.
        mask_order: As in ``TwinSettings``.
        certain: Whether the shares and their UEs are known. If not, a cap may pass for a slow cell.
    """

    cell: Cell
    homes: Ints
    guessed: list[int]
    shares: Floats | None
    places: Ints
    mask_order: tuple[str, ...]
    certain: bool


@dataclass(frozen=True, eq=False)
class Recorded:
    """What a run keeps beside its KPIs.

    Attributes:
        periods: A row for each of the history's.
        homes: By period and UE, the slice that it belongs in, or NaN.
    """

    cell: Cell
    periods: pl.DataFrame
    homes: Floats
    simulated: bool


def find_slicing(
    history: History,
    cell: Cell,
    described: bool,
    named: Collection[int],
    recorded: Recorded | None,
    coloran: bool,
) -> Slicing:
    """
    Args:
        described: Whether ``cell`` has the base station's own slices and shares.
        named: The UEs whose slice the user gave.
        coloran: Whether the user said that its slices are numbered as ColO-RAN's.
    """
    log, ids = history.log, history.kpi(Kpi.SLICE_ID)
    if names := log.slice_names:
        used = np.unique(ids[ids < len(names)]).astype(np.int64)
        order = np.full(len(names) + 1, np.nan)
        order[used] = [cell.index(names[index]) for index in used]
        ids = order[np.where(ids < len(names), ids, -1).astype(np.int64)]
    given = np.isin(history.ues, list(named))
    off = (history.kpi(Kpi.SLICING_ENABLED) == 0) | (not cell.sliced) | (ids >= len(cell.slices))
    ids[off & ~given] = np.nan
    masked = cell.radio == "lte" and (history.kpi(Kpi.SLICE_PRB)[~off] > 0).any()
    if masked and given.any() and not recorded:
        raise UserError(f"{log.path}: names each UE's slice itself; leave --ue-slice out")

    certain = described or cell.radio == "lte" or bool(log.ratios)
    if recorded and described:
        shares = _recorded_shares(recorded.periods, cell)
    elif masked:
        shares = _mask_shares(history, cell, ids)
        cell = cell.changed(sliced=shares is not None)
    elif cell.radio == "lte" or not cell.sliced:
        shares, cell = None, cell.changed(sliced=False)
    elif certain:
        shares = _commanded_shares(history, cell)
    else:
        shares, cell = None, cell.changed(sliced=bool(np.isfinite(ids).any()))
        assumed = "each has 0 to 100%" if cell.sliced else "it runs unsliced"
        history.notes.append(
            f"The logs show no slice's share, so {assumed}. If the cell had any, give --gnb-config."
        )
    if cell.sliced:
        cell = _with_schedulers(history, cell, ids)

    weights = history.amounts(Kpi.TX_BRATE) + 1
    known = np.where(given | np.isnan(recorded.homes), ids, recorded.homes) if recorded else ids
    homes = np.array([_commonest(*pair) for pair in zip(known.T, weights.T, strict=True)])
    guessed = history.ues[homes == UNKNOWN].tolist()
    if guessed:
        cell = _guess_homes(history, cell, homes)
    # A 5G stack never moves a UE, so there a changing slice is only a classifier's changing mind.
    moves = cell.sliced and (cell.radio == "lte" or bool(recorded and recorded.simulated))
    places = np.where(np.isfinite(ids) & moves, ids, homes).astype(np.int64)
    away = np.average(places != homes, axis=0, weights=weights) > _MOVED_SHARE
    if away.any():
        history.notes.append(
            f"{listed(history.ues[away])} changed slices. The check moves them as the logs do, but "
            "the scenario keeps each in one slice."
        )
    coloran |= bool(COLORAN_FOLDER.fullmatch(log.files[0].path.absolute().parent.name))
    mask_order = NUMBERINGS["coloran"] if coloran and cell.is_paper else ()
    certain &= not (guessed and cell.sliced)
    return Slicing(cell, homes, guessed, shares, places, mask_order, certain)


def listed(ues: Collection[int] | Ints) -> str:
    if len(ues) > _MOST_LISTED:
        return f"{len(ues)} UEs"
    return f"UE{'s' * (len(ues) > 1)} {', '.join(map(str, ues))}"


def _commonest(values: Floats, weights: Floats) -> int:
    if not (known := values >= 0).any():
        return UNKNOWN
    return int(np.bincount(values[known].astype(np.int64), weights[known]).argmax())


def _guess_homes(history: History, cell: Cell, homes: Ints) -> Cell:
    """Place the other UEs by the class of their traffic, or else in a slice for the rest."""
    rates = history.filled(Kpi.TX_BRATE) + history.filled(Kpi.RX_BRATE)
    try:
        classes = history.grid(classify_log(history.log)[0].classes.astype(np.float64))
    except UserError:  # no classifier works on these KPIs
        classes = np.full(rates.shape, np.nan)
    classes[classes == CTRL] = np.nan
    classes[:, (classes == UNKNOWN).sum(axis=0) > (classes >= 0).sum(axis=0)] = np.nan
    unplaced = np.flatnonzero(homes == UNKNOWN)
    for ue in unplaced:
        if (label := _commonest(classes[:, ue], np.ones(len(classes)))) == UNKNOWN:
            label = EMBB if rates[:, ue].mean() > _QUIET_MBPS else MMTC
        homes[ue] = cell.slice_of_class[label]
    if (homes == UNKNOWN).any():
        if "other" not in cell.names:
            cell = cell.changed(slices=[*cell.slices, Slice(name="other")])
        homes[homes == UNKNOWN] = cell.index("other")
    history.notes.append(
        f"The logs name no slice for {listed(history.ues[unplaced])}, so that is a guess from "
        "their traffic. Correct it with --ue-slice NAME=ID."
    )
    return cell


def _with_schedulers(history: History, cell: Cell, ids: Floats) -> Cell:
    codes, slices = history.kpi(Kpi.SCHEDULING_POLICY), list(cell.slices)
    for index, one in enumerate(slices):
        own = codes[(ids == index) & (codes < len(SCHEDULERS))]
        if (code := _commonest(own, np.ones(len(own)))) != UNKNOWN:
            slices[index] = one.changed(scheduler=SCHEDULERS[code])
            if np.mean(own != code) > _MOVED_SHARE:
                history.notes.append(f"{one.name} changed schedulers, and keeps its commonest.")
    return cell.changed(slices=slices)


def _recorded_shares(periods: pl.DataFrame, cell: Cell) -> Floats | None:
    shares = np.full((len(periods), len(cell.slices), 2), np.nan)
    for row, (split, own) in enumerate(periods.select("split", "shares").iter_rows()):
        if cell.sliced and (own or split):
            shares[row] = own or cell.shares_of(split)
    return _held(shares)


def _mask_shares(history: History, cell: Cell, ids: Floats) -> Floats | None:
    """From ``slice_prb``. Slices with no UE to show their size take equal parts of what is left."""
    masks = np.ceil(np.nan_to_num(history.kpi(Kpi.SLICE_PRB)) / cell.rbg_size)
    rbgs = np.column_stack([(masks * (ids == i)).max(axis=1) for i in range(len(cell.slices))])
    unseen, left = rbgs == 0, cell.rbgs - rbgs.sum(axis=1, keepdims=True)
    count = unseen.sum(axis=1, keepdims=True)
    rbgs += unseen * ((left + unseen.cumsum(axis=1) - 1) // count.clip(1))
    # Masks overlap for a moment when a split changes, and for good where one has the whole cell.
    seen = ~unseen.all(axis=1)
    if (fits := seen & (left >= count).ravel()).sum() < seen.sum() / 2:
        history.notes.append("The slices' masks overlap or leave no room, so it runs unsliced.")
        return None
    rbgs[~fits] = np.nan
    return _held(np.repeat(rbgs[:, :, None] / cell.rbgs, 2, axis=2))


def _commanded_shares(history: History, cell: Cell) -> Floats | None:
    """The configured shares, changed by the ratio commands that the log holds."""
    ends = np.fmax.accumulate(np.fmax.reduce(history.kpi(Kpi.TIMESTAMP), axis=1))
    shares = np.full((len(history) + 1, len(cell.slices), 2), np.nan)
    shares[0], unknown = cell.configured, set()
    for time_ms, snssai, share in history.log.ratios:
        own = [
            one.snssai == snssai if one.snssai else STANDARD_SST.get(one.name) == snssai.sst
            for one in cell.slices
        ]
        shares[ends.searchsorted(time_ms, "right"), own] = share
        unknown |= set() if any(own) else {str(snssai)}
    if unknown:
        history.notes.append(
            f"Commands for {', '.join(sorted(unknown))} are left out, since no slice has that "
            "S-NSSAI. Give --gnb-config."
        )
    return _held(shares[:-1])


def _held(values: Floats) -> Floats | None:
    """With each missing value as the last one known, or else the first."""
    table = pl.DataFrame(values.reshape(len(values), -1), nan_to_null=True)
    held = table.fill_null(strategy="forward").fill_null(strategy="backward").to_numpy()
    return held.reshape(values.shape) if np.isfinite(held).all() else None
