"""How far materialized views have been built, by the records of their tables' ranges, for the system tables."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hypercell.client.cluster import Cluster
from hypercell.cql.native.extents import read_ranges_of, token_bounds
from hypercell.cql.native.ring import Ring
from hypercell.cql.native.system_rows import rows_of
from hypercell.cql.results import Row
from hypercell.cql.schema import Schema
from hypercell.model.ranges import RangeRecord, RowSpan
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.kernels.partition_key import row_token

BUILD_TABLES = ("built_views", "view_builds_in_progress", "view_build_status")


class _Build(NamedTuple):
    view: TypedTable
    unfinished: list[tuple[RangeRecord, RowSpan]]  # the ranges that have rows left to send, with those rows


async def build_rows(
    cluster: Cluster, schema: Schema, ring: Ring, table: TypedTable, equal: Mapping[str, bytes]
) -> list[Row]:
    """For one of BUILD_TABLES. `equal` is as in `Backend.system_rows`."""
    bases = {
        tables[view.view.base]
        for keyspace, tables in schema.tables.items()
        if equal.get("keyspace_name") in (None, keyspace.encode())
        for name, view in tables.items()
        if view.view and equal.get("view_name") in (None, name.encode())
    }
    builds = await asyncio.gather(*(_read_builds(cluster, base) for base in bases))
    return rows_of(table, (entry for own in builds for build in own for entry in _entries(table.name, build, ring)))


async def _read_builds(cluster: Cluster, base: TypedTable) -> list[_Build]:
    stored, ranges = await read_ranges_of(cluster, base)
    builds = []
    for view in stored.stored.record.schema.views if stored else ():
        spans = (range.views.builds.get(view.build, RowSpan()) if range.views else RowSpan() for range in ranges)
        builds.append(_Build(view.table, [(range, span) for range, span in zip(ranges, spans, strict=True) if span]))
    return builds


def _entries(table: str, build: _Build, ring: Ring) -> Iterator[dict[str, Any]]:
    names = {"keyspace_name": build.view.keyspace, "view_name": build.view.name}
    if table == "view_build_status":
        for node in (ring.local, *ring.peers):
            yield names | {"host_id": node.id, "status": "STARTED" if build.unfinished else "SUCCESS"}
    elif table == "view_builds_in_progress":
        for range, span in build.unfinished:
            first, last = token_bounds(range)
            reached = {"last_token": str(min(row_token(span.first), last))} if span.first > range.start + b"\0" else {}
            yield names | reached | {"start_token": str(first), "end_token": str(last)}
    elif not build.unfinished:
        yield {**names, "status_replicated": True}
