"""One read replica. It follows its range's record in the catalog, and the changes that the owner has synced."""

from __future__ import annotations

import asyncio
import logging
import math
from typing import Any

from hypercell.catalog import records
from hypercell.catalog.records import TableRecord
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import RangeRecord
from hypercell.rpc.channel import Channel
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.tasks import dismiss
from hypercell_idl.changes import ReadBacklog
from hypercell_idl.rangeserver import Compact, Compaction
from hypercell_idl.replicas import TableVersion
from hypercell_rangeserver.engine.layout import Layout
from hypercell_rangeserver.engine.read_view import ReadView
from hypercell_rangeserver.engine.row_view import RowView
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.metrics.requests import RequestMetrics
from hypercell_rangeserver.replicas.commons import Commons
from hypercell_rangeserver.replicas.contents import Contents
from hypercell_rangeserver.replicas.subscription import Subscription

CALL_SECONDS = 5
FIRST_PAUSE_SECONDS = 0.01  # after a failure
LONGEST_PAUSE_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Replica:
    """It stands for one generation of its table's schema. Only its own task changes its contents."""

    metrics: RequestMetrics  # once it has contents

    def __init__(self, commons: Commons, id: str, version: TableVersion) -> None:
        self.id = id
        self.version = version
        self.contents: Contents | None = None
        self.reads = 0
        self._commons = commons
        self._host = commons.host
        self._current_at = -math.inf  # it has every write that was acknowledged by this reading of the clock
        self._subscription: Subscription | None = None
        self._record_changed = asyncio.get_running_loop().create_future()
        self._record_changed.set_result(None)
        self._flush: asyncio.Future[None] | None = None  # the last that the owner was asked for
        self._task = self._host.tasks.start(self._run())

    @property
    def age(self) -> float:
        """Seconds since it was last known to have every acknowledged write; infinite if it never was."""
        return self._commons.now() - self._current_at

    @property
    def tree(self) -> LsmTree:
        return self._require_contents().tree

    def require_serving(self, generation: int, typed: bool = False) -> None:
        """Without the lease, the master may have given up telling this server of a DROP or a revoked right."""
        self._host.require_lease()
        if generation != self.version[1] or typed == (self.tree.layout.rows is None):
            raise Unavailable(Code.RANGESERVER_GENERATION_MISMATCH, "the table was altered")

    def read_view(self) -> ReadView:
        return ReadView(self.tree, self._require_contents().moment)

    def row_view(self) -> RowView:
        return RowView(self.tree, self._require_contents().moment)

    def close(self) -> None:
        self._task.cancel()
        self._unsubscribe()
        self._set_contents(None)

    def _require_contents(self) -> Contents:
        if self.contents is None:
            raise Unavailable(Code.NOT_SERVING, f"the replica of the range {self.id} is not open")
        return self.contents

    def _set_contents(self, contents: Contents | None) -> None:
        before, self.contents = self.contents, contents
        if before and before is not contents:
            before.close()
        if contents is None:
            self._current_at = -math.inf
            self._unsubscribe()
        elif contents is not before:
            self.metrics = RequestMetrics(self._host.metrics, contents.tree)
        self._commons.note_memory(self.id, contents.memory if contents else 0)

    def _unsubscribe(self) -> None:
        if self._subscription:
            self._subscription.close()
            self._subscription = None

    async def _run(self) -> None:
        backoff = None
        while True:
            try:
                if self._record_changed.done():
                    await self._read_record()
                await self._follow_owner()
                backoff = None
            except Exception as error:
                if not isinstance(error, HypercellError):  # a page may be half applied
                    logger.exception("the replica of the range %s failed, and starts again", self.id)
                    self._set_contents(None)
                    self._note_record_change()
                self._unsubscribe()
                backoff = backoff or Backoff(math.inf, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(backoff.next_pause())

    def _note_record_change(self) -> None:
        if not self._record_changed.done():
            self._record_changed.set_result(None)

    async def _read_record(self) -> None:
        self._record_changed = asyncio.get_running_loop().create_future()
        catalog, (table, generation) = self._host.incarnation.catalog, self.version
        try:
            await catalog.sync()
            stored = await catalog.get(records.range_node(table, self.id), RangeRecord, self._note_record_change)
            if stored is None or stored.record.generation != generation:
                self._set_contents(None)
            else:
                await self._commons.look_up(stored.record.owner)
                contents = self.contents
                self._set_contents(await (contents.following if contents else self._open)(stored.record))
        except HypercellError:
            self._note_record_change()
            raise

    async def _open(self, record: RangeRecord) -> Contents | None:
        table, generation = self.version
        stored = await self._host.incarnation.catalog.get(records.table_node(table), TableRecord)
        if stored is None or stored.record.dropped or stored.record.schema.generation != generation:
            return None
        return Contents(self._host.engine, table, self.id, record, Layout.of(stored.record.schema))

    async def _follow_owner(self) -> None:
        """Take one page of changes, unless the record changes first."""
        contents, commons = self.contents, self._commons
        record = contents.tree.record if contents else None
        owner = commons.channel_to(record.owner) if record and record.log == record.owner else None
        if self._subscription and self._subscription.owner is not owner:
            self._unsubscribe()
        if not (contents and owner):
            await asyncio.wait([self._record_changed])
            return
        if commons.should_be_flushed(self.id):
            self._ask_for_flush(owner)
        if commons.is_full:
            raise Unavailable(Code.BUSY, "the replicas have used up their memory")
        self._subscription = self._subscription or Subscription(owner, self.id, self.version[1], commons.now)
        reply, sent = self._subscription.oldest(contents.through)
        if not await self._comes_first(reply):
            return
        if (new := reply.result()).after > contents.through:
            await self._catch_up(contents, owner)
        else:
            self._subscription.drop_oldest()
            contents.add(new.cells, new.through)
            contents.moment, self._current_at = max(contents.moment, new.now), max(self._current_at, sent + new.waited)
        commons.note_memory(self.id, contents.memory)

    async def _catch_up(self, contents: Contents, owner: Channel) -> None:
        record = contents.tree.record
        call = ReadBacklog(self.id, self.version[1], record.start, record.end, contents.through, record.restamps)
        async with self._commons.turn_at(record.owner):
            reply = owner.call(call, CALL_SECONDS)
            reply.add_done_callback(dismiss)
            if await self._comes_first(reply):
                contents.add(reply.result().cells, reply.result().through)

    async def _comes_first(self, reply: asyncio.Future[Any]) -> bool:
        """Wait for a reply, or for a change of the record. Return whether the reply has come."""
        await asyncio.wait([reply, self._record_changed], return_when=asyncio.FIRST_COMPLETED)
        return reply.done()

    def _ask_for_flush(self, owner: Channel) -> None:
        if self._flush is None or self._flush.done():
            self._flush = owner.call(Compact(self.id, Compaction.MINOR), CALL_SECONDS)
            self._flush.add_done_callback(dismiss)
