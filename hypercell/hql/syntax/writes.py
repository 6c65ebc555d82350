"""Builds INSERT, DELETE, INCREMENT and LOAD DATA."""

from __future__ import annotations

import codecs
import re
import uuid
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, cast

from lark import Token
from msgspec import structs

from hypercell.bulk.formats import Format, can_separate_csv
from hypercell.bulk.loadspec import BINARY, KeyField, LoadSpec
from hypercell.hql.statements import Check, DeleteRows, Increment, Load, Mutation, Name, OneColumn, Write
from hypercell.hql.syntax.intervals import row_interval
from hypercell.hql.syntax.lexer import ENCODING, STRING
from hypercell.hql.syntax.literals import (
    Option,
    builds,
    by_keyword,
    name,
    offset_of,
    parse_error,
    string_at,
    timestamp,
    unquoted,
)
from hypercell.model.cells import Flag
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.model.scanspec import RowInterval
from hypercell.model.timestamps import Unit
from hypercell_idl.rangeserver import Relation

_TUPLE = r"\(\s*({0})\s*,\s*({0})\s*,\s*({0})\s*(?:,\s*({0})\s*)?\)"
_UNESCAPED_STRING = r"""'[^'\\]*+'|"[^"\\]*+\""""  # its value is the text between its quotes
_PLAIN_TUPLE = re.compile(f"{_TUPLE.format(_UNESCAPED_STRING)}|{_TUPLE.format(STRING)}".encode(), re.DOTALL)
_PADDED_FIELD = re.compile(r"%([-0]?)([0-9]*)(.*)", re.DOTALL)
_UNITS: dict[str, Unit] = {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


@builds
def insert(table: Name, *tuples_and_check: Any) -> Write:
    *tuples, checks = tuples_and_check
    return Write(table, list(chain.from_iterable(tuples)), checks or ())


@builds
def plain_tuples(token: Token) -> list[Mutation]:
    start, cells = offset_of(token), []
    for found in _PLAIN_TUPLE.finditer(token.encode(ENCODING)):
        offset = start + found.start()
        first, second, third, fourth = found.group(1, 2, 3, 4)
        if first:
            cells.append(_insertion(offset, first[1:-1], second[1:-1], third[1:-1], fourth and fourth[1:-1]))
        else:
            cells.append(_insertion(offset, *(string_at(each, offset) for each in found.groups() if each)))
    return cells


@builds
def one_tuple(first: Token, second: Token, third: Token, fourth: Token | None = None) -> list[Mutation]:
    column = third if fourth else second
    if column.type != "STRING":
        raise parse_error("GUID() may stand for a row or a value, not for a column", offset_of(column))
    return [_insertion(offset_of(first), *(unquoted(token) for token in (first, second, third, fourth) if token))]


@builds
def guid(keyword: Token, *_parentheses: Token) -> Token:
    return Token("GUID", f"'{uuid.uuid4()}'", offset_of(keyword))


def _insertion(offset: int, first: bytes, second: bytes, third: bytes, fourth: bytes | None = None) -> Mutation:
    if fourth is None:
        stamp, row, column, value = None, first, second, third
    else:
        stamp, row, column, value = timestamp(first, offset), second, third, fourth
    family, _, qualifier = column.partition(b":")
    return Mutation(row, family, qualifier, value, stamp, Flag.INSERT, offset)


class _DeletedInterval(NamedTuple):
    rows: RowInterval
    only_row: Token | None  # of `ROW = 'r'`


@builds
def deleted_interval(left: Token | None, before: Token | None, after: Token, right: Token) -> _DeletedInterval:
    return _DeletedInterval(row_interval(left, before, after, right), right if after == "=" else None)


@builds
def delete(
    columns: tuple[Token, ...],
    table: Name,
    where: tuple[tuple[_DeletedInterval, ...], ...],
    clause: tuple[Token, Token] | None,
    checks: tuple[Check, ...] | None,
) -> Write | DeleteRows:
    if len(where) == len(where[0]) == 1 and (row := where[0][0].only_row):
        return _delete_in_row(columns, table, row, clause, checks)
    if columns:
        raise parse_error(
            "columns are deleted from one row at a time; an interval takes DELETE *", offset_of(columns[0])
        )
    if clause:
        raise parse_error(f"{clause[0].upper()} needs ROW = 'row'; an interval is deleted whole", offset_of(clause[0]))
    if checks:
        raise parse_error("IF tests one row, so it needs ROW = 'row'", checks[0].column.offset)
    return DeleteRows(table, tuple(tuple(each.rows for each in alternatives) for alternatives in where))


def _delete_in_row(
    columns: tuple[Token, ...],
    table: Name,
    row: Token,
    clause: tuple[Token, Token] | None,
    checks: tuple[Check, ...] | None,
) -> Write:
    stamp = timestamp(unquoted(clause[1]), offset_of(clause[1])) if clause else None
    one_version = clause is not None and clause[0].upper() == "VERSION"

    def deletion(column: Token) -> Mutation:
        family, colon, qualifier = unquoted(column).partition(b":")
        flag = Flag.DELETE_FAMILY if not colon else Flag.DELETE_VERSION if one_version else Flag.DELETE_CELL
        return Mutation(unquoted(row), family, qualifier, b"", stamp, flag, offset_of(column))

    whole_row = Mutation(unquoted(row), b"", b"", b"", stamp, Flag.DELETE_ROW, offset_of(row))
    return Write(table, [deletion(column) for column in columns] or [whole_row], checks or (), one_version)


@builds
def compared(column: OneColumn, relation: Token, value: Token | int) -> Check:
    return Check(column, cast(Relation, str(relation)), value if isinstance(value, int) else unquoted(value))


@builds
def existing(column: OneColumn) -> Check:
    return Check(column, "!=", None)


@builds
def missing(column: OneColumn) -> Check:
    return Check(column, "=", None)


@builds
def increment(column: OneColumn, by: int | None, table: Name, row: Token) -> Increment:
    return Increment(table, unquoted(row), column, 1 if by is None else by)


@builds
def one_column(first: Token, second: Token | None = None) -> OneColumn:
    family, colon, qualifier = (unquoted(first) + (b":" + unquoted(second) if second else b"")).partition(b":")
    return OneColumn(family, qualifier if colon else None, offset_of(first))


@builds
def amount(sign: Token | None, digits: Token) -> int:
    text = (sign or "") + (digits.lstrip("0") or "0")
    if not (digits.isdigit() and len(text) <= len(str(-(2**63))) and -(2**63) <= int(text) < 2**63):
        raise parse_error("expected a whole number that fits in 64 bits", offset_of(digits))
    return int(text)


@builds
def load(options: tuple[Option, ...], file: Name, table: Name) -> Load:
    for option in options:
        if option.keyword == "ROW_UNIQUIFY_CHARS" and option.value > MAX_KEY_BYTES:
            raise parse_error("ROW_UNIQUIFY_CHARS is longer than a row key may be", option.offset)
        if option.keyword == "HEADER_LINE" and not option.value:
            raise parse_error("lines are counted from 1", option.offset)
    given = by_keyword(options, repeatable=lambda option: True)
    if given.get("FORMAT") is Format.CSV and not can_separate_csv(given.get("FS", b",")):
        raise parse_error("this FS cannot separate the fields of CSV", file.offset)
    if "HEADER_LINE" in given and ("HEADER_FILE" in given or "SINGLE_CELL_FORMAT" in given):
        raise parse_error("HEADER_LINE goes with neither HEADER_FILE nor SINGLE_CELL_FORMAT", file.offset)
    key = [field for option in options if option.keyword == "ROW_KEY_COLUMN" for field in option.value]
    names = {keyword: value for keyword, value in given.items() if isinstance(value, Name)}
    texts = {keyword: value.text for keyword, value in names.items()}
    spec = LoadSpec(
        row_key=tuple(map(_key_field, key)),
        timestamp_field=texts.get("TIMESTAMP_COLUMN"),
        timestamp_unit=_unit(names["TIMESTAMP_UNIT"]) if "TIMESTAMP_UNIT" in names else None,
        family=texts.get("FAMILY"),
        header_file=texts.get("HEADER_FILE"),
        header_line=given.get("HEADER_LINE"),
        random_chars=given.get("ROW_UNIQUIFY_CHARS", 0),
        store_key_fields=given.get("DUP_KEY_COLS", False),
        ignore_unknown_families="IGNORE_UNKNOWN_COLUMNS" in given,
        single_cell_format="SINGLE_CELL_FORMAT" in given,
        unescape="NO_ESCAPE" not in given,
        separator=given.get("FS", b"\t"),
        format=given.get("FORMAT"),
        encoding=_encoding(given["ENCODING"]) if "ENCODING" in given else None,
        strip_cr="STRIP_CR" in given,
        keep_last="KEEP_LAST" in given,
        time_zone=texts.get("TIME_ZONE", LoadSpec.time_zone),
        date_order=given["DATE_ORDER"].upper() if "DATE_ORDER" in given else None,
    )
    fields = [Name(_key_field(field).name, field.offset) for field in key]
    fields += filter(None, [names.get("TIMESTAMP_COLUMN")])
    typed_only = (Name(each.keyword, each.offset) for each in options if each.keyword in ("KEEP_LAST", "TIME_ZONE"))
    return Load(file, table, spec, tuple(fields), "NO_LOG" not in given, next(typed_only, None))


@builds
def json_format() -> Format:
    return Format.JSON


def _unit(name: Name) -> Unit:
    for word, unit in _UNITS.items():
        if name.text.lower() in (word, word.removesuffix("s"), unit):
            return unit
    raise parse_error(f"unknown unit '{name.text}'; there are s, ms, us and ns", name.offset)


def _encoding(name: Name) -> str:
    if name.text.lower() == BINARY:
        return BINARY
    try:
        "a".encode(name.text)  # this also rejects codecs that are not text encodings
        return codecs.lookup(name.text).name
    except (LookupError, ValueError):
        raise parse_error(f"unknown encoding '{name.text}'; try 'utf-16' or 'windows-1252'", name.offset) from None


@builds
def load_into_file(options: tuple[Option, ...], file: Name, target: Token) -> Load:
    statement = load(options, file, name(target))
    return structs.replace(statement, spec=replace(statement.spec, adds_families=True))


def _key_field(field: Name) -> KeyField:
    padded = _PADDED_FIELD.fullmatch(field.text)
    if not padded:
        return KeyField(re.sub(r"^\\%", "%", field.text))
    style, digits, name = padded.groups()
    if float(digits or 0) > MAX_KEY_BYTES:
        raise parse_error("this padding is longer than a row key may be", field.offset)
    return KeyField(name, int(float(digits or 0)), b"0" if style == "0" else b" ", style == "-")
