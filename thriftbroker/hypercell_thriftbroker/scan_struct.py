"""Turns the IDL's ScanSpec into the client's."""

from __future__ import annotations

from typing import Any

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.scanspec import (
    MAX_TIME,
    MIN_TIME,
    CellInterval,
    Column,
    Match,
    Pattern,
    Predicate,
    RowInterval,
    ScanSpec,
)
from hypercell_thriftbroker.names import text_of

_MATCH_BITS = {1: Match.EXACT, 2: Match.PREFIX, 4: Match.REGEX}
_QUALIFIER_SHIFT = 8


def scan_spec_of(struct: Any) -> ScanSpec:
    """`do_not_cache` is dropped: there is no cache of query results."""
    return ScanSpec(
        row_intervals=tuple(map(_row_interval, struct.row_intervals or ())),
        cell_intervals=tuple(map(_cell_interval, struct.cell_intervals or ())),
        scan_and_filter_rows=bool(struct.scan_and_filter_rows),
        columns=tuple(map(_column, struct.columns or ())),
        predicates=tuple(map(_predicate, struct.column_predicates or ())),
        and_predicates=bool(struct.and_column_predicates),
        start_time=MIN_TIME if struct.start_time is None else struct.start_time,
        end_time=MAX_TIME if struct.end_time is None else struct.end_time,
        versions=struct.versions,
        row_regexp=struct.row_regexp or b"",
        value_regexp=struct.value_regexp or b"",
        row_offset=struct.row_offset,
        row_limit=struct.row_limit,
        cell_offset=struct.cell_offset,
        cell_limit=struct.cell_limit,
        cell_limit_per_family=struct.cell_limit_per_family,
        keys_only=bool(struct.keys_only),
        return_deletes=bool(struct.return_deletes),
        reverse=bool(struct.reverse),
    )


def _row_interval(struct: Any) -> RowInterval:
    start = _bound("start_row", struct.start_row, struct.start_row_binary)
    end = _bound("end_row", struct.end_row, struct.end_row_binary)
    return RowInterval(start, bool(struct.start_inclusive), end, bool(struct.end_inclusive))


def _bound(field: str, text: bytes | None, binary: bytes | None) -> bytes:
    if text and binary and text != binary:
        raise HypercellError(Code.BAD_SCAN_SPEC, f"{field} and {field}_binary differ; set only one of them")
    return text or binary or b""


def _cell_interval(struct: Any) -> CellInterval:
    return CellInterval(
        struct.start_row or b"",
        struct.start_column or b"",
        bool(struct.start_inclusive),
        struct.end_row or b"",
        struct.end_column or b"",
        bool(struct.end_inclusive),
    )


def _column(selector: bytes) -> Column:
    """Read `f`, `f:*`, `f:qualifier`, `f:^prefix` or `f:/regexp/`."""
    name, colon, rest = selector.partition(b":")
    family = _family(name)
    if not colon or rest == b"*":
        return Column(family)
    if rest.startswith(b"*"):
        cause = f"the selector {quote(selector)} is no pattern; use f:/regexp/, or put the qualifier in quotes"
        raise HypercellError(Code.BAD_SCAN_SPEC, cause)
    if rest.startswith(b"^"):
        return Column(family, Pattern(Match.PREFIX, _unquoted(rest[1:])))
    if len(rest) > 2 and rest.startswith(b"/") and rest.endswith(b"/"):
        return Column(family, Pattern(Match.REGEX, rest[1:-1]))
    return Column(family, Pattern(Match.EXACT, _unquoted(rest)))


def _unquoted(text: bytes) -> bytes:
    return text[1:-1] if len(text) >= 2 and text[0] == text[-1] and text[0] in b"'\"" else text


def _predicate(struct: Any) -> Predicate:
    if struct.column_family is None:
        raise HypercellError(Code.BAD_SCAN_SPEC, "a column predicate has no column_family")
    operation = struct.operation or 0
    qualifier = _pattern(operation >> _QUALIFIER_SHIFT, struct.column_qualifier, "column_qualifier")
    return Predicate(_family(struct.column_family), qualifier, _pattern(operation, struct.value, "value"))


def _pattern(bits: int, text: bytes | None, field: str) -> Pattern | None:
    matches = [match for bit, match in _MATCH_BITS.items() if bits & bit]
    if len(matches) > 1 or (text and not matches):
        cause = f"the operation of a column predicate needs one match for its {field}: exact, prefix or regex"
        raise HypercellError(Code.BAD_SCAN_SPEC, cause)
    return Pattern(matches[0], text or b"") if matches else None


def _family(name: bytes) -> str:
    return text_of(name, "column family", Code.RANGESERVER_INVALID_COLUMNFAMILY)
