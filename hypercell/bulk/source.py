"""An input file as a stream of decompressed bytes, whose first bytes can be inspected. Every call blocks."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, cast

from hypercell.bulk.files import FileAccess, PushbackReader, file_errors
from hypercell.bulk.formats import is_gzip_name
from hypercell.bulk.load_report import bad_input
from hypercell.model.limits import KIB

HEAD_BYTES = 320 * KIB  # holds the longest row key and qualifier, with every byte escaped


class Source:
    """The file stays open until `opened` is closed."""

    def __init__(self, files: FileAccess, name: str, opened: ExitStack) -> None:
        self.name = name
        self.share_read = 0.0  # progress from 0 to 1, set by readers that seek
        self._opened = opened
        self._compression = ""
        raw = opened.enter_context(files.read(name))
        with self.reading():
            self.size = _size_of(raw)  # if known; like `bytes_read`, before any decompression
            self.head = raw.read(HEAD_BYTES)
            self._raw = PushbackReader(self.head, raw)
            self._whole = None if self.size is None else raw
            self.stream = cast(BinaryIO, io.BufferedReader(self._raw))
            if found := _compression_of(name, self.head):
                self._compression, inflated = found, _DECOMPRESSORS[found](self.stream)
                self.head, self._whole = inflated.read(HEAD_BYTES), None
                self.stream = io.BufferedReader(PushbackReader(self.head, inflated))

    @property
    def bytes_read(self) -> int:
        return int(self.share_read * self.size) if self.share_read and self._whole and self.size else self._raw.position

    def seekable(self) -> BinaryIO:
        """Return a seekable file to use instead of `stream`. A pipe or compressed input is first copied to disk."""
        if self._whole:
            return self._whole
        with self.reading():
            copy = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self.stream, copy)
            return copy

    @contextmanager
    def reading(self) -> Iterator[None]:
        with file_errors(f"cannot read '{self.name}'"):
            try:
                yield
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                if not self._compression or getattr(error, "errno", None):
                    raise
                raise bad_input(f"'{self.name}' is not whole {self._compression} data: {error}") from error


def _compression_of(name: str, head: bytes) -> str | None:
    """A row key may start with the gzip or Zstandard magic, so also look for a NUL, which TSV never has."""
    if is_gzip_name(name) or (head.startswith(b"\x1f\x8b\x08") and b"\0" in head):
        return "gzip"
    if head.startswith(b"\x28\xb5\x2f\xfd") and (b"\0" in head or name.lower().endswith(".zst")):
        return "Zstandard"
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", head):
        return "bzip2"
    return "xz" if head.startswith(b"\xfd7zXZ\0") else None


def _open_zstandard(stream: BinaryIO) -> BinaryIO:
    """Use pyarrow's decoder, because the zstandard package accepts truncated data."""
    import pyarrow as pa  # which is slow to import

    return io.BufferedReader(cast(Any, pa.CompressedInputStream(cast(Any, stream), "zstd")))


_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "Zstandard": _open_zstandard,
}


def _size_of(file: BinaryIO) -> int | None:
    if not file.seekable():
        return None
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size
