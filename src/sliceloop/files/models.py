"""Model files: an ``.npz`` of plain arrays with a JSON header, and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sliceloop.core.arrays import Array
from sliceloop.core.errors import UserError
from sliceloop.files.output import replacing, to_json

FORMAT_VERSION = 1
_HEADER = "header.json"


@dataclass(frozen=True)
class StoredModel:
    """A model as stored.

    Attributes:
        kind: Its family and type, as in ``classifier/trees`` or ``prb/dqn``.
        meta: Anything JSON can hold.
    """

    kind: str
    meta: Mapping[str, Any]
    arrays: Mapping[str, Array]

    def save(self, path: Path) -> None:
        header = to_json({"format": FORMAT_VERSION, "kind": self.kind, "meta": self.meta})
        arrays: dict[str, Any] = {_HEADER: np.frombuffer(header.encode(), np.uint8), **self.arrays}
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path, family: str) -> "StoredModel":
        """Open a model whose kind starts with ``family/``."""
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
            header = json.loads(arrays.pop(_HEADER).tobytes())
            version, model = header["format"], cls(header["kind"], header["meta"], arrays)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"{path}: not a whole sliceloop model; train or copy it again"
            ) from error
        if version > FORMAT_VERSION:
            raise UserError(f"{path}: model format {version} is too new; upgrade sliceloop")
        if not model.kind.startswith(f"{family}/"):
            raise UserError(f"{path}: holds a {model.kind} model; give a {family} model")
        return model
