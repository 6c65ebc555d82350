"""Builds SELECT and DUMP TABLE."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from lark import Token
from msgspec import structs

from hypercell.bulk.display import Display
from hypercell.bulk.formats import Format, can_separate_csv, format_by_name
from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import Name, Output, Select
from hypercell.hql.syntax.intervals import Bounds, TimeComparison
from hypercell.hql.syntax.lexer import ENCODING
from hypercell.hql.syntax.literals import BUILDERS, Option, builds, by_keyword, offset_of, parse_error, unquoted
from hypercell.model.errors import Code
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

T = TypeVar("T")

_OF_CELLS_SHOWN = ("INTO FILE", "FORMAT", "DISPLAY_TIMESTAMPS", "DISPLAY_REVISIONS", "RETURN_DELETES")


class ColumnTest(NamedTuple):
    """A selector or, with a value, a predicate. `family` keeps its offset, for error messages."""

    family: Name
    qualifier: Pattern | None
    value: Pattern | None = None


class Alternatives(NamedTuple):
    """Predicates joined by OR."""

    tests: tuple[ColumnTest, ...]
    enclosed: bool  # in parentheses


BUILDERS.update(column=ColumnTest)


@builds
def select(selectors: tuple[ColumnTest, ...], table: Name, where: tuple[Any, ...] | None, *options: Option) -> Select:
    conditions = where or ()
    given = _given(options)
    clauses = _clauses(conditions)
    tests = [test for clause in clauses for test in clause]
    start_time, end_time = _window([part for parts in _all_of(TimeComparison, conditions) for part in parts])
    regexps = _regexps([condition for condition in conditions if isinstance(condition, Option)])
    spec = ScanSpec(
        columns=tuple(Column(selector.family.text, selector.qualifier) for selector in selectors),
        predicates=tuple(
            Predicate(test.family.text, test.qualifier, test.value, or_previous=place > 0 and len(clauses) > 1)
            for clause in clauses
            for place, test in enumerate(clause)
        ),
        and_predicates=len(clauses) > 1,
        start_time=start_time,
        end_time=end_time,
        row_regexp=regexps.get("ROW REGEXP", b""),
        value_regexp=regexps.get("VALUE REGEXP", b""),
        versions=given.get("MAX_VERSIONS", 0),
        row_offset=given.get("OFFSET", 0),
        row_limit=given.get("LIMIT", 0),
        cell_offset=given.get("CELL_OFFSET", 0),
        cell_limit=given.get("CELL_LIMIT", 0),
        cell_limit_per_family=given.get("CELL_LIMIT_PER_FAMILY", 0),
        keys_only="KEYS_ONLY" in given,
        return_deletes="RETURN_DELETES" in given,
        scan_and_filter_rows="SCAN_AND_FILTER_ROWS" in given,
        reverse="REVERSE" in given,
    )
    rows, cells = _all_of(RowInterval, conditions), _all_of(CellInterval, conditions)
    families = tuple(test.family for test in (*selectors, *tests))
    output = _output(given, options)
    has_zero_limit = any(given.get(limit) == 0 for limit in ("LIMIT", "CELL_LIMIT", "CELL_LIMIT_PER_FAMILY"))
    return Select(table, spec, rows, cells, families, _display(given, output), output, has_zero_limit=has_zero_limit)


@builds
def count(selectors: tuple[ColumnTest, ...], table: Name, where: tuple[Any, ...] | None, *options: Option) -> Select:
    for option in options:
        if option.keyword in _OF_CELLS_SHOWN:
            raise parse_error(f"COUNT gives one number, so it takes no {option.keyword}", option.offset)
    query = select(selectors, table, where, *options)
    return structs.replace(query, spec=replace(query.spec, counts_rows=True))


@builds
def dump(
    table: Name, selectors: tuple[ColumnTest, ...] | None, where: tuple[Any, ...] | None, *options: Option
) -> Select:
    query, given = select(selectors or (), table, where, *options), _given(options)
    display = replace(query.display, timestamps="NO_TIMESTAMPS" not in given, nanoseconds=True)
    return structs.replace(query, display=display, buckets=given.get("BUCKETS", 0), is_dump=True)


@builds
def file_format(token: Token) -> Format:
    return Format[token.upper()]


@builds
def tested_family(token: Token) -> Name:
    return Name(str(token), offset_of(token))


@builds
def prefix_column(family: Name, prefix: Token) -> ColumnTest:
    return ColumnTest(family, Pattern(Match.PREFIX, unquoted(prefix)))


@builds
def exact_qualifier(token: Token) -> Pattern:
    return Pattern(Match.EXACT, unquoted(token))


@builds
def regex_qualifier(token: Token) -> Pattern:
    return Pattern(Match.REGEX, token[1:-1].encode(ENCODING).replace(b"\\/", b"/"))


@builds
def any_qualifier() -> None:
    return None


@builds
def alternatives(*tests: ColumnTest) -> Alternatives:
    return Alternatives(tests, enclosed=False)


@builds
def enclosed_alternatives(*tests: ColumnTest) -> Alternatives:
    return Alternatives(tests, enclosed=True)


@builds
def exact_match(test: ColumnTest, value: Token) -> ColumnTest:
    return test._replace(value=Pattern(Match.EXACT, unquoted(value)))


@builds
def prefix_match(test: ColumnTest, value: Token) -> ColumnTest:
    return test._replace(value=Pattern(Match.PREFIX, unquoted(value)))


@builds
def regex_match(test: ColumnTest, regex: Token) -> ColumnTest:
    return test._replace(value=regex_qualifier(regex))


@builds
def regexp_call(test: ColumnTest, pattern: Token) -> ColumnTest:
    return test._replace(value=Pattern(Match.REGEX, unquoted(pattern)))


@builds
def exists_call(family: Name, qualifier: Pattern | None) -> ColumnTest:
    return ColumnTest(family, qualifier or Pattern(Match.PREFIX, b""))


def _clauses(conditions: tuple[Any, ...]) -> list[tuple[ColumnTest, ...]]:
    """`a AND b OR c` means one thing in SQL, and another in Hypertable, so it is refused."""
    clauses = [condition for condition in conditions if isinstance(condition, Alternatives)]
    for tests, enclosed in clauses:
        if len(clauses) > 1 and len(tests) > 1 and not enclosed:
            cause = "AND and OR between predicates need parentheses around each OR, as in a AND (b OR c)"
            raise parse_error(cause, tests[0].family.offset)
    return [clause.tests for clause in clauses]


def _all_of(kind: type[T], conditions: tuple[Any, ...]) -> tuple[tuple[T, ...], ...]:
    """Return the conditions of one kind, each as a tuple of its parts."""
    groups = (condition if type(condition) is tuple else (condition,) for condition in conditions)
    return tuple(group for group in groups if isinstance(group[0], kind))


def _given(options: tuple[Option, ...]) -> dict[str, Any]:
    offsets = [option for option in options if option.keyword in ("OFFSET", "CELL_OFFSET")]
    if len({option.keyword for option in offsets}) > 1:
        raise parse_error("OFFSET and CELL_OFFSET exclude each other", offsets[-1].offset)
    return by_keyword(options, repeatable=lambda option: option.value is True or option.keyword == "FS")


def _output(given: dict[str, Any], options: tuple[Option, ...]) -> Output | None:
    offsets = {option.keyword: option.offset for option in options}
    if "INTO FILE" not in given:
        if "FORMAT" in given:
            raise parse_error("FORMAT needs INTO FILE", offsets["FORMAT"])
        return None
    named = format_by_name(given["INTO FILE"].text)
    format = given.get("FORMAT") or (Format.TSV if named is Format.CSV and "FS" in given else named)
    if format is not Format.TSV and "RETURN_DELETES" in given:
        raise parse_error(f"{format.value} has no place for deletes; use FORMAT = TSV", offsets["RETURN_DELETES"])
    if format is Format.CSV and not can_separate_csv(given.get("FS", b",")):
        raise parse_error("this FS cannot separate the fields of CSV", offsets["FS"])
    return Output(given["INTO FILE"], format)


def _display(given: dict[str, Any], output: Output | None) -> Display:
    return Display(
        timestamps="DISPLAY_TIMESTAMPS" in given,
        revisions="DISPLAY_REVISIONS" in given,
        keys_only="KEYS_ONLY" in given,
        escape="NO_ESCAPE" not in given,
        separator=given.get("FS", b"," if output and output.format is Format.CSV else b"\t"),
    )


def _regexps(filters: list[Option]) -> dict[str, bytes]:
    patterns = {}
    for keyword, token, offset in filters:
        if keyword in patterns:
            raise StatementError(Code.BAD_SCAN_SPEC, f"{keyword} is given twice", offset)
        patterns[keyword] = unquoted(token)
    return patterns


def _window(comparisons: list[TimeComparison]) -> tuple[int, int]:
    bounds = Bounds[int]("TIMESTAMP")
    for comparison in comparisons:
        bounds.compare(comparison.relation, comparison.value, comparison.offset)
    start = bounds.lower[0] + (not bounds.lower[1]) if bounds.lower else MIN_TIME
    end = bounds.upper[0] + bounds.upper[1] if bounds.upper else MAX_TIME
    if start >= end:
        raise parse_error("the TIMESTAMP window is empty", comparisons[-1].offset)
    return start, end
