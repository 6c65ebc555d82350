"""Reads a typed table: first pages of partitions in shared calls, and anything else range by range."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.client.locator import Location, TableView
from hypercell.client.typed_locator import TypedLocator
from hypercell.client.writer import failure_of
from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MIB
from hypercell.runtime.backoff import FIRST_ATTEMPT_SECONDS, Backoff
from hypercell.runtime.eager_future import EagerFuture, when_done
from hypercell.typed.kernels.read_template import ReadTemplate, pack_query, pack_read
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.requests import NO_LIMIT, Function, Query, Read, Values
from hypercell_idl.typed_rows import Page, Pages, Position, ReadRows

LOOKUPS_PER_CALL = 128
LOOKUP_BYTES = MIB  # a lookup's page ends with the row that reaches this
PARTITIONS_PER_CALL = 1024  # of one read
RANGES_AT_ONCE = 8  # of one aggregate


class _Lookup(NamedTuple):
    row_key: bytes
    packed: bytes
    values: Values
    limit: int
    done: asyncio.Future[Page]


class RowReads:
    def __init__(self, locator: TypedLocator) -> None:
        self._locator = locator
        self._layout = RowLayout(locator.table)
        self._loop = asyncio.get_running_loop()
        self._waiting = defaultdict[ReadTemplate, list[_Lookup]](list)

    def look_up(self, template: ReadTemplate, values: Values, limit: int = NO_LIMIT) -> asyncio.Future[Page]:
        row_key, packed = template.bind(values, limit)
        done: asyncio.Future[Page] = EagerFuture(loop=self._loop)
        if not self._waiting:
            self._loop.call_soon(self._dispatch)
        kept = bytes(values) if type(values) is memoryview else values
        self._waiting[template].append(_Lookup(row_key, packed, kept, limit, done))
        return done

    async def read(self, read: Read) -> Page:
        query = pack_query(self._layout, read.query)
        if read.partitions is None and read.after is None and self._can_be_merged(read.query):
            view = await self._locator.require()
            if len(places := [p for p in view.locations if p.end >= read.start and p.start < read.end]) > 1:
                return await self._aggregate_in_parallel(query, read, places)
        return (await self._walk(query, read))[0]

    def _dispatch(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for template, lookups in waiting.items():
            self._send_all(template, lookups)

    def _send_all(self, template: ReadTemplate, lookups: list[_Lookup]) -> None:
        view = self._locator.current
        if view is None or template.query.functions:
            for lookup in lookups:
                self._go_on_alone(template, lookup)
            return
        by_place = {view.locations[0]: lookups} if len(view.locations) == 1 else _by_place(view, lookups)
        patience = min(FIRST_ATTEMPT_SECONDS, self._locator.cluster.timeout)
        for place, of_place in by_place.items():
            for at in range(0, len(of_place), LOOKUPS_PER_CALL):
                sent = of_place[at : at + LOOKUPS_PER_CALL]
                call = ReadRows(place.range, view.schema.generation, template.packed_query, [s.packed for s in sent])
                when_done(self._locator.call(place, call, patience), partial(self._answered, template, sent))

    def _answered(self, template: ReadTemplate, lookups: list[_Lookup], reply: asyncio.Future[Pages]) -> None:
        """After a failure, each is retried by itself, so that a bad one fails alone."""
        if failure_of(reply):
            for lookup in lookups:
                self._go_on_alone(template, lookup)
            return
        pages = reply.result().pages
        for lookup, page in zip(lookups, pages, strict=False):
            if page.resume and page.count < lookup.limit and len(page.rows) < LOOKUP_BYTES:
                self._go_on_alone(template, lookup, page)
            elif not lookup.done.done():
                lookup.done.set_result(page)
        if len(pages) < len(lookups):
            self._send_all(template, lookups[len(pages) :])

    def _go_on_alone(self, template: ReadTemplate, lookup: _Lookup, so_far: Page | None = None) -> None:
        rest = self._locator.cluster.tasks.start(self._rest_of(template, lookup, so_far or Page(b"", 0, None)))
        rest.add_done_callback(partial(_pass_on, lookup.done))

    async def _rest_of(self, template: ReadTemplate, lookup: _Lookup, so_far: Page) -> Page:
        slices, limit = (template.bounds(lookup.values),), lookup.limit - so_far.count
        read = Read(template.query, (lookup.row_key,), slices=slices, after=so_far.resume, limit=limit)
        page, _ = await self._walk(template.packed_query, replace(read, max_bytes=LOOKUP_BYTES - len(so_far.rows)))
        return Page(so_far.rows + page.rows, so_far.count + page.count, page.resume)

    def _can_be_merged(self, query: Query) -> bool:
        """Whether it is one group that can be read in parts. The last bit of a float sum depends on the order."""
        if not query.functions or query.group_by is not None:
            return False
        summed = {out.column for out, each in zip(query.outputs, query.functions, strict=True) if each >= Function.SUM}
        types = (type for column in self._locator.table.columns if column.id in summed for type in column.type.walk())
        return not any(type.kind in (Kind.FLOAT, Kind.DOUBLE) for type in types)

    async def _aggregate_in_parallel(self, query: bytes, read: Read, places: list[Location]) -> Page:
        slots = asyncio.Semaphore(RANGES_AT_ONCE)

        async def partials_of(place: Location) -> tuple[bytes, ...]:
            part = replace(read, start=max(read.start, place.start + b"\0"), end=min(read.end, place.end + b"\0"))
            async with slots:
                return (await self._walk(query, part, finishes=False))[1]

        tasks = [self._locator.cluster.tasks.start(partials_of(place)) for place in places]
        try:
            partials = tuple(each for of_place in await asyncio.gather(*tasks) for each in of_place)
        finally:
            for task in tasks:
                task.cancel()
        return (await self._walk(query, replace(read, end=read.start), partials))[0]

    async def _walk(
        self, query: bytes, read: Read, partials: tuple[bytes, ...] = (), finishes: bool = True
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
            kind = finishes and is_last, is_scan, is_scan and cursor.after is not None
            try:
                call = ReadRows(place.range, view.schema.generation, query, [packed], partials, *kind)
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


def _by_place(view: TableView, lookups: list[_Lookup]) -> dict[Location, list[_Lookup]]:
    by_place = defaultdict[Location, list[_Lookup]](list)
    for lookup in lookups:
        by_place[view.locate(lookup.row_key)].append(lookup)
    return by_place


def _pass_on(done: asyncio.Future[Page], outcome: asyncio.Future[Page]) -> None:
    error = failure_of(outcome)
    if done.done():
        return
    if error:
        done.set_exception(error)
    else:
        done.set_result(outcome.result())
