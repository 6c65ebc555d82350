"""The errors for a table or a column that a statement names wrongly."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.syntax import quote_name
from hypercell.model.spelling import nearest
from hypercell.model.typed_schema import TypedTable


def no_column(table: TypedTable, name: str) -> InvalidRequest:
    return InvalidRequest(
        f"table {table.keyspace}.{table.name} has no column {shown(name)}{_suggestion(name, table.by_name)}"
    )


def no_table(keyspace: str, name: str, known: Iterable[str]) -> InvalidRequest:
    return InvalidRequest(f"keyspace {keyspace} has no table {shown(name)}{_suggestion(name, known)}")


def _suggestion(name: str, known: Iterable[str]) -> str:
    """A table that was made for a data frame or a file keeps their names, capitals and spaces included."""
    if (meant := nearest(name, known)) is None:
        return ""
    return f"; did you mean {shown(meant)}{'' if quote_name(meant) == meant else ', which needs double quotes'}?"
