"""Reads a typed table: first pages of partitions in shared calls, and anything else range by range."""

from __future__ import annotations

import asyncio
from itertools import takewhile

from msgspec.structs import replace

from hypercell.client.locator import Location, TableView
from hypercell.client.replica_reads import ReplicaReads
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.typed_lookups import Lookups
from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.replicas import StaleRead
from hypercell.runtime.backoff import FIRST_ATTEMPT_SECONDS, Backoff
from hypercell.typed.kernels.read_template import pack_query, pack_read
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.requests import Function, Query, Read
from hypercell_idl.typed_rows import Page, Position, ReadRows

PARTITIONS_PER_CALL = 1024  # of one read
RANGES_AT_ONCE = 8  # of one aggregate


class RowReads:
    def __init__(self, locator: TypedLocator) -> None:
        self._locator = locator
        self._layout = RowLayout(locator.table)
        self.look_up_each = Lookups(locator, min(FIRST_ATTEMPT_SECONDS, locator.cluster.timeout)).look_up_each

    async def read(self, read: Read, stale: StaleRead | None = None) -> Page:
        query = pack_query(self._layout, read.query)
        if read.partitions is None and read.after is None and self._can_be_merged(read.query):
            view = await self._locator.require()
            if len(places := [p for p in view.locations if p.end >= read.start and p.start < read.end]) > 1:
                return await self._aggregate_in_parallel(query, read, places, stale)
        return (await self._walk(query, read, stale))[0]

    def _can_be_merged(self, query: Query) -> bool:
        """Whether it is one group that can be read in parts. The last bit of a float sum depends on the order."""
        if not query.functions or query.group_by is not None:
            return False
        summed = {out.column for out, each in zip(query.outputs, query.functions, strict=True) if each >= Function.SUM}
        types = (type for column in self._locator.table.columns if column.id in summed for type in column.type.walk())
        return not any(type.kind in (Kind.FLOAT, Kind.DOUBLE) for type in types)

    async def _aggregate_in_parallel(
        self, query: bytes, read: Read, places: list[Location], stale: StaleRead | None
    ) -> Page:
        slots = asyncio.Semaphore(RANGES_AT_ONCE)

        async def partials_of(place: Location) -> tuple[bytes, ...]:
            part = replace(read, start=max(read.start, place.start + b"\0"), end=min(read.end, place.end + b"\0"))
            async with slots:
                return (await self._walk(query, part, stale, finishes=False))[1]

        tasks = [self._locator.cluster.tasks.start(partials_of(place)) for place in places]
        try:
            partials = tuple(each for of_place in await asyncio.gather(*tasks) for each in of_place)
        finally:
            for task in tasks:
                task.cancel()
        return (await self._walk(query, replace(read, end=read.start), stale, partials))[0]

    async def _walk(
        self, query: bytes, read: Read, stale: StaleRead | None, partials: tuple[bytes, ...] = (), finishes: bool = True
    ) -> tuple[Page, tuple[bytes, ...]]:
        """Go from range to range until the page is full. Return it, and the state of an unfinished aggregate."""
        locator, backoff = self._locator, Backoff(self._locator.cluster.timeout)
        cursor = _Cursor(read)
        rows: list[bytes] = []
        count = size = 0
        while True:
            view = locator.current or await locator.require()
            place, part, is_last = cursor.next_part(view)
            packed = pack_read(replace(part, limit=read.limit - count, max_bytes=max(read.max_bytes - size, 0)))
            is_scan = read.partitions is None
            is_bulk = is_scan and cursor.after is not None
            kind = finishes and is_last, is_scan, is_bulk, is_bulk or (is_scan and not finishes)
            try:
                call = ReadRows(place.range, view.schema.generation, query, [packed], partials, *kind)
                if stale and (replicas := ReplicaReads.of(locator)):
                    reply = await replicas.read(place, call, backoff.attempt_timeout, stale)
                else:
                    reply = await locator.call(place, call, backoff.attempt_timeout)
            except Unavailable as error:
                await locator.recover(error, [place], backoff)
                continue
            [page], partials = reply.pages, (reply.partial,) if reply.partial else ()
            rows.append(page.rows)
            count, size, backoff = count + page.count, size + len(page.rows), Backoff(locator.cluster.timeout)
            if is_last and page.resume is None:
                return Page(b"".join(rows), count, None), partials
            cursor.move_to(page.resume or Position(part.partitions[-1] if part.partitions else place.end, b"", 0))
            if count >= read.limit or (count and size >= read.max_bytes):
                return Page(b"".join(rows), count, cursor.after), partials


class _Cursor:
    """How far a read has come, and which range has its next part."""

    def __init__(self, read: Read) -> None:
        self.after: Position | None = None
        self._read = read
        self._at = 0  # the place in `read.partitions` of the position's partition
        if read.after:
            self.move_to(read.after)

    def move_to(self, position: Position) -> None:
        self.after = position
        if self._read.partitions is not None:
            try:
                self._at = self._read.partitions.index(position.row_key, self._at)
            except ValueError:
                raise HypercellError(Code.BAD_KEY, "the paging state is not that of this query") from None

    def next_part(self, view: TableView) -> tuple[Location, Read, bool]:
        """Return a range, what to read there, and whether that is the end of the read."""
        read, after = self._read, self.after
        has_finished_partition = after is not None and not after.clustering_key
        if read.partitions is None:
            first = max(read.start, after.row_key + b"\0" * has_finished_partition) if after else read.start
            place = view.locate(first)
            return place, replace(read, after=after), read.end <= place.end + b"\0" or place is view.locations[-1]
        at = self._at + has_finished_partition
        rest = read.partitions[at : at + PARTITIONS_PER_CALL]
        place = view.locate(rest[0] if rest else after.row_key if after else b"")
        rows = tuple(takewhile(lambda row: place.start < row <= place.end, rest)) or rest[:1]
        part = replace(read, partitions=rows, after=None if has_finished_partition else after)
        return place, part, at + len(rows) >= len(read.partitions)
