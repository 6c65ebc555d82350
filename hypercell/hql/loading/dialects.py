"""Decides how to read a text file, from its first lines, the statement's options and the table's families.

One rule comes first: if Hypertable would load the first line as it stands, the file means what it means to Hypertable,
and what looks like a mistake is only remarked on. Any other file is searched for a header.
"""

from __future__ import annotations

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from hypercell.bulk.formats import Format, can_separate_csv, format_by_name
from hypercell.errors import Code, HypercellError, quote
from hypercell.hql.loading.layouts import CellLayout, Layout, RowLayout, case_hint, layout_of, standard_layout
from hypercell.hql.statements import Load

MAX_TITLE_LINES = 30  # above a header
SAMPLE_LINES = 100
HINT_BYTES = 4096  # of a line, searched for a misspelt name
CSV_SEPARATORS = b",", b";", b"|"


class Style(NamedTuple):
    separator: bytes
    quoted: bool  # CSV; else Hypertable's escapes

    def split(self, line: bytes) -> list[bytes]:
        line = line.removesuffix(b"\r")
        if not self.quoted:
            return line.split(self.separator)
        reader = csv.reader([line.decode("latin-1")], delimiter=self.separator.decode(), skipinitialspace=True)
        try:
            fields = next(reader)
        except csv.Error:
            return line.split(self.separator)
        return [field.encode("latin-1") for field in fields] or [b""]


@dataclass(frozen=True)
class Dialect:
    layout: Layout
    style: Style
    skipped: int = 0  # lines: the header and all above it
    strip_bom: bool = False
    strip_cr: bool = False
    spaced: bool = False  # a space follows each separator
    remarks: tuple[str, ...] = ()


