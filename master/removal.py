"""Removes what nothing refers to any more: dropped tables, replaced files, and what dead servers left behind.

A file can gain a reference in two ways only: its creator commits it, or a range that refers to it splits.
So it is safe to delete once its creator has committed it or is dead, and a reading of all the
table's ranges, begun after that, lacks it.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict

from hypercell.catalog import records
from hypercell.catalog.connection import Delete, in_transactions
from hypercell.catalog.records import GarbageRecord, RangeRecord, TableRecord
from hypercell.errors import Code, Fenced, HypercellError, Unavailable
from master.assignment import reconcile
from master.context import RETRY_SECONDS, Context

READING_TRIES = 5
SWEEP_SECONDS = 300  # a server that wakes from a freeze may leave a file after its own sweep

logger = logging.getLogger(__name__)


class Removal:
    def __init__(self, context: Context) -> None:
        self.wanted = asyncio.Event()
        self._context = context
        self._catalog = context.catalog
        self._view = context.view
        self._sweep_at = 0.0
        self._dropping: set[str] = set()

    def finish_drops(self) -> None:
        for table, stored in self._view.tables.children.items():
            if stored.record.dropped and table not in self._context.unfinished and table not in self._dropping:
                self._dropping.add(table)
                self._context.tasks.spawn(self._drop_table(table))

    async def step(self) -> None:
        await self._remove_garbage()
        await self._remove_logs()
        if time.monotonic() > self._sweep_at:
            await self._sweep()
            self._sweep_at = time.monotonic() + SWEEP_SECONDS

    async def _drop_table(self, table: str) -> None:
        context, node = self._context, records.table_node(table)
        try:
            # The view may be from the time when the table was being created.
            stored = await self._catalog.get(node, TableRecord)
            if stored is None or not stored.record.dropped:
                return
            ranges = await self._catalog.get_each(node, await self._catalog.children(node), RangeRecord)
            for owner in {record.owner for record, _ in ranges.values()}:
                ids = [id for id, (record, _) in ranges.items() if record.owner == owner]
                for failure in (await reconcile(context, owner, dict.fromkeys(ids, table))).values():
                    raise failure
            context.reach("drop.closed")
            await self._delete([Delete(f"{node}/{id}", version) for id, (_, version) in ranges.items()])
            await context.storage.delete(await context.storage.list_files(f"{records.STORES}/{table}"))
            context.reach("drop.emptied")
            await self._delete([Delete(node)])
        except HypercellError as error:
            logger.info("the table %s is not quite gone yet: %s", table, error)
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._dropping.discard(table)
            self._view.tables.doubt()
            self._view.tables.doubt(table)

    async def _remove_garbage(self) -> None:
        names = await self._catalog.children(records.GARBAGE, self.wanted.set)
        by_table = defaultdict[str, set[str]](set)
        for record, _ in (await self._catalog.get_each(records.GARBAGE, names, GarbageRecord)).values():
            by_table[record.table].update(record.paths)
        await self._remove_unused(by_table)
        await self._delete([Delete(f"{records.GARBAGE}/{name}") for name in names])

    async def _remove_logs(self) -> None:
        """Remove the fenced logs that no range needs."""
        view = self._view
        fenced = {log for log, stored in view.logs.children.items() if stored.record.ends is not None}
        if fenced and fenced - {range.record.log for range in view.live_ranges()}:
            await self._catalog.sync()
            for table in await self._catalog.children(records.TABLES):
                fenced -= {range.log for range in await self._read_ranges(table)}
            await self._require_own_catalog()
            for log in fenced:
                await self._context.storage.trim_log(log, None)
                self._context.reach("removal.log_trimmed")
                await self._delete([Delete(records.log_node(log))])
                view.logs.doubt()
                self._sweep_at = 0.0

    async def _sweep(self) -> None:
        """Find what dead servers wrote and never committed. Storage is listed first, so its authors had joined."""
        storage = self._context.storage
        paths, logs = await storage.list_files(records.STORES), await storage.list_logs()
        await self._catalog.sync()
        live = set(await self._catalog.children(records.SERVERS))
        unknown = set(logs) - live - set(await self._catalog.children(records.LOGS))
        await self._require_own_catalog()
        for log in unknown:
            await storage.trim_log(log, None)
        by_table = defaultdict[str, set[str]](set)
        for path in paths:
            if (made := records.origin_of(path)) and made.incarnation not in live:
                by_table[made.table].add(path)
        await self._remove_unused(by_table)

    async def _remove_unused(self, paths_by_table: dict[str, set[str]]) -> None:
        for table, paths in paths_by_table.items():
            used = {path for range in await self._read_ranges(table) for path in range.paths}
            await self._require_own_catalog()
            await self._context.storage.delete(sorted(paths - used))
            self._context.reach("removal.files_deleted")

    async def _require_own_catalog(self) -> None:
        """Call between reading and deleting. A catalog that was lost or replaced lacks every file, and this master."""
        if self._context.incarnation.id not in await self._catalog.children(records.MASTERS):
            raise Fenced(f"{self._context.incarnation.id} is no longer in the catalog")

    async def _read_ranges(self, table: str) -> list[RangeRecord]:
        """Read all of a table's ranges from the catalog itself; none if the table was dropped."""
        node = records.table_node(table)
        for _ in range(READING_TRIES):
            stored = await self._catalog.get(node, TableRecord)
            if stored is None or stored.record.dropped:
                return []
            found = await self._catalog.get_each(node, await self._catalog.children(node), RangeRecord)
            if records.covers_table(ranges := [record for record, _ in found.values()]):
                return ranges
        raise Unavailable(Code.BUSY, f"the ranges of the table {table} keep changing")

    async def _delete(self, nodes: list[Delete]) -> None:
        for batch in in_transactions(nodes):
            await self._context.incarnation.commit(batch)
