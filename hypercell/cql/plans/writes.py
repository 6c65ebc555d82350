"""Runs one INSERT, UPDATE or DELETE."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

from msgspec.structs import replace

from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import SERIAL_LEVELS, Consistency, Options
from hypercell.cql.plans.conditional import Conditional
from hypercell.cql.plans.modifications import Modification
from hypercell.cql.plans.operands import NotPlain
from hypercell.cql.plans.plan import Plan
from hypercell.cql.plans.shared_time import shared_time
from hypercell.cql.plans.shortcuts import WriteShortcut
from hypercell.cql.plans.write_room import WriteRoom, checked_size
from hypercell.cql.results import Result, Void
from hypercell.cql.values import Value
from hypercell.model.errors import HypercellError
from hypercell.typed.kernels.write_template import WriteTemplate, combine
from hypercell.typed.rows import TypedRows

WRITES_PER_TURN = 256  # that one statement binds or resolves before other requests get a turn


class SingleWrite(Plan):
    def __init__(self, modification: Modification, markers: int) -> None:
        self.modification, self.tables, self._markers = modification, (modification.table,), markers
        self._conditional = Conditional([modification], is_batch=False) if modification.is_conditional else None
        self.write_type = "CAS" if self._conditional else "COUNTER" if modification.table.has_counters else "SIMPLE"

    @cached_property
    def shortcut(self) -> WriteShortcut | None:
        modification, conditional = self.modification, self._conditional
        with suppress(NotPlain, HypercellError):  # `run` gives the error of a constant that is out of range
            write = modification.plain(conditional.report if conditional else ())
            template = WriteTemplate(modification.layout, write, self._markers)
            return WriteShortcut(template, self.write_type or "", conditional.result if conditional else None)
        return None

    async def run(self, backend: Backend, options: Options) -> Result:
        table = self.modification.table
        check_consistency(options, self.write_type)
        if self._conditional:
            return await self._conditional.apply(backend.rows(table), [options.values], options)
        mutations = await self._mutations(options)
        if len(mutations) > 1 and options.timestamp is None and not table.has_counters:
            timestamp = await shared_time(backend, [(table, mutations)]) // 1000
            mutations = await self._mutations(replace(options, timestamp=timestamp))
        if len(mutations) > 1 and self.modification.reads_list:
            mutations = await resolved(backend.rows(table), mutations)
        if mutations:
            await backend.rows(table).write(b"".join(mutations))
        return Void()

    async def _mutations(self, options: Options) -> list[bytes]:
        return combine(await mutations_of(self.modification, options.values, options, WriteRoom(options)))


async def mutations_of(
    modification: Modification, values: Sequence[Value], options: Options, room: WriteRoom, list_id: int = 0
) -> list[bytes]:
    mutations = []
    for write in modification.bind(values):
        template = WriteTemplate(modification.layout, write)
        mutations.append(await room.fit(partial(template.bind, (), options.timestamp, options.now, list_id)))
        if len(mutations) % WRITES_PER_TURN == 0:
            await asyncio.sleep(0)
    return mutations


async def resolved(rows: TypedRows, mutations: list[bytes]) -> list[bytes]:
    """Do their reads of lists first, so that an index that is out of bounds in one partition leaves all unchanged."""
    done: list[bytes] = []
    for start in range(0, len(mutations), WRITES_PER_TURN):
        done += await asyncio.gather(*map(rows.resolve, mutations[start : start + WRITES_PER_TURN]))
        checked_size(sum(map(len, done)))
    return done


def check_consistency(options: Options, write_type: str | None) -> None:
    level = options.consistency
    if level in SERIAL_LEVELS or (level is Consistency.ANY and write_type == "COUNTER"):
        raise InvalidRequest(
            f"{level.name} is not a consistency level for {'counters' if write_type == 'COUNTER' else 'writes'}"
        )
    if write_type == "CAS" and options.serial_consistency not in SERIAL_LEVELS:
        raise InvalidRequest(
            f"the serial consistency must be SERIAL or LOCAL_SERIAL, not {options.serial_consistency.name}"
        )
