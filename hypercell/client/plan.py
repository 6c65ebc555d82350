"""Turns a ScanSpec into what range servers understand: family ids and sorted positions."""

from __future__ import annotations

import secrets
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from hypercell.client.predicates import all_use_one_index, has_conjunction, index_for, index_text, picks_rows
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.kernels.packing import SchemaMismatch, UnknownFamily
from hypercell.model.limits import MAX_PREDICATES
from hypercell.model.positions import after_row, before_row, clip, union, whole_row
from hypercell.model.ranges import END_ROW
from hypercell.model.regexps import compile_regex
from hypercell.model.scanspec import CellInterval, Column, Match, Pattern, Predicate, RowInterval, ScanSpec
from hypercell.model.schema import Family, Schema
from hypercell.model.spelling import did_you_mean
from hypercell_idl import rangeserver
from hypercell_idl.rangeserver import ColumnTest, Interval, RowTest, ScanFilter, ScanLabel

COUNTS = ("versions", "row_offset", "row_limit", "cell_offset", "cell_limit", "cell_limit_per_family")
_counts_of = attrgetter(*COUNTS)


class Plan(NamedTuple):
    filter: ScanFilter
    passes: list[list[Interval]]  # each is sorted, and has limits and offsets of its own


class NeedsIndex(SchemaMismatch):
    pass


def check_spec(spec: ScanSpec, schema: Schema) -> None:
    """Do the checks that Hypertable does when a scanner is opened. Other errors appear at the first page."""
    if spec.row_intervals and spec.cell_intervals:
        raise HypercellError(Code.BAD_SCAN_SPEC, "row intervals and cell intervals cannot be mixed")
    if spec.row_offset and spec.cell_offset:
        raise HypercellError(Code.BAD_SCAN_SPEC, "a row offset and a cell offset exclude each other")
    if (least := min(counts := _counts_of(spec))) < 0:
        raise HypercellError(Code.BAD_SCAN_SPEC, f"{COUNTS[counts.index(least)]} is negative")
    if len(spec.predicates) > MAX_PREDICATES:
        raise HypercellError(Code.FAILED_EXPECTATION, f"a scan may have at most {MAX_PREDICATES} column predicates")
    if not spec.predicates:
        return
    tested = {predicate.family for predicate in spec.predicates}
    untested = [column.family for column in spec.columns if column.family not in tested]
    families = {family.name: family for family in schema.families}
    if untested and not (spec.pick_rows or has_conjunction(spec) or all_use_one_index(spec.predicates, families)):
        cause = (
            f"the selected family '{untested[0]}' is in no predicate, and the predicates use no index; "
            "select only the families that are tested, or index them"
        )
        raise NeedsIndex(Code.HQL_PARSE_ERROR, cause)


def make_plan(spec: ScanSpec, schema: Schema) -> Plan:
    families = {family.name: family for family in schema.families}
    for regexp in filter(None, (spec.row_regexp, spec.value_regexp)):
        compile_regex(regexp)
    check_spec(spec, schema)
    of_rows, of_cells = (spec.predicates, ()) if picks_rows(spec, families) else ((), spec.predicates)
    scan_filter = ScanFilter(
        column_tests(spec.columns, of_cells, families),
        row_tests=tuple(_row_test(predicate, families) for predicate in of_rows),
        all_row_tests=spec.and_predicates,
        start_time=spec.start_time,
        end_time=spec.end_time,
        row_regexp=spec.row_regexp,
        value_regexp=spec.value_regexp,
        keys_only=spec.keys_only,
        return_deletes=spec.return_deletes,
        reverse=spec.reverse,
        regexp_tests_counters=spec.regexp_tests_counters,
        **dict(zip(COUNTS, _counts_of(spec), strict=True)),
    )
    passes = _passes(spec, families)[:: -1 if spec.reverse else 1]
    if spec.within:
        passes = [*filter(None, (clip(each, *map(after_row, spec.within)) for each in passes))] or [[]]
    # With an index, intervals only filter the rows: they make one pass, in order and with no repeats.
    # So do those of a count, or a row that two of them touch would count twice.
    if (spec.predicates and all_use_one_index(spec.predicates, families)) or (spec.counts_rows and not spec.has_limits):
        passes = [union(chain(*passes)) or passes[0]]
    return Plan(scan_filter, passes)


def label_of(passes: list[list[Interval]]) -> ScanLabel | None:
    """Return a new label, or None if the passes stay within one row."""
    if not passes[0]:
        return None
    (start, _), (_, end), count = passes[0][0], passes[0][-1], 0
    for intervals in filter(None, passes):
        start, end, count = min(start, intervals[0][0]), max(end, intervals[-1][1]), count + len(intervals)
    return None if end <= after_row(start[0]) else ScanLabel(secrets.randbits(63), (start, end), count)