class Detector:
    """`families` are the table's, or None if the cells go to a file."""

    def __init__(self, load: Load, families: Collection[bytes] | None) -> None:
        self._load = load
        self._families = families
        self._plain = Style(load.separator, quoted=False)
        named = [*(field.name for field in load.row_key), load.timestamp_field]
        self._named_fields = {name.text.encode() for name in named if name}

    def is_data(self, line: bytes) -> bool:
        """Whether Hypertable would load this as the first line of a file without a header."""
        is_header = line.startswith(b"#") and not self._load.single_cell_format
        return self._load.format is not Format.CSV and not is_header and self._is_cell(self._plain.split(line))

    def dialect(self, text: bytes, header: bytes | None) -> Dialect:
        """`text` is the start of the file, in whole lines, and `header` the line of the HEADER_FILE, if any."""
        lines = text.split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]
        has_bom = text.startswith(BOM_UTF8)
        clean = [lines[0].removeprefix(BOM_UTF8), *lines[1:]]
        if header is not None:
            found = self._under(header, clean[0])
        else:
            found = self._marked(lines[0]) or self._searched(clean) or self._headless(clean)
        starts_with_time = found.layout.timestamp == 0
        if has_bom and not (found.skipped or found.style.quoted or starts_with_time or not clean[0].strip()):
            remark = "line 1 starts with a byte-order mark, which was kept as data; ENCODING = 'utf-8' drops it"
            return replace(found, remarks=(*found.remarks, remark))
        return replace(found, strip_bom=has_bom)

    def _under(self, header: bytes, first_line: bytes) -> Dialect:
        styles = self._styles([header])
        style = next((style for style in styles if len(style.split(header)) > 1), styles[0])
        if self._load.single_cell_format and not standard_layout(_names(style, header)):
            return self._headless([first_line])
        found = self._headed(style, header, exact=not style.quoted)
        return replace(found, strip_cr=found.strip_cr and first_line.endswith(b"\r"))

    def _marked(self, line: bytes) -> Dialect | None:
        """Read a first line that is a header to Hypertable."""
        names = _names(self._plain, line)
        if self._load.format is Format.CSV or not line.startswith(b"#") or _filled(names) < 2:
            return None
        if self._load.single_cell_format and not standard_layout(names):
            return None
        return replace(self._headed(self._plain, line, exact=True), skipped=1)

    def _searched(self, lines: list[bytes]) -> Dialect | None:
        """Find a header in any style. The highest wins, and then the widest."""
        found: list[tuple[int, int, int, Style]] = []
        for style in self._styles(lines):
            rows = [style.split(line) for line in lines]
            index = self._header_index(style, rows)
            if index is not None:
                found.append((index, -len(rows[index]), len(found), style))
            elif not style.quoted and any(map(self._is_cell, rows)):
                return None  # commas in its values must not pass for separators
        if not found:
            return None
        index, _, _, style = min(found)
        dialect = replace(self._headed(style, lines[index], exact=False), skipped=index + 1)
        if any(_filled(style.split(line)) for line in lines[:index]):
            return replace(dialect, remarks=(f"line {index + 1} is the header; the text above it was skipped",))
        return dialect

    def _header_index(self, style: Style, rows: list[list[bytes]]) -> int | None:
        """A title has fewer fields filled than the header below it."""
        widest_title = 0
        for index, row in enumerate(rows[: MAX_TITLE_LINES + 1]):
            if _filled(row) > max(widest_title, 1) and self._is_header(style, index, row, rows[index + 1 :]):
                return index
            if self._is_cell(row) or (self._load.single_cell_format and _filled(row)):
                return None
            if not style.quoted and self._is_ignored_cell(row):
                return None
            widest_title = max(widest_title, _filled(row))
        return None

    def _is_header(self, style: Style, index: int, row: list[bytes], below: list[list[bytes]]) -> bool:
        """A header names columns. One that would be a good cell too is told apart by the lines below it."""
        names = [name.strip() for name in [row[0].removeprefix(b"#"), *row[1:]]]
        marked, is_cell = row[0].startswith(b"#"), self._is_cell(row)
        if standard_layout(names, any_order=style.quoted):
            return marked or style.quoted or self._load.single_cell_format or not is_cell
        stored = [name for name in names[0 if self._load.row_key else 1 :] if name]
        fits = [name in self._named_fields or self._is_column(name) for name in stored]
        if self._load.single_cell_format or not any(fits):
            return False
        cells_below = [self._is_cell(other) for other in below if len(other) == len(row) and _filled(other)]
        if marked or not (is_cell or any(cells_below)):
            return True
        if not any(cells_below):
            return bool(cells_below) and (style.quoted or all(fits) or not self._named_fields.isdisjoint(names))
        hypertable_loads_all = not style.quoted and (all(cells_below) or self._load.ignore_unknown_families)
        if all(fits) and not hypertable_loads_all:
            cause = (
                f"line {index + 1}, {quote(style.separator.join(row))}, could be a header or a cell; "
                "start a header with '#', or give SINGLE_CELL_FORMAT"
            )
            raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
        return False

    def _headed(self, style: Style, line: bytes, *, exact: bool) -> Dialect:
        """With `exact`, spaces in the name of a column of the table belong to that name."""
        names = [name if exact and self._is_column(name) else name.strip() for name in _names(style, line)]
        options = replace(self._load, unescape=False) if style.quoted else self._load
        layout = layout_of(options, names, any_order=style.quoted)
        stored = layout.stored if isinstance(layout, RowLayout) else ()
        odd = [b"%b:%b" % (family, qualifier) for _, family, qualifier in stored if qualifier.endswith(b" ")]
        remarks = (f"the header's column {quote(odd[0])} ends in a space, which was kept",) if odd else ()
        spaced = style.quoted and line.count(style.separator) == line.count(style.separator + b" ")
        return Dialect(layout, style, strip_cr=line.endswith(b"\r"), spaced=spaced, remarks=remarks)

    def _headless(self, lines: list[bytes]) -> Dialect:
        number, line = next(((n, line) for n, line in enumerate(lines, 1) if line.strip(b" \t\r")), (1, b""))
        if not line:
            return Dialect(CellLayout(timestamps=False), self._plain)
        styles = self._styles(lines)
        for style in styles:
            row = style.split(line)
            if line.startswith(b"#") and _filled(row) > 1 and not (self._load.single_cell_format or style.quoted):
                return replace(self._headed(style, line, exact=True), skipped=number)
            if len(row) in (3, 4) and (not style.quoted or self._load.single_cell_format or self._is_cell(row)):
                return Dialect(CellLayout(timestamps=len(row) == 4), style, remarks=self._doubt(style, lines))
        fields = max(len(style.split(line)) for style in styles)
        families = f" ({quote(b' '.join(self._families), 200)[1:-1]})" if self._families else ""
        cause = (
            f"line {number} is neither a header, which names column families{families}, "
            f"nor '[timestamp] row column value': {quote(line)} has {fields} field{'s' * (fields != 1)}"
        ) + case_hint(re.findall(rb"[\w.-]+", line[:HINT_BYTES]), self._families or ())
        raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)

    def _doubt(self, style: Style, lines: list[bytes]) -> tuple[str, ...]:
        rows = [row for row in map(style.split, lines) if _filled(row)]
        cells = [self._is_cell(row) for row in rows if len(row) == len(rows[0])]
        if len(cells) > 1 and cells[0] and not any(cells[1:]) and not self._load.single_cell_format:
            return ("the first line was loaded as a cell; if it is a header, start it with '#'",)
        return ()

    def _styles(self, lines: list[bytes]) -> list[Style]:
        """Return the styles that the file may have, Hypertable's first."""
        load = self._load
        others = [Style(separator, True) for separator in CSV_SEPARATORS if load.separator == b"\t"]
        if load.format is Format.TSV or not can_separate_csv(load.separator):
            return [self._plain]
        if load.format is Format.CSV:
            return [*others, Style(load.separator, True)]
        is_csv = format_by_name(load.file.text) is Format.CSV or lines[0].startswith(b'"')
        first, *rest = (self._plain.split(line) for line in lines)
        is_cell = self._is_cell(first) or self._is_ignored_cell(first)
        is_plain = is_cell and not self._is_header(self._plain, 0, first, rest)
        return [Style(load.separator, is_csv and not is_plain), *others]

    def _is_ignored_cell(self, row: list[bytes]) -> bool:
        return self._load.ignore_unknown_families and len(row) == 3 and all(row[:2]) and not row[0].startswith(b'"')

    def _is_cell(self, row: list[bytes]) -> bool:
        if len(row) == 4 and re.match(rb"(\xef\xbb\xbf)?-?[0-9]", row[0]):
            row = row[1:]
        return len(row) == 3 and bool(row[0]) and self._is_column(row[1])

    def _is_column(self, name: bytes) -> bool:
        family = name.partition(b":")[0]
        if self._families is None:
            return bool(re.fullmatch(rb"(?!column(key)?$)[A-Za-z_][\w.-]*", family))
        return family in self._families


def _names(style: Style, header: bytes) -> list[bytes]:
    first, *rest = style.split(header.removeprefix(b"#").lstrip() if header.startswith(b"#") else header)
    return [first.removeprefix(b"#") if style.quoted else first, *rest]


def _filled(row: list[bytes]) -> int:
    return sum(bool(field.strip()) for field in row)
