"""Reads a load file as batches of packed cells, in bounded memory. Every call blocks."""

from __future__ import annotations

import gzip
import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

from hypercell.cells import Cells
from hypercell.errors import Code, HypercellError
from hypercell.hql.files import STANDARD_INPUT, FileAccess, file_errors
from hypercell.hql.layouts import CellLayout, choose_layout
from hypercell.hql.statements import Load
from hypercell.kernels.packing import Families, Packer, UnknownFamily
from hypercell.kernels.tsv_read import CellReader, LineReader, RowReader
from hypercell.limits import MAX_VALUE_BYTES, MIB

READ_BYTES = MIB // 2
BATCH_BYTES = 2 * MIB  # a batch ends with the line that takes it past this
MAX_LINE_BYTES = 2 * MAX_VALUE_BYTES + MIB  # the largest cell with every byte escaped
MAX_NAMED_LINES = 10  # bad ones; the rest are only counted


class LoadFile:
    """Bad lines are passed over and noted. An unknown family, or input that cannot be read, ends the file early."""

    def __init__(self, load: Load, files: FileAccess, families: Families) -> None:
        self.size: int | None = None  # of a regular file, in bytes
        self.bytes_read = 0  # of `size`, so before any decompression
        self.bad_lines = 0
        self.named_lines: list[HypercellError] = []
        self.ended_by: HypercellError | None = None
        self.warning = ""
        self._load = load
        self._files = files
        self._packer = Packer(families)
        self._opened = ExitStack()

    def open(self) -> Iterator[Cells]:
        """Read the header, and return the batches, of which some may be empty."""
        header = self._header()
        name = self._load.file.text
        raw = self._opened.enter_context(self._files.read(name))
        status = None if name == STANDARD_INPUT else os.fstat(raw.fileno())
        self.size = status.st_size if status and stat.S_ISREG(status.st_mode) else None
        text = cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if name.endswith(".gz") else raw
        with _reading(name):
            first_line = _rest_of_line(text)
        if not first_line:
            return iter(())
        layout, is_header = choose_layout(self._load, first_line.removesuffix(b"\n"), header)
        shared = self._packer, self._load, secrets.randbits(64)
        reader = (
            CellReader(*shared, layout.timestamps) if isinstance(layout, CellLayout) else RowReader(*shared, layout)
        )
        # An empty line in place of the header keeps the numbers of the lines right.
        return self._batches(reader, self._blocks(raw, text, b"\n" if is_header else first_line))

    def close(self) -> None:
        self._opened.close()

    def _header(self) -> bytes | None:
        if self._load.header_file is None:
            return None
        with self._files.read(self._load.header_file.text) as file, _reading(self._load.header_file.text):
            return _rest_of_line(file).removesuffix(b"\n")

    def _blocks(self, raw: BinaryIO, text: BinaryIO, block: bytes) -> Iterator[bytes]:
        """Yield `block`, and then the rest of the file in runs of whole lines."""
        while block:
            self.bytes_read = self.bytes_read + len(block) if self.size is None else raw.tell()
            yield block
            with _reading(self._load.file.text):
                block = text.read(READ_BYTES)
                block += _rest_of_line(text) if block else b""

    def _batches(self, reader: LineReader, blocks: Iterator[bytes]) -> Iterator[Cells]:
        try:
            for block in blocks:
                reader.feed(block)
                while self._pack(reader):
                    yield self._take()
                yield self._take()
        except HypercellError as error:
            number = reader.lines if isinstance(error, UnknownFamily) else reader.lines + 1
            self.ended_by = HypercellError(error.code, f"stopped at line number {number}: {error.cause}")
            yield self._take()
        if reader.cut_lines:
            self.warning = (
                f"on {reader.cut_lines} line(s), the first being line {reader.first_cut_line}, "
                "what follows the value is not a delete marker and was not stored"
            )

    def _pack(self, reader: LineReader) -> bool:
        """Fill a batch, and return whether the reader has lines left."""
        while True:
            try:
                return reader.pack(BATCH_BYTES)
            except UnknownFamily:
                raise
            except HypercellError as error:
                self.bad_lines += 1
                if len(self.named_lines) < MAX_NAMED_LINES:
                    self.named_lines.append(HypercellError(error.code, f"line {reader.lines}: {error.cause}"))

    def _take(self) -> Cells:
        return Cells(self._packer.take(), self._packer.families)


def _rest_of_line(file: BinaryIO) -> bytes:
    line = file.readline(MAX_LINE_BYTES + 1)
    if len(line) > MAX_LINE_BYTES:
        raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, f"a line is longer than {MAX_LINE_BYTES // MIB} MiB")
    return line


@contextmanager
def _reading(name: str) -> Iterator[None]:
    with file_errors(f"cannot read '{name}'"):
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, f"'{name}' is not whole gzip data: {error}") from error
