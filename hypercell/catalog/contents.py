"""Reads what tables and snapshots hold, from the catalog itself."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.catalog import records
from hypercell.catalog.connection import Connection, Stored
from hypercell.catalog.records import SnapshotRecord, TableRecord
from hypercell.model.errors import Code, Corrupt, Unavailable
from hypercell.model.ranges import RangeRecord, covers_table

READING_TRIES = 5


async def ranges_below(catalog: Connection, node: str) -> dict[str, Stored[RangeRecord]]:
    return await catalog.get_each(node, await catalog.children(node), RangeRecord)


async def read_ranges(catalog: Connection, table: str) -> list[RangeRecord]:
    """Return all of a table's ranges; none if the table was dropped."""
    node = records.table_node(table)
    gaps = 0
    for _ in range(READING_TRIES):
        stored = await catalog.get(node, TableRecord)
        if stored is None or stored.record.dropped:
            return []
        ids = await catalog.children(node)
        ranges = [record for record, _ in (await catalog.get_each(node, ids, RangeRecord)).values()]
        if covers_table(ranges):
            return ranges
        gaps += len(ranges) == len(ids)  # no split or merge intervened, so the gap is real
    if gaps == READING_TRIES:
        raise Corrupt(f"the ranges below the catalog node {node} do not cover their table exactly")
    raise Unavailable(Code.BUSY, f"the ranges of the table {table} keep changing")


async def read_parts(catalog: Connection, snapshot: str) -> list[RangeRecord]:
    """Return the parts that a snapshot has so far; none if it was dropped."""
    node = records.snapshot_node(snapshot)
    stored = await catalog.get(node, SnapshotRecord)
    if stored is None or stored.record.state == "dropped":
        return []
    return [record for record, _ in (await ranges_below(catalog, node)).values()]


async def named_snapshots(catalog: Connection) -> dict[str, tuple[str, Stored[SnapshotRecord]]]:
    """Return the id and the record of each snapshot that a user has taken, by its path."""
    found = await catalog.get_each(records.SNAPSHOTS, await catalog.children(records.SNAPSHOTS), SnapshotRecord)
    taken = {id: stored for id, stored in found.items() if stored.record.state == "taken" and stored.record.path}
    return {stored.record.path: (id, stored) for id, stored in taken.items()}


def paths_of(ranges: Iterable[RangeRecord]) -> set[str]:
    return {path for range in ranges for path in range.paths}


def folders_of(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the tables in whose folders these cell stores lie."""
    return tuple(sorted({path.split("/")[1] for path in paths}))
