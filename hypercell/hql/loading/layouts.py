"""Decides, from the names in a header and the statement's options, what each field of a line is."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hypercell.errors import Code, HypercellError, quote
from hypercell.hql.places import StatementError
from hypercell.hql.statements import KeyField, Load, Name

MAX_FIELDS = 255

_SYNONYMS = {b"rowkey": b"row", b"columnkey": b"column"}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"0": b"\0", b"\\": b"\\"}


@dataclass(frozen=True)
class CellLayout:
    """One cell on each line."""

    timestamps: bool
    places: tuple[int, ...] = ()  # of the fields in the file, if they are not in the usual order

    @property
    def timestamp(self) -> int | None:
        return 0 if self.timestamps else None

    @property
    def order(self) -> Sequence[int]:
        """For each field that a reader takes, its place in the file."""
        return self.places or range(3 + self.timestamps)


@dataclass(frozen=True)
class RowLayout:
    """One row on each line. Fields are given by their index."""

    width: int
    key: tuple[tuple[int, KeyField], ...]
    timestamp: int | None
    stored: tuple[tuple[int, bytes, bytes], ...]  # each with its family and qualifier

    @property
    def order(self) -> Sequence[int]:
        return range(self.width)


Layout = CellLayout | RowLayout


def layout_of(load: Load, names: list[bytes], *, any_order: bool = False) -> Layout:
    return standard_layout(names, any_order=any_order) or _row_layout(load, names)


def standard_layout(names: list[bytes], *, any_order: bool = False) -> CellLayout | None:
    """Recognise the header of a file that has one cell on each line. `any_order` allows any letter case too."""
    found = [_SYNONYMS.get(name, name) for name in (map(bytes.lower, names) if any_order else names)]
    usual = [b"timestamp"] * (len(names) == 4) + [b"row", b"column", b"value"]
    if found == usual or (any_order and sorted(found) == sorted(usual)):
        return CellLayout(len(names) == 4, tuple(found.index(name) for name in usual))
    return None


def used_fields(layout: Layout, families: Collection[bytes] | None) -> set[int]:
    """Return the places of the fields that make a difference, if only `families` are stored."""
    if isinstance(layout, CellLayout):
        return set(layout.order)
    stored = {index for index, family, _ in layout.stored if families is None or family in families}
    return stored | {index for index, _ in layout.key} | ({layout.timestamp} if layout.timestamp is not None else set())


def case_hint(names: Iterable[bytes], known: Collection[bytes]) -> str:
    """Return the end of a message, if a name would be known in another letter case."""
    by_lower = {name.lower(): name for name in known}
    near = next((name for name in names if name not in known and name.lower() in by_lower), None)
    return f"; letter case counts, so {quote(near)} is not {quote(by_lower[near.lower()])}" if near else ""


def _row_layout(load: Load, names: list[bytes]) -> RowLayout:
    if len(names) < 2:
        cause = f"the header {quote(b''.join(names))} needs a row key and a column; FS gives its separator"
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
    cause += case_hint([wanted.text.encode()], names)
    raise StatementError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause, wanted.offset)


def _column(load: Load, name: bytes) -> tuple[bytes, bytes]:
    family, _, qualifier = name.partition(b":")
    if load.unescape:
        escape = rb"\\([nt0\\])" if load.separator == b"\t" else rb"\\([n0\\])"
        qualifier = re.sub(escape, lambda found: _ESCAPES[found[1]], qualifier)
    return family, qualifier
