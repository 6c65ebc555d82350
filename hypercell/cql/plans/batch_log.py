"""Makes a logged batch over several partitions whole, even if the process that runs it dies.

The batch is stored in a hidden table, then applied, and then removed. Its mutations have their timestamps, expiry times
and list ids fixed, so applying them again changes nothing, for as long as tombstones last. Every gateway therefore
replays, without asking the others, each batch that has been there for `REPLAY_AFTER_SECONDS`.

A row's `entry` is MessagePack: [version, [[keyspace, table, storage id, the engine's mutations], ...]].
"""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Sequence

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
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Operator, Query, Read, Selector, Test, Write

log = logging.getLogger(__name__)

VERSION = 1
REPLAY_AFTER_SECONDS = 5  # a batch that is still being applied then is applied twice, which does no harm
REPLAY_EVERY_SECONDS = 2
REPLAYED_AT_ONCE = 100

_ID = Column(1, "id", data_types.UUID, ColumnKind.PARTITION_KEY)
_ENTRY = Column(2, "entry", data_types.BLOB)
_STORED_AT = Column(3, "stored_at", data_types.BIGINT)  # microseconds from 1970
TABLE = TypedTable(
    "system",
    "batches",
    uuid.UUID("919a4bc5-7a33-3573-b03e-13fc3f68b465"),
    (_ID, _ENTRY, _STORED_AT),
    options=TableOptions(gc_grace_seconds=60),
)


class _Part(Struct, array_like=True):
    keyspace: str
    table: str
    storage_id: str  # which TRUNCATE changes, as does dropping the table and making it again
    mutations: bytes


class _Entry(Struct, array_like=True):
    version: int
    parts: msgspec.Raw


async def write_each(backend: Backend, mutations: Sequence[tuple[TypedTable, list[bytes]]]) -> None:
    """Wait for all, even if one fails. Some may then be applied, so it never raises an error that asks for a retry."""
    calls = [_write_through_alters(backend, table, b"".join(own)) for table, own in mutations]
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if outcome is not None:
            raise outcome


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


async def write_whole(backend: Backend, mutations: Sequence[tuple[TypedTable, list[bytes]]], consistency: int) -> None:
    id = uuid.uuid4().bytes
    parts = [_Part(t.keyspace, t.name, await backend.rows(t).storage_id(), b"".join(own)) for t, own in mutations]
    entry, stored_at = msgspec.msgpack.encode((VERSION, parts)), _microseconds(backend.now())
    values = Assignment(_ENTRY.id, Action.SET, entry), Assignment(_STORED_AT.id, Action.SET, stored_at)
    try:
        batches = await backend.batch_log()
        await batches.write(_mutation(Write(Change.INSERT, (id,), (), values, timestamp=0)))
    except HypercellError as error:
        raise protocol_error(error, consistency, "BATCH_LOG") from None
    try:
        await write_each(backend, mutations)
    except HypercellError as error:
        cause = f"the batch is logged, and will be applied later: {error}"
        raise WriteTimeout(cause, consistency, 0, 1, "BATCH") from None
    try:
        await batches.write(_removal(id))
    except HypercellError as error:
        log.warning("a batch was applied, but stays in the batch log until it is replayed: %s", error)


async def replay_forever(backend: Backend) -> None:
    """Run it as a task in each gateway, with a backend that has the service's own rights."""
    while True:
        await asyncio.sleep(REPLAY_EVERY_SECONDS)
        try:
            await replay(backend)
        except HypercellError as error:
            log.warning("the batch log could not be read: %s", error)


async def replay(backend: Backend) -> int:
    """Apply and remove the batches that are overdue. Return how many there were."""
    due = Test(Selector(_STORED_AT.id), Operator.LE, (_microseconds(backend.now() - REPLAY_AFTER_SECONDS * 10**9),))
    query, batches = Query((Selector(_ID.id), Selector(_ENTRY.id)), (due,)), await backend.batch_log()
    count, after = 0, None
    while True:
        page = await batches.read(Read(query, after=after, limit=REPLAYED_AT_ONCE, max_bytes=4 * MIB))
        if page.count:
            await backend.refresh_schema()
            rows = unpack_rows(page.rows, 2)
            count += sum(await asyncio.gather(*(_replay_one(backend, id or b"", entry or b"") for id, entry in rows)))
        if (after := page.resume) is None:
            return count


async def _replay_one(backend: Backend, id: bytes, stored: bytes) -> bool:
    """One that fails stays in the log, and does not hold the others up."""
    try:
        entry = msgspec.msgpack.decode(stored, type=_Entry)
        if entry.version != VERSION:
            raise HypercellError(Code.BAD_FORMAT, f"it has version {entry.version}, and this release reads {VERSION}")
        for part in msgspec.msgpack.decode(entry.parts, type=list[_Part]):
            table = backend.schema.tables.get(part.keyspace, {}).get(part.table)
            if table and await (rows := backend.rows(table)).storage_id() == part.storage_id:
                await rows.write(part.mutations)
        await (await backend.batch_log()).write(_removal(id))
    except (HypercellError, msgspec.DecodeError) as error:
        log.warning("logged batch %s could not be replayed: %s", uuid.UUID(bytes=id), error)
        return False
    return True


def _mutation(write: Write) -> bytes:
    return WriteTemplate(layout_of(TABLE), write).bind()


def _removal(id: bytes) -> bytes:
    """An id is used once, so fixed timestamps order its two writes whatever the clocks say."""
    return _mutation(Write(Change.DELETE_PARTITION, (id,), timestamp=1))


def _microseconds(nanoseconds: int) -> bytes:
    return (nanoseconds // 1000).to_bytes(8, signed=True)
