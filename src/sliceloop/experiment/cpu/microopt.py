"""Fits MicroOpt to measurements, and checks the fit on others."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr

from sliceloop.core.arrays import Floats
from sliceloop.core.errors import UserError
from sliceloop.core.userplane import CpuSpec
from sliceloop.cpu.microopt import FittedMicroOpt, QosModel
from sliceloop.files.seconds import LIMIT, THROUGHPUT, USERS, amounts, read_rows
from sliceloop.files.tables import Column
from sliceloop.files.values import MBPS
from sliceloop.loop.cpu_log import log_file

_BANDWIDTH = Column("bandwidth_mbps", ("bw", "bandwidth"), units=MBPS)
_QOS = Column("qos_mbps", ("qos",), units=MBPS)


def read_measurements(path: Path | str) -> tuple[Floats, Floats]:
    """Rows of users, millicores and any bandwidth, and each row's throughput per user."""
    table = read_rows(log_file(path), [USERS, LIMIT, _BANDWIDTH, _QOS, THROUGHPUT])
    measured = _QOS if _QOS.name in table else THROUGHPUT
    for column in (USERS, LIMIT, measured):
        if column.name not in table:
            raise UserError(f"{table.path}: has no column {column.name}; add it")
    columns = [USERS, LIMIT, *([_BANDWIDTH] if _BANDWIDTH.name in table else [])]
    inputs = np.column_stack([amounts(table, column) for column in columns])
    values = amounts(table, measured)
    if not (usable := (inputs > 0).all(axis=1) & (values >= 0)).any():
        raise UserError(f"{table.path}: no row has users, a limit and a throughput; log all three")
    inputs, values = inputs[usable], values[usable]
    return inputs, values if measured is _QOS else values / inputs[:, 0]


def fit_microopt(
    path: Path | str, threshold_mbps: float = 1.0, beta: float = 0.1, seed: int = 0
) -> FittedMicroOpt:
    """The defaults are RL-Loop's threshold and β."""
    CpuSpec(beta=beta, floor_mbps=threshold_mbps)  # This checks both values.
    inputs, qos = read_measurements(path)
    try:
        return FittedMicroOpt(QosModel.fit(inputs, qos, seed), threshold_mbps, beta)
    except UserError as error:
        raise UserError(f"{path}: {error}; measure more") from None


def check_microopt(fitted: FittedMicroOpt, path: Path | str) -> dict[str, Any]:
    """How well the model predicts a file's measurements.

    Returns:
        ``rows``; ``mae_mbps`` of the predicted median; ``coverage_80``, the share of rows inside
        the central 80% interval; and β at the fitted threshold, ``predicted`` and ``measured``.
    """
    inputs, qos = read_measurements(path)
    if inputs.shape[1] != len(fitted.model.least):
        raise UserError(
            f"{path}: needs a bandwidth column if, and only if, the fitted file had one"
        )
    mean, deviation = fitted.model.predict(inputs)
    places = ndtr((np.log(np.maximum(qos, 1e-9)) - mean) / deviation)
    chances = ndtr((np.log(fitted.threshold_mbps) - mean) / deviation)
    return {
        "rows": len(qos),
        "mae_mbps": np.abs(np.exp(mean) - qos).mean(),
        "coverage_80": ((places > 0.1) & (places < 0.9)).mean(),
        "predicted_beta": np.average(chances, weights=inputs[:, 0]),
        "measured_beta": np.average(qos <= fitted.threshold_mbps, weights=inputs[:, 0]),
    }


def describe_microopt(fitted: FittedMicroOpt) -> dict[str, Any]:
    plan, (low, high) = fitted.plan, fitted.safe_range
    return {
        "threshold_mbps": fitted.threshold_mbps,
        "beta_target": fitted.beta,
        "low": low,
        "high": high,
        "start": fitted.start,
        "plan": {"users": plan.users, "millicores": plan.millicores},
    }
