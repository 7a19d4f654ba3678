"""Reads and writes a file's bytes a block at a time, gzipped or not."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from isal import isal_zlib

from sliceloop.core.errors import UserError
from sliceloop.files.output import replacing

MAX_BYTES = 2 << 30
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FORMAT = 31
_GzipError = cast(type[Exception], isal_zlib.error)


class Blocks:
    """Iterates over a file's content. Afterwards ``cut`` says whether a gzip stream ended early."""

    def __init__(self, path: Path, size: int = 1 << 22) -> None:
        self.path = path
        self.size = size
        self.cut = False

    def __iter__(self) -> Iterator[bytes]:
        if self.path.is_dir():
            raise UserError(f"{self.path}: is a folder; name one file in it")
        if not self.path.exists():
            raise UserError(f"{self.path}: no such file; check the path")
        with self.path.open("rb") as file:
            zipped = file.peek(2)[:2] == _GZIP_MAGIC
            raw = iter(lambda: file.read(min(self.size, 1 << 20) if zipped else self.size), b"")
            try:
                yield from self._unpack(raw) if zipped else raw
            except _GzipError as error:
                raise UserError(f"{self.path}: damaged gzip ({error}); copy it again") from error

    def _unpack(self, raw: Iterable[bytes]) -> Iterator[bytes]:
        """Unlike a ``GzipFile``, this hands over everything before a cut."""
        member = isal_zlib.decompressobj(_GZIP_FORMAT)
        for data in raw:
            while True:
                if member.eof:
                    if not (data := data.lstrip(b"\0")):
                        break
                    member = isal_zlib.decompressobj(_GZIP_FORMAT)
                block = member.decompress(data, self.size)
                data = member.unused_data if member.eof else member.unconsumed_tail
                if block:
                    yield block
                elif not data:
                    break
        self.cut = not member.eof


def read_whole(path: Path) -> tuple[bytes, bool]:
    """A file's content, and whether its gzip stream ended early."""
    blocks, content = Blocks(path), io.BytesIO()
    for block in blocks:
        content.write(block)
        if content.tell() > MAX_BYTES:
            raise UserError(f"{path}: over {MAX_BYTES >> 30} GiB of text; split the file")
    return content.getvalue(), blocks.cut


def write_blocks(path: Path, blocks: Iterable[bytes]) -> None:
    """Write a file in one step, gzipped if its name ends in ``.gz``."""
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".gz":
            packer = isal_zlib.compressobj(wbits=_GZIP_FORMAT)
            file.writelines(map(packer.compress, blocks))
            file.write(packer.flush())
        else:
            file.writelines(blocks)
