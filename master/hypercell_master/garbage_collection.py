"""Deletes what is no longer referenced: dropped tables and snapshots, replaced files, and dead servers' leftovers.

`references` decides whether a file may be deleted. No file is missed, because dropping a reference leaves a trace in
the catalog until the file has been checked: a range writes a garbage record, and a dropped table or snapshot keeps its
nodes. So a file is checked after its last reference has gone. A periodic sweep finds files that were never committed.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from hypercell.catalog import records
from hypercell.catalog.connection import Delete
from hypercell.catalog.contents import folders_of, paths_of, ranges_below, read_ranges
from hypercell.catalog.records import GarbageRecord, SnapshotRecord, TableRecord
from hypercell.catalog.view import Folder
from hypercell.model.errors import HypercellError
from hypercell.model.ranges import STORES, origin_of
from hypercell_master.assignment import reconcile
from hypercell_master.context import RETRY_SECONDS, Context
from hypercell_master.references import References
from hypercell_master.snapshots import dropping

SWEEP_SECONDS = 300  # a server that wakes from a freeze may leave a file after its own sweep

logger = logging.getLogger(__name__)


class GarbageCollector:
    def __init__(self, context: Context) -> None:
        self.wanted = asyncio.Event()
        self._context = context
        self._catalog = context.catalog
        self._view = context.view
        self._references = References(context)
        self._sweep_at = 0.0
        self._dropping: set[str] = set()

    def finish_drops(self) -> None:
        self._context.closed_tables &= self._context.inventory.dropped_tables
        for table in self._context.inventory.dropped_tables:
            self._start_drop(self._view.tables, table, self._drop_table)
        for snapshot in self._context.inventory.untaken_snapshots:
            self._start_drop(self._view.snapshots, snapshot, self._drop_snapshot)

    async def step(self) -> None:
        if not self._context.has_claim:
            return
        await self._remove_garbage()
        await self._remove_logs()
        if time.monotonic() > self._sweep_at:
            await self._sweep()
            self._sweep_at = time.monotonic() + SWEEP_SECONDS

    def _start_drop(self, folder: Folder[Any], id: str, drop: Callable[[str], Awaitable[None]]) -> None:
        async def attempt() -> None:
            try:
                await drop(id)
            except HypercellError as error:
                logger.info("the table or snapshot %s is not quite gone yet: %s", id, error)
                await asyncio.sleep(RETRY_SECONDS)
            finally:
                self._dropping.discard(id)
                folder.invalidate(id)

        if id not in self._context.unfinished and id not in self._dropping:
            self._dropping.add(id)
            self._context.tasks.spawn(attempt())

    async def _drop_table(self, table: str) -> None:
        context, node, folder = self._context, records.table_node(table), f"{STORES}/{table}"
        # The view may be from the time when the table was being created.
        stored = await self._catalog.get(node, TableRecord)
        if stored is None or not stored.record.dropped:
            return
        ranges = await ranges_below(self._catalog, node)
        for owner in {record.owner for record, _ in ranges.values()}:
            ids = [id for id, (record, _) in ranges.items() if record.owner == owner]
            for failure in (await reconcile(context, owner, dict.fromkeys(ids, table))).values():
                raise failure
        if not context.replicas.are_current(table):
            await context.until(lambda: context.replicas.are_current(table))
        context.reach("drop.closed")
        paths = paths_of(record for record, _ in ranges.values())
        await self._remove_unused({path for path in paths if not path.startswith(folder)})
        await self._context.commit_in_batches([Delete(f"{node}/{id}", version) for id, (_, version) in ranges.items()])
        context.closed_tables.add(table)
        context.changed.set()
        await self._remove_unused(set(await context.storage.list_files(folder)))  # none can be committed now
        context.reach("drop.emptied")
        await self._context.commit_in_batches([Delete(node)])

    async def _drop_snapshot(self, id: str) -> None:
        """If a range adds a part meanwhile, the last step fails, and the whole drop is retried."""
        node = records.snapshot_node(id)
        stored = await self._catalog.get(node, SnapshotRecord)
        if stored is None or stored.record.state == "taken":
            return
        if stored.record.state == "taking":
            await self._context.incarnation.commit([dropping(id, stored)])
        parts = await ranges_below(self._catalog, node)
        await self._remove_unused(paths_of(record for record, _ in parts.values()))
        self._context.reach("snapshot.emptied")
        await self._context.commit_in_batches([*(Delete(f"{node}/{part}") for part in parts), Delete(node)])

    async def _remove_garbage(self) -> None:
        names = await self._catalog.children(records.GARBAGE, self.wanted.set)
        garbage = await self._catalog.get_each(records.GARBAGE, names, GarbageRecord)
        await self._remove_unused({path for record, _ in garbage.values() for path in record.paths})
        await self._context.commit_in_batches([Delete(f"{records.GARBAGE}/{name}") for name in names])

    async def _remove_logs(self) -> None:
        """Remove the fenced logs that no range needs."""
        view = self._view
        fenced = {log for log, stored in view.logs.children.items() if stored.record.ends is not None}
        if fenced and fenced - {range.record.log for range in view.live_ranges()}:
            await self._catalog.sync()
            for table in await self._catalog.children(records.TABLES):
                fenced -= {range.log for range in await read_ranges(self._catalog, table)}
            await self._references.require_own_catalog()
            for log in fenced:
                await self._context.storage.trim_log(log, None)
                self._context.reach("removal.log_trimmed")
                await self._context.commit_in_batches([Delete(records.log_node(log))])
                view.logs.invalidate()
                self._sweep_at = 0.0

    async def _sweep(self) -> None:
        """Delete what dead servers never committed. Storage is listed first, so each live author is in the catalog."""
        storage = self._context.storage
        paths, logs = await storage.list_files(STORES), await storage.list_logs()
        await self._catalog.sync()
        # What a dead server flushed is kept until its log has been recovered without it.
        known = {*await self._catalog.children(records.SERVERS), *await self._catalog.children(records.LOGS)}
        await self._references.require_own_catalog()
        for log in set(logs) - known:
            if records.INCARNATION.fullmatch(log):
                await storage.trim_log(log, None)
        made = {path: origin for path in paths if (origin := origin_of(path))}
        strays = await self._references.unused({path for path, by in made.items() if by.incarnation not in known})
        for table in folders_of(strays):
            await self._remove_strays(table, {path for path in strays if made[path].table == table})

    async def _remove_strays(self, table: str, strays: set[str]) -> None:
        """If a table lacks a file, the catalog and the storage disagree, and a stray may hold the only copy."""
        folder = f"{STORES}/{table}"
        needed = {path for path in paths_of(await read_ranges(self._catalog, table)) if path.startswith(folder)}
        if missing := needed.difference(await self._context.storage.list_files(folder)):
            logger.warning("%s is missing, so %d unused files beside it are kept", min(missing), len(strays))
        else:
            await self._remove_unused(strays)

    async def _remove_unused(self, paths: set[str]) -> None:
        if paths:
            await self._context.storage.delete(sorted(await self._references.unused(paths)))
            self._context.reach("removal.files_deleted")
