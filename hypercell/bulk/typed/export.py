"""Writes the pages of a SELECT as a file that loads back equal."""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

import pyarrow as pa

from hypercell.bulk.conversions.scalars import TEXT, joined, literal, pc
from hypercell.bulk.export import entered_in_thread, output_file
from hypercell.bulk.export_columnar import batch_writer
from hypercell.bulk.files import FileAccess, in_thread
from hypercell.bulk.formats import Format, can_separate_csv, typed_format_by_name
from hypercell.bulk.typed.arrow_rows import ArrowColumns, Page
from hypercell.bulk.typed.value_text import json_objects, to_text
from hypercell.model.data_types import DataType, Kind
from hypercell.model.errors import Code, HypercellError, quote

Write = Callable[[pa.RecordBatch], object]  # it takes the plain types, and blocks

_TSV_ESCAPES = {"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\0": r"\0"}  # the backslash first


async def export_rows(
    files: FileAccess,
    name: str,
    format: Format | None,
    names: Sequence[str],
    types: Sequence[DataType],
    pages: AsyncIterator[Page],
    separator: bytes | None = None,
) -> int:
    """Return the number of rows. If it fails or is cancelled, an earlier file of that name stays as it was."""
    format, columns, count = format or typed_format_by_name(name), ArrowColumns(names, types), 0
    if separator is not None and not (format in (Format.CSV, Format.TSV) and can_separate_csv(separator)):
        raise HypercellError(Code.INVALID_ARGUMENT, f"{quote(separator)} cannot separate the fields of {format.value}")
    page = await anext(pages, None)  # first, so that a refused query writes nothing to a pipe
    async with entered_in_thread(_writer(files, name, format, columns, separator)) as write:
        while page:
            await in_thread(partial(write, page))
            count, page = count + page[1], await anext(pages, None)
    return count


@contextmanager
def _writer(
    files: FileAccess, name: str, format: Format, columns: ArrowColumns, separator: bytes | None
) -> Iterator[Callable[[Page], object]]:
    with ExitStack() as opened:
        file = opened.enter_context(output_file(files, name))
        if format in (Format.PARQUET, Format.ARROW):
            write = opened.enter_context(_columnar_writer(file, format, columns))
        elif format is Format.JSON:
            write = partial(_write_json, file, columns)
        else:
            write = _text_writer(
                file, format, columns, (separator or (b"," if format is Format.CSV else b"\t")).decode()
            )
        yield lambda page: page[1] and write(columns.decode(page))


@contextmanager
def _columnar_writer(file: BinaryIO, format: Format, columns: ArrowColumns) -> Iterator[Write]:
    """The type for decimals is known only at the end, so rows that have any wait in a temporary file."""
    if not columns.depending_on_values:
        with batch_writer(file, format, schema := columns.schema(for_file=True)) as write:
            yield lambda batch: write(columns.convert(batch, schema))
        return
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(cast(Any, spool), columns.plain) as waiting:

            def keep(batch: pa.RecordBatch) -> None:
                columns.measure(batch)
                waiting.write_batch(batch)

            yield keep
        spool.seek(0)
        with batch_writer(file, format, schema := columns.schema(for_file=True)) as write:
            for batch in pa.ipc.open_stream(cast(Any, spool)):
                write(columns.convert(batch, schema))


def _write_json(file: BinaryIO, columns: ArrowColumns, batch: pa.RecordBatch) -> None:
    with _as_text("a row"):
        _write_lines(file, json_objects(columns.names, batch.columns, columns.types))


def _text_writer(file: BinaryIO, format: Format, columns: ArrowColumns, separator: str) -> Write:
    protect = partial(_quoted if format is Format.CSV else _escaped, separator=separator)
    header = protect(pa.array(columns.names, TEXT)).to_pylist()
    file.write(("#" * (format is Format.TSV) + separator.join(header) + "\n").encode())

    def field(name: str, type: DataType, array: Any) -> Any:
        with _as_text(f"the column {name!r}"):
            text = to_text(array, type)
            is_safe = separator in ",;|\t" and not type.parts and type.kind not in (Kind.ASCII, Kind.TEXT)
            return pc.fill_null(text if is_safe else protect(text), literal(""))

    def write(batch: pa.RecordBatch) -> None:
        fields = map(field, columns.names, columns.types, batch.columns)
        _write_lines(file, pc.binary_join_element_wise(*fields, literal(separator)))

    return write


@contextmanager
def _as_text(what: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HypercellError(Code.BAD_VALUE, f"{what} has a value that the file cannot hold: {error}") from None


def _quoted(text: Any, separator: str) -> Any:
    """Quote what would otherwise be read as null, as a `#` header, without its spaces, or as several fields."""
    needs_quotes = pc.match_substring_regex(text, rf'^(|NULL|\\N)$|^[ #]| $|["\r\n\t\x{ord(separator):02x}]')
    if not needs_quotes.true_count:
        return text
    return pc.if_else(needs_quotes, joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _escaped(text: Any, separator: str) -> Any:
    r"""`\e` stands for nothing, and keeps a text from being read as null."""
    if pc.match_substring_regex(text, r"^(|NULL)$|[\\\n\r\t\x00]").true_count:
        for character, escape in _TSV_ESCAPES.items():
            text = pc.replace_substring(text, character, escape)
        text = pc.if_else(pc.match_substring_regex(text, "^(|NULL)$"), joined(r"\e", text), text)
    if separator != "\t" and pc.match_substring(text, separator).true_count:
        raise ValueError(f"TSV has no escape for the separator {separator!r}; use FORMAT = CSV")
    return text


def _write_lines(file: BinaryIO, lines: Any) -> None:
    whole = cast(Any, pa.LargeListArray).from_arrays([0, len(lines)], joined(lines, "\n"))
    file.write(pc.binary_join(whole, literal(""))[0].as_buffer())
