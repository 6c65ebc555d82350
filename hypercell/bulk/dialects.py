"""Detects a text file's dialect from its first lines, the load's options and the table's families.

A file that starts with a `#` header or a cell is Hypertable's TSV. Any other is CSV, whatever its separator.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from hypercell.bulk.formats import Format, can_separate_csv, format_by_name
from hypercell.bulk.layouts import KEY_NAMES, is_cell_header, matching
from hypercell.bulk.load_report import bad_input
from hypercell.bulk.loadspec import LoadSpec
from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB

MAX_TITLE_LINES = 30  # lines allowed above the header
SAMPLE_LINES = 100  # lines examined below the title
LONG_LINE_BYTES = 64 * KIB  # the sample may end within such a line
SEPARATORS = b"\t", b";", b"|", b","  # on a tie the earlier wins, being rarer in ordinary text

_YEAR = re.compile(r"(19|20)\d\d")  # unlike other numbers, a year is a plausible field name
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_TEXT_AFTER_QUOTES = re.compile(rb'(^|\t)"[^"\t\n]+"[^"\t\r\n]', re.MULTILINE)
_DUMPED_NULL = re.compile(rb"\t\\N[\t\r\n]")


class Row(NamedTuple):
    line: int  # the line on which it starts, from 1
    next_line: int
    end: int  # byte offset
    is_spaced: bool  # a space follows each separator
    fields: list[str]

    @property
    def filled(self) -> int:
        """Count the non-empty fields. The first always counts, since a data frame's index has an empty name."""
        return 1 + sum(bool(field.strip()) for field in self.fields[1:])


@dataclass(frozen=True)
class Dialect:
    separator: bytes
    is_csv: bool  # else Hypertable's TSV
    names: Sequence[str]
    header: Row | None = None  # None unless the header is in the data file
    is_marked: bool = False  # it has a Hypertable-style header
    has_title: bool = False
    is_headless: bool = False  # there is no header, and each line is a cell
    quotes: bool = True
    spaced: bool = False  # strip the leading spaces of fields


