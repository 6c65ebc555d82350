"""The options that every kind of scan in the Python API takes, and the ScanSpec that they stand for."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypedDict

from hypercell.api.kernels.rows import as_bytes, row_key
from hypercell.api.values import Stale, Text, Time, int64, nanoseconds, stale_seconds
from hypercell.model import scanspec
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.model.regexps import compile_regex
from hypercell.model.scanspec import NO_ROWS, CellInterval, Match, Pattern, Predicate, RowInterval, ScanSpec

NOTHING = ScanSpec(row_intervals=(NO_ROWS,))


@dataclass(frozen=True)
class Column:
    """The columns of a family whose qualifier starts with `prefix`, or has a match of `regex`."""

    family: str
    _: KW_ONLY
    prefix: Text | None = None
    regex: Text | None = None


@dataclass(frozen=True)
class Where:
    """A test of a column's value. Without `equals`, `prefix` or `regex`, the column only has to exist."""

    column: Text | Column
    _: KW_ONLY
    equals: Text | None = None
    prefix: Text | None = None
    regex: Text | None = None


Bound = Text | tuple[Text, Text]  # a row, or a row and a column
Columns = Text | Column | Iterable[Text | Column]


class ScanOptions(TypedDict, total=False):
    """What a scan reads. None means the option is not given. Bounds are in table order, even with `reverse`."""

    prefix: Text | None
    start: Bound | None  # inclusive lower bound
    after: Bound | None  # exclusive lower bound
    stop: Bound | None  # exclusive upper bound
    through: Bound | None  # inclusive upper bound
    rows: Iterable[Text] | None
    row_regex: Text | None
    columns: Columns | None
    where: Where | Iterable[Where] | None
    match_all: bool  # a row must pass every test of `where`, and not just one
    value_regex: Text | None
    since: Time | None
    until: Time | None  # exclusive
    versions: int | None
    limit: int | None  # of rows
    offset: int | None
    cell_limit: int | None
    cell_offset: int | None
    cells_per_family: int | None
    keys_only: bool
    tombstones: bool
    reverse: bool
    stale: Stale  # while a range's server is silent, a read replica that is no older than this may answer


_FLAGS = {"match_all": "and_predicates", "keys_only": "keys_only", "tombstones": "return_deletes", "reverse": "reverse"}
_TIMES = {"since": "start_time", "until": "end_time"}
_REGEXES = {"row_regex": "row_regexp", "value_regex": "value_regexp"}
_OFFSETS = {"offset": "row_offset", "cell_offset": "cell_offset"}
_LIMITS = {
    "versions": "versions",
    "limit": "row_limit",
    "cell_limit": "cell_limit",
    "cells_per_family": "cell_limit_per_family",
}


