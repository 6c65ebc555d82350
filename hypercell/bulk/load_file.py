"""Loads a file, a folder or a glob, in any format, in bounded memory. Every call blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from hypercell.bulk.dialects import Detector
from hypercell.bulk.files import FileAccess
from hypercell.bulk.folders import Part, parts_of
from hypercell.bulk.formats import Format, format_by_content, format_by_name, is_json
from hypercell.bulk.hypertable_tsv import header_names, open_tsv
from hypercell.bulk.layouts import Naming, Planner
from hypercell.bulk.load_report import Findings, bad_input
from hypercell.bulk.loader import Loader, OnBadLine
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.source import Source
from hypercell.bulk.text import TextFile
from hypercell.model.cells import Cells
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families

if TYPE_CHECKING:
    from hypercell.bulk.record_files import RecordFile


class FileLoad:
    """Bad lines are skipped and reported. An unknown family or unreadable input ends the load early.

    With `spec.adds_families`, each family that the input names is added to `families`.
    """

    def __init__(self, name: str, spec: LoadSpec, files: FileAccess, families: Families) -> None:
        self.findings = Findings()
        self.size: int | None = None  # in bytes before any decompression, if that is known
        self._name, self._spec, self._files, self._families = name, spec, files, families
        self._detector = Detector(spec, None if spec.adds_families else families.ids)
        self._loader = Loader(spec, families, self.findings, OnBadLine.STOP_AT_UNKNOWN_FAMILY)
        self._planner: Planner | None = None
        self._header: bytes | None = None
        self._opened = ExitStack()
        self._earlier_bytes = 0

    def open(self) -> Iterator[Cells]:
        """Read the first header, and return the batches, of which some may be empty."""
        if self._spec.header_file is not None:
            with ExitStack() as opened:
                source = Source(self._files, self._spec.header_file, opened)
                self._header = TextFile(source, self._spec.encoding).sample
        parts = parts_of(self._files, self._name)
        try:
            first = self._open(parts[0])
        except HypercellError as error:
            if parts[0].name == self._name:
                raise
            raise HypercellError(error.code, f"in {parts[0].name!r}, {error.cause}") from error
        self.size = self._source.size if len(parts) == 1 else None
        return self._batches(first, parts[1:])

    def close(self) -> None:
        self._opened.close()

    @property
    def bytes_read(self) -> int:
        return self._earlier_bytes + self._source.bytes_read

    @property
    def key(self) -> str:
        """The fields that became the row key; empty if each line is a cell."""
        return self._planner.key if self._planner and not self._planner.is_cell_layout else ""

    @property
    def has_timestamps(self) -> bool:
        return bool(self._planner and self._planner.has_timestamps)

    @property
    def has_deletes(self) -> bool:
        return self._loader.has_deletes

    def _batches(self, first: Iterator[Cells], others: Sequence[Part]) -> Iterator[Cells]:
        try:
            yield from first
            for part in others:
                self._earlier_bytes = self.bytes_read
                self._opened.close()
                yield from self._open(part)
        except HypercellError as error:
            self.findings.stopped(error)
        if self._loader.data_lines and not (self._loader.cells or self.findings.failed):
            ignored = " or in a column family that the table lacks" if self._spec.ignore_unknown_families else ""
            cause = f"'{self._name}' has data, but nothing of it was stored: every value is null{ignored}"
            self.findings.ended_by = bad_input(cause)
        if (count := self._loader.times.early_count) and self._spec.timestamp_field:
            remark = f"timestamps such as {count} were read as nanoseconds, which puts them in 1970"
            self.findings.remark(f"{remark}; TIMESTAMP_UNIT gives their unit")

    def _open(self, part: Part) -> Iterator[Cells]:
        if part.name != self._name:
            self.findings.start_file(part.name)
        self._source = source = Source(self._files, part.name, self._opened)
        starts_with_cell = self._detector.starts_with_cell(source.head)
        format = self._spec.format
        if not (format or starts_with_cell or source.head.startswith(b"#")):
            format = format_by_content(source.head, part.name) or format_by_name(part.name)
        if format is Format.PARQUET or format is Format.ARROW:
            names = None if self._header is None else self._detector.header_file(self._header, part.name).names
            return self._records(part).columnar(source, format, names)
        text = TextFile(source, self._spec.encoding, starts_with_cell)
        if format is Format.JSON or (not (self._spec.format or starts_with_cell) and is_json(text.sample, part.name)):
            if self._header is not None:
                raise bad_input("JSON Lines names its own fields, so it takes no HEADER_FILE")
            return self._records(part).json_lines(text)
        return self._open_text(text, part)

    def _open_text(self, text: TextFile, part: Part) -> Iterator[Cells]:
        dialect = self._detector.dialect(text.sample, part.name, self._header)
        if dialect is None:
            if any(run.strip(b" \t\r\n") for run in text.lines(any_bytes=True)):
                raise bad_input("it starts with too many blank lines for its header to be found")
            return iter(())
        if dialect.header and dialect.has_title:
            self.findings.remark(f"line {dialect.header.line} is the header; the text above it was skipped")
        if dialect.is_csv:
            return self._records(part).csv(text, dialect)
        for name in part.fields:
            self.findings.remark(f"the field {name!r} in the folder's name was not stored")
        naming = Naming.HYPERTABLE if dialect.is_marked or dialect.is_headless else Naming.ORDERED
        return open_tsv(self._loader, self._plan(header_names(dialect, self._spec), naming), text, dialect)

    def _records(self, part: Part) -> RecordFile:
        from hypercell.bulk.record_files import RecordFile  # pyarrow is slow to import

        return RecordFile(self._loader, self._plan, part)

    def _plan(self, names: Sequence[str], naming: Naming, index: Sequence[str] = ()) -> Planner:
        """Reuse the first file's plan, so that all files get the same row key."""
        self._planner = self._planner or Planner(
            self._spec, self._families.ids, names, self.findings.remark, naming, index
        )
        return self._planner
