"""Reads a load file, in any format, as batches of packed cells and in bounded memory. Every call blocks."""

from __future__ import annotations

import secrets
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from hypercell.bulk.files import FileAccess
from hypercell.bulk.formats import Format, format_by_content, format_by_name
from hypercell.cells import Cells
from hypercell.client.mutator import LOAD_BYTES
from hypercell.errors import Code, HypercellError
from hypercell.hql.loading.dialects import SAMPLE_LINES, Detector, Style
from hypercell.hql.loading.findings import Findings
from hypercell.hql.loading.layouts import CellLayout, Layout, RowLayout, case_hint, layout_of, used_fields
from hypercell.hql.loading.source import HEAD_BYTES, Source
from hypercell.hql.loading.text import read_lines
from hypercell.hql.statements import Load
from hypercell.kernels.packing import Families, Packer, UnknownFamily
from hypercell.kernels.tsv_read import CellReader, LineReader, RowReader

if TYPE_CHECKING:
    from hypercell.hql.loading.arrow_input import ColumnFile
    from hypercell.kernels.arrow_read import Records

    Feeds = Iterator[bytes | Records | int]  # an integer says that the lines up to it are done


class LoadFile:
    """Bad lines are passed over and noted. An unknown family, or input that cannot be read, ends the file early."""

    def __init__(self, load: Load, files: FileAccess, families: Families) -> None:
        """For INTO FILE, `families` grows by each one that the file names."""
        self.findings = Findings()
        self.has_timestamps = False
        self._load = load
        self._files = files
        self._packer = Packer(families)
        self._known = None if load.into_file else families.ids
        self._detector = Detector(load, self._known)
        self._columns: ColumnFile | None = None
        self._opened = ExitStack()

    def open(self) -> Iterator[Cells]:
        """Read the header, and return the batches, of which some may be empty."""
        header = self._header()
        self._source = Source(self._files, self._load.file.text, self._opened)
        format = self._format()
        if format in (Format.PARQUET, Format.ARROW):
            return self._open_columns(format, header)
        return self._open_text(header)

    def close(self) -> None:
        self._opened.close()

    @property
    def size(self) -> int | None:
        """Of an open file, in bytes before any decompression, if that is known."""
        return self._source.size

    @property
    def bytes_read(self) -> int:
        if self._columns and self._columns.done and self.size:
            return int(self._columns.done * self.size)
        return self._source.bytes_read

    def _header(self) -> bytes | None:
        if self._load.header_file is None:
            return None
        with ExitStack() as opened:
            source = Source(self._files, self._load.header_file.text, opened)
            lines = read_lines(source, self._load.encoding, lambda line: False)
            return next(lines, b"").partition(b"\n")[0].removeprefix(BOM_UTF8)

    def _format(self) -> Format:
        head = self._source.head
        if self._load.format or self._detector.is_data(head.partition(b"\n")[0]) or head.startswith(b"#"):
            return self._load.format or Format.TSV
        return format_by_content(head) or format_by_name(self._load.file.text)

    def _open_text(self, header: bytes | None) -> Iterator[Cells]:
        is_data = self._detector.is_data if header is None else self._is_data_under_header
        lines = read_lines(self._source, self._load.encoding, is_data)
        start = next(lines, b"")
        if len(self._source.head) == HEAD_BYTES and start.count(b"\n") < SAMPLE_LINES:
            start += next(lines, b"")  # a long line must not hide what follows a header
        dialect = self._detector.dialect(start, header)
        start = start.removeprefix(BOM_UTF8) if dialect.strip_bom else start
        body = b"".join(start.split(b"\n", dialect.skipped)[dialect.skipped :])
        lines = chain([body] if body else [], lines)
        feeds: Feeds = lines
        if dialect.style.quoted:
            from hypercell.hql.loading.arrow_input import csv_records

            feeds = csv_records(lines, dialect, self.findings.malformed)
        self.findings.remarks += dialect.remarks
        self.findings.expects_cr = isinstance(dialect.layout, CellLayout) and dialect.skipped > 0  # a dump
        options = replace(
            self._load,
            separator=dialect.style.separator,
            unescape=self._load.unescape and not dialect.style.quoted,
            strip_cr=self._load.strip_cr or dialect.strip_cr,
        )
        return self._batches(self._reader(dialect.layout, options), chain([dialect.skipped], feeds))

    def _is_data_under_header(self, line: bytes) -> bool:
        return self._load.separator in line and b"\0" not in line and self._load.format is not Format.CSV

    def _open_columns(self, format: Format, header: bytes | None) -> Iterator[Cells]:
        from hypercell.hql.loading.arrow_input import ColumnFile

        self._columns = ColumnFile(self._source, format)
        self.findings.unit = "record"
        names = [name.encode() for name in self._columns.schema.names]
        if header is not None:
            given = Style(self._load.separator, quoted=False).split(header.removeprefix(b"#").lstrip())
            if len(given) != len(names):
                cause = f"the HEADER_FILE has {len(given)} fields, and '{self._source.name}' has {len(names)}"
                raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
            names = given
        options = replace(self._load, unescape=False)
        layout = layout_of(options, names, any_order=True)
        used = used_fields(layout, self._known if self._load.ignore_unknown_families else None)
        return self._batches(self._reader(layout, options), self._columns.records(layout, used))

    def _reader(self, layout: Layout, options: Load) -> LineReader:
        self.has_timestamps = layout.timestamp is not None
        stored = layout.stored if isinstance(layout, RowLayout) else ()
        if hint := case_hint([family for _, family, _ in stored], self._known or ()):
            self.findings.remarks.append(f"the header names a column family that the table lacks{hint}")
        shared = self._packer, options, secrets.randbits(64)
        return CellReader(*shared, layout.timestamps) if isinstance(layout, CellLayout) else RowReader(*shared, layout)

    def _batches(self, reader: LineReader, feeds: Feeds) -> Iterator[Cells]:
        try:
            for feed in feeds:
                if isinstance(feed, int):
                    reader.lines = feed
                    continue
                reader.feed(feed)
                while self._pack(reader):
                    yield self._take()
                yield self._take()
        except HypercellError as error:
            self.findings.stopped(reader.lines if isinstance(error, UnknownFamily) else reader.lines + 1, error)
            yield self._take()
        self.findings.add_remarks(reader.remarks())

    def _pack(self, reader: LineReader) -> bool:
        """Fill a batch, and return whether the reader has lines left."""
        while True:
            try:
                return reader.pack(LOAD_BYTES)
            except UnknownFamily:
                raise
            except HypercellError as error:
                self.findings.bad_line(reader.lines, error)

    def _take(self) -> Cells:
        return Cells(self._packer.take(), self._packer.families)
