"""Opens a file of any format as records whose fields have names. Every call blocks."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from hypercell.bulk.conversions.scalars import pc
from hypercell.bulk.dialects import RecordDetector
from hypercell.bulk.files import FileAccess
from hypercell.bulk.folders import Part, parts_of
from hypercell.bulk.formats import Format, format_by_content, format_by_name, is_json
from hypercell.bulk.load_report import Findings, bad_input
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.readers.batches import Input, renamed
from hypercell.bulk.readers.columnar import read_columnar
from hypercell.bulk.readers.csv import CsvReader
from hypercell.bulk.readers.json_lines import read_json_lines
from hypercell.bulk.source import Source
from hypercell.bulk.text import TextFile

_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0", b"\\": b"\\", b"e": b""}
_ESCAPE = re.compile(rb"\\([nrt0\\e])")


class OpenFile(NamedTuple):
    format: Format
    data: Input
    part: Part

    @property
    def is_text(self) -> bool:
        return self.format in (Format.CSV, Format.TSV)


class RecordFiles:
    """A file, a folder or a glob. `columns` are the names that a header is likely to have."""

    def __init__(
        self, files: FileAccess, name: str, spec: LoadSpec, findings: Findings, columns: Collection[str]
    ) -> None:
        self.bytes_before = 0
        self.size: int | None = None
        self.text_columns: Collection[str] = ()  # if a file has only these, a line that repeats its header is data
        self._files, self._name, self._spec, self._findings = files, name, spec, findings
        self._detector = RecordDetector(spec, columns)
        self._header: bytes | None = None
        self._source: Source | None = None

    @property
    def bytes_read(self) -> int:
        return self.bytes_before + (self._source.bytes_read if self._source else 0)

    def __iter__(self) -> Iterator[OpenFile]:
        """Each file is closed when the next is asked for. Blank ones are left out."""
        if self._spec.header_file is not None:
            with ExitStack() as opened:
                self._header = TextFile(Source(self._files, self._spec.header_file, opened), self._spec.encoding).sample
        for part in (parts := parts_of(self._files, self._name)):
            if part.name != self._name:
                self._findings.start_file(part.name)
            with ExitStack() as opened:
                self.bytes_before, self._source = self.bytes_read, Source(self._files, part.name, opened)
                self.size = self._source.size if len(parts) == 1 else None
                if found := self._open(self._source):
                    yield OpenFile(*found, part)

    def _open(self, source: Source) -> tuple[Format, Input] | None:
        format = self._spec.format
        if not (format or source.head.startswith(b"#")):
            format = format_by_content(source.head, source.name) or format_by_name(source.name)
        if format is Format.PARQUET or format is Format.ARROW:
            self._findings.unit, data = "record", read_columnar(source, format)
            if self._header is None:
                return format, data
            if len(names := self._detector.header_file(self._header, source.name).names) != len(data.schema):
                raise bad_input(f"the HEADER_FILE has {len(names)} fields, and '{source.name}' has {len(data.schema)}")
            return format, renamed(data, names)
        text = TextFile(source, self._spec.encoding)
        if format is Format.JSON or (not self._spec.format and is_json(text.sample, source.name)):
            if self._header is not None:
                raise bad_input("JSON Lines names its own fields, so it takes no HEADER_FILE")
            return Format.JSON, read_json_lines(text.lines(), self._findings.bad_line)
        return self._open_text(text, source.name)

    def _open_text(self, text: TextFile, name: str) -> tuple[Format, Input] | None:
        if (dialect := self._detector.dialect(text.sample, name, self._header)) is None:
            if any(run.strip(b" \t\r\n") for run in text.lines(any_bytes=True)):
                raise bad_input("it starts with too many blank lines for its header to be found")
            return None
        header, unescapes = dialect.header, self._spec.unescape and not dialect.is_csv
        runs = text.lines(header.end if header else 0)
        if re.search("[\ud800-\udfff]", "".join(dialect.names)):
            raise bad_input("the header is not UTF-8; give its ENCODING")
        if header and dialect.has_title:
            self._findings.remark(f"line {header.line} is the header; the text above it was skipped")
        names = [_unescape(name.encode()).decode() if unescapes else name for name in dialect.names]
        reader = CsvReader(
            names,
            dialect.separator,
            quotes=dialect.is_csv and dialect.quotes,
            spaced=dialect.is_csv and dialect.spaced,
            skips_headers=not {*names} <= {*self.text_columns},
        )
        data = reader.read(runs, header.next_line if header else 1, self._findings.bad_line)
        if unescapes:
            data = replace(data, batches=(each._replace(records=_unescaped(each.records)) for each in data.batches))
        return Format.CSV if dialect.is_csv else Format.TSV, data


def _unescape(field: bytes) -> bytes:
    return _ESCAPE.sub(lambda found: _ESCAPES[found[1]], field)


def _unescaped(records: pa.RecordBatch) -> pa.RecordBatch:
    def unescaped(fields: Any) -> Any:
        if not (has_escape := pc.match_substring(fields, "\\")).true_count:
            return fields
        decoded = pa.array([*map(_unescape, fields.filter(has_escape).to_pylist())], fields.type)
        return pc.replace_with_mask(fields, has_escape, decoded)

    return pa.RecordBatch.from_arrays([*map(unescaped, records.columns)], schema=records.schema)
