"""What a range's record says of its table's materialized views. `serving/views/` acts on it."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from hypercell.model.ranges import RangeRecord, RowSpan, ViewProgress
from hypercell.model.schema import Schema
from hypercell_rangeserver.engine.tree import LsmTree


def with_views_of(schema: Schema, record: RangeRecord) -> RangeRecord:
    """Start a build for each new view of a flushed range, and forget the views that are gone."""
    if not schema.views:
        return replace(record, views=None, spoiled_views=record.spoiled_views if _is_view(schema) else ())
    progress = record.views or ViewProgress(record.flushed_revision, {})
    everything = RowSpan() if record.has_files else None
    builds = {view.build: progress.builds.get(view.build, everything) for view in schema.views}
    spoiled = tuple(view.id for view in schema.views if view.id in record.spoiled_views)
    return replace(record, views=replace(progress, builds=builds), spoiled_views=spoiled)


def with_progress(record: RangeRecord, **changes: Any) -> RangeRecord:
    return replace(record, views=replace(record.views, **changes)) if record.views else record


def spoiling_views(tree: LsmTree, record: RangeRecord) -> RangeRecord:
    """Note that rows have changed with no update to the views. The master then has those built anew."""
    schema, builds = tree.layout.schema, record.views.builds if record.views else {}
    spoiled = [tree.table] if _is_view(schema) else [view.id for view in schema.views if view.build in builds]
    return replace(record, spoiled_views=tuple(spoiled))


def _is_view(schema: Schema) -> bool:
    return bool(schema.typed and schema.typed.view)
