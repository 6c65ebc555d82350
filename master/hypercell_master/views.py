"""Keeps the storage of materialized views in step with that of their tables.

A view is a typed table of its own, and its base table's schema lists it for the ranges that keep it up. Whenever the
base's rows are replaced, the same transaction gives each view empty storage. The base's ranges then build it, as they
do a new view. So no snapshot or backup needs the rows of a view.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from uuid import uuid4

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Change, Create, Replace
from hypercell.catalog.keyspaces import StoredTable, read_typed_table
from hypercell.catalog.records import TableRecord, name_node
from hypercell.cql.schema import Schema
from hypercell.cql.schema.tables import check_table
from hypercell.cql.schema.views import check_replacement, over
from hypercell.model import schema as stored
from hypercell.model.ranges import RangeRecord
from hypercell.model.schema import StoredView, schema_of_typed
from hypercell.model.typed_schema import TypedTable
from hypercell_master.context import Context
from hypercell_master.schemas import Schemas

logger = logging.getLogger(__name__)


class Views:
    def __init__(self, context: Context, schemas: Schemas, first_ranges: Callable[[], list[RangeRecord]]) -> None:
        self._context = context
        self._catalog = context.catalog
        self._schemas = schemas
        self._first_ranges = first_ranges

    def emptied(self, table: TypedTable, old: StoredTable | None) -> stored.Schema:
        """Return the schema for new storage of a table, which still shows whether the table was ever altered."""
        schema = schema_of_typed(
            table, self._schemas.next_generation(old.stored.record.schema.generation if old else 0)
        )
        is_altered = old and (old.was_altered or old.typed != table)
        return replace(schema, generation=self._schemas.next_generation()) if is_altered else schema

    async def renew(self, record: TableRecord, views: Sequence[TypedTable]) -> tuple[TableRecord, list[Change]]:
        """Give some views of a table empty storage. Return the table's record with those, and the other changes."""
        listed, changes, new_names = {view.table.name: view for view in record.schema.views}, list[Change](), 0
        for view in views:
            id, path = records.new_id(), view.path
            old, name = await read_typed_table(self._catalog, path), await self._schemas.name(path)
            changes.append(Create(records.table_node(id), TableRecord(self.emptied(view, old))))
            changes += (Create(records.range_node(id, records.new_id()), range) for range in self._first_ranges())
            if old and name:
                changes.append(Replace(name_node(path), replace(name.record, table=id), name.version))
                changes.append(await self._schemas.dropping(old.id, old.stored))
            else:  # its table is being named in this transaction too
                changes += await self._schemas.new_name(path, id, earlier=(new_names := new_names + 1))
            listed[view.name] = StoredView(id, records.new_id(), view)
        return _with_views(record, [listed[name] for name in sorted(listed)]), changes

    async def place(
        self, record: TableRecord, replaced: TableRecord | None, is_renamed: bool, schema: Schema
    ) -> tuple[TableRecord, list[Change]]:
        """A copy of a table takes over the views of the table that it replaces.

        If there is none, and the copy has its old name, it gets back the views that it had, where their names are free.
        """
        base = record.schema.typed
        assert base, "only a typed table has views"
        views = []
        if replaced and (old := replaced.schema.typed):
            for view in replaced.schema.views:
                check_replacement(view.table, old, base)
                views.append(over(view.table, base))
        elif not is_renamed:
            for table in (over(view.table, base) for view in record.schema.views):
                if await self._schemas.name(table.path):
                    logger.warning("the view %s is not restored, since its name is taken", table.path)
                else:
                    views.append(replace(table, id=uuid4()) if schema.has_table_with(table.id) else table)
        for table in views:
            check_table(table)
        return await self.renew(_with_views(record, []), views)

    async def rebuild_spoiled(self) -> None:
        """Start a view again from nothing if a range of it, or of its table, has lost or rewritten rows."""
        if self._choose(_is_spoiled):
            await self.rebuild_with([], _is_spoiled)

    async def rebuild_with(self, changes: Sequence[Change], is_affected: Callable[[RangeRecord, str], bool]) -> None:
        """Commit some changes, and with them empty each view for which a range of it or of its table `is_affected`."""
        async with self._schemas.turn:
            await self._context.until(lambda: True)
            for id, chosen in self._choose(is_affected).items():
                base = await self._catalog.get(node := records.table_node(id), TableRecord)
                assert base, "tables are dropped only in our turn"
                logger.warning("building %s anew", ", ".join(view.path for view in chosen))
                record, renewals = await self.renew(base.record, chosen)
                schema = replace(record.schema, generation=self._schemas.next_generation(record.schema.generation))
                changes = [*changes, *renewals, Replace(node, replace(record, schema=schema), base.version)]
            if changes:
                await self._schemas.commit([*changes])

    def _choose(self, is_affected: Callable[[RangeRecord, str], bool]) -> dict[str, list[TypedTable]]:
        """Return the views, by the id of their table."""
        chosen, ranges_of = dict[str, list[TypedTable]](), self._context.inventory.ranges_of
        for id in sorted(self._context.inventory.tables_with_views):
            for view in self._context.view.tables.children[id].record.schema.views:
                if any(is_affected(range.record, view.id) for range in (*ranges_of(id), *ranges_of(view.id))):
                    chosen.setdefault(id, []).append(view.table)
        return chosen


def listed_views(
    old: stored.Schema, base: TypedTable, views: Sequence[TypedTable], new_ids: Mapping[str, str]
) -> tuple[StoredView, ...]:
    """Return what a table's schema is to say of its views after a statement. `new_ids` has the new one's, by name.

    A dropped column that is added again may show old values, so the views are then sent all rows again.
    """
    assert old.typed, "only a typed table has views"
    known = {view.table.name: view for view in old.views}
    revives = any(each.column.id in base.by_id.keys() - old.typed.by_id.keys() for each in base.dropped)
    listed = (known.get(view.name) or StoredView(new_ids[view.name], records.new_id(), view) for view in views)
    return tuple(
        StoredView(each.id, records.new_id() if revives else each.build, view)
        for each, view in zip(listed, views, strict=True)
    )


def _is_spoiled(range: RangeRecord, view: str) -> bool:
    return view in range.spoiled_views


def _with_views(record: TableRecord, views: Sequence[StoredView]) -> TableRecord:
    return replace(record, schema=replace(record.schema, views=tuple(views)))
