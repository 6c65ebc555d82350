"""The WHERE clause of a materialized view: what it may say, what it means for the range servers, and its text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.restrictions import Relation, Where
from hypercell.cql.syntax import ast, parse, quote_name
from hypercell.cql.terms import InValues, Markers, Scope, Term
from hypercell.cql.terms.columns import column_named
from hypercell.cql.terms.text import listed, term_text
from hypercell.model.typed_schema import ColumnKind, KeyFilter, Keyspace, TypedTable


class Filters(NamedTuple):
    restricted: set[int]  # the ids of all the columns that the clause names
    not_null: tuple[int, ...]  # these two are as in `ViewQuery`
    on_keys: tuple[KeyFilter, ...]


def checked(keyspace: Keyspace, base: TypedTable, clause: ast.Where) -> Filters:
    """The clause has no bind markers."""
    tests = [each for each in clause if isinstance(each, ast.Relation) and each.operator is ast.Operator.IS_NOT]
    present = {column_named(base, test.column) for test in tests}
    for column in present:
        if column.kind is ColumnKind.STATIC:
            raise InvalidRequest(f"a view cannot depend on the static column {shown(column.name)}")
    others = tuple(each for each in clause if getattr(each, "operator", None) is not ast.Operator.IS_NOT)
    where = Where.of(Scope(Markers(()), keyspace, base), others)
    if where.tokens:
        raise InvalidRequest("a view's WHERE cannot use token()")
    filters = tuple(map(_key_filter, where.relations))
    restricted = {column.id for column in present}.union(*(each.columns for each in filters))
    return Filters(restricted, tuple(sorted(column.id for column in present if not column.is_primary_key)), filters)


def text_of(clause: ast.Where) -> str:
    return " AND ".join(_relation_text(each) for each in clause if isinstance(each, ast.Relation | ast.TupleRelation))


def with_names(text: str, renamed: Mapping[str, str]) -> str:
    """Return the text of a clause after some of its columns have been renamed."""
    statement = parse(f"SELECT * FROM t WHERE {text}").statement
    assert isinstance(statement, ast.Select)
    clause = list(statement.where)
    for at, each in enumerate(clause):
        if isinstance(each, ast.Relation):
            clause[at] = replace(each, column=renamed.get(each.column, each.column))
        elif isinstance(each, ast.TupleRelation):
            clause[at] = replace(each, columns=tuple(renamed.get(name, name) for name in each.columns))
    return text_of(tuple(clause))


def _key_filter(relation: Relation) -> KeyFilter:
    if not relation.columns[0].is_primary_key:
        raise InvalidRequest(f"{relation.name} is not in the table's primary key, so a view can test only IS NOT NULL")
    assert not isinstance(relation.right, InValues), "there are no bind markers"
    if not all(term.is_pure for item in relation.right for term in ((item,) if isinstance(item, Term) else item)):
        raise InvalidRequest(f"a view cannot compare {relation.name} with a value that changes, such as now()")
    operator = ast.Operator.IN if relation.operator is ast.Operator.EQ else relation.operator
    operands = tuple(map(tuple, relation.bind_required(())))
    columns = relation.columns[: len(operands[0])] if operands else relation.columns  # a bound may be shorter
    return KeyFilter(tuple(column.id for column in columns), operator.value, operands)


def _relation_text(relation: ast.Relation | ast.TupleRelation) -> str:
    if isinstance(relation, ast.TupleRelation):
        left = listed("()", map(quote_name, relation.columns))
    else:
        left = quote_name(relation.column)
    if isinstance(relation.value, ast.InList):
        return f"{left} IN " + listed("()", (term_text(item, exact=True) for item in relation.value.items))
    return f"{left} {relation.operator} {term_text(relation.value, exact=True)}"
