"""Makes a logged batch over several partitions whole, even if the process that runs it dies.

The batch is stored in a hidden table, then applied, and then removed. Every gateway replays, without asking the others,
each batch that has been there for `REPLAY_AFTER_SECONDS`. Each part is stored with a ticket, by which a range that has
applied it ignores it, so a replay cannot undo a later delete. Its timestamps, expiry times and list ids are fixed too.

A backup takes its snapshots at different moments, so it *pauses* the log for that long: it adds itself to `pauses`, and
finishes every stored batch. A batch that it did not see was stored after that, sees the pause, and waits.

A row's `entry` is MessagePack: [version, [[keyspace, table, ticket, the engine's mutations], ...]].
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest, WriteTimeout
from hypercell.cql.failures import SCHEMA_PAUSES, STALE_SCHEMA, protocol_error
from hypercell.cql.plans.layouts import layout_of
from hypercell.cql.results import unpack_rows
from hypercell.model import data_types
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.model.typed_schema import Column, ColumnKind, TableOptions, TypedTable
from hypercell.model.units import SECOND
from hypercell.typed.kernels.mutation_size import growth_of
from hypercell.typed.kernels.partition_key import row_key
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import (
    Action,
    Assignment,
    Change,
    Element,
    Operator,
    Query,
    Read,
    Selector,
    Test,
    Write,
    check_growth,
)
from hypercell.typed.rows import Ticket, TypedRows
from hypercell_idl.backup import BATCH_PAUSE_SECONDS

log = logging.getLogger(__name__)

VERSION = 1
REPLAY_AFTER_SECONDS = 5
REPLAY_EVERY_SECONDS = 2
REPLAYED_AT_ONCE = 1000
REPLAY_PATIENCE_SECONDS = 10  # then a batch whose range is away gives its place to another, until the next round
PAUSE_POLL_SECONDS = 0.02

_ID = Column(1, "id", data_types.UUID, ColumnKind.PARTITION_KEY)
_ENTRY = Column(2, "entry", data_types.BLOB)
_STORED_AT = Column(3, "stored_at", data_types.BIGINT)  # microseconds from 1970
_PAUSES = Column(4, "pauses", data_types.set_of(data_types.BLOB))  # only in the row `_PAUSE_ROW`
_PAUSE_ROW = (bytes(16),)
TABLE = TypedTable(
    "system",
    "batches",
    uuid.UUID("919a4bc5-7a33-3573-b03e-13fc3f68b465"),
    (_ID, _ENTRY, _PAUSES, _STORED_AT),
    options=TableOptions(gc_grace_seconds=60),
)
_READ_PAUSES = Read(Query((Selector(_PAUSES.id),)), (row_key(_PAUSE_ROW[0]),))

# No later try can end otherwise.
_REFUSALS = (Code.BAD_KEY, Code.BAD_VALUE, Code.INVALID_ARGUMENT, Code.LIMIT_EXCEEDED)
_LASTING = (*_REFUSALS, Code.WRITE_TOO_LATE)

Mutations = Sequence[tuple[TypedTable, list[bytes]]]


class _Part(Struct, array_like=True):
    keyspace: str
    table: str
    ticket: Ticket
    mutations: bytes


class _Entry(Struct, array_like=True):
    version: int
    parts: msgspec.Raw


class _Stored(NamedTuple):
    id: bytes
    entry: bytes
    stored_at: int


async def write_each(backend: Backend, mutations: Mutations) -> None:
    """For a batch that is not logged. Some may be applied if one fails, so it raises no error that asks for a retry."""
    await _all(_write_through_alters(backend, table, b"".join(own)) for table, own in mutations)


async def _write_through_alters(backend: Backend, table: TypedTable, mutations: bytes) -> None:
    """Mutations name columns by their ids, so they suit the table after any ALTER."""
    for pause in SCHEMA_PAUSES:
        try:
            return await backend.rows(table).write(mutations)
        except HypercellError as error:
            if error.code not in STALE_SCHEMA:
                raise
        await asyncio.sleep(pause)
        await backend.refresh_schema()
        current = backend.schema.tables.get(table.keyspace, {}).get(table.name)
        if current is None or current.id != table.id:
            raise InvalidRequest(f"table {table.keyspace}.{table.name} was dropped while the batch was applied")
        table = current
    raise HypercellError(Code.REQUEST_TIMEOUT, f"the schema of {table.keyspace}.{table.name} keeps changing")


async def write_whole(backend: Backend, mutations: Mutations, consistency: int) -> None:
    id, parts = uuid.uuid4().bytes, list[tuple[TypedRows, _Part]]()
    for table, own in mutations:
        rows, packed = backend.rows(table), b"".join(own)
        check_growth(growth_of(packed))  # these two, or its range would refuse it for ever
        await rows.check_for_views(packed)
        parts.append((rows, _Part(table.keyspace, table.name, await rows.ticket(packed), packed)))
    entry, stored_at = msgspec.msgpack.encode((VERSION, [part for _, part in parts])), _microseconds(backend.now())
    values = Assignment(_ENTRY.id, Action.SET, entry), Assignment(_STORED_AT.id, Action.SET, stored_at)
    try:
        batches = await backend.batch_log()
        await batches.write(_mutation(Write(Change.INSERT, (id,), (), values, timestamp=0)))
    except HypercellError as error:
        raise protocol_error(error, consistency, "BATCH_LOG") from None
    try:
        while await _is_paused(batches):
            await asyncio.sleep(PAUSE_POLL_SECONDS)
        await _all(_apply(rows, part, may_repeat=True) for rows, part in parts)
    except HypercellError as error:
        if error.code in _REFUSALS:
            raise InvalidRequest(f"a part of the batch was refused, and others may be applied: {error.cause}") from None
        cause = f"the batch is logged, and will be applied later: {error}"
        raise WriteTimeout(cause, consistency, 0, 1, "BATCH") from None
    for rows, part in parts:
        rows.give_back(part.ticket)
    try:
        await batches.write(_removal(id))
    except HypercellError as error:
        log.warning("a batch was applied, but stays in the batch log until it is replayed: %s", error)


async def replay_forever(backend: Backend) -> None:
    """Run it as a task in each gateway, with a backend that has the service's own rights."""
    async with asyncio.TaskGroup() as tasks:
        replays = Replays(backend, tasks)
        while True:
            await asyncio.sleep(REPLAY_EVERY_SECONDS)
            await replays.start_overdue()


