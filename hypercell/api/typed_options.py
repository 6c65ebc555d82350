"""The options of a typed table's methods."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from hypercell.api.cql_parameters import CqlParameters
from hypercell.api.options import check_names
from hypercell.api.values import Stale
from hypercell.bulk.formats import Format
from hypercell.bulk.loadspec import PYTHON_NAMES, LoadSpec
from hypercell.model.timestamps import DateOrder, Unit

if TYPE_CHECKING:
    import pyarrow as pa

FormatName = Literal["csv", "tsv", "json", "parquet", "arrow"]


class Rows(TypedDict, total=False):
    where: str | None  # what follows WHERE in CQL
    parameters: CqlParameters  # for its markers
    stale: Stale  # while a range's server is silent, a read replica that is no older than this may answer


class Selection(Rows, total=False):
    columns: str | Iterable[str] | None


class ReadOptions(Selection, total=False):
    types: Mapping[str, pa.DataType | str] | pa.Schema | None  # by column
    parallel: int  # how many parts of the table are read at once


class WriteOptions(TypedDict, total=False):
    keep_last: bool  # of rows with the same key, which are otherwise an error
    ignore_unknown_columns: bool
    time_zone: str  # of times that have none; by default UTC
    timestamp_unit: Unit | None  # for numbers in a timestamp column
    date_order: DateOrder | None  # for dates such as 01/02/2024


class FileForm(TypedDict, total=False):
    format: FormatName | None
    separator: str | None


class ExportOptions(Selection, FileForm, total=False):
    pass


class FileOptions(WriteOptions, FileForm, total=False):
    encoding: str | None
    header_line: int | None


def names_of(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [*given]


def load_spec(options: Mapping[str, Any], allowed: type) -> LoadSpec:
    check_names(options, allowed)
    if encoding := options.get("encoding"):
        "".encode(encoding)  # which raises if there is no such encoding
    return LoadSpec(
        keep_last=options.get("keep_last", False),
        ignore_unknown_families=options.get("ignore_unknown_columns", False),
        time_zone=options.get("time_zone", "UTC"),
        timestamp_unit=options.get("timestamp_unit"),
        date_order=options.get("date_order"),
        format=format_of(options),
        separator=separator_of(options) or b"\t",
        encoding=encoding,
        header_line=options.get("header_line"),
        option_names=PYTHON_NAMES,
    )


def format_of(options: Mapping[str, Any]) -> Format | None:
    if (name := options.get("format")) is not None and str(name).upper() not in Format.__members__:
        raise ValueError(f"format is 'csv', 'tsv', 'json', 'parquet' or 'arrow', not {name!r}")
    return name and Format[name.upper()]


def separator_of(options: Mapping[str, Any]) -> bytes | None:
    if (separator := options.get("separator")) is None:
        return None
    if not (isinstance(separator, str) and len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0'):
        raise ValueError(f"separator must be one ASCII character, and no quote or line end, not {separator!r}")
    return separator.encode()
