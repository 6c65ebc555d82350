"""A table's schema and row keys, in the language of its kind."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.cql.schema.statements import table_statement
from hypercell.cql.values import to_literal, validate
from hypercell.hql.schema_text import to_hql
from hypercell.metrics.reports import TableReport
from hypercell.model.errors import HypercellError
from hypercell.model.key_text import SHOWN_BYTES, printable
from hypercell.model.paths import split_path
from hypercell.model.ranges import END_ROW
from hypercell.typed.kernels.partition_key import row_token, row_values


class Words(NamedTuple):
    """What a kind of table calls the engine's cells and rows. A typed row's elements count as rows too."""

    cell: str
    row: str
    key: str  # of a cell


CELL_WORDS, TYPED_WORDS = Words("cell", "row", "row and qualifier"), Words("row", "partition", "the primary key")


def words_of(table: TableReport | None) -> Words:
    return TYPED_WORDS if table and table.schema.typed else CELL_WORDS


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