class Detector:
    """`families` are the table's, or None if the cells go to a file."""

    def __init__(self, spec: LoadSpec, families: Collection[bytes] | None) -> None:
        self._spec = spec
        self._families = None if families is None else {family.decode() for family in families}
        self._named = [*(part.name for part in spec.row_key), *filter(None, [spec.timestamp_field])]

    def starts_with_cell(self, head: bytes) -> bool:
        fields = _text(head.partition(b"\n")[0]).split(_text(self._spec.separator))
        return self._spec.format in (None, Format.TSV) and self._is_cell(fields)

    def dialect(self, sample: bytes, name: str, header: bytes | None) -> Dialect | None:
        """`header` is the text of the HEADER_FILE. Return None for a file that is blank."""
        if header is not None:
            given = self.header_file(header, name)
            if is_cell_header(given.names) or not self._spec.single_cell_format:
                return given
        rows = self._rows(sample, self._spec.separator, is_csv=False)
        if not rows:
            return None
        if self._spec.format is not Format.CSV and (found := self._hypertable_dialect(sample, rows)):
            return found
        readings = [self._reading(sample, separator) for separator in self._csv_separators()]
        if not any(readings):
            first = self._spec.header_line or rows[0].line
            hint = "FS gives its separator" if self._spec.separator == b"\t" else "is FS its separator?"
            raise self._no_header(first, hint)
        _, separator, rows, at = max(filter(None, readings), key=lambda reading: reading[0])
        return self._with_quoting(self._found(separator, rows, at, is_csv=True), sample)

    def _no_header(self, line: int, hint: str) -> HypercellError:
        return bad_input(f"line {line} is neither a header of two or more fields, nor a cell; {hint}")

    def _csv_separators(self) -> Sequence[bytes]:
        separator = self._spec.separator
        if self._spec.format is Format.TSV or not can_separate_csv(separator):
            return ()
        return SEPARATORS if separator == b"\t" else (separator,)

    def header_file(self, header: bytes, name: str) -> Dialect:
        """Read the text of a HEADER_FILE. `name` is that of the data."""
        spec, separators = self._spec, self._csv_separators()
        wants_csv = spec.format is Format.CSV or (bool(separators) and format_by_name(name) is Format.CSV)
        for separator, is_csv in [(spec.separator, False)] * (not wants_csv) + [(each, True) for each in separators]:
            for row in self._rows(header, separator, is_csv)[:1]:
                if len(row.fields) > 1:
                    names = self._names(row, exact=not is_csv)
                    return Dialect(separator, is_csv, names, is_marked=not is_csv, spaced=row.is_spaced)
        raise bad_input("the HEADER_FILE needs a line of two or more names; FS gives its separator")

    def _hypertable_dialect(self, sample: bytes, rows: list[Row]) -> Dialect | None:
        spec, first = self._spec, rows[0]
        if first.filled > 1 and self._is_headless(rows, is_csv=False):
            return self._found(spec.separator, rows, 0, is_csv=False)
        is_marked = first.fields[0].startswith("#") and first.filled > 1
        at = 0 if is_marked and not spec.header_line else self._header_at(rows)
        if at is None or (at and not spec.header_line and self._is_in_csv_record(sample, rows[at].line)):
            return None
        if rows[at].fields[0].startswith("#") or not self._csv_separators():
            return self._found(spec.separator, rows, at, is_csv=False)
        return None

    def _is_in_csv_record(self, sample: bytes, line: int) -> bool:
        """Whether `line` is inside a CSV record. A key like `#tag` and a value with a tab resemble a TSV header."""
        for separator in {*self._csv_separators()} - {self._spec.separator}:
            if reading := self._reading(sample, separator):
                _, _, rows, at = reading
                records = (row for row in rows[at + 1 :] if len(row.fields) == len(rows[at].fields))
                if any(row.line <= line < row.next_line for row in records):
                    return True
        return False

    def _reading(self, sample: bytes, separator: bytes) -> tuple[tuple[bool, bool, int], bytes, list[Row], int] | None:
        """Parse the sample with one separator. Return (score, separator, rows, index of the header), or None."""
        rows = self._rows(sample, separator, is_csv=True)
        if (at := self._header_at(rows)) is None:
            return None
        fitting = sum(len(row.fields) == len(rows[at].fields) for row in rows[at:])
        return (self._has_known_name(rows[at]), separator == b"\t" and at == 0, fitting), separator, rows, at

    def _found(self, separator: bytes, rows: list[Row], at: int, is_csv: bool) -> Dialect:
        row = rows[at]
        if self._is_headless(rows[at:], is_csv):
            if at:
                raise bad_input(f"line {rows[0].line} is neither a header nor a cell, as line {row.line} is")
            if len(row.fields) not in (3, 4):
                raise bad_input(f"line {row.line} has {len(row.fields)} fields, not '[timestamp] row column value'")
            return Dialect(
                separator, is_csv, ["timestamp", "row", "column", "value"][-len(row.fields) :], is_headless=True
            )
        is_marked = not is_csv and row.fields[0].startswith("#")
        if not (is_marked or self._spec.header_line or self._has_known_name(row)):
            self._check_is_header(row, [each for each in rows[at + 1 :] if each.fields[1:] != row.fields[1:]])
        has_title = at > 0 and not self._spec.header_line
        return Dialect(separator, is_csv, self._names(row, is_marked), row, is_marked, has_title, spaced=row.is_spaced)

    def _with_quoting(self, found: Dialect, sample: bytes) -> Dialect:
        if found.separator == b"\t" and self._spec.format is None:
            if self._spec.unescape and _DUMPED_NULL.search(sample) and (escape := re.search(rb"\\[nt\\]", sample)):
                line = sample.count(b"\n", 0, escape.start()) + 1
                raise bad_input(
                    f"line {line} has a backslash, which may be an escape, since the file has \\N as a database's dump "
                    "does; give FORMAT = TSV to decode escapes, or NO_ESCAPE to keep them"
                )
            if _TEXT_AFTER_QUOTES.search(sample):  # spreadsheets never write this, so the quotes are data
                return replace(found, quotes=False)
        return found

    def _header_at(self, rows: list[Row]) -> int | None:
        """Return the header's index. A title has one field, or is narrower than the table and set apart from it."""
        if self._spec.header_line:
            lines = [row.line if len(row.fields) > 1 else 0 for row in rows]
            return lines.index(self._spec.header_line) if self._spec.header_line in lines else None
        wide = [at for at, row in enumerate(rows) if row.filled > 1 and row.line <= MAX_TITLE_LINES + 1]
        if not wide or self._has_known_name(rows[wide[0]]):
            return next(iter(wide), None)
        for at, widest in zip(wide[1:], accumulate((rows[at].filled for at in wide), max), strict=False):
            row, below = rows[at], rows[at + 1 :]
            is_apart = row.line > rows[at - 1].next_line and 2 * sum(each.filled > widest for each in below) > len(
                below
            )
            if row.filled > widest and (self._has_known_name(row) or is_apart):
                return at
        return wide[0]

    def _is_headless(self, rows: list[Row], is_csv: bool) -> bool:
        """Whether the first row is a cell, not a header. If it could be either, the rows below decide."""
        spec, first = self._spec, rows[0].fields
        names, is_cell = self._names(rows[0], exact=False), self._is_cell(first)
        if is_cell_header(names):
            return is_cell and not (is_csv or spec.single_cell_format or first[0].startswith("#"))
        if spec.single_cell_format:
            return len(first) > 1 or not is_csv
        if spec.header_line or spec.family or first[0].startswith("#") or not _has_cell_shape(first):
            return False
        below = [row.fields for row in rows[1:] if len(row.fields) == len(first)]
        cells = sum(map(self._is_cell, below))
        is_named = any(matching(name, names) for name in self._named) or names[0].lower() in KEY_NAMES
        if is_named and not (is_cell and self._families and (cells or not below)):
            return False
        if not is_cell:  # it may still be a cell, of a family that the table lacks
            if is_csv or '"' in first[-2]:
                return cells == len(below) > 1
            if not below:
                return len(rows) == 1 and not self._is_column(first[-1])
            recurs = any(fields[-2] == first[-2] for fields in below)
            return recurs or cells > (0 if spec.ignore_unknown_families else len(below) // 2)
        all_columns = all(map(self._is_column, names[1:]))
        if not below:
            return not (all_columns and (is_csv or is_named or rows[-1].end - rows[0].end > LONG_LINE_BYTES))
        if cells:
            is_doubtful = all_columns and (is_csv or (cells < len(below) and not spec.ignore_unknown_families))
        else:
            is_doubtful = spec.ignore_unknown_families and not (all_columns or is_csv)
        if is_doubtful:
            line = rows[0].line
            raise bad_input(
                f"line {line} could be a header or a cell; give HEADER_LINE = {line}, or SINGLE_CELL_FORMAT"
            )
        return cells > 0 or (len(below) == 1 and not (all_columns or is_csv))

    def _check_is_header(self, row: Row, below: list[Row]) -> None:
        """For a header that was chosen only because it comes first: raise if it looks like a record or a title."""
        for place, name in enumerate(map(str.strip, row.fields)):
            values = [each.fields[place].strip() for each in below if place < len(each.fields)]
            if _is_like_values(name, values) or (place == 0 and re.fullmatch(r"\d[\d :./-]+", name)):
                raise bad_input(
                    f"line {row.line} looks like a record, since it has {name!r}; "
                    f"give the names of the fields in a HEADER_FILE, or HEADER_LINE = {row.line} if these are they"
                )
        for second in below[:1]:
            is_set_off = second.line > row.next_line or row.fields[0].startswith("#")
            # A bare family name could be a value, so it does not prove that the row is a header.
            is_header = self._has_known_name(second) and {*second.fields}.isdisjoint(self._families or ())
            if is_header or (is_set_off and row.is_spaced and not second.is_spaced):
                cause = f"line {row.line} could be the header or a title; give HEADER_LINE = {row.line}"
                raise bad_input(f"{cause}, or HEADER_LINE = {second.line}")
        wider = [each for each in below if each.filled > row.filled]
        if 2 * len(wider) > len(below):
            raise bad_input(
                f"line {row.line} names fewer fields than line {wider[0].line} fills; "
                f"if the header is that line, give HEADER_LINE = {wider[0].line}"
            )

    def _has_known_name(self, row: Row) -> bool:
        """Whether a row has a usual key name, a name that an option gives, or a column of the table."""
        return any(
            name.lower() in KEY_NAMES or matching(name, self._named) or (self._families and self._is_column(name))
            for name in self._names(row, exact=False)
        )

    def _names(self, row: Row, exact: bool) -> list[str]:
        """Return the stripped names. With `exact`, a name that is a column of the table keeps its spaces."""
        names = [row.fields[0].removeprefix("#").lstrip() or row.fields[0], *row.fields[1:]]
        return [name if exact and self._is_column(name) else name.strip() for name in names]

    def _is_cell(self, fields: list[str]) -> bool:
        return _has_cell_shape(fields) and self._is_column(fields[-2])

    def _is_column(self, name: str) -> bool:
        family = name.partition(":")[0]
        if self._families is None:
            return bool(re.fullmatch(r"(?!column(key)?$)[A-Za-z_][\w.-]*", family, re.ASCII))
        return family in self._families

    def _rows(self, sample: bytes, separator: bytes, is_csv: bool) -> list[Row]:
        """Return the first rows that are not blank."""
        most = max(self._spec.header_line or 0, MAX_TITLE_LINES) + SAMPLE_LINES
        lines = (sample.splitlines(keepends=True) if is_csv else re.findall(rb"[^\n]*\n|[^\n]+", sample))[:most]
        ends, texts, mark = [0, *accumulate(map(len, lines))], [*map(_text, lines)], _text(separator)
        reader = csv.reader(texts, delimiter=mark, skipinitialspace=mark != " ")
        split = (text.removesuffix("\n").removesuffix("\r").split(mark) for text in texts)
        rows, line = [], 1
        with suppress(csv.Error):  # a field of over 128 KiB ends the sample
            for fields in reader if is_csv else split:
                last = reader.line_num if is_csv else line
                is_spaced = mark != " " and 0 < texts[last - 1].count(mark) == texts[last - 1].count(mark + " ")
                rows.append(Row(line, line := last + 1, ends[last], is_spaced, fields))
        return [row for row in rows if "".join(row.fields).strip(" \t\r")]


class RecordDetector(Detector):
    """For a typed table, whose files have a header and no cells. It takes the names of the columns."""

    def __init__(self, spec: LoadSpec, columns: Collection[str]) -> None:
        super().__init__(spec, [name.encode() for name in columns])
        self._columns = {name.lower() for name in columns}

    def dialect(self, sample: bytes, name: str, header: bytes | None) -> Dialect | None:
        """A header may have a single name, if that is a column's."""
        for row in self._rows(sample, b",", is_csv=True)[:1] if header is None else ():
            if len(names := self._names(row, exact=False)) == 1 and self._is_column(names[0]):
                is_csv = self._spec.format is not Format.TSV and not sample.startswith(b"#")
                separator = b"," if is_csv and self._spec.separator == b"\t" else self._spec.separator
                return Dialect(separator, is_csv, names, row)
        return super().dialect(sample, name, header)

    def _no_header(self, line: int, hint: str) -> HypercellError:
        return bad_input(f"line {line} is not a header that names the table's columns; {hint}")

    def _is_headless(self, rows: list[Row], is_csv: bool) -> bool:
        return False

    def _is_column(self, name: str) -> bool:
        return name.lower() in self._columns


def _is_like_values(name: str, values: list[str]) -> bool:
    """Whether a name looks like data: it is a number, recurs below, or has digits or @ as most values do."""
    if (_NUMBER.fullmatch(name) and not _YEAR.fullmatch(name)) or (name and name in values):
        return True
    return bool(re.search(r"[\d@]", name)) and 2 * [*map(_shape, values)].count(_shape(name)) > len(values)


def _shape(text: str) -> str:
    return "year" if _YEAR.fullmatch(text) else re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", text))


def _has_cell_shape(fields: list[str]) -> bool:
    has_time = len(fields) == 4 and re.match(r"-?\d|.*\b\d{4}\b", fields[0])
    return bool((len(fields) == 3 or has_time) and fields[-3] and fields[-2])


def _text(field: bytes) -> str:
    return field.decode(errors="surrogateescape")