async def replay(backend: Backend) -> None:
    """One round, for a cluster that has no gateway."""
    async with asyncio.TaskGroup() as tasks:
        await Replays(backend, tasks).start_overdue()


class Replays:
    """Each batch is replayed by a task of its own, so that one whose range is away holds up no other."""

    def __init__(self, backend: Backend, tasks: asyncio.TaskGroup) -> None:
        self._backend = backend
        self._tasks = tasks
        self._running: set[bytes] = set()
        self._slots = asyncio.Semaphore(REPLAYED_AT_ONCE)

    async def start_overdue(self) -> None:
        try:
            await self._start_overdue()
        except HypercellError as error:
            log.warning("the batch log could not be read: %s", error)

    async def _start_overdue(self) -> None:
        backend = self._backend
        async for page in _stored_by(backend, backend.now() - REPLAY_AFTER_SECONDS * SECOND):
            if await _is_paused(await backend.batch_log()):
                return
            for stored in page:
                if stored.id not in self._running:
                    await self._slots.acquire()
                    self._running.add(stored.id)
                    self._tasks.create_task(self._replay(stored))

    async def _replay(self, stored: _Stored) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REPLAY_PATIENCE_SECONDS):
                    await _finish(self._backend, stored)
        except HypercellError as error:
            log.warning("logged batch %s could not be replayed yet: %s", uuid.UUID(bytes=stored.id), error)
        finally:
            self._running.remove(stored.id)
            self._slots.release()


