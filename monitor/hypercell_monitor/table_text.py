"""A table's schema and row keys, in the language of its kind."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from hypercell.cql.schema.statements import table_statement
from hypercell.cql.values import to_literal, validate
from hypercell.hql.schema_text import to_hql
from hypercell.metrics.kernels.meter import SAMPLED_BYTES, SAMPLED_HEAD_BYTES
from hypercell.metrics.reports import TableReport
from hypercell.model.errors import HypercellError
from hypercell.model.key_text import SHOWN_BYTES, printable
from hypercell.model.paths import split_path
from hypercell.model.ranges import END_ROW
from hypercell.typed.kernels.partition_key import row_token, row_values

HEAD_BYTES = 32  # of a long key that are always shown
CONTEXT_BYTES = 24  # and so many on each side of where it differs from another


class Words(NamedTuple):
    """What a kind of table calls the engine's cells and rows. A typed row's elements count as rows too."""

    cells: str
    reads: str  # within one row
    row: str = ""
    key: str = ""  # of a cell


CELL_WORDS = Words("cells", "row reads", "row", "row and qualifier")
TYPED_WORDS = Words("rows", "partition reads", "partition", "the primary key")
MIXED_WORDS = Words("cells and rows", "reads by key")


def words_of(*tables: TableReport) -> Words:
    kinds = {bool(table.schema.typed) for table in tables}
    return MIXED_WORDS if len(kinds) > 1 else TYPED_WORDS if True in kinds else CELL_WORDS


def definition(table: TableReport) -> str:
    typed = table.schema.typed
    return table_statement(typed, with_internals=False) if typed else to_hql(split_path(table.path)[1], table.schema)


def quoted_row(table: TableReport, row: bytes) -> str:
    return row_text(table, row) if table.schema.typed else f"'{printable(row)}'"


def span(table: TableReport, start: bytes, end: bytes) -> str:
    """Describe the rows in (start, end]."""
    after, until = f"after {quoted_row(table, start)}", f"up to {quoted_row(table, end)}"
    rows = f"{words_of(table).row}s"
    if end == END_ROW:
        return f"the {rows} {after}" if start else f"all {rows}"
    return f"the {rows} {after} {until}" if start else f"the {rows} {until}"


def row_text(table: TableReport, row: bytes, limit: int = SHOWN_BYTES) -> str:
    """A partition shows as its key and its token. A sample that was cut short has only its token."""
    if (typed := table.schema.typed) is None or row in (b"", END_ROW):
        return printable(row, limit)
    try:
        token = f"token {row_token(row)}"
    except HypercellError:
        return printable(row, limit)
    try:
        pairs = zip(typed.partition_key, row_values(row, len(typed.partition_key)), strict=True)
        literals = [to_literal(column.type, validate(column.type, value)) for column, value in pairs]
    except HypercellError:
        return token
    return f"({printable(', '.join(literals), limit)}), {token}"


def row_texts(table: TableReport, rows: Iterable[bytes], *, sampled: bool = False) -> dict[bytes, str]:
    """Return a text for each row. A long key shows its start, and the places where the keys differ.

    A long key that was `sampled` has lost its middle.
    """
    ordered = sorted({*rows})
    places = sorted({len(commonprefix(pair)) for pair in pairwise(ordered)})  # noqa: RUF071 (they are not paths)
    spans = [(0, HEAD_BYTES), *((place - CONTEXT_BYTES, place + CONTEXT_BYTES) for place in places)]

    def text(row: bytes) -> str:
        gap = SAMPLED_HEAD_BYTES if sampled and len(row) == SAMPLED_BYTES else 0
        if table.schema.typed or len(row) <= SHOWN_BYTES or not places or places[-1] < SHOWN_BYTES - CONTEXT_BYTES:
            return row_text(table, row[: gap or None])
        return _excerpts(row, spans, gap)

    return {row: text(row) for row in ordered}


def _excerpts(row: bytes, spans: list[tuple[int, int]], gap: int) -> str:
    def aligned(at: int) -> int:
        """Do not cut a character of UTF-8."""
        return next((to for to in range(at, at + 4) if to >= len(row) or row[to] & 0xC0 != 0x80), at)

    text, shown = "", 0
    for first, last in spans:
        start, end = max(aligned(max(first, 0)), shown), min(aligned(last), len(row))
        if start < end:
            pieces = [row[start:gap], row[gap:end]] if start < gap < end else [row[start:end]]
            text += "…" * (start > shown or 0 < start == gap) + "…".join(printable(each, len(each)) for each in pieces)
            shown = end
    return text + "…" * (shown < len(row))
