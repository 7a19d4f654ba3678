"""SigMF recordings: a ``.sigmf-data`` file of samples beside its ``.sigmf-meta`` description."""

import hashlib
import json
import re
import tarfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop import __version__
from sliceloop.core.arrays import Array
from sliceloop.core.errors import UserError
from sliceloop.files.output import check_output, replacing, write_json

_DATA, _META = ".sigmf-data", ".sigmf-meta"
_TYPE = re.compile(r"([cr])(?:([fiu])(16|32|64)_([lb])e|([iu])8)")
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
            samples, rate = _open_sigmf(path)
        if samples.ndim != 1 or not len(samples) or samples.dtype.kind not in "cfi":
            raise ValueError("not one row of numbers")
    except (
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        FileNotFoundError,
        tarfile.TarError,
    ) as error:
        raise UserError(
            f"{path}: no samples ({error}); give a SigMF recording, "
            "a .npy array, or complex float32 in a .cf32 file"
        ) from error
    return samples, rate


def _open_sigmf(path: Path) -> tuple[Array, float | None]:
    data, meta = pair(path)
    if path.suffix == ".sigmf" and path.is_file():
        text, content = _unpack(path)
    else:
        text, content = meta.read_bytes(), np.memmap(data, np.uint8, "r")
    facts = json.loads(text)["global"]
    if facts.get("core:num_channels", 1) != 1:
        raise ValueError("several channels")
    if not (match := _TYPE.fullmatch(facts["core:datatype"])):
        raise ValueError(f"unknown type {facts['core:datatype']}")
    kind, bits = match[2] or match[5], int(match[3] or 8)
    parts: Array = content.view(f"{'>' if match[4] == 'b' else '<'}{kind}{bits // 8}")
    if parts.dtype not in (np.float32, np.float64):
        parts = parts.astype(np.float32) - np.float32(2 ** (bits - 1) if kind == "u" else 0)
    samples = parts.view(f"c{2 * parts.itemsize}") if match[1] == "c" else parts
    return samples, facts.get("core:sample_rate")


def _unpack(archive: Path) -> tuple[bytes, Array]:
    """The description and the data of the one recording in a SigMF archive, which is a tar file."""
    with tarfile.open(archive, "r:") as tar:
        names = [name for name in tar.getnames() if name.endswith(_DATA)]
        if len(names) != 1:
            raise ValueError(f"{len(names)} recordings in the archive")
        members = map(tar.getmember, (names[0].removesuffix(_DATA) + _META, names[0]))
        meta, data = (np.memmap(archive, np.uint8, "r", m.offset_data, m.size) for m in members)
    return meta.tobytes(), data


def write_sigmf(
    path: Path,
    blocks: Callable[[], Iterable[Array]],
    rate_hz: float,
    notes: Mapping[str, Any],
    centre_hz: float | None = None,
    force: bool = False,
    inputs: Sequence[Path] = (),
) -> tuple[Path, Path]:
    """Write complex float32 samples, scaled so that none clips.

    Args:
        blocks: Gives the samples. It is called twice, first to find their peak.
        notes: The fields of the one annotation, which covers every sample.
    """
    data, meta = pair(path)
    for file in (data, meta):
        check_output(file, inputs, force)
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