class Pause:
    """From `begin` until `end`, each logged batch is either whole or not begun. See `PauseBatches`."""

    def __init__(self, backend: Backend, id: bytes) -> None:
        self._backend, self._id = backend, id

    async def begin(self) -> bool:
        await (await self._backend.batch_log()).write(self._change(Action.SET, if_in_force=False))
        async for page in _stored_by(self._backend, None):
            await _all(_finish(self._backend, stored) for stored in page)
        return True

    async def renew(self) -> bool:
        return (await (await self._backend.batch_log()).write_if(self._change(Action.SET))).applied

    async def end(self) -> bool:
        return (await (await self._backend.batch_log()).write_if(self._change(Action.DELETE))).applied

    def _change(self, action: Action, if_in_force: bool = True) -> bytes:
        own = Assignment(_PAUSES.id, action, b"", Element(self._id))
        tests = (Test(Selector(_PAUSES.id), Operator.CONTAINS, (self._id,)),) if if_in_force else ()
        return _mutation(Write(Change.UPDATE, _PAUSE_ROW, (), (own,), ttl=BATCH_PAUSE_SECONDS, tests=tests))


async def _is_paused(batches: TypedRows) -> bool:
    return bool((await batches.read(_READ_PAUSES)).count)


async def _stored_by(backend: Backend, time: int | None) -> AsyncIterator[list[_Stored]]:
    """Yield the batches that were stored by then, or else all. The backend's schema is no older than they are."""
    due = Test(Selector(_STORED_AT.id), Operator.LE, (_microseconds(2**63 - 1 if time is None else time),))
    query = Query(tuple(Selector(column.id) for column in (_ID, _ENTRY, _STORED_AT)), (due,))
    batches, after = await backend.batch_log(), None
    while True:
        page = await batches.read(Read(query, after=after, limit=REPLAYED_AT_ONCE, max_bytes=4 * MIB))
        if page.count:
            await backend.refresh_schema()
            rows = ([value or b"" for value in row] for row in unpack_rows(page.rows, 3))
            yield [_Stored(id, entry, 1000 * int.from_bytes(at, signed=True)) for id, entry, at in rows]
        if (after := page.resume) is None:
            return


async def _finish(backend: Backend, stored: _Stored) -> None:
    """Apply and remove a batch. What can never be applied is given up; after any other failure, it stays stored."""

    async def finish_part(part: _Part) -> None:
        if (table := backend.schema.tables.get(part.keyspace, {}).get(part.table)) is None:
            return
        # A range may have forgotten the ticket. A repeat is still harmless while the tombstones since then last.
        may_repeat = 2 * (backend.now() - stored.stored_at) < table.options.gc_grace_seconds * SECOND
        try:
            await _apply(backend.rows(table), part, may_repeat)
        except HypercellError as error:
            if error.code not in _LASTING:
                raise
            log.error("logged batch %s is given up for %s.%s: %s", name, part.keyspace, part.table, error)

    name = uuid.UUID(bytes=stored.id)
    try:
        entry = msgspec.msgpack.decode(stored.entry, type=_Entry)
        if entry.version != VERSION:  # a gateway of a later release will replay it
            raise HypercellError(Code.BAD_FORMAT, f"it has version {entry.version}, and this release reads {VERSION}")
        await _all(map(finish_part, msgspec.msgpack.decode(entry.parts, type=list[_Part])))
    except msgspec.DecodeError as error:
        log.error("logged batch %s is damaged, and is given up: %s", name, error)
    await (await backend.batch_log()).write(_removal(stored.id))


async def _apply(rows: TypedRows, part: _Part, may_repeat: bool) -> None:
    """If its table was truncated or dropped since, the part counts as having come before that."""
    try:
        await rows.write_once(part.ticket, part.mutations, may_repeat)
    except HypercellError as error:
        if error.code is not Code.TABLE_NOT_FOUND:
            raise


async def _all(calls: Iterable[Awaitable[None]]) -> None:
    """Wait for all, even if one fails."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if outcome is not None:
            raise outcome


def _mutation(write: Write) -> bytes:
    return WriteTemplate(layout_of(TABLE), write).bind()


def _removal(id: bytes) -> bytes:
    """An id is used once, so fixed timestamps order its two writes whatever the clocks say."""
    return _mutation(Write(Change.DELETE_PARTITION, (id,), timestamp=1))


def _microseconds(nanoseconds: int) -> bytes:
    return (nanoseconds // 1000).to_bytes(8, signed=True)
