"""A cache of a table's range locations. It is refreshed when a range server refuses a call."""

from __future__ import annotations

import asyncio
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from hypercell.catalog import records
from hypercell.catalog.records import NameRecord, TableRecord
from hypercell.client.cluster import Cluster
from hypercell.client.silences import Silences
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.kernels.batch import partition
from hypercell.model.kernels.packing import Families
from hypercell.model.ranges import END_ROW, RangeRecord
from hypercell.model.schema import Schema
from hypercell.model.schema_rules import require_cell_table
from hypercell.model.units import SECOND
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import SharedRun
from hypercell_idl.call import Call
from hypercell_idl.rangeserver import ReadRetryClock

T = TypeVar("T")

CLOCK_READING_SECONDS = 300  # how long a reading of a range's retry clock is used, since clocks drift

_monotonic = Clock().monotonic


class Location(NamedTuple):
    range: str
    start: bytes
    end: bytes
    owner: str


@dataclass(frozen=True)
class TableView:
    """A table at one moment. `families` stays the same object for as long as the schema does."""

    table: str
    number: str
    schema: Schema
    families: Families
    locations: list[Location]  # in row order, with no gap
    ends: list[bytes]

    def locate(self, row: bytes) -> Location:
        return self.locations[bisect_left(self.ends, row, hi=len(self.ends) - 1)]

    def has_edges_of(self, place: Location) -> bool:
        """Whether the start and end of an earlier range are still range boundaries."""
        return self.locate(place.end).end == place.end and self.locate(place.start + b"\0").start == place.start

    def cut(self, packed: bytes) -> list[tuple[Location, bytes]]:
        """Return the cells of each range that has any."""
        if len(self.locations) == 1:
            return [(self.locations[0], packed)] if packed else []
        return [(self.locations[index], part) for index, part in partition(packed, self.ends).items()]


class Locator:
    """Tracks a path, not an id, so it finds a table that was dropped and recreated."""

    view: TableView

    def __init__(self, cluster: Cluster, path: str, *, cells_only: bool = False) -> None:
        self.cluster = cluster
        self.path = path
        self.exists = False  # as of the last refresh
        self.silences: Silences | None = None  # if the table has read replicas
        self._cells_only = cells_only  # if so, a typed table at the path is refused
        self._stale: set[str] = set()  # ranges whose owner is to be read again
        self._clocks: dict[Location, tuple[int, float]] = {}  # (retry clock, local time when it was read)
        self._reload = SharedRun(self._read, cluster.tasks)

    def call(self, location: Location, call: Call[T], timeout: float) -> asyncio.Future[T]:
        if server := self.cluster.servers.live.get(location.owner):
            reply = server.channel.call_in_any_order(call, timeout)
            if self.silences:
                reply.add_done_callback(partial(self.silences.note_reply, location.range))
            return reply
        failed: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        failed.set_exception(Unavailable(Code.NOT_SERVING, f"a range of {self.path} has no live server"))
        return failed

    def stamp(self, location: Location) -> int | None:
        """Return the time on a range's retry clock (see `RetryTable`), or None if that has to be read."""
        if reading := self._clocks.get(location):
            elapsed = _monotonic() - reading[1]
            if elapsed < CLOCK_READING_SECONDS:
                return reading[0] + int(elapsed * SECOND)
        return None

    async def read_clock(self, location: Location, timeout: float) -> None:
        reading = await self.call(location, ReadRetryClock(location.range), timeout)
        self._clocks[location] = reading, _monotonic()

    def forget_clock(self, location: Location) -> None:
        self._clocks.pop(location, None)

    async def refresh(self, stale: Iterable[Location] = ()) -> None:
        self._stale.update(location.range for location in stale)
        await self.cluster.retry(self._reload)

    async def recover(self, error: HypercellError, stale: Iterable[Location], backoff: Backoff) -> None:
        """After a refused or timed-out call: back off, and refresh the given locations."""
        await self.cluster.pause(backoff, error)
        self._stale.update(location.range for location in stale)
        try:
            # If the catalog is unreachable, keep using the old locations.
            async with asyncio.timeout(backoff.attempt_timeout):
                await self._reload()
        except (Unavailable, TimeoutError):
            pass

    async def _read(self) -> None:
        catalog = self.cluster.catalog
        stale, self._stale = self._stale, set()
        await self.cluster.sync_catalog()
        name = await catalog.get(records.name_node(self.path), NameRecord)
        node = records.table_node(name.record.table) if name and name.record.table else None
        table = await catalog.get(node, TableRecord) if node else None
        if not (name and node and table):
            await self.cluster.sync_catalog()  # in case the whole catalog has gone meanwhile
            self.exists = False
            hint = "; outside CQL, write keyspace/table" if re.fullmatch(r"/\w+\.\w+", self.path) else ""
            raise HypercellError(Code.TABLE_NOT_FOUND, f"there is no table {self.path}{hint}")
        if self._cells_only and table.record.schema.typed:
            self.exists = False
            require_cell_table(self.path, table.record.schema)
        old = self.view if self.exists and self.view.table == name.record.table else None
        schema = table.record.schema
        if old and old.schema.generation == schema.generation:
            families = old.families
        elif await catalog.get(records.name_node(self.path), NameRecord) == name:
            families = Families(schema)
        else:  # a rename may have set this generation; caching it would let the old path keep reaching the table
            raise Unavailable(Code.BUSY, f"{self.path} was renamed or dropped while it was read")
        locations = await self._read_locations(node, old.locations if old else [], stale)
        ends = [location.end for location in locations]
        self.view = TableView(name.record.table, name.record.number, schema, families, locations, ends)
        self._clocks = {place: self._clocks[place] for place in locations if place in self._clocks}
        self.silences = (self.silences or Silences()) if schema.replica_count else None
        if self.silences:
            self.silences.keep_only({place.range for place in locations})
        self.exists = True

    async def _read_locations(self, node: str, old: list[Location], stale: set[str]) -> list[Location]:
        """A range's bounds never change, so read only new ranges and those whose owner may have changed."""
        catalog, servers = self.cluster.catalog, self.cluster.servers
        known = {place.range: place for place in old if place.range not in stale and place.owner in servers.live}
        ids = await catalog.children(node)
        for id, (record, _) in (await catalog.get_each(node, [i for i in ids if i not in known], RangeRecord)).items():
            known[id] = Location(id, record.start, record.end, record.owner)
        locations = sorted((known[id] for id in ids if id in known), key=lambda location: location.end)
        if [b"", *(place.end for place in locations)] != [*(place.start for place in locations), END_ROW]:
            raise Unavailable(Code.BUSY, f"the ranges of {self.path} changed while they were read")
        if any(place.owner not in servers.live for place in locations):
            await self.cluster.reload_members()
        return locations
