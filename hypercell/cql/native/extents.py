"""How much a typed table holds in each of its ranges, by the files that the catalog lists."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.catalog import records
from hypercell.catalog.keyspaces import StoredTable, read_typed_table
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Code, Unavailable
from hypercell.model.ranges import END_ROW, RangeRecord, StoreFile, covers_table
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.kernels.partition_key import MAX_TOKEN, MIN_TOKEN, row_token


class Extent(NamedTuple):
    first_token: int
    last_token: int
    partitions: int  # files count only rows, so each row is taken for one
    bytes: int


async def read_extents(cluster: Cluster, table: TypedTable) -> list[Extent]:
    _, ranges = await read_ranges_of(cluster, table)
    return [*map(_extent, ranges)]


async def read_ranges_of(cluster: Cluster, table: TypedTable) -> tuple[StoredTable | None, list[RangeRecord]]:
    """A table that has been dropped has none."""

    async def read() -> tuple[StoredTable | None, list[RangeRecord]]:
        if (stored := await read_typed_table(cluster.catalog, table.path)) is None:
            return None, []
        node = records.table_node(stored.id)
        found = await cluster.catalog.get_each(node, await cluster.catalog.children(node), RangeRecord)
        if not covers_table(ranges := [record for record, _ in found.values()]):
            raise Unavailable(Code.BUSY, f"the ranges of {table.keyspace}.{table.name} changed while they were read")
        return stored, ranges

    return await cluster.retry(read)


def token_bounds(range: RangeRecord) -> tuple[int, int]:
    first = row_token(range.start) if range.start else MIN_TOKEN
    return first, MAX_TOKEN if range.end == END_ROW else row_token(range.end)


def _extent(range: RangeRecord) -> Extent:
    rows = sum(_rows(file) for files in range.files.values() for file in files)
    return Extent(*token_bounds(range), rows, range.cell_bytes)


def _rows(file: StoreFile) -> int:
    """Return the number in this range, of those in a file that it may share with others."""
    if file.contents is None:
        return 0
    whole_bytes = max(file.contents.key_bytes + file.contents.value_bytes, 1)
    return (
        file.contents.cells * min(file.cell_bytes, whole_bytes) // whole_bytes if file.shared else file.contents.cells
    )
