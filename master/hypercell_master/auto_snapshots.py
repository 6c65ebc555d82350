"""The snapshots that let a TRUNCATE, or a DROP of a typed table, be undone, for a while.

They must never be why storage is full, or why a DROP cannot free it. So they expire, a table has only a few, and all of
them are dropped when storage fills up.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection

from hypercell.catalog.connection import Stored
from hypercell.catalog.contents import paths_of
from hypercell.catalog.editlog.reserve import publish_using_reserve
from hypercell.catalog.records import TableRecord, table_node
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import RangeRecord
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Compact, Compaction
from hypercell_master.context import Context
from hypercell_master.schemas import Schemas
from hypercell_master.snapshots import PIN_SECONDS, Snapshots, dropping

KEPT_PER_TABLE = 3
TAKEN_AT_ONCE = 16

logger = logging.getLogger(__name__)


class AutoSnapshots:
    def __init__(self, context: Context, schemas: Schemas, snapshots: Snapshots, is_full: Callable[[], bool]) -> None:
        self._context = context
        self._view = context.view
        self._schemas = schemas
        self._snapshots = snapshots
        self._is_full = is_full
        self._slots = asyncio.Semaphore(TAKEN_AT_ONCE)

    async def take(self, token: str, paths: Collection[str], occasion: str) -> tuple[str, ...]:
        """Call before the change with this token. Return a warning for each table whose rows could not be kept."""
        if not paths or not self._context.settings.snapshot_auto_ttl or await self._schemas.is_done(token):
            return ()
        names = {path: f"{path}_{occasion}_{token[:8]}" for path in paths}  # a retry finds what it took before
        warnings = await asyncio.gather(*(self._take_or_warn(*each) for each in names.items()))
        return tuple(filter(None, warnings))

    async def drop_expired(self) -> None:
        await self._view.snapshots.refresh()
        by_table = defaultdict[str, list[tuple[int, str]]](list)
        for id, (record, _) in self._view.snapshots.children.items():
            if record.automatic and record.state == "taken":
                by_table[record.table_path].append((record.taken_at, id))
        if not by_table:
            return
        oldest = self._context.require_time().ns - int(self._context.settings.snapshot_auto_ttl * SECOND)
        if is_full := self._is_full():
            logger.warning("the storage is full, so the snapshots from before DROP and TRUNCATE are dropped")
        newest_first = (each for own in by_table.values() for each in enumerate(sorted(own, reverse=True)))
        await self._drop([id for place, (at, id) in newest_first if is_full or at < oldest or place >= KEPT_PER_TABLE])
        if is_full:
            await publish_using_reserve(self._context.publisher, self._context.storage, is_urgent=True)

    async def _take_or_warn(self, table_path: str, path: str) -> str | None:
        async with self._slots:
            if (found := await self._table_to_keep(table_path)) is None:
                return None
            (table, stored), id = found, ""
            try:
                if self._is_full():
                    raise HypercellError(Code.STORAGE_FULL, "the storage is full")
                await self._view.snapshots.refresh()
                id = self._context.inventory.named_snapshots.get(path) or await self._pin(
                    table, stored, table_path, path
                )
                if not paths_of(await self._parts_once_flushed(id, table)):
                    await self._drop([id])
            except Unavailable:
                raise
            except HypercellError as error:
                await self._drop([id])
                logger.warning(warning := f"no snapshot was kept of {table_path}: {error}")
                return warning
            return None

    async def _table_to_keep(self, path: str) -> tuple[str, Stored[TableRecord]] | None:
        """If the path names no table, the statement itself says so."""
        name = await self._schemas.name(path)
        if not (name and (table := name.record.table)):
            return None
        if (stored := await self._context.catalog.get(table_node(table), TableRecord)) is None:
            return None
        typed = stored.record.schema.typed
        return None if typed and (typed.view or not typed.options.allow_auto_snapshot) else (table, stored)

    async def _pin(self, table: str, stored: Stored[TableRecord], table_path: str, path: str) -> str:
        taking = self._snapshots.taking(table, stored, table_path, path=path, automatic=True)
        async with taking as (id, last_step), self._schemas.turn:
            await self._schemas.commit(last_step)
        return id

    async def _parts_once_flushed(self, id: str, table: str) -> list[RangeRecord]:
        """The ranges would flush by themselves. Asking them to brings the cause, if they cannot."""
        await self._context.until(lambda: True)
        live = self._view.servers.live
        pinned = [range for range in self._view.ranges_of(table) if id in range.record.pins]
        calls = [(live[r.record.owner], Compact(r.id, Compaction.MINOR)) for r in pinned if r.record.owner in live]
        await asyncio.gather(*(server.channel.call(call, PIN_SECONDS) for server, call in calls))
        await self._context.until(lambda: True)
        return (await self._snapshots.as_table(id))[1]

    async def _drop(self, ids: list[str]) -> None:
        if not any(ids):
            return
        async with self._schemas.turn:
            await self._view.snapshots.refresh()
            for id in ids:
                stored = self._view.snapshots.children.get(id)
                if stored and stored.record.state == "taken":
                    await self._schemas.commit([dropping(id, stored)])
