"""Drives the kernels that turn lines or Arrow records into packed cells. Every kind of load uses this."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

from hypercell.bulk.kernels.record_packer import CellReader, LineReader, RowReader
from hypercell.bulk.layouts import CellLayout, Layout
from hypercell.bulk.load_report import Findings, Stop
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.times import TimeParser
from hypercell.client.mutator import LOAD_BYTES
from hypercell.model.cells import Cells
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families, Packer, UnknownFamily

if TYPE_CHECKING:
    from hypercell.bulk.kernels.arrow_read import Records


class OnBadLine(Enum):
    SKIP = auto()  # and report it
    STOP_AT_UNKNOWN_FAMILY = auto()  # after yielding the lines before it; other bad lines are skipped
    STOP = auto()  # and discard the batch that contains it


class Loader:
    """Not thread-safe, and every call blocks."""

    def __init__(self, spec: LoadSpec, families: Families, findings: Findings, on_bad_line: OnBadLine) -> None:
        self.spec = spec
        self.times = TimeParser(spec)
        self.packer = Packer(families)
        self.findings = findings
        self.cells = 0  # cells yielded so far
        self.lines = 0  # lines consumed for those cells, including blank and bad ones
        self.data_lines = 0  # those lines that were not blank
        self.has_deletes = False
        self._on_bad_line = on_bad_line

    def reader(self, layout: Layout, spec: LoadSpec) -> LineReader:
        shared = self.packer, spec, self.times.parse, secrets.randbits(64)
        return CellReader(*shared, layout.timestamps) if isinstance(layout, CellLayout) else RowReader(*shared, layout)

    def pack(self, reader: LineReader, source: bytes | Records, number: Callable[[int], int] = int) -> Iterator[Cells]:
        """Yield batches of about LOAD_BYTES, which end between lines. A line that ends the load raises `Stop`.

        `number` turns the reader's count of lines into the number that a message gives.
        """
        reader.feed(source)
        counted, has_more = (reader.lines, reader.data_lines), True
        while has_more:
            try:
                has_more = reader.pack(LOAD_BYTES)
            except HypercellError as error:
                if self._on_bad_line is OnBadLine.STOP_AT_UNKNOWN_FAMILY and isinstance(error, UnknownFamily):
                    yield self._take()
                elif self._on_bad_line is not OnBadLine.STOP:
                    self.findings.bad_line(number(reader.lines), error)
                    continue
                raise Stop(error.code, error.cause, number(reader.lines)) from error
            self.lines += reader.lines - counted[0]
            self.data_lines += reader.data_lines - counted[1]
            self.has_deletes |= reader.has_deletes
            counted = reader.lines, reader.data_lines
            yield self._take()

    def _take(self) -> Cells:
        self.cells += self.packer.count
        return Cells(self.packer.take(), self.packer.families)
