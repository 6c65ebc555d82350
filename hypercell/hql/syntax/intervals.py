"""Builds the ROW, CELL and TIMESTAMP conditions of a query."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from lark import Token

from hypercell.hql.syntax.literals import builds, offset_of, parse_error, timestamp, unquoted
from hypercell.model.scanspec import CellInterval, RowInterval

T = TypeVar("T")
CellTokens = tuple[Token, Token]

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


@dataclass
class Bounds(Generic[T]):
    """The lower and upper bounds that comparisons set. Each is (value, inclusive)."""

    subject: str
    lower: tuple[T, bool] | None = None
    upper: tuple[T, bool] | None = None

    def compare(self, relation: str, value: T, offset: int) -> None:
        """Apply the comparison `subject relation value`."""
        if relation not in _MIRRORED:
            raise parse_error("=^ may stand only in a lone comparison of ROW or CELL", offset)
        if (self.lower and relation[0] in "=>") or (self.upper and relation[0] in "=<"):
            raise parse_error(f"this sets a bound of {self.subject} a second time", offset)
        if relation[0] in "=>":
            self.lower = value, "=" in relation
        if relation[0] in "=<":
            self.upper = value, "=" in relation


@dataclass(frozen=True)
class TimeComparison:
    """`TIMESTAMP relation value`. All those of a query make one window."""

    relation: str
    value: int
    offset: int


@builds
def row_interval(left: Token | None, before: Token | None, after: Token, right: Token) -> RowInterval:
    if after == "=^" and not left:
        return RowInterval.prefix(unquoted(right))
    bounds = Bounds[bytes]("ROW")
    if left and before:
        bounds.compare(_mirrored(before), unquoted(left), offset_of(before))
    bounds.compare(after, unquoted(right), offset_of(after))
    end, end_inclusive = (_as_end(bounds.upper[0]), bounds.upper[1]) if bounds.upper else (b"", True)
    return RowInterval(*bounds.lower or (b"", True), end, end_inclusive)


@builds
def cell_interval(left: CellTokens | None, before: Token | None, after: Token, right: CellTokens) -> CellInterval:
    if after == "=^" and not left:
        return _cell_prefix(*_cell(right))
    bounds = Bounds[tuple[bytes, bytes]]("CELL")
    if left and before:
        bounds.compare(_mirrored(before), _cell(left), offset_of(before))
    bounds.compare(after, _cell(right), offset_of(after))
    start, start_inclusive = bounds.lower or ((b"", b""), True)
    if not bounds.upper:
        return CellInterval(*start, start_inclusive)
    (end_row, end_column), end_inclusive = bounds.upper
    if not (end_column or end_inclusive):
        raise parse_error("an empty column stands for the whole row; to stop before a row, use ROW <", offset_of(after))
    return CellInterval(*start, start_inclusive, _as_end(end_row), end_column, end_inclusive)


@builds
def time_window(left: Token | None, before: Token | None, after: Token, right: Token) -> tuple[TimeComparison, ...]:
    def comparison(relation: str, literal: Token) -> TimeComparison:
        return TimeComparison(relation, timestamp(unquoted(literal), offset_of(literal)), offset_of(literal))

    first = (comparison(_mirrored(before), left),) if left and before else ()
    return (*first, comparison(after, right))


def _as_end(row: bytes) -> bytes:
    """An empty end would mean unbounded, so use a NUL, which also sorts before every row key."""
    return row or b"\0"


def _mirrored(relation: str) -> str:
    return _MIRRORED.get(relation, relation)


def _cell(tokens: CellTokens) -> tuple[bytes, bytes]:
    return unquoted(tokens[0]), unquoted(tokens[1])


def _cell_prefix(row: bytes, column: bytes) -> CellInterval:
    family, _, prefix = column.partition(b":")
    end = RowInterval.prefix(prefix).end
    return CellInterval(row, column, True, _as_end(row), family + b":" + end if end else family, not end)
