"""Decides, from the first line of a load file and the statement's options, how to read the lines."""

from __future__ import annotations

import re
from dataclasses import dataclass

from hypercell.errors import Code, HypercellError, quote
from hypercell.hql.places import StatementError
from hypercell.hql.statements import KeyField, Load, Name

MAX_FIELDS = 255

_ESCAPES = {b"n": b"\n", b"t": b"\t", b"0": b"\0", b"\\": b"\\"}


@dataclass(frozen=True)
class CellLayout:
    """One cell on each line."""

    timestamps: bool


@dataclass(frozen=True)
class RowLayout:
    """One row on each line. Fields are given by their index."""

    width: int
    key: tuple[tuple[int, KeyField], ...]
    timestamp: int | None
    stored: tuple[tuple[int, bytes, bytes], ...]  # each with its family and qualifier


def choose_layout(load: Load, first_line: bytes, header: bytes | None) -> tuple[CellLayout | RowLayout, bool]:
    """Return the layout, and whether the first line is a header. `header` is the line of the HEADER_FILE, if any."""
    names = (first_line if header is None else header).removeprefix(b"#").lstrip().split(load.separator)
    standard = _standard(names)
    if header is None and not (first_line.startswith(b"#") or (load.single_cell_format and standard)):
        return _guess(load, first_line), False
    if standard:
        return standard, header is None
    if load.single_cell_format:
        return _guess(load, first_line), False
    return _row_layout(load, names), header is None


def _standard(names: list[bytes]) -> CellLayout | None:
    found = re.fullmatch(rb"(timestamp\n)?row(key)?\ncolumn(key)?\nvalue", b"\n".join(names))
    return CellLayout(bool(found[1])) if found else None


def _guess(load: Load, line: bytes) -> CellLayout:
    fields = line.count(load.separator) + 1
    if fields not in (3, 4):
        cause = (
            f"the first line is neither a header, which starts with '#', nor '[timestamp] row column value': "
            f"{quote(line)} has {fields} field{'s' * (fields != 1)}"
        )
        raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
    return CellLayout(timestamps=fields == 4)


def _row_layout(load: Load, names: list[bytes]) -> RowLayout:
    if len(names) < 2:
        cause = f"the header {quote(names[0])} has one field; are its fields separated by {quote(load.separator)}?"
        raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause)
    if max(len(names), len(load.row_key)) > MAX_FIELDS:
        raise HypercellError(Code.TOO_MANY_COLUMNS, f"a header, or a row key, may have at most {MAX_FIELDS} fields")
    key = tuple((_find(field.name, names), field) for field in load.row_key) or ((0, KeyField(Name(""))),)
    timestamp = _find(load.timestamp_field, names) if load.timestamp_field else None
    not_stored = {timestamp} if load.store_key_fields else {timestamp, *(index for index, _ in key)}
    stored = tuple((index, *_column(load, name)) for index, name in enumerate(names) if index not in not_stored)
    return RowLayout(len(names), key, timestamp, stored)


def _find(wanted: Name, names: list[bytes]) -> int:
    """Return the first field that has this name, or else this family."""
    for candidates in (names, [name.partition(b":")[0] for name in names]):
        if wanted.text.encode() in candidates:
            return candidates.index(wanted.text.encode())
    cause = f"the header has no field '{wanted.text}'; it is {quote(b' '.join(names), 200)}"
    raise StatementError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause, wanted.offset)


def _column(load: Load, name: bytes) -> tuple[bytes, bytes]:
    family, _, qualifier = name.partition(b":")
    if load.unescape:
        escape = rb"\\([nt0\\])" if load.separator == b"\t" else rb"\\([n0\\])"
        qualifier = re.sub(escape, lambda found: _ESCAPES[found[1]], qualifier)
    return family, qualifier
