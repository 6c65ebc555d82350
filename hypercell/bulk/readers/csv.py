"""CSV, with any separator, read by pyarrow. Every field stays text: inferring types would change `007` or `1.50`.

pyarrow treats an unclosed quote, or one followed by text, as part of the value, and swallows the following records. It
also reports no line numbers. So a regular expression validates the records first, and pyarrow gets only good ones.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import re2

from hypercell.bulk import text
from hypercell.bulk.load_report import Stop, bad_input
from hypercell.bulk.readers.batches import BadLine, Batch, Input
from hypercell.model.errors import Code
from hypercell.model.limits import MIB

MAX_FIELDS = 20_000  # a spreadsheet has at most 16,384
NULL_WORDS = ["", "NULL", "\\N"]  # unless they are in quotes

_QUOTED = rb'"[^"]*(?:""[^"]*)*"'


class CsvReader:
    """With `spaced`, the spaces that start a field are dropped. Without `nulls`, no field is null.

    With `nulls` and `skips_headers`, a record that repeats the header becomes all nulls.
    """

    def __init__(
        self,
        names: Sequence[str],
        separator: bytes,
        *,
        quotes: bool = True,
        spaced: bool = False,
        nulls: bool = True,
        skips_headers: bool = True,
    ) -> None:
        if len(names) > MAX_FIELDS:
            raise bad_input(f"the header has {len(names)} fields; the limit is {MAX_FIELDS}")
        self._schema = pa.schema([(name, pa.large_binary()) for name in names])
        self._separator, self._spaced, self._skips_headers = separator, spaced, nulls and skips_headers
        mark, spaces = _escaped(separator).encode(), b" *" * spaced
        rest, start = rb"[^%b\r\n]*" % mark, rb'[^"%b\r\n%b]' % (mark, b" " * spaced)
        field = rb"%b(?:%b|%b%b|)" % (spaces, _QUOTED, start, rest) if quotes else rest
        self._good_records = _compiled(rb"(?:%b[\r\n]+)*" % mark.join([field] * len(names)))
        # Matches any field as pyarrow would read it. Only an unclosed quote fails to match.
        quoted = _QUOTED.replace(b"*", b"*+")
        any_field = rb'%b(?:%b|(?!"))%b+' % (b" *+" * spaced, quoted, rest) if quotes else rest + b"+"
        self._record = re.compile(rb"%b(?:%b%b)*+(?:\r\n?|\n)" % (any_field, mark, any_field))
        self._field = re.compile(rb"%b(%b(?:%b|[\r\n]+))" % (spaces, any_field, mark))
        self._places = [str(place) for place in range(len(names))]
        self._parsing = pyarrow.csv.ParseOptions(
            delimiter=separator.decode(), quote_char='"' if quotes else False, newlines_in_values=True
        )
        self._converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self._places, pa.large_binary()),
            null_values=NULL_WORDS,
            strings_can_be_null=nulls,
            quoted_strings_can_be_null=False,
        )

    def read(self, runs: Iterator[bytes], first_line: int, bad_line: BadLine) -> Input:
        """`runs` are the lines below the header."""
        return Input(self._schema, self._batches(runs, first_line, bad_line))

    def _batches(self, runs: Iterator[bytes], line: int, bad_line: BadLine) -> Iterator[Batch]:
        waiting, tried = bytearray(), 0
        for run in chain(runs, [b""]):
            waiting += run or b"\n"
            # Wait for the buffer to double, so that a huge record is scanned only a few times.
            if run and (len(waiting) < 2 * tried or not run.endswith(b"\n")):
                continue
            lines, at, good = bytes(waiting), 0, []
            while at < len(lines):
                if piece := lines[at : self._good_records.match(lines, at).end()]:
                    good.append((line, piece))
                elif found := self._record.match(lines, at):
                    if (piece := found[0]).strip(b' \t\r\n"' + self._separator):
                        bad_line(line, bad_input(self._fault(piece, line)))
                else:
                    break
                at, line = at + len(piece), line + _count_lines(piece)
            del waiting[:at]
            tried = min(len(waiting), text.MAX_LINE_BYTES // 2)
            if good:
                yield Batch(self._parsed(b"".join(piece for _, piece in good)), self._line_finder(good))
            if len(waiting) > text.MAX_LINE_BYTES:
                raise text.too_long("a quote is not closed, or its record", line)
        if waiting:
            raise Stop(Code.HQL_BAD_LOAD_FILE_FORMAT, "a quote is opened and never closed" + self._quote_hint, line)

    def _parsed(self, records: bytes) -> pa.RecordBatch:
        records = b"\n" + (self._field.sub(rb"\1", records) if self._spaced else records)  # a key may start like a BOM
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(records) + 1, column_names=self._places)
        table = pyarrow.csv.read_csv(cast(Any, pa.BufferReader(records)), reading, self._parsing, self._converting)
        columns = [column.combine_chunks() for column in table.columns]
        return pa.RecordBatch.from_arrays(
            self._without_headers(columns) if self._skips_headers else columns, schema=self._schema
        )

    def _without_headers(self, columns: list[Any]) -> list[Any]:
        """Blank out records that repeat the header, as happens when files are joined with `cat`."""
        repeats: Any = None
        for name, column in zip(self._schema.names, columns, strict=True):
            if name:
                is_name = pc.match_substring_regex(column, rf"^(\xef\xbb\xbf)?#? *{_escaped(name.encode())} *$")
                repeats = is_name if repeats is None else pc.and_(repeats, is_name)
                if not repeats.true_count:
                    return columns
        return [
            pc.if_else(pc.and_kleene(repeats, pc.is_valid(repeats)), pa.nulls(len(each), each.type), each)
            for each in columns
        ]

    def _line_finder(self, pieces: list[tuple[int, bytes]]) -> Callable[[int], int]:
        @cache  # only a bad record needs them
        def lines() -> list[int]:
            found = []
            for line, piece in pieces:
                for record in self._record.findall(piece):
                    found += [line] if record.strip(b"\r\n") else []
                    line += _count_lines(record)
            return found

        return lambda index: lines()[index]

    def _fault(self, record: bytes, line: int) -> str:
        last, fields = line + _count_lines(record) - 1, len(self._field.findall(record))
        extent = f" (quotes carry it on to line {last})" if last > line else ""
        if b'\\"' in record:
            extent += " (a backslash does not escape a quote; have Spark write with escape='\"')"
        if fields == len(self._schema):
            return f"text follows a closing quote{extent}; within quotes, write a quote twice{self._quote_hint}"
        return f"it has {fields} field{'s' * (fields != 1)}, and the header has {len(self._schema)}{extent}"

    @property
    def _quote_hint(self) -> str:
        return "; if quotes are data, give FORMAT = TSV NO_ESCAPE" if self._separator == b"\t" else ""


def _escaped(data: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in data)


def _compiled(pattern: bytes) -> Any:
    options = re2.Options()
    options.encoding, options.longest_match, options.log_errors = options.Encoding.LATIN1, True, False
    options.max_mem = 256 * MIB  # only the widest files need this much
    return re2.compile(pattern, options)


def _count_lines(lines: bytes) -> int:
    return lines.count(b"\n") + (lines.count(b"\r") - lines.count(b"\r\n") if b"\r" in lines else 0)
