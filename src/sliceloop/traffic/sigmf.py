"""SigMF recordings: a ``.sigmf-data`` file of samples beside its ``.sigmf-meta`` description."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop import __version__
from sliceloop.core.arrays import Array
from sliceloop.core.errors import UserError
from sliceloop.files.output import refuse_overwrite, replacing, write_json

_DATA, _META = ".sigmf-data", ".sigmf-meta"
_TYPES = {"cf32_le": "<f4", "cf64_le": "<f8", "ci16_le": "<i2", "ci8": "i1"}
_RAW_SUFFIXES = (".cf32", ".fc32", ".cfile", ".iq", ".bin", ".dat", ".raw")

#: Leaves a digital-to-analogue converter some room.
_PEAK = 0.9


def pair(path: Path) -> tuple[Path, Path]:
    """The data and metadata files of the recording that ``path`` names."""
    base = path.with_suffix("") if path.suffix in (_DATA, _META, ".sigmf") else path
    return base.with_name(base.name + _DATA), base.with_name(base.name + _META)


def open_samples(path: Path) -> tuple[Array, float | None]:
    """Complex samples from SigMF, ``.npy`` or raw float32 pairs, and their rate if recorded."""
    try:
        if path.suffix == ".npy":
            samples, rate = np.load(path, mmap_mode="r"), None
        elif path.suffix in _RAW_SUFFIXES:
            samples, rate = np.memmap(path, "<c8", "r"), None
        else:
            samples, rate = _open_sigmf(*pair(path))
        if samples.ndim != 1 or not len(samples) or samples.dtype.kind not in "cfi":
            raise ValueError("not one row of numbers")
    except (ValueError, KeyError, TypeError, EOFError, FileNotFoundError) as error:
        raise UserError(
            f"{path}: no samples ({error}); give a SigMF recording in {', '.join(_TYPES)}, "
            "a .npy array, or complex float32 in a .cf32 file"
        ) from error
    return samples, rate


def _open_sigmf(data: Path, meta: Path) -> tuple[Array, float | None]:
    facts = json.loads(meta.read_text(encoding="utf-8"))["global"]
    if facts.get("core:num_channels", 1) != 1:
        raise ValueError("several channels")
    parts: Array = np.memmap(data, _TYPES[facts["core:datatype"]], "r")
    parts = parts.astype("<f4") if parts.dtype.kind == "i" else parts
    return parts.view(f"<c{2 * parts.itemsize}"), facts.get("core:sample_rate")


def write_sigmf(
    path: Path,
    blocks: Callable[[], Iterable[Array]],
    rate_hz: float,
    notes: Mapping[str, Any],
    centre_hz: float | None = None,
    force: bool = False,
) -> tuple[Path, Path]:
    """Write complex float32 samples, scaled so that none clips.

    Args:
        blocks: Gives the samples. It is called twice, first to find their peak.
        notes: The fields of the one annotation, which covers every sample.
    """
    data, meta = pair(path)
    for file in (data, meta):
        refuse_overwrite(file, force)
    gain = np.float32(_PEAK / max(np.abs(block).max() for block in blocks()))
    digest, count = hashlib.sha512(), 0
    with replacing(data) as draft, draft.open("wb") as output:
        for block in blocks():
            content = (block * gain).astype("<c8").tobytes()
            output.write(content)
            digest.update(content)
            count += len(block)
    facts = {
        "core:datatype": "cf32_le",
        "core:sample_rate": rate_hz,
        "core:version": "1.0.0",
        "core:sha512": digest.hexdigest(),
        "core:recorder": f"sliceloop {__version__}",
    }
    capture = {"core:sample_start": 0} | ({"core:frequency": centre_hz} if centre_hz else {})
    annotation = {"core:sample_start": 0, "core:sample_count": count, **notes}
    write_json(meta, {"global": facts, "captures": [capture], "annotations": [annotation]})
    return data, meta
