"""Cassandra's rules for the clauses of a SELECT taken together."""

from __future__ import annotations

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.restrictions import IndexUse, Where
from hypercell.cql.schema.system_tables import VIRTUAL
from hypercell.cql.selection import Grouping, Selection
from hypercell.cql.syntax import ast
from hypercell.cql.terms.columns import column_named
from hypercell.model.typed_schema import Column, ColumnKind

_PER_PARTITION = (ColumnKind.PARTITION_KEY, ColumnKind.STATIC)


def check_select(
    statement: ast.Select, where: Where, use: IndexUse, selection: Selection, grouping: Grouping | None
) -> None:
    if use.is_used:
        _check_indexed(statement, where)
    if (cause := use.unserved()) and not (statement.allow_filtering or where.table.keyspace in VIRTUAL):
        raise InvalidRequest(f"{cause}, so this query may read many more rows than it gives; add ALLOW FILTERING")
    for relation in use.filtered:
        lists_tuples = relation.operator is ast.Operator.IN and len(relation.columns) > 1
        if relation.is_tuple and (relation.is_bound or lists_tuples):
            cause = f"({relation.name}) {relation.operator} cannot be a filter"
            raise InvalidRequest(f"{cause}: each clustering column before it needs = or IN, and no index")
    kinds = {column.kind for column in selection.stored_columns}
    is_only_static = statement.selectors and ColumnKind.STATIC in kinds and kinds.issubset(_PER_PARTITION)
    if is_only_static and where.restricts(ColumnKind.CLUSTERING):
        raise InvalidRequest("clustering columns cannot be restricted when only static columns are selected")
    if statement.distinct:
        _check_distinct(statement, where, selection, grouping)
    if grouping and grouping.depth is None and statement.per_partition_limit:
        raise InvalidRequest("PER PARTITION LIMIT cannot be used with an aggregate, unless there is a GROUP BY")


def ordering(statement: ast.Select, where: Where) -> tuple[list[Column], bool]:
    """Return the columns of ORDER BY, and whether it is the reverse of the table's order."""
    if any(item.nearest_to for item in statement.order_by):
        raise InvalidRequest("ORDER BY ... ANN OF is not supported: Hypercell has no vector search")
    descends = {column_named(where.table, item.column): item.descending for item in statement.order_by}
    if descends and not where.partition:
        raise InvalidRequest("ORDER BY needs the whole partition key to be restricted by = or IN")
    key, at = where.table.clustering_key, 0
    for column in descends:
        if column not in key[at:] or not all(map(where.fixes, key[at : key.index(column)])):
            cause = "ORDER BY takes clustering columns in their order, and can skip only those that have ="
            raise InvalidRequest(f"{cause}, so {shown(column.name)} cannot stand where it does")
        at = key.index(column) + 1
    reverses = {descending != column.descending for column, descending in descends.items()}
    if len(reverses) > 1:
        raise InvalidRequest("ORDER BY must be the table's clustering order, or its reverse in every column")
    return list(descends), True in reverses


def _check_indexed(statement: ast.Select, where: Where) -> None:
    on_partition = (relation for column in where.table.partition_key for relation in where.on(column))
    if (where.partition or not where.tokens) and any(each.operator is ast.Operator.IN for each in on_partition):
        raise InvalidRequest("a query that uses an index cannot have IN on the partition key")
    if any(not item.nearest_to for item in statement.order_by):
        raise InvalidRequest("a query that uses an index cannot have ORDER BY")


def _check_distinct(statement: ast.Select, where: Where, selection: Selection, grouping: Grouping | None) -> None:
    if statement.per_partition_limit or (grouping and grouping.depth):
        raise InvalidRequest("DISTINCT cannot be used with PER PARTITION LIMIT, or with GROUP BY a clustering column")
    if statement.order_by and where.has_partition_in:
        raise InvalidRequest("DISTINCT cannot be used with ORDER BY and IN together, which read clustering columns")
    for column in [*selection.stored_columns, *(relation.columns[0] for relation in where.relations)]:
        if column.kind not in _PER_PARTITION:
            cause = "DISTINCT can select and restrict only the partition key and static columns"
            raise InvalidRequest(f"{cause}, not {shown(column.name)}")
    for column in () if where.partition else where.table.partition_key:
        if column not in selection.stored_columns:
            raise InvalidRequest(f"DISTINCT must select the whole partition key, and {shown(column.name)} is missing")
