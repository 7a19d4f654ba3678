"""SLAs from O-RAN's A1 policy type ``ORAN_SliceSLATarget`` (ETSI TS 103 988, clause 6.3.3.5)."""

# The field names are the standard's.
# ruff: noqa: N815

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import Field

from sliceloop.core.config import Config
from sliceloop.core.errors import UserError
from sliceloop.core.slices import Sla, Slice, Snssai

_KBPS_PER_MBPS = 1000


class _SliceId(Config):
    sst: int = Field(ge=0, le=255)
    sd: str | None = Field(default=None, pattern=r"^[0-9A-Fa-f]{6}$")
    plmnId: Any = None


class _Scope(Config):
    sliceId: _SliceId


class _Reliability(Config):
    """It is held for packets of any size."""

    packetSize: float = Field(gt=0)
    userPlaneLatency: float = Field(gt=0)
    successProbability: float = Field(gt=0, le=1)


class _Objectives(Config):
    guaDlThptPerSlice: float | None = Field(default=None, ge=0)
    guaUlThptPerSlice: float | None = Field(default=None, ge=0)
    maxDlPacketDelayPerUe: float | None = Field(default=None, gt=0)
    maxUlPacketDelayPerUe: float | None = Field(default=None, gt=0)
    minDlReliabilityPerUe: _Reliability | None = None
    minUlReliabilityPerUe: _Reliability | None = None
    dlSlicePriority: int | None = Field(default=None, ge=1, le=254)
    ulSlicePriority: int | None = Field(default=None, ge=1, le=254)


class _Policy(Config):
    scope: _Scope
    sliceSlaObjectives: _Objectives


def with_a1(slices: Sequence[Slice], paths: Sequence[Path]) -> tuple[Slice, ...]:
    """The slices with the SLAs of A1 policies, each in place of that slice's own on its link.

    A file holds one policy or a list. An objective that cannot be kept is refused by name.
    """
    result, places = list(slices), {one.snssai: index for index, one in enumerate(slices)}
    for path in paths:
        try:
            for snssai, values in _read(path, path.stat().st_mtime_ns):
                if snssai not in places:
                    sd = "" if snssai.sd is None else f":0x{snssai.sd:06x}"
                    raise UserError(f'no slice is {snssai}; give one snssai = "{snssai.sst}{sd}"')
                result[places[snssai]] = result[places[snssai]].changed(**values)
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}; give an A1 policy's JSON") from None
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
    return tuple(result)


@lru_cache(maxsize=64)
def _read(path: Path, modified: int) -> list[tuple[Snssai, dict[str, Any]]]:
    try:
        policies = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"is not JSON ({error}); give an A1 policy") from None
    return [_values(one) for one in (policies if isinstance(policies, list) else [policies])]


def _values(table: Any) -> tuple[Snssai, dict[str, Any]]:
    if not isinstance(table, dict) or not isinstance(table.get("sliceSlaObjectives"), dict):
        raise UserError("has no sliceSlaObjectives; give a policy of type ORAN_SliceSLATarget")
    if "sliceSlaResources" in table:
        raise UserError("sliceSlaResources cannot be kept, as an SLA holds in each cell; remove it")
    if others := sorted(table["sliceSlaObjectives"].keys() - _Objectives.model_fields):
        kept = ", ".join(_Objectives.model_fields)
        raise UserError(f"{', '.join(others)} cannot be kept; give only {kept}")
    for key in (key for key, value in table["sliceSlaObjectives"].items() if value is None):
        raise UserError(f"{key} is null; give it a value, or remove it")
    policy = _Policy(**table)
    goals, name = policy.sliceSlaObjectives, policy.scope.sliceId
    priorities = {goals.dlSlicePriority, goals.ulSlicePriority} - {None}
    if len(priorities) > 1:
        raise UserError(
            "both links share one ratio; give dlSlicePriority and ulSlicePriority alike"
        )
    values = {
        "downlink": _sla(
            goals.guaDlThptPerSlice, goals.maxDlPacketDelayPerUe, goals.minDlReliabilityPerUe
        ),
        "uplink": _sla(
            goals.guaUlThptPerSlice, goals.maxUlPacketDelayPerUe, goals.minUlReliabilityPerUe
        ),
        "priority": next(iter(priorities), None),
    }
    snssai = Snssai.parse(f"{name.sst}:0x{name.sd}" if name.sd else str(name.sst))
    return snssai, {key: value for key, value in values.items() if value}


def _sla(kbps: float | None, delay_ms: float | None, reliable: _Reliability | None) -> Sla | None:
    """Of two deadlines, the tighter is held at the given reliability, which keeps both."""
    values = {"mbps": kbps and kbps / _KBPS_PER_MBPS, "delay_ms": delay_ms}
    if reliable:
        values["delay_ms"] = min(reliable.userPlaneLatency, delay_ms or reliable.userPlaneLatency)
        values["reliability"] = reliable.successProbability
    given = {key: value for key, value in values.items() if value}
    return Sla(**given) if given else None
