"""Batches. What a batch does to one partition is always atomic; `batch_log.py` makes a logged one whole."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec.structs import replace

from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import Options
from hypercell.cql.plans import batch_log
from hypercell.cql.plans.conditional import Conditional
from hypercell.cql.plans.modifications import Modification
from hypercell.cql.plans.plan import Plan
from hypercell.cql.plans.shared_time import shared_time
from hypercell.cql.plans.using import Using
from hypercell.cql.plans.write_room import WriteRoom
from hypercell.cql.plans.writes import WRITES_PER_TURN, check_consistency, mutations_of, resolved
from hypercell.cql.restrictions.keys import check_key_count
from hypercell.cql.results import Result, Void
from hypercell.cql.values import Value
from hypercell.model.errors import HypercellError
from hypercell.model.limits import KIB
from hypercell.model.typed_schema import TypedTable
from hypercell.model.units import SECOND
from hypercell.typed.kernels.write_template import WriteTemplate, combine, row_key_of

BatchKind = Literal["logged", "unlogged", "counter"]
WRITE_TYPES = {"logged": "BATCH", "unlogged": "UNLOGGED_BATCH", "counter": "COUNTER"}

# Cassandra's limits, which hold only for a batch over several partitions.
MAX_BATCH_BYTES, WARNED_BATCH_BYTES = 50 * KIB, 5 * KIB
WARNED_UNLOGGED_PARTITIONS = 10

Mutations = list[tuple[TypedTable, list[bytes]]]  # one for each partition of each table


class Batch(Plan):
    """`BEGIN BATCH`, whose parts share one list of values, or the protocol's BATCH, where each has its own."""

    def __init__(self, kind: BatchKind, parts: Sequence[Modification], using: Using | None = None) -> None:
        self._kind, self._parts, self._using = kind, parts, using
        self.tables = tuple({(part.table.keyspace, part.table.name): part.table for part in parts}.values())
        is_conditional = any(part.is_conditional for part in parts)
        _check_counters(kind, self.tables)
        if using and using.ttl:
            raise InvalidRequest("a batch cannot have USING TTL; give it to each statement")
        if using and using.timestamp:
            if is_conditional or kind == "counter" or any(table.has_counters for table in self.tables):
                raise InvalidRequest("a batch with conditions or counters cannot have USING TIMESTAMP")
            if any(part.using.timestamp for part in parts):
                raise InvalidRequest("USING TIMESTAMP can be given to a batch or to its statements, not to both")
        if is_conditional and len(self.tables) > 1:
            raise InvalidRequest("a batch with conditions must stay within one table")
        self._conditional = Conditional(parts, is_batch=True) if is_conditional else None
        self.write_type = "CAS" if is_conditional else WRITE_TYPES[kind]

    async def run(self, backend: Backend, options: Options) -> Result:
        return await self.apply(backend, [options.values] * len(self._parts), options)

    async def apply(
        self,
        backend: Backend,
        values: Sequence[Sequence[Value]],
        options: Options,
        templates: Sequence[WriteTemplate | None] = (),
    ) -> Result:
        """A part that has a template is bound by that."""
        if self._conditional:
            check_consistency(options, self.write_type)
            return await self._conditional.apply(backend.rows(self.tables[0]), values, options)
        if self._using and (timestamp := self._using.bind_timestamp(options.values)) is not None:
            options = replace(options, timestamp=timestamp)
        mutations = await self._mutations(values, options, templates)
        warnings, is_spread = check_partitions(self._kind, mutations), _is_spread(mutations)
        if is_spread and self._needs_one_time(options):
            is_ordered = options.timestamp is None or any(part.adds_to_list for part in self._parts)
            clock = await shared_time(backend, mutations) if is_ordered else backend.now()
            mutations = await self._mutations_as_of(clock, values, options, templates)
        if is_spread and any(part.reads_list for part in self._parts):
            mutations = [(table, await resolved(backend.rows(table), own)) for table, own in mutations]
        if is_spread and self._kind == "logged":
            await backend.write_whole(mutations, options.consistency)
        elif len(mutations) == 1:
            await backend.rows(mutations[0][0]).write(b"".join(mutations[0][1]))
        else:
            await batch_log.write_each(backend, mutations)
        return Void(warnings)

    def _needs_one_time(self, options: Options) -> bool:
        return not self.tables[0].has_counters and (options.timestamp is None or self._kind == "logged")

    async def _mutations_as_of(
        self, clock: int, values: Sequence[Sequence[Value]], options: Options, templates: Sequence[WriteTemplate | None]
    ) -> Mutations:
        """Leave no range server to choose a time, so that all partitions, and any replay, get the same times."""
        timestamp = clock // 1000 if options.timestamp is None else options.timestamp
        now = clock // SECOND if options.now is None else options.now
        return await self._mutations(values, replace(options, timestamp=timestamp, now=now), templates, list_id=clock)

    async def _mutations(
        self,
        values: Sequence[Sequence[Value]],
        options: Options,
        templates: Sequence[WriteTemplate | None],
        list_id: int = 0,
    ) -> Mutations:
        by_table: dict[tuple[str, str], list[bytes]] = {(table.keyspace, table.name): [] for table in self.tables}
        room, count, count_at_pause = WriteRoom(options), 0, 0
        for at, part in enumerate(self._parts):
            bound = None
            if templates and (template := templates[at]):
                bind = partial(template.bind, values[at], options.timestamp, options.now, list_id)
                with suppress(HypercellError):  # the part itself words the error
                    bound = [await room.fit(bind)]
            bound = bound or await mutations_of(part, values[at], options, room, list_id)
            by_table[part.table.keyspace, part.table.name] += bound
            count += len(bound)
            check_key_count(count - at - 1)  # those that IN has added
            if count >= count_at_pause + WRITES_PER_TURN:
                count_at_pause = count
                await asyncio.sleep(0)
        return [(table, combine(own)) for table, own in zip(self.tables, by_table.values(), strict=True) if own]


