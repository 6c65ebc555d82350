"""Describes a scan of a cell table, in words close to HQL's."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from hypercell.model.key_text import SHOWN_BYTES, joined_within, printable
from hypercell.model.ranges import END_ROW
from hypercell.model.row_tests import clauses_of
from hypercell.model.scanspec import MAX_TIME, MIN_TIME
from hypercell.model.schema import Schema
from hypercell.model.units import SECOND
from hypercell_idl.metrics import SLOW_TEXT_CHARACTERS
from hypercell_idl.rangeserver import ColumnTest, Interval, Position, ScanFilter, ScanPage

END_CHARACTERS = 48  # of a long key or pattern, so many are shown of each end
_OPERATORS = {"exact": "=", "prefix": "=^", "regex": "=~"}
_QUALIFIERS = {"exact": ":{}", "prefix": ":^{}", "regex": ":/{}/"}


def describe_scan(schema: Schema, call: ScanPage) -> str:
    return joined_within(_pieces(schema, call), SLOW_TEXT_CHARACTERS)


def quoted(text: bytes) -> str:
    return f"'{_ends(text)}'"


def _ends(text: bytes) -> str:
    if len(text) <= SHOWN_BYTES:
        return printable(text)
    letters = text.decode(errors="surrogateescape")  # so that no character is cut
    head, tail = letters[:END_CHARACTERS], letters[END_CHARACTERS:][-END_CHARACTERS:]
    return printable(head, len(text)) + "…" * (len(letters) > 2 * END_CHARACTERS) + printable(tail, len(text))


def _pieces(schema: Schema, call: ScanPage) -> Iterator[str]:
    names = {family.id: printable(family.name) for family in schema.families}
    wanted, label = call.filter, call.label
    yield _span(label.span if label else (call.intervals[0][0], call.intervals[-1][1]), names)
    if (count := label.intervals if label else len(call.intervals)) > 1:
        yield f", in {count:,} intervals"
    if len(wanted.families) < len(names) or any(wanted.families.values()):
        tests = ((id, test) for id, tests in wanted.families.items() for test in tests or [(None, None)])
        for number, (id, test) in enumerate(tests):
            yield (" or " if number else ", columns ") + _column(names.get(id, "?"), test)
    if clauses := clauses_of(wanted):
        for number, clause in enumerate(clauses):
            for at, each in enumerate(clause):
                yield " OR " if at else " AND " if number else ", WHERE "
                text = _column(names.get(each.family, "?"), each.test)
                is_grouped = len(clause) > 1 and len(clauses) > 1
                yield "(" * (is_grouped and at == 0) + (text if each.test[1] else f"Exists({text})")
                yield ")" * (is_grouped and at == len(clause) - 1)
        # An index finds the rows of a clause only if it serves each of its tests.
        is_indexed = any(all(test.kind is not None for test in clause) for clause in clauses)
        yield ", by index" if is_indexed else ", with no index"
    yield from (f", {option}" for option in _options(wanted))


def _span(span: Interval, names: dict[int, str]) -> str:
    def place(row: bytes, position: Position) -> str:
        _, family, qualifier = position
        column = f"{names.get(family, f'#{family}')}:{printable(qualifier.removesuffix(bytes(1)))}".removesuffix(":")
        return f"{quoted(row)} at {column}" if family else quoted(row)

    first, last = span
    is_after, is_through = (not family and row.endswith(b"\0") for row, family, _ in span)
    start, end = first[0][: -1 if is_after else None], last[0][: -1 if is_through else None]
    if start == end and is_through and not first[1]:
        return f"read row {quoted(start)}"
    opening = "after " * is_after + place(start, first) if start else "the start"
    closing = "before " * (not (is_through or last[2])) + place(end, last) if end < END_ROW else "the end"
    return f"{'read' if start == end else 'scan'} from {opening} to {closing}"


def _column(family: str, test: ColumnTest) -> str:
    qualifier, value = test
    column = family + (_QUALIFIERS[qualifier[0]].format(_ends(qualifier[1])) if qualifier else "")
    return f"{column} {_OPERATORS[value[0]]} {quoted(value[1])}" if value else column


def _options(wanted: ScanFilter) -> Iterator[str]:
    if wanted.start_time > MIN_TIME:
        yield f"TIMESTAMP >= '{_moment(wanted.start_time)}'"
    if wanted.end_time < MAX_TIME:
        yield f"TIMESTAMP < '{_moment(wanted.end_time)}'"
    patterns = {"ROW REGEXP": wanted.row_regexp, "VALUE REGEXP": wanted.value_regexp}
    yield from (f"{name} {quoted(pattern)}" for name, pattern in patterns.items() if pattern)
    limits = {"MAX_VERSIONS": wanted.versions, "OFFSET": wanted.row_offset, "LIMIT": wanted.row_limit}
    limits |= {"CELL_OFFSET": wanted.cell_offset, "CELL_LIMIT": wanted.cell_limit}
    limits |= {"CELL_LIMIT_PER_FAMILY": wanted.cell_limit_per_family}
    yield from (f"{name} {number}" for name, number in limits.items() if number)
    flags = {"REVERSE": wanted.reverse, "KEYS_ONLY": wanted.keys_only, "RETURN_DELETES": wanted.return_deletes}
    yield from (name for name, is_set in flags.items() if is_set)


def _moment(nanoseconds: int) -> str:
    seconds, rest = divmod(nanoseconds, SECOND)
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%d %H:%M:%S}" + (f".{rest:09}".rstrip("0") if rest else "") + " UTC"
