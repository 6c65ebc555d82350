"""The first and the last 50 rows of a typed table's partition: of 100 rows, of five million, and of what a range delete
leaves of those."""

import argparse
import asyncio
import statistics
import time

import uvloop

from benchmarks.common import check, client_of, peak_resident_bytes, scratch_cluster
from hypercell.catalog.keyspaces import read_typed_table
from hypercell.client.client import Client
from hypercell.cql.schema_calls import change_schema
from hypercell.model.limits import MIB
from hypercell.typed.kernels.partition_key import row_key
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import WriteTemplate, combine
from hypercell.typed.requests import Action, Assignment, Change, Marker, Query, Read, Selector, Write
from hypercell.typed.rows import TypedRows
from hypercell_idl.rangeserver import Compaction
from tests.support.cluster import RealCluster

SMALL_ROWS, PAGE_ROWS, BATCH_ROWS, READS = 100, 50, 5000, 1000
SMALL, LARGE = b"small", b"large"
VALUE = b"v" * 100


class Partitions:
    def __init__(self, rows: TypedRows, layout: RowLayout) -> None:
        self._rows, self._layout = rows, layout

    async def fill(self, key: bytes, count: int) -> None:
        insert = WriteTemplate(
            self._layout, Write(Change.INSERT, (key,), (Marker(0),), (Assignment(3, Action.SET, VALUE),))
        )
        batches = (range(first, min(first + BATCH_ROWS, count)) for first in range(0, count, BATCH_ROWS))

        async def write() -> None:
            for batch in batches:
                await self._rows.write(b"".join(combine(insert.bind([id.to_bytes(4)]) for id in batch)))

        await asyncio.gather(write(), write())

    async def delete(self, key: bytes, first: int, last: int) -> None:
        bounds = self._layout.clustering.before([first.to_bytes(4)]), self._layout.clustering.after([last.to_bytes(4)])
        await self._rows.write(
            WriteTemplate(self._layout, Write(Change.DELETE_SLICES, (key,), slices=(bounds,))).bind()
        )

    async def report(self, state: str, large_ids: list[int]) -> None:
        """Reads of the two partitions take turns, so that both meet the same noise."""
        for end, reverse in [("first", False), ("last", True)]:
            query = Query((Selector(2), Selector(3)), reversed=reverse)
            seconds = dict[bytes, list[float]]()
            for key, ids in [(SMALL, [*range(SMALL_ROWS)]), (LARGE, large_ids)] * READS:
                began = time.perf_counter()
                page = await self._rows.read(Read(query, (row_key(key),), limit=PAGE_ROWS))
                seconds.setdefault(key, []).append(time.perf_counter() - began)
                found = [int.from_bytes(page.rows[at + 4 : at + 8]) for at in range(0, len(page.rows), 12 + len(VALUE))]
                check(found == (ids[::-1] if reverse else ids)[:PAGE_ROWS], f"the {end} rows, {state}")
            small, large = (1e6 * statistics.median(seconds[key]) for key in (SMALL, LARGE))
            print(f"{state}, {end} {PAGE_ROWS}: {large:.0f} µs against {small:.0f} µs, {large / small:.2f} times")


async def _create(client: Client) -> Partitions:
    for statement in (
        "CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
        "CREATE TABLE t (key text, id int, value blob, PRIMARY KEY (key, id))",
    ):
        await change_schema(client.cluster, statement, "k", "k")
    await client.cluster.sync_catalog()
    stored = await read_typed_table(client.cluster.catalog, "/k/t")
    assert stored
    return Partitions(client.typed_table(stored.typed), RowLayout(stored.typed))


async def _measure(cluster: RealCluster, count: int) -> None:
    async with client_of(cluster) as client:
        partitions = await _create(client)
        await partitions.fill(SMALL, SMALL_ROWS)
        await partitions.fill(LARGE, count)
        await partitions.report("as loaded", [*range(PAGE_ROWS), *range(count - PAGE_ROWS, count)])
        kept = PAGE_ROWS // 2  # at each end, so that every read has to cross all that was deleted
        await partitions.delete(LARGE, kept, count - kept - 1)
        left = [*range(kept), *range(count - kept, count)]
        await partitions.report("after a range delete", left)
        await (await client.any_table("/k/t")).compact(Compaction.MINOR)
        await partitions.report("after that is flushed", left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--budget", type=int, default=256, help="the range server's memory.budget, in MiB")
    options = parser.parse_args()
    with scratch_cluster("--range-servers", "1", "--set", f"memory.budget={options.budget * MIB}") as cluster:
        uvloop.run(_measure(cluster, options.rows))
        [server] = (process for process in cluster.processes() if process["role"] == "rangeserver")
        print(
            f"The range server's peak: {peak_resident_bytes(server['pid']) // MIB} MiB, on a budget of {options.budget}"
        )


if __name__ == "__main__":
    main()
