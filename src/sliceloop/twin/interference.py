"""Both links' quality, and what interferers do to it. This is not calibrated against any radio.

An interferer's own samples go through an OFDM receiver's FFT, which gives its power in each RBG
and millisecond. With ``S`` the link's clean SINR and ``J`` that power relative to the signal's,
each such cell has the SINR ``1 / (1/S + J)``. Then:

* The effective SINR has the cells' mean Shannon capacity. CQI follows it, at 2.1 dB a step.
* A block fails if its cell is 3 dB under the effective SINR or under what CQI 1 needs. Of the
  rest, up to the 10% that link adaptation aims for fail, as interference overtakes noise.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from sliceloop.core.arrays import Array, Floats
from sliceloop.core.cell import Cell
from sliceloop.traffic.interference import Interferer
from sliceloop.twin.state import CONDITIONS

_CQI1_DB, _DB_PER_CQI = -6.7, 2.1
_STEPS_DB = _CQI1_DB + _DB_PER_CQI * np.arange(25)
#: The median in the real logs.
LTE_UPLINK_DB = 33.0
_MARGIN_DB = 3.0
_STEEPNESS = 9  # from 10% of blocks failing to 90% within about 2 dB
_TARGET_ERRORS = 0.1
_MODELLED_MS = 200
_SUBCARRIERS = 12


def sinr_db(cqi: Floats) -> Floats:
    """The SINR at which a link has this CQI."""
    return _CQI1_DB + _DB_PER_CQI * (cqi - 1)


def interfere(
    interferers: Sequence[Interferer],
    cell: Cell,
    times: Floats,
    cqi: Floats,
    uplink_db: float | None = None,
) -> Array:
    """``CONDITIONS`` by period and UE, for periods that start at ``times`` and clean ``cqi``.

    Unless ``uplink_db`` fixes the uplink's SINR, it follows the CQI. On NR both links are equally
    good. On LTE it is that of the real logs down to CQI 6, their lowest, and then falls to CQI 1's.
    """
    effect = np.zeros(cqi.shape, CONDITIONS)
    effect["cqi"] = cqi
    if uplink_db is not None:
        effect["uplink_db"] = uplink_db
    elif cell.radio == "lte":
        effect["uplink_db"] = np.interp(cqi, (1, 6), (_CQI1_DB, LTE_UPLINK_DB))
    else:
        effect["uplink_db"] = sinr_db(cqi)
    if interferers:
        _interfere(interferers, cell, times, effect)
    effect["uplink_cqi"] = ((effect["uplink_db"] - _CQI1_DB) / _DB_PER_CQI + 1.5).clip(1, 15)
    return effect


def _interfere(interferers: Sequence[Interferer], cell: Cell, times: Floats, effect: Array) -> None:
    on = np.column_stack(
        [(i.start_s <= times) & (times < (i.stop_s or np.inf)) for i in interferers]
    )
    for pattern in np.unique(on, axis=0):
        rows = (on == pattern).all(axis=1)
        active = [
            interferer for interferer, is_on in zip(interferers, pattern, strict=True) if is_on
        ]
        if downlink := tuple(i for i in active if i.link == "downlink"):
            losses, errors = _harm(downlink, cell)
            clean = sinr_db(effect["cqi"][rows])
            lost_cqis = np.interp(clean, _STEPS_DB, losses) / _DB_PER_CQI
            effect["cqi"][rows] = np.maximum(effect["cqi"][rows] - lost_cqis, 1)
            effect["downlink_errors"][rows] = np.interp(clean, _STEPS_DB, errors)
        if uplink := tuple(i for i in active if i.link == "uplink"):
            losses, errors = _harm(uplink, cell)
            clean = effect["uplink_db"][rows]
            effect["uplink_db"][rows] = clean - np.interp(clean, _STEPS_DB, losses)
            effect["uplink_errors"][rows] = np.interp(clean, _STEPS_DB, errors)


@lru_cache(maxsize=64)
def _harm(interferers: tuple[Interferer, ...], cell: Cell) -> tuple[Floats, Floats]:
    """The SINR lost in dB, and the share of blocks that fail, at each of ``_STEPS_DB``."""
    power = np.sum([_power(interferer, cell).ravel() for interferer in interferers], axis=0)
    clean = 10 ** (_STEPS_DB[:, None] / 10)
    cells = 1 / (1 / clean + power)
    effective = np.expm1(np.log1p(cells).mean(axis=1, keepdims=True))
    needed = np.maximum(effective, 10 ** (_CQI1_DB / 10)) / 10 ** (_MARGIN_DB / 10)
    outage = (1 / (1 + (cells / needed) ** _STEEPNESS)).mean(axis=1)
    kept = (effective / clean).ravel()
    return -10 * np.log10(kept), outage + (1 - outage) * _TARGET_ERRORS * (1 - kept)


@lru_cache(maxsize=64)
def _power(interferer: Interferer, cell: Cell) -> Floats:
    """Its power over the wanted signal's, by millisecond and RBG."""
    spacing = 15e3 * cell.slots_per_ms
    rate = interferer.rate_hz
    size, symbols = round(rate / spacing), round(spacing / 1000)
    # One turn of its slowest pattern is repeated to fill the modelled time.
    patterns = [10.0, interferer.pulse_ms * (interferer.duty < 1)]
    patterns.append(
        {"chirp": interferer.sweep_ms, "samples": _MODELLED_MS}.get(interferer.waveform, 0)
    )
    milliseconds = round(max(patterns))
    samples = np.concatenate(list(interferer.blocks(milliseconds * symbols * size / rate)))
    spectra = np.abs(np.fft.fft(samples.reshape(milliseconds, symbols, size)) / size) ** 2
    prbs = np.floor(np.fft.fftfreq(size, 1 / rate) / (spacing * _SUBCARRIERS) + cell.prbs / 2)
    rbgs = np.arange(cell.prbs) // cell.rbg_size
    per_prb = spectra.mean(axis=1) @ (prbs[:, None] == np.arange(cell.prbs))
    per_rbg = per_prb @ (rbgs[:, None] == np.arange(cell.rbgs)) / np.bincount(rbgs)
    relative = per_rbg * cell.prbs * 10 ** (interferer.power_db / 10)
    return np.resize(relative, (_MODELLED_MS, cell.rbgs))