def _passes(spec: ScanSpec, families: dict[str, Family]) -> list[list[Interval]]:
    if spec.cell_intervals:
        return [[_cell_interval(interval, families)] for interval in spec.cell_intervals]
    intervals = spec.row_intervals or (RowInterval(),)
    rows = {each.start for each in intervals if spec.scan_and_filter_rows and each.start and each.start == each.end}
    passes = [[row_positions(each)] for each in intervals if not (each.start == each.end and each.start in rows)]
    if rows:
        passes.append([whole_row(row) for row in sorted(rows)])
    return passes


def _row_test(predicate: Predicate, families: dict[str, Family]) -> RowTest:
    family = _tested_family(predicate, families)
    kind = index_for(predicate, family)
    text, exact = index_text(predicate, kind) if kind else (b"", False)
    return RowTest(family.id, _column_test(predicate), kind, text, exact, predicate.or_previous)


def column_tests(
    columns: tuple[Column, ...], predicates: tuple[Predicate, ...], families: dict[str, Family]
) -> dict[int, list[ColumnTest]]:
    """Selectors and predicates on one family are ORed. A bare family adds no test."""
    if not (columns or predicates):
        return {family.id: [] for family in families.values()}
    tests: dict[int, list[ColumnTest]] = {}
    for column in columns:
        of_family = tests.setdefault(_family(families, column.family, Code.RANGESERVER_INVALID_COLUMNFAMILY).id, [])
        if column.qualifier:
            of_family.append((_pattern(column.qualifier), None))
    for predicate in predicates:
        tests.setdefault(_tested_family(predicate, families).id, []).append(_column_test(predicate))
    return tests


def _tested_family(predicate: Predicate, families: dict[str, Family]) -> Family:
    family = _family(families, predicate.family, Code.RANGESERVER_INVALID_COLUMNFAMILY)
    if family.options.counter:
        raise SchemaMismatch(Code.BAD_SCAN_SPEC, f"the counter '{family.name}' cannot have a column predicate")
    return family


def _column_test(predicate: Predicate) -> ColumnTest:
    return _pattern(predicate.qualifier), _pattern(predicate.value)


def _family(families: dict[str, Family], name: str, code: Code) -> Family:
    if name not in families:
        raise UnknownFamily(code, f"unknown column family '{name}'{did_you_mean(name, families)}")
    return families[name]


def _pattern(pattern: Pattern | None) -> rangeserver.Pattern | None:
    if pattern and pattern.match is Match.REGEX:
        compile_regex(pattern.text)
    return (pattern.match.value, pattern.text) if pattern else None


def row_positions(interval: RowInterval) -> Interval:
    end = interval.end or END_ROW
    _check_order(interval.start, interval.end)
    if interval.start == end and not (interval.start_inclusive or interval.end_inclusive):
        raise HypercellError(Code.BAD_SCAN_SPEC, f"an interval starts and ends at {quote(end)}, both exclusive")
    return (
        before_row(interval.start) if interval.start_inclusive else after_row(interval.start),
        after_row(end) if interval.end_inclusive else before_row(end),
    )


def _check_order(start: bytes, end: bytes) -> None:
    if end and start > end:
        raise HypercellError(Code.BAD_SCAN_SPEC, f"an interval starts at {quote(start)}, after its end {quote(end)}")


def _cell_interval(interval: CellInterval, families: dict[str, Family]) -> Interval:
    _check_order(interval.start_row, interval.end_row)
    first = _column_bounds(interval.start_row, interval.start_column, families)
    last = _column_bounds(interval.end_row or END_ROW, interval.end_column, families)
    if interval.start_row == interval.end_row and first[0] >= last[1]:
        columns = f"{quote(interval.start_column)}, after its end {quote(interval.end_column)}"
        raise HypercellError(Code.RANGESERVER_BAD_SCAN_SPEC, f"a cell interval starts at {columns}")
    if first == last and interval.start_column and not (interval.start_inclusive or interval.end_inclusive):
        raise HypercellError(Code.BAD_SCAN_SPEC, "a cell interval starts and ends at one column, both exclusive")
    return (
        first[0] if interval.start_inclusive or not interval.start_column else first[1],
        last[1] if interval.end_inclusive or not interval.end_column else last[0],
    )


def _column_bounds(row: bytes, column: bytes, families: dict[str, Family]) -> Interval:
    """Return the positions around a column, a family or, for no column, the row."""
    if not column:
        return whole_row(row)
    name, colon, qualifier = column.partition(b":")
    family = _family(families, name.decode(errors="replace"), Code.RANGESERVER_BAD_SCAN_SPEC).id
    if colon:
        return (row, family, qualifier), (row, family, qualifier + b"\0")
    return (row, family, b""), (row, family + 1, b"")
