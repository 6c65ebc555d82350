"""The same kinds of work through `hypercell.connect_async`. The client is Python, and part of what is measured."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import accumulate, cycle, product
from operator import call

import uvloop

import hypercell
from benchmarks.common import check
from benchmarks.suite.meter import Figures, Runs, Work, figures_of, metered
from benchmarks.suite.session import COUNTERS, Session, Table
from benchmarks.suite.workloads import CLIENTS, LOAD, YCSB, with_clients, ycsb_name

COLUMNS = [f"f:field{number}" for number in range(Table.fields)]
ZIPFIAN_SKEW = 0.99
CHOICES = 100_000  # are drawn before the clock starts


def native(session: Session) -> Runs:
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runs = _Driver(session).runs()
        while run := runner.run(_next(runs)):
            yield run


async def _next(runs):
    return await anext(runs, None)


class _Driver:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.random = random.Random(0)
        self.rows = {
            b"user%016x" % self.random.getrandbits(64): {column: self.new_value() for column in COLUMNS}
            for _ in range(session.scale.rows)
        }
        self.updates = defaultdict(set)  # by row and column: every value that was put after the load
        self.replaced = {}  # by row: the columns with an acknowledged update
        self.increments = 0

    def new_value(self) -> bytes:
        return self.random.randbytes(Table.value_bytes // 2).hex().encode()

    async def runs(self):
        system, scale, cells = self.session.system, self.session.scale, len(self.rows) * len(COLUMNS)
        async with hypercell.connect_async(dir=system.dir) as database:
            for run in range(scale.runs):
                system.create(f"native{run}")
                self.table = await database.table(f"native{run}")
                yield LOAD, await self.measure(self.load, units=cells, seconds=0)
                system.flush(f"native{run}")
                await self.scan()
                yield "Full scan", await self.measure(self.scan, units=cells)
                yield "Scan, regex filter", await self.measure(partial(self.filter, self.wanted()), units=cells)
            system.create("native_counters", counters=True)
            self.counters = await database.table("native_counters")
            for _, clients in product(range(scale.runs), CLIENTS):
                for letter in "ABCF":
                    yield ycsb_name(letter, "zipfian", clients), await self.measure(self.mix(letter), clients)
                yield with_clients("Hot counters", clients), await self.measure(self.increment, clients)
            total = sum([int(cell.value) async for cell in self.counters.cells()])
            check(total == self.increments, f"the counters add up to {total}, not {self.increments}")
        for name in [*range(scale.runs), "_counters"]:
            system.drop(f"native{name}")

    async def measure(
        self, operate: Callable[[], Awaitable], clients: int = 1, units: int = 1, seconds: float | None = None
    ) -> Figures:
        waits, seconds = [], self.session.scale.seconds if seconds is None else seconds

        async def client() -> None:
            while not waits or time.perf_counter() < start + seconds:
                sent = time.perf_counter()
                await operate()
                waits.append(time.perf_counter() - sent)

        with metered(self.session.system.pids) as usage:
            start, cpu_start = time.perf_counter(), time.process_time()
            await asyncio.gather(*(client() for _ in range(clients)))
            elapsed, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        waits.sort()
        percentiles = waits[len(waits) // 2], waits[len(waits) * 99 // 100], waits[-1]
        return figures_of(Work(len(waits), elapsed, cpu, *percentiles), usage, units)

    async def load(self) -> None:
        async with self.table.batch() as batch:
            for key, cells in self.rows.items():
                await batch.put(key, cells)

    async def scan(self) -> None:
        last, count = b"", 0
        async for key, cells in self.table.scan():
            check(key > last and cells == self.rows[key], "a row of a scan")
            last, count = key, count + 1
        check(count == len(self.rows), f"a scan gave {count} rows")

    def wanted(self) -> list[bytes]:
        return [value for key in sorted(self.rows) for value in self.rows[key].values() if value.startswith(b"00")]

    async def filter(self, wanted: list[bytes]) -> None:
        check([cell.value async for cell in self.table.cells(value_regex="^00")] == wanted, "a filtered scan")

    def mix(self, letter: str) -> Callable[[], Awaitable]:
        weights = list(accumulate(rank**-ZIPFIAN_SKEW for rank in range(1, len(self.rows) + 1)))
        keys = self.random.choices(list(self.rows), cum_weights=weights, k=CHOICES)
        kinds = self.random.choices([getattr(self, kind) for kind in YCSB[letter]], YCSB[letter].values(), k=CHOICES)
        choices = cycle(zip(kinds, keys, strict=True))
        return lambda: call(*next(choices))

    async def read(self, key: bytes) -> None:
        replaced = self.replaced.get(key, ())
        found, loaded = await self.table.get(key), self.rows[key]
        if replaced or found != loaded:
            check(found.keys() == loaded.keys(), "the columns of a row")
            for column, value in found.items():
                as_loaded = value == loaded[column] and column not in replaced
                check(as_loaded or value in self.updates[key, column], "a value of a row")

    async def update(self, key: bytes) -> None:
        column, value = self.random.choice(COLUMNS), self.new_value()
        self.updates[key, column].add(value)
        await self.table.put(key, {column: value})
        self.replaced[key] = {column, *self.replaced.get(key, ())}  # a new set, since reads under way hold the old one

    async def read_modify_write(self, key: bytes) -> None:
        await self.read(key)
        await self.update(key)

    async def increment(self) -> None:
        self.increments += 1
        await self.counters.increment(b"%d" % (self.increments % COUNTERS), COLUMNS[0])
