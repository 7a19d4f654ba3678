"""A comparison's figures as CSV files, unrounded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from sliceloop.files.output import replacing


def write_tables(folder: Path, trials: pl.DataFrame, summary: Mapping[str, Any]) -> None:
    policies, delays = [], []
    for name, found in summary["policies"].items():
        gaps = {
            f"{key}_difference{suffix}": gap[part]
            for key, gap in summary["differences"].get(name, {}).items()
            for part, suffix in (("mean", ""), ("ci95", "_ci95"))
        }
        policies.append({"policy": name, **_numbers(found), **gaps})
        delays += [
            {"policy": name, "slice": key, "percentile": float(rank), "delay_ms": delay}
            for key, ranks in found["delay_ms"].items()
            for rank, delay in ranks.items()
        ]
    tuples = [
        {"users": users, "policy": name, **_numbers(found)}
        for users, entry in summary["tuples"].items()
        for name, found in [("all", entry), *entry["policies"].items()]
    ]
    tables: dict[str, Any] = {
        "trials": trials,
        "policies": policies,
        "tuples": tuples,
        "delays": delays,
    }
    for name, rows in tables.items():
        # The quote keeps a spreadsheet from reading a policy's name as a formula.
        text = pl.col("policy").str.replace(r"^([=+\-@\t\r])", "'$1")
        frame = pl.DataFrame(rows, infer_schema_length=None).with_columns(text).fill_nan(None)
        with replacing(folder / f"{name}.csv") as draft:
            frame.write_csv(draft)


def _numbers(found: Mapping[str, Any]) -> dict[str, float]:
    return {key: value for key, value in found.items() if isinstance(value, int | float)}
