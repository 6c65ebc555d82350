"""An input file as bytes: decompressed, and with its first bytes in view. Every call blocks."""

from __future__ import annotations

import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, cast

from hypercell.bulk.files import FileAccess, file_errors
from hypercell.bulk.formats import is_gzip_name
from hypercell.errors import Code, HypercellError
from hypercell.limits import KIB

HEAD_BYTES = 320 * KIB  # holds the longest row key and qualifier, with every byte escaped


class Source:
    """It stays open until `opened` closes."""

    def __init__(self, files: FileAccess, name: str, opened: ExitStack) -> None:
        self.name = name
        self._opened = opened
        raw = opened.enter_context(files.read(name))
        with self.reading():
            self.size = _size_of(raw)  # if known; like `bytes_read`, before any decompression
            self.head = raw.read(HEAD_BYTES)
            self._raw = _Rejoined(self.head, raw)
            self._whole = None if self.size is None else raw
            self.stream = cast(BinaryIO, io.BufferedReader(self._raw))
            # A row key may start like gzip data, but Hypertable writes no NUL, and gzip always does.
            if is_gzip_name(name) or (self.head.startswith(b"\x1f\x8b\x08") and b"\0" in self.head):
                inflated = cast(BinaryIO, gzip.GzipFile(fileobj=self.stream))
                self.head, self._whole = inflated.read(HEAD_BYTES), None
                self.stream = io.BufferedReader(_Rejoined(self.head, inflated))

    @property
    def bytes_read(self) -> int:
        return self._raw.position

    def seekable(self) -> BinaryIO:
        """Return the bytes as a file that allows any order of reads, in place of `stream`. A pipe is copied first."""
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
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                cause = f"'{self.name}' is not whole gzip data: {error}"
                raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause) from error


def _size_of(file: BinaryIO) -> int | None:
    if not file.seekable():
        return None
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


class _Rejoined(io.RawIOBase):
    """A file, with the bytes that were already read from it put back."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self.position = 0
        self._head = io.BytesIO(head)
        self._rest = cast(io.BufferedIOBase, rest)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._head.readinto(buffer) or self._rest.readinto1(buffer)
        self.position += count
        return count
