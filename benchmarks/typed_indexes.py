"""Queries of a typed table by an indexed column, each beside the same query by a copy of that column with no index."""

import argparse
import asyncio
import statistics
import time

import uvloop

from benchmarks.common import check, client_of, scratch_cluster
from hypercell.cql.native.runner import Runner
from hypercell.cql.options import Options
from hypercell.cql.results import Rows
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Marker, Write
from hypercell_idl.rangeserver import Compaction
from tests.support.cluster import RealCluster

PARTITION_ROWS, BATCH_ROWS, PAGE_ROWS, ROUNDS = 10, 5000, 5000, 5
RARE_ROWS = 50  # that share a value of `rare`
STRIDE = 1_000_003  # a prime, which scatters the values of `serial` over the table
COLUMNS = ("rare", "half", "serial")


def _values(number: int, count: int) -> list[bytes]:
    serial = number * STRIDE % count
    return [value.to_bytes(4) for value in (*divmod(number, PARTITION_ROWS), serial // RARE_ROWS, serial % 2, serial)]


async def _load(runner: Runner, name: str, count: int, is_indexed: bool) -> float:
    """Return the rows per second."""
    columns = "".join(f"{column} int, {column}_copy int, " for column in COLUMNS)
    await runner.run(f"CREATE TABLE {name} (k int, c int, {columns} note text, PRIMARY KEY (k, c))", "k")
    for column in COLUMNS if is_indexed else ():
        await runner.run(f"CREATE INDEX ON {name} ({column}) USING 'sai'", "k")
    table = (await runner.schema()).tables["k"][name]
    assignments = [
        Assignment(table.by_name[column + ending].id, Action.SET, Marker(2 + at))
        for at, column in enumerate(COLUMNS)
        for ending in ("", "_copy")
    ]
    note = Assignment(table.by_name["note"].id, Action.SET, b"n" * 20)
    insert = WriteTemplate(RowLayout(table), Write(Change.INSERT, (Marker(0),), (Marker(1),), (*assignments, note)))
    batches = iter(
        [
            b"".join(insert.bind(_values(number, count)) for number in range(first, min(first + BATCH_ROWS, count)))
            for first in range(0, count, BATCH_ROWS)
        ]
    )

    async def write() -> None:
        for batch in batches:
            await runner.backend.rows(table).write(batch)

    began = time.perf_counter()
    await asyncio.gather(write(), write())
    return count / (time.perf_counter() - began)


async def _all_pages(runner: Runner, where: str) -> tuple[float, int, bytes]:
    prepared = await runner.prepare(f"SELECT k, c FROM indexed WHERE {where}", "k")
    pages: list[Rows] = []
    began = time.perf_counter()
    while not pages or pages[-1].paging_state:
        options = Options(page_size=PAGE_ROWS, paging_state=pages[-1].paging_state if pages else None)
        page = await runner.session.execute(prepared, options)
        assert isinstance(page, Rows)
        pages.append(page)
    return time.perf_counter() - began, sum(page.count for page in pages), b"".join(page.data for page in pages)


async def _report(runner: Runner, state: str, count: int) -> None:
    """The two forms of a query take turns, so that both meet the same noise."""
    for column, test, matches in [
        ("rare", "= 7", RARE_ROWS),
        ("serial", f"< {RARE_ROWS}", RARE_ROWS),
        ("serial", f"< {count // 100}", count // 100),
        ("serial", f"< {count // 20}", count // 20),
        ("serial", f"< {count // 2}", count // 2),
        ("half", "= 1", count // 2),
    ]:
        indexed, filtered = list[float](), list[float]()
        for _ in range(ROUNDS):
            seconds, found, rows = await _all_pages(runner, f"{column} {test}")
            indexed.append(seconds)
            seconds, _, expected = await _all_pages(runner, f"{column}_copy {test} ALLOW FILTERING")
            filtered.append(seconds)
            check((found, rows) == (matches, expected), f"{column} {test}, {state}")
        ours, plain = (1000 * statistics.median(each) for each in (indexed, filtered))
        times = f"{ours:.1f} ms against {plain:.1f} ms for the filter, {plain / ours:.2f} times as fast"
        print(f"{state}, {column} {test} ({matches} rows): {times}")


async def _measure(cluster: RealCluster, count: int) -> None:
    async with client_of(cluster) as client:
        runner = Runner(client)
        await runner.run("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}", None)
        plain = await _load(runner, "plain", count, is_indexed=False)
        await runner.run("DROP TABLE plain", "k")
        indexed = await _load(runner, "indexed", count, is_indexed=True)
        print(f"Loading: {indexed:.0f} rows/s with {len(COLUMNS)} indexes, and {plain:.0f} with none")
        await _report(runner, "as loaded", count)
        await (await client.any_table("/k/indexed")).compact(Compaction.MAJOR)
        await _report(runner, "compacted", count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    options = parser.parse_args()
    with scratch_cluster("--range-servers", "1") as cluster:
        uvloop.run(_measure(cluster, options.rows))


if __name__ == "__main__":
    main()