def scan_spec(options: ScanOptions) -> ScanSpec:
    """Check a user's options. No rows, no columns, an empty interval or a limit of 0 selects nothing."""
    for name in options.keys() - ScanOptions.__annotations__.keys():
        near = difflib.get_close_matches(name, ScanOptions.__annotations__, n=1)
        hint = f"did you mean '{near[0]}'?" if near else f"the options are {', '.join(ScanOptions.__annotations__)}"
        raise TypeError(f"unknown scan option '{name}'; {hint}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if name in _FLAGS:
            fields[_FLAGS[name]] = bool(value)
        elif name in _TIMES:
            fields[_TIMES[name]] = nanoseconds(value, name)
        elif name in _REGEXES:
            fields[_REGEXES[name]] = as_bytes(value, name)
        elif field := _LIMITS.get(name) or _OFFSETS.get(name):
            fields[field] = _count(value, name)
        elif name == "stale":
            fields["stale"] = stale_seconds(value)
        elif name == "columns":
            fields["columns"] = selectors(value)
        elif name == "where":
            fields["predicates"] = tuple(map(_predicate, one_or_many(value, name)))
    intervals = _intervals(given)
    if not intervals or any(field in fields and not fields[field] for field in ("columns", *_LIMITS.values())):
        return NOTHING
    return ScanSpec(**intervals, **fields, pick_rows="where" in given, regexp_tests_counters=True)


class RowBounds(TypedDict, total=False):
    """An interval of whole rows. The bounds are those of `ScanOptions`."""

    prefix: Text
    start: Text
    after: Text
    stop: Text
    through: Text


def rows_to_delete(bounds: RowBounds) -> tuple[RowInterval, ...]:
    for name in bounds.keys() - RowBounds.__annotations__.keys():
        raise TypeError(f"unknown bound '{name}'; the bounds are {', '.join(RowBounds.__annotations__)}")
    if not bounds:
        raise ValueError("give a prefix or a bound; to remove every row, use truncate")
    given: dict[str, Any] = {**bounds}
    given = {name: as_bytes(value, name) for name, value in given.items()}  # refuses None, which would widen a delete
    intervals: tuple[RowInterval, ...] = (_intervals(given) or {}).get("row_intervals", ())
    if any(not (each.start or each.end) for each in intervals):
        raise ValueError("an empty prefix or lower bound would delete every row; for that, use truncate")
    return intervals


def one_or_many(items: object, what: str) -> list[Any]:
    if isinstance(items, str | bytes | Column | Where):
        return [items]
    if not isinstance(items, Iterable):
        raise TypeError(f"{what} cannot be {type(items).__name__}")
    return list(items)


def row_keys(rows: Iterable[Text]) -> list[bytes]:
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise TypeError(f"rows must be a list of row keys, not {type(rows).__name__}")
    return [*map(row_key, rows)]


def _count(number: int, what: str) -> int:
    if (number := int64(number, what)) < 0:
        raise ValueError(f"{what} is negative")
    return number


def selectors(columns: Columns) -> tuple[scanspec.Column, ...]:
    """Drop qualified columns whose whole family is also selected: a ScanSpec would return only those columns."""
    named = [*map(_selector, one_or_many(columns, "columns"))]
    whole = {each.family for each in named if not each.qualifier}
    return tuple(each for each in named if not (each.qualifier and each.family in whole))


def _selector(column: Text | Column) -> scanspec.Column:
    """A bare family stands for all its columns, and `family:` for the one with no qualifier."""
    if isinstance(column, Column):
        family, qualifier = as_bytes(column.family, "a family"), _pattern(None, column.prefix, column.regex)
    else:
        family, colon, name = as_bytes(column, "a column").partition(b":")
        qualifier = Pattern(Match.EXACT, name) if colon else None
    return scanspec.Column(family.decode(errors="replace"), qualifier)


def _predicate(where: Where) -> Predicate:
    if not isinstance(where, Where):
        raise TypeError(f"where takes hypercell.Where, not {type(where).__name__}")
    column = _selector(where.column)
    return Predicate(column.family, column.qualifier, _pattern(where.equals, where.prefix, where.regex))


def _pattern(equals: Text | None, prefix: Text | None, regex: Text | None) -> Pattern | None:
    texts = {Match.EXACT: equals, Match.PREFIX: prefix, Match.REGEX: regex}
    patterns = [Pattern(match, as_bytes(text, "a pattern")) for match, text in texts.items() if text is not None]
    if len(patterns) > 1:
        raise ValueError("equals, prefix and regex exclude each other")
    if regex is not None:
        compile_regex(patterns[0].text)  # so that a bad regex fails now, not at the first page
    return patterns[0] if patterns else None


class _Edge(NamedTuple):
    """A position just before or just after a row, or a column of it."""

    row: bytes
    past: bool
    column: bytes = b""


def _intervals(given: dict[str, Any]) -> dict[str, Any] | None:
    """Return the ScanSpec fields for the intersection of all the bounds, or None if it is empty."""
    low, high = _edge(given, "start", "after"), _edge(given, "stop", "through")
    if given.get("reverse") and low and high and low.row > high.row:  # HBase's order: raise, not return no rows
        raise ValueError("start or after is the lower bound even in reverse, and stop or through the upper")
    if (low and low.column) or (high and high.column):
        if "prefix" in given or "rows" in given:
            raise ValueError("a bound with a column cannot be combined with prefix or rows")
        return _cell_interval(low or _Edge(b"", False), high)
    within = RowInterval.prefix(as_bytes(given.get("prefix", b""), "prefix"))
    first = max(low or _Edge(b"", False), _Edge(within.start, False))
    last = min(filter(None, [high, _Edge(within.end, False) if within.end else None]), default=None)
    if "rows" in given:
        starts = (_Edge(row, False) for row in row_keys(given["rows"]))
        rows = [start.row for start in starts if first <= start and (last is None or start < last)]
        intervals = tuple(RowInterval(row, True, row, True) for row in rows)
        return {"row_intervals": intervals, "scan_and_filter_rows": True} if rows else None
    if last is None:
        return {"row_intervals": (RowInterval(first.row, not first.past),)}
    if not last.row or first >= last:
        return None
    return {"row_intervals": (RowInterval(first.row, not first.past, last.row, last.past),)}


def _cell_interval(low: _Edge, high: _Edge | None) -> dict[str, Any] | None:
    if high is None:
        high = _Edge(b"", True)
    elif not high.row or low.row > high.row or (low.row == high.row and _is_empty_within_row(low, high)):
        return None
    # In a CellInterval, a bound with no column includes its whole row.
    start = low.row + b"\0" if low.past and not low.column else low.row
    end = high.row if high.past or high.column else _greatest_key_below(high.row)
    return {"cell_intervals": (CellInterval(start, low.column, not low.past, end, high.column, high.past),)}


def _greatest_key_below(row: bytes) -> bytes:
    return row[:-1] + (bytes([row[-1] - 1]) + b"\xff" * MAX_KEY_BYTES if row[-1] else b"")


def _is_empty_within_row(low: _Edge, high: _Edge) -> bool:
    if not (low.column and high.column):
        return low.past if high.column else not high.past
    (family, colon, qualifier), (last_family, last_colon, last) = (
        low.column.partition(b":"),
        high.column.partition(b":"),
    )
    return family == last_family and colon == last_colon and (qualifier, low.past) >= (last, high.past)


def _edge(given: dict[str, Any], before: str, past: str) -> _Edge | None:
    if before in given and past in given:
        raise ValueError(f"{before} and {past} exclude each other")
    name = past if past in given else before
    if (bound := given.get(name)) is None:
        return None
    if not isinstance(bound, tuple):
        return _Edge(as_bytes(bound, name), name == past)
    if len(bound) != 2 or not bound[1]:
        raise ValueError(f"{name} must be a row, or a row and a column")
    return _Edge(row_key(bound[0]), name == past, as_bytes(bound[1], "a column"))


def check_names(options: Mapping[str, Any], allowed: type) -> None:
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unknown option '{min(unknown)}'; there are {', '.join(allowed.__annotations__)}")