def _is_spread(mutations: Mutations) -> bool:
    return sum(len(own) for _, own in mutations) > 1


def check_partitions(kind: BatchKind, mutations: Mutations) -> tuple[str, ...]:
    """Refuse a large batch over several partitions, as Cassandra does, and return its warnings for a smaller one."""
    partitions, size = set(), 0
    for table, own in mutations:
        for mutation in own:
            partitions.add((table.keyspace, key := row_key_of(mutation)))
            size += len(mutation) - len(key)
    if len(partitions) <= 1:
        return ()
    if size > MAX_BATCH_BYTES:
        raise InvalidRequest(
            f"Batch too large: it has {size} bytes, and one over several partitions may have {MAX_BATCH_BYTES}"
        )
    warnings, names = [], ", ".join(f"{table.keyspace}.{table.name}" for table, _ in mutations)
    if size > WARNED_BATCH_BYTES:
        warnings.append(
            f"Batch for [{names}] is of size {size}; over several partitions, {MAX_BATCH_BYTES} is the limit"
        )
    if kind != "logged" and len(partitions) > WARNED_UNLOGGED_PARTITIONS:
        warnings.append(f"Unlogged batch covering {len(partitions)} partitions of [{names}] is not atomic")
    return tuple(warnings)


def suits(kind: BatchKind, table: TypedTable) -> bool:
    return kind != ("logged" if table.has_counters else "counter")


def _check_counters(kind: BatchKind, tables: Sequence[TypedTable]) -> None:
    if len({table.has_counters for table in tables}) > 1:
        raise InvalidRequest("a batch cannot write both counters and other columns")
    if tables and not suits(kind, tables[0]):
        raise InvalidRequest("counters need a COUNTER or UNLOGGED batch, and a COUNTER batch can write only counters")
