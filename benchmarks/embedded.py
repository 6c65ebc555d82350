"""A range server in this process, on a real disk, whose calls are made directly: the engine without the network."""

import inspect
import itertools
import logging
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any

from hypercell.client.plan import make_plan
from hypercell.client.table import Table
from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.positions import after_row, clip
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import Schema
from hypercell.runtime.allocator import tune_allocator
from hypercell_dfsbroker.local.disk import Disk
from hypercell_idl.rangeserver import Durability, Progress, ScanPage, Write
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.server import RangeServer
from tests.support.local import LocalCluster

NO_SPLITS = 2**62


def batches_of(families: Families, cells: Iterable[tuple[Any, ...]], size: int) -> Iterator[bytes]:
    """Pack (row, family, qualifier, value[, timestamp[, flag]]) tuples."""
    packer = Packer(families)
    for cell in cells:
        packer.add(*cell)
        if packer.count == size:
            yield packer.take()
    if packer.count:
        yield packer.take()


class EmbeddedTable:
    """A table of one range."""

    def __init__(self, table: Table, server: RangeServer, range: Range) -> None:
        self.compact, self.families, self.range = table.compact, range.tree.layout.families, range
        self._server = server
        self._numbers = itertools.count(1)

    async def write(self, batch: bytes, durability: Durability = Durability.NO_SYNC) -> None:
        range, now = self.range, self.range.retries.now()
        call = Write(range.id, range.tree.layout.generation, 1, next(self._numbers), now, durability, memoryview(batch))
        await _outcome(self._server.writes.write(call))

    async def load(self, cells: Iterable[tuple[Any, ...]]) -> None:
        for batch in batches_of(self.families, cells, 5000):
            await self.write(batch)

    async def pages(self, spec: ScanSpec) -> AsyncIterator[bytes]:
        range, plan = self.range, make_plan(spec, self.range.tree.layout.schema)
        for intervals in plan.passes:
            start, progress = after_row(b""), Progress()
            while start:
                rest = clip(intervals, start, after_row(range.tree.end))
                call = ScanPage(range.id, range.tree.layout.generation, plan.filter, rest, progress)
                page = await _outcome(self._server.reads.scan_page(call))
                start, progress = page.resume, page.progress
                yield page.cells


class Embedded:
    def __init__(self, cluster: LocalCluster) -> None:
        self.clock = cluster.clock  # it stands still until it is moved
        self._cluster = cluster
        self._names = itertools.count()

    async def create(self, schema: Schema) -> EmbeddedTable:
        before = self._cluster.ranges()
        table = await self._cluster.create(schema, f"/t{next(self._names)}")
        await table.get_row(b"opened")
        (range,) = {*self._cluster.ranges()} - {*before}
        return EmbeddedTable(table, self._cluster["rs1"].server, range)


@asynccontextmanager
async def embedded(**settings: int) -> AsyncIterator[Embedded]:
    tune_allocator()
    logging.getLogger("hypercell.catalog.incarnation").setLevel(logging.ERROR)  # it would tell of its own end
    with tempfile.TemporaryDirectory() as directory:
        cluster = LocalCluster(range_split_size=NO_SPLITS, session_timeout=60, **settings)
        cluster.fs = SimpleNamespace(mount=lambda: Disk(directory))
        async with cluster:
            yield Embedded(cluster)


async def _outcome(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
