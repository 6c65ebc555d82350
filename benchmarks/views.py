"""Writes to a typed table with one materialized view, against the same table with none; a build; a large deletion.

Each writer waits for one single-row write at a time. They use the native client, so that no gateway or driver dilutes
the cost. An overwrite changes the view's key, and so both deletes a row of the view and inserts one.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time
from collections.abc import Iterator

import uvloop

from benchmarks.common import check, client_of, cpu_seconds, peak_resident_bytes, scratch_cluster
from hypercell.cql.native.runner import Runner
from hypercell.cql.results import Rows
from hypercell.model.limits import MIB
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import WriteTemplate, combine
from hypercell.typed.requests import Action, Assignment, Change, Marker, Write
from hypercell.typed.rows import TypedRows
from tests.support.cluster import RealCluster

WRITERS = (1, 32, 256)
ROUNDS = 9
HOT_ROWS, AUTHORS, BATCH_ROWS = 2000, 10_000, 2000
BODY = b"b" * 100
INSERT = Write(
    Change.INSERT, (Marker(0),), (Marker(1),), (Assignment(3, Action.SET, Marker(2)), Assignment(4, Action.SET, BODY))
)


class Table:
    def __init__(self, runner: Runner, name: str, rows: TypedRows, template: WriteTemplate) -> None:
        self.name, self._runner, self._rows, self._template = name, runner, rows, template
        self._rng, self.new_keys = random.Random(0), itertools.count(HOT_ROWS)

    @staticmethod
    async def create(runner: Runner, name: str) -> "Table":
        await runner.run(
            f"CREATE TABLE {name} (channel int, id int, author int, body blob, PRIMARY KEY (channel, id))", "k"
        )
        table = (await runner.schema()).tables["k"][name]
        return Table(runner, name, runner.backend.rows(table), WriteTemplate(RowLayout(table), INSERT))

    async def add_view(self) -> None:
        where = "channel IS NOT NULL AND id IS NOT NULL AND author IS NOT NULL"
        query = f"SELECT * FROM {self.name} WHERE {where} PRIMARY KEY (author, channel, id)"
        await self._runner.run(f"CREATE MATERIALIZED VIEW {self.name}_view AS {query}", "k")
        while not await self._count(f"system.built_views WHERE keyspace_name = 'k' AND view_name = '{self.name}_view'"):
            await asyncio.sleep(0.05)

    async def check_view(self) -> None:
        sums = [
            await self._runner.run(f"SELECT count(*), sum(author) FROM {self.name}{suffix}", "k")
            for suffix in ("", "_view")
        ]
        check(len({rows.data for rows in sums if isinstance(rows, Rows)}) == 1, f"the view of {self.name}")

    async def rate(self, keys: Iterator[int], writers: int, seconds: float) -> float:
        async def write() -> int:
            count = 0
            while time.perf_counter() < began + seconds:
                await self._rows.write(self._mutation(next(keys), 0))
                count += 1
            return count

        began = time.perf_counter()
        return sum(await asyncio.gather(*(write() for _ in range(writers)))) / (time.perf_counter() - began)

    async def fill_partition(self, count: int) -> None:
        for first in range(0, count, BATCH_ROWS):
            ids = range(first, min(first + BATCH_ROWS, count))
            await self._rows.write(b"".join(combine(self._mutation(0, id) for id in ids)))

    def _mutation(self, channel: int, id: int) -> bytes:
        return self._template.bind([number.to_bytes(4) for number in (channel, id, self._rng.randrange(AUTHORS))])

    async def _count(self, source: str) -> int:
        rows = await self._runner.run(f"SELECT * FROM {source}")
        return rows.count if isinstance(rows, Rows) else 0


async def _compare(plain: Table, viewed: Table, servers: list[int], seconds: float) -> None:
    """The two tables take turns, so that both meet the same noise."""
    for table in (plain, viewed):
        await table.rate(itertools.cycle(range(HOT_ROWS)), WRITERS[-1], 2 * seconds)
    for kind, writers in itertools.product(("inserts", "overwrites"), WRITERS):
        rates, costs = {plain: list[float](), viewed: list[float]()}, dict.fromkeys((plain, viewed), 0.0)
        for table in (plain, viewed) * ROUNDS:
            keys, cpu = table.new_keys if kind == "inserts" else itertools.cycle(range(HOT_ROWS)), _cpu(servers)
            rates[table].append(await table.rate(keys, writers, seconds))
            costs[table] += _cpu(servers) - cpu
        without, with_view = (statistics.median(rates[table]) for table in (plain, viewed))
        share = statistics.median(ours / theirs for ours, theirs in zip(rates[viewed], rates[plain], strict=True))
        plain_cost, view_cost = (1e6 * costs[table] / (seconds * sum(rates[table])) for table in (plain, viewed))
        print(
            f"{kind} by {writers}: {with_view:,.0f} a second against {without:,.0f}, {share:.0%} in the median pair;"
            f" {view_cost:.1f} µs of the range servers' CPU each, against {plain_cost:.1f}"
        )
    await viewed.check_view()


async def _large_partition(runner: Runner, count: int) -> None:
    table = await Table.create(runner, "wide")
    await table.fill_partition(count)
    began = time.perf_counter()
    await table.add_view()
    print(f"a view of {count:,} rows is built in {time.perf_counter() - began:.1f} s")
    await table.check_view()
    began = time.perf_counter()
    await runner.run("DELETE FROM k.wide WHERE channel = 0")
    print(f"their partition is deleted in {time.perf_counter() - began:.1f} s")
    await table.check_view()


def _cpu(pids: list[int]) -> float:
    return sum(map(cpu_seconds, pids))


async def _measure(cluster: RealCluster, servers: list[int], seconds: float, rows: int) -> None:
    async with client_of(cluster) as client:
        runner = Runner(client)
        await runner.run("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        plain, viewed = await Table.create(runner, "plain"), await Table.create(runner, "viewed")
        await viewed.add_view()
        await _compare(plain, viewed, servers, seconds)
        await _large_partition(runner, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.25, help="of each run")
    parser.add_argument("--rows", type=int, default=200_000, help="of the large partition")
    parser.add_argument("--range-servers", default="1")
    parser.add_argument("--budget", type=int, default=256, help="each range server's memory.budget, in MiB")
    options = parser.parse_args()
    budget = f"memory.budget={options.budget * MIB}"
    with scratch_cluster("--range-servers", options.range_servers, "--set", budget) as cluster:
        servers = [process["pid"] for process in cluster.processes() if process["role"] == "rangeserver"]
        uvloop.run(_measure(cluster, servers, options.seconds, options.rows))
        peak = max(map(peak_resident_bytes, servers)) // MIB
        print(f"The largest range server's peak: {peak} MiB, on a budget of {options.budget}")


if __name__ == "__main__":
    main()
