"""Reads and writes on one table."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from hypercell.client.atomic import RowChanger
from hypercell.client.locator import Locator, TableView
from hypercell.client.mutator import Mutator
from hypercell.client.plan import NeedsIndex, column_tests, make_plan
from hypercell.client.scanner import Scanner
from hypercell.client.walk import Walk
from hypercell.client.writequeue import Separate, WriteQueue
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.kernels.packing import Families, Packer, SchemaMismatch, repack
from hypercell.model.limits import MAX_FRAME_BYTES
from hypercell.model.positions import after_row, clip, whole_row
from hypercell.model.ranges import END_ROW
from hypercell.model.scanspec import MAX_TIME, Column, RowInterval, ScanSpec
from hypercell.model.schema import Schema
from hypercell.rpc.address import split_address
from hypercell.runtime.backoff import FIRST_ATTEMPT_SECONDS, Backoff
from hypercell.runtime.budget import FREE_BYTES, Claim
from hypercell.runtime.eager_future import EagerFuture, when_done
from hypercell_idl.master import MoveRange
from hypercell_idl.rangeserver import (
    Compact,
    Compaction,
    Durability,
    GetRow,
    GetRows,
    MiddleRow,
    Progress,
    ScanFilter,
    ScanPage,
)

COMPACTION_TIMEOUT_SECONDS = 24 * 3600  # for one range; the call ends sooner if its server dies

Rows = tuple[bytes, bytes]  # (start, end]


class Split(NamedTuple):
    """The rows in (start, end]; the last has no end."""

    start: bytes
    end: bytes | None
    server: str
    host: str


class Explanation(NamedTuple):
    """What a scan would use."""

    ranges: list[Split]
    groups: list[str]
    indexes: list[tuple[str, str]]  # a family, and "value" or "qualifier"


class Table:
    """`schema` and `families` are cached, and catch up by themselves when the table is altered."""

    def __init__(self, locator: Locator) -> None:
        self.path = locator.path
        self._locator = locator
        self._loop = asyncio.get_running_loop()
        self._queues = {durability: WriteQueue(locator, durability) for durability in Durability}
        self._durable = self._queues[Durability.SYNC]
        changer = RowChanger(locator)
        self.check_and_put, self.increment = changer.check_and_put, changer.increment
        self.check_and_mutate, self.delete_rows = changer.check_and_mutate, changer.delete_rows

    @property
    def exists(self) -> bool:
        """Whether the table existed at the last lookup."""
        return self._locator.exists

    @property
    def id(self) -> str:
        return self._locator.view.number

    @property
    def schema(self) -> Schema:
        return self._locator.view.schema

    @property
    def families(self) -> Families:
        return self._locator.view.families

    @property
    def view(self) -> TableView:
        return self._locator.view

    async def refresh(self) -> None:
        await self._locator.refresh()

    async def pack(self, fill: Callable[[Packer], object]) -> Cells:
        """Call `fill` with a packer. If the cells do not fit the cached schema, reload it and call `fill` again."""
        packer = Packer(self.families)
        try:
            fill(packer)
        except SchemaMismatch:
            await self.refresh()
            packer = Packer(self.families)
            fill(packer)
        return Cells(packer.take(), packer.families)

    def cut(self, cells: Cells) -> list[tuple[Rows, Cells]]:
        """Partition cells by the cached range boundaries."""
        parts = self._locator.view.cut(cells.packed)
        return [((place.start, place.end), Cells(packed, cells.families)) for place, packed in parts]

    def write(self, cells: Cells) -> asyncio.Future[None]:
        """Apply cells once and durably. Those of one row become visible together."""
        return self._durable.submit(cells)

    def write_together(self, cells: Cells, separate: Separate) -> asyncio.Future[None]:
        """See `WriteQueue.submit_together`."""
        return self._durable.submit_together(cells, separate)

    def obstacle_to(self, packed: bytes) -> Callable[[], bool] | None:
        """See `WriteQueue.obstacle_to`."""
        return next(filter(None, (queue.obstacle_to(packed) for queue in self._queues.values())), None)

    def mutator(self, durability: Durability = Durability.SYNC) -> Mutator:
        return Mutator(self._locator.cluster, self._queues[durability])

    def scan(self, spec: ScanSpec) -> Scanner:
        return Scanner(self._locator, spec)

    async def open_scanner(self, spec: ScanSpec) -> Scanner:
        """Like `scan`, but reloads the schema before it reports a missing index."""
        try:
            return self.scan(spec)
        except NeedsIndex:
            await self.refresh()
            return self.scan(spec)

    async def count_in_turn(self, spec: ScanSpec) -> int:
        """Return how many rows a scan that `counts_rows` finds, asking one range after another."""
        walk, total = Walk(self._locator, spec), 0
        while not walk.is_done:
            _, mark, _ = await walk.step(0)
            total += mark.progress_after.rows_returned - mark.progress.rows_returned
        return total

    async def explain(self, spec: ScanSpec) -> Explanation:
        splits = await self.splits()
        scan_filter, passes = make_plan(spec, self.schema)
        intervals, tests = [*chain(*passes)], scan_filter.row_tests
        names = {family.id: family.name for family in self.schema.families}
        read = {*scan_filter.families, *(test.family for test in tests)}
        return Explanation(
            [split for split in splits if clip(intervals, after_row(split.start), after_row(split.end or END_ROW))],
            [group.name for group in self.schema.groups if any(family.id in read for family in group.families)],
            sorted({(names[test.family], test.kind.name.lower()) for test in tests if test.kind}),
        )

    def get_row(self, row: bytes, claim: Claim | None = None) -> asyncio.Future[Cells]:
        """Read the latest version of each cell of a row. `claim`, if given, must be unused.

        The fast path is one RPC and no task. If that fails, or the claim has to wait, this falls back to a scan.
        """
        view = self._locator.view
        place = view.locate(row)
        result: asyncio.Future[Cells] = EagerFuture(loop=self._loop)

        def finish(reply: asyncio.Future[bytes | None]) -> None:
            self._finish_row(row, None if reply.exception() else reply.result(), view.families, claim, result)

        call = GetRow(place.range, view.schema.generation, row)
        when_done(self._locator.call(place, call, FIRST_ATTEMPT_SECONDS), finish)
        return result

    def try_get_rows(
        self, view: TableView, range_index: int, rows: list[bytes], columns: dict[int, tuple[int, bytes]]
    ) -> asyncio.Future[list[bytes | None]]:
        """Send one `GetRows`, with no retry."""
        place = view.locations[range_index]
        call = GetRows(place.range, view.schema.generation, rows, columns)
        return self._locator.call(place, call, FIRST_ATTEMPT_SECONDS)

    def finish_row(self, row: bytes, packed: bytes | None, families: Families, claim: Claim) -> asyncio.Future[Cells]:
        """Go on as `get_row` does after its first call, which brought `packed`, or failed."""
        result: asyncio.Future[Cells] = EagerFuture(loop=self._loop)
        self._finish_row(row, packed, families, claim, result)
        return result

    def _finish_row(
        self, row: bytes, packed: bytes | None, families: Families, claim: Claim | None, result: asyncio.Future[Cells]
    ) -> None:
        if packed is None or (len(packed) > FREE_BYTES and claim and not claim.try_hold(len(packed))):
            self._locator.cluster.tasks.start(self._scan_row(row, result, claim, len(packed or b"")))
        elif not result.done():
            result.set_result(Cells(packed, families))

    async def columns_at(self, row: bytes, families: Iterable[bytes], timestamp: int) -> list[tuple[bytes, bytes]]:
        """Return (family, qualifier) of each column with a version at that time. Empty `families` means all."""
        spec = ScanSpec(
            row_intervals=(RowInterval(row, True, row, True),),
            columns=tuple(Column(family.decode(errors="replace")) for family in families),
            start_time=timestamp,
            end_time=min(timestamp + 1, MAX_TIME),
            keys_only=True,
        )
        return [(cell.family, cell.qualifier) async for page in self.scan(spec) for cell in page.unpack()]

    async def try_get_columns(self, row: bytes, columns: tuple[Column, ...]) -> Cells | None:
        """Like `get_row` for some columns, at half the cost of a scan. Return None if one RPC is not enough."""
        view = self._locator.view
        place, families = view.locate(row), {family.name: family for family in view.schema.families}
        try:
            wanted = ScanFilter(column_tests(columns, (), families), versions=1)
            call = ScanPage(place.range, view.schema.generation, wanted, [whole_row(row)], Progress())
            page = await self._locator.call(place, call, FIRST_ATTEMPT_SECONDS)
        except (SchemaMismatch, Unavailable):
            return None
        return None if page.resume else Cells(page.cells, view.families)

    async def _scan_row(self, row: bytes, result: asyncio.Future[Cells], claim: Claim | None, expected: int) -> None:
        try:
            pages, size = list[Cells](), 0
            spec = ScanSpec(row_intervals=(RowInterval(row, True, row, True),), versions=1)
            with closing(self.scan(spec)) as scanner:
                while page := await scanner.next_page(claim, 0 if pages else expected):
                    pages.append(page)
                    size += len(page.packed)
                    if size > MAX_FRAME_BYTES:
                        raise HypercellError(Code.LIMIT_EXCEEDED, "the row is larger than 256 MiB; use a scanner")
            families = self.families
            packed = b"".join(repack(*page, families, skip_dropped=True) for page in pages)
            if not result.done():
                result.set_result(Cells(packed, families))
        except HypercellError as error:
            if not result.done():
                result.set_exception(error)
        finally:
            result.cancel()

    async def splits(self) -> list[Split]:
        """Return the ranges in row order. One that waits for a server has no server and no host."""
        await self._locator.refresh(self._locator.view.locations)
        splits = []
        for place in self._locator.view.locations:
            server = self._locator.cluster.servers.live.get(place.owner)
            name, host = (server.name, split_address(server.channel.address)[0]) if server else ("", "")
            splits.append(Split(place.start, None if place.end == END_ROW else place.end, name, host))
        return splits

    async def middle_row(self, families: list[int], start: bytes, end: bytes) -> bytes | None:
        """Return the approximate median row of (start, end] in one range; None if there are few rows, or on failure."""
        place = self._locator.view.locate(end)
        try:
            return await self._locator.call(place, MiddleRow(place.range, families, start, end), FIRST_ATTEMPT_SECONDS)
        except HypercellError:
            return None

    async def move(self, split: Split, server: str) -> None:
        """Return once that server has the range. The balancer may move it again later."""
        call = MoveRange(self._locator.view.table, split.start, split.end or END_ROW, server)
        await self._locator.cluster.call_master(call)

    async def compact(self, kind: Compaction, row: bytes | None = None) -> None:
        """Compact the range that holds `row`, or each range in turn, and return when that is done."""
        at, backoff = row or b"", Backoff(self._locator.cluster.timeout)
        while True:
            place = self._locator.view.locate(at)
            try:
                await self._locator.call(place, Compact(place.range, kind), COMPACTION_TIMEOUT_SECONDS)
            except Unavailable as error:
                await self._locator.recover(error, [place], backoff)
                continue
            if row is not None or place.end == END_ROW:
                return
            at, backoff = place.end + b"\0", Backoff(self._locator.cluster.timeout)
