"""CREATE and ALTER MATERIALIZED VIEW, and how a view follows its table.

A view is a table with a `ViewQuery`. It has every column of its table's primary key in its own, and at most one other.
So each row of the table has at most one row in the view, which no other row shares.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from uuid import UUID

from msgspec.structs import replace

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.schema import view_filters
from hypercell.cql.schema.names import check_names, check_table_name
from hypercell.cql.schema.table_options import altered_options, chosen_id, new_options
from hypercell.cql.schema.tables import in_order, key_column
from hypercell.cql.syntax import ast
from hypercell.cql.terms.columns import column_named
from hypercell.model.typed_schema import Column, ColumnKind, Keyspace, TableOptions, TypedTable, ViewQuery


def views_of(base: TypedTable, tables: Iterable[TypedTable]) -> list[TypedTable]:
    """Return them by name. `tables` are those of its keyspace."""
    return sorted((t for t in tables if t.view and t.view.base == base.name), key=lambda table: table.name)


def create_view(keyspace: Keyspace, base: TypedTable, statement: ast.CreateView, default_id: UUID) -> TypedTable:
    if base.view or base.has_counters:
        raise InvalidRequest(
            f"{base.name} is a {'view' if base.view else 'table of counters'}, so it cannot have views"
        )
    _check_grace(base)
    others = _selected(base, statement.query.selectors)
    key = _primary_key(base, others, statement)
    clause = statement.query.where
    restricted, not_null, filters = view_filters.checked(keyspace, base, clause)
    if missing := [column.name for column in key if column.id not in restricted]:
        raise InvalidRequest(f"{_listed(missing)} must be restricted in WHERE, by IS NOT NULL or otherwise")
    options = _checked(new_options(statement.options))
    check_table_name(name := statement.name.name)
    query = ViewQuery(
        base.name, base.id, view_filters.text_of(clause), not statement.query.selectors, not_null, filters
    )
    columns = in_order([*key, *others.values()])
    return TypedTable(keyspace.name, name, chosen_id(statement.options) or default_id, columns, (), options, view=query)


def alter_view(view: TypedTable, given: ast.Options) -> TypedTable:
    view = replace(view, options=_checked(altered_options(view.options, given)))
    _check_grace(view)
    return view


def follow_alter(views: Sequence[TypedTable], old: TypedTable, new: TypedTable) -> list[TypedTable]:
    """Return the views that an ALTER of their table changes, or refuse it."""
    if views and (dropped := old.by_id.keys() - new.by_id.keys()):
        name = shown(old.by_id[min(dropped)].name)
        raise InvalidRequest(f"column {name} cannot be dropped while the table has a view, as {views[0].name} is")
    if views:
        _check_grace(new)
    return [changed for view in views if (changed := over(view, new)) != view]


def over(view: TypedTable, base: TypedTable) -> TypedTable:
    """Return a view as it is over a later form of its table, which may have another name or keyspace."""
    assert view.view, "it is a view"
    key = [column for column in view.columns if column.is_primary_key]
    others = base.regular_columns if view.view.selects_all else [base.by_id[c.id] for c in view.regular_columns]
    columns = [replace(column, name=base.by_id[column.id].name, type=base.by_id[column.id].type) for column in key]
    renamed = {old.name: new.name for old, new in zip(key, columns, strict=True) if old.name != new.name}
    columns += (column for column in others if all(column.id != each.id for each in key))
    where = view_filters.with_names(view.view.where, renamed) if renamed else view.view.where
    query = replace(view.view, base=base.name, base_id=base.id, where=where)
    return replace(view, keyspace=base.keyspace, columns=in_order(columns), view=query)


def check_replacement(view: TypedTable, old: TypedTable, new: TypedTable) -> None:
    """Refuse to put another table in the place of a view's, unless it has the same key and the columns of the query."""
    assert view.view, "it is a view"
    named = [column.id for column in view.columns if column.is_primary_key or not view.view.selects_all]
    differs = [id for id in (*named, *view.view.not_null) if old.by_id[id] != new.by_id.get(id)]
    if differs or (old.partition_key, old.clustering_key) != (new.partition_key, new.clustering_key):
        what = f"column {shown(old.by_id[differs[0]].name)}" if differs else "primary key"
        raise InvalidRequest(f"the copy lacks the {what} that the view {view.name} has; drop the view first")


def _selected(base: TypedTable, selectors: Sequence[ast.Selector]) -> dict[str, Column]:
    columns = [] if selectors else list(base.columns)
    for selector in selectors:
        if selector.alias is not None or not isinstance(selector.expression, ast.ColumnRef):
            raise InvalidRequest("a view can select only whole columns, and only under their own names")
        columns.append(column_named(base, selector.expression.name))
    for column in columns:
        if column.kind is ColumnKind.STATIC:
            raise InvalidRequest(f"a view cannot select the static column {shown(column.name)}")
    return {column.name: column for column in columns}


def _primary_key(base: TypedTable, others: dict[str, Column], statement: ast.CreateView) -> list[Column]:
    """Take its columns out of `others`. Without CLUSTERING ORDER, each keeps the direction that it has in the table."""
    key, order = statement.primary_key, statement.clustering_order
    check_names("in the PRIMARY KEY, column", names := [*key.partition, *key.clustering])
    for name in names:
        if name in base.by_name and name not in others:
            raise InvalidRequest(f"{shown(name)} cannot be in the PRIMARY KEY: the view does not select it")
    if order and tuple(ordering.column for ordering in order) != key.clustering:
        raise InvalidRequest("a view's CLUSTERING ORDER must name all its clustering columns, in their order")
    directed: Sequence[tuple[str, bool]] = [(ordering.column, ordering.descending) for ordering in order]
    descending = dict(directed or [(column.name, column.descending) for column in base.clustering_key])
    columns = [key_column(others, name, ColumnKind.PARTITION_KEY, False) for name in key.partition]
    columns += (key_column(others, name, ColumnKind.CLUSTERING, descending.get(name, False)) for name in key.clustering)
    if missing := [column.name for column in base.columns if column.is_primary_key and column.name not in names]:
        raise InvalidRequest(f"a view's PRIMARY KEY must have all of its table's, and lacks {_listed(missing)}")
    if len(added := [name for name in names if not base.by_name[name].is_primary_key]) > 1:
        raise InvalidRequest(f"a view's PRIMARY KEY can add only one column to its table's, not {_listed(added)}")
    return columns


def _checked(options: TableOptions) -> TableOptions:
    if options.default_time_to_live:
        raise InvalidRequest("a view can have no default_time_to_live: its values expire when those of its table do")
    if options.cdc:
        raise InvalidRequest("a view has no change feed of its own; set cdc on its table")
    return options


def _check_grace(table: TypedTable) -> None:
    if not table.options.gc_grace_seconds:
        raise InvalidRequest(f"{table.name} cannot have both a gc_grace_seconds of 0 and a part in a materialized view")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(shown, names))
