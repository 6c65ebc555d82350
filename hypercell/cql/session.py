"""Runs statements. This is where the gateway, the shell and the Python API enter the library.

    session = Session(backend)                          # one for each user; `backend.py` says what it needs
    prepared = await session.prepare(text, keyspace)    # the keyspace from USE, or None
    result = await session.execute(prepared, Options(values, page_size, paging_state))
    result = await session.batch("logged", [(prepared, values), ...], Options())

A session keeps nothing between calls: the caller keeps the keyspace and the prepared statements. Every error is a
`CqlError`. Each call checks the user's rights first.

A statement that was prepared before an ALTER or a DROP never runs with its old plan. `execute` and `batch` prepare it
again, each time, so a cache should replace its entry with `await session.current(prepared)` when the schema changes.
If its markers would then have other types, they raise `Unprepared`. `Rows.columns` always describes the rows.

`start` and `start_batch` run the common statements from the protocol's bytes, with no task:

    session.start(prepared, group)                      # many executions at once: see `plans/shortcuts.py`
    if started := session.start_batch(kind, prepared, wire_values, timestamp, consistency):
        future, finish = started
        ...                                             # once the future is done
        result = finish(future)

None from either step of a batch means that nothing was applied, and that `batch` must run it.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any

from hypercell.cql import hints
from hypercell.cql.backend import Backend
from hypercell.cql.errors import CqlError, InvalidRequest, Unprepared
from hypercell.cql.failures import SCHEMA_PAUSES, STALE_SCHEMA, protocol_error
from hypercell.cql.needs import Need, needs_of
from hypercell.cql.options import Consistency, Options
from hypercell.cql.plans import Plan
from hypercell.cql.plans.batches import WRITE_TYPES, Batch, BatchKind, check_partitions, suits
from hypercell.cql.plans.shortcuts import E, Group, Wire
from hypercell.cql.plans.writes import SingleWrite
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import Result, Rows, Void
from hypercell.cql.slow_statements import SlowStatements
from hypercell.cql.syntax import parse
from hypercell.cql.values import Value
from hypercell.model.data_types import Kind
from hypercell.model.errors import Code, HypercellError

MAX_INLINE_CHARACTERS = 4 * 1024  # a longer statement is prepared on a thread, so that the event loop goes on

Running = tuple[asyncio.Future[Any], Callable[[asyncio.Future[Any]], Result | None]]


class Session:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.slow = SlowStatements(backend)  # the caller of `start` times its groups itself

    async def prepare(self, text: str, keyspace: str | None) -> Prepared:
        """Before it refuses a statement, it makes sure that the schema has what another gateway may just have added."""
        backend, is_long = self._backend, len(text) > MAX_INLINE_CHARACTERS

        async def planned() -> Prepared:
            arguments = text, parsed, keyspace, backend.schema, backend.now
            return await asyncio.to_thread(Prepared, *arguments) if is_long else Prepared(*arguments)

        try:
            parsed = await asyncio.to_thread(parse, text) if is_long else parse(text)
            self._require(needs_of(parsed.statement, keyspace))
            schema = backend.schema
            try:
                return await planned()
            except InvalidRequest:
                await backend.refresh_schema()
                if backend.schema is schema:
                    raise
            return await planned()
        except InvalidRequest as error:
            raise await self._with_hint(error, text, keyspace) from None
        except HypercellError as error:
            raise protocol_error(error, Consistency.ONE, None) from None

    async def current(self, prepared: Prepared) -> Prepared:
        """Return the statement as it is under the present schema."""
        if prepared.is_current(self._backend.schema):
            return prepared
        again = await self.prepare(prepared.text, prepared.keyspace)
        if [marker.type for marker in again.markers] != [marker.type for marker in prepared.markers]:
            raise Unprepared(prepared.id)
        return again

    async def execute(self, prepared: Prepared, options: Options) -> Result:
        _check_count(prepared, options.values)

        def run(current: dict[Prepared, Prepared]) -> Awaitable[Result]:
            return current[prepared].plan.run(self._backend, options)

        began, next_state = perf_counter_ns(), None
        try:
            result = await self._run([prepared], run, options, prepared.plan.write_type)
            next_state = result.paging_state if isinstance(result, Rows) else None
            return result
        except InvalidRequest as error:
            if prepared.tables:  # it was prepared again, which gave the hint
                raise
            raise await self._with_hint(error, prepared.text, prepared.keyspace) from None
        finally:
            self.slow.ran_page(prepared, began, options.paging_state, next_state)

    async def batch(
        self, kind: BatchKind, statements: Sequence[tuple[Prepared, Sequence[Value]]], options: Options
    ) -> Result:
        """The protocol's BATCH, in which each statement has values of its own."""
        for prepared, values in statements:
            _single_write(prepared.plan)
            _check_count(prepared, values)

        def run(current: dict[Prepared, Prepared]) -> Awaitable[Result]:
            plans = [_single_write(current[prepared].plan) for prepared, _ in statements]
            templates = [plan.shortcut.template if plan.shortcut else None for plan in plans]
            batch = Batch(kind, [plan.modification for plan in plans])
            return batch.apply(self._backend, [values for _, values in statements], options, templates)

        distinct = list(dict.fromkeys(prepared for prepared, _ in statements))
        is_conditional = any(prepared.plan.write_type == "CAS" for prepared in distinct)
        began = perf_counter_ns()
        try:
            return await self._run(distinct, run, options, "CAS" if is_conditional else WRITE_TYPES[kind])
        finally:
            self.slow.ran_batch(kind, distinct, began)

    def start(self, prepared: Prepared, group: Group[E]) -> None:
        """The statement must be current."""
        plan = prepared.plan
        if (shortcut := plan.shortcut) and group.consistency in shortcut.levels:
            try:
                self._require(prepared.needs)
                return shortcut.start(self._backend.rows(plan.tables[0]), group)
            except HypercellError:
                pass
        return group.answer(group.executions, None)

    def start_batch(
        self, kind: BatchKind, prepared: Prepared, values: Sequence[Wire], timestamp: int | None, consistency: int
    ) -> Running | None:
        """For a BATCH that repeats one statement, which must be current."""
        plan = prepared.plan
        if not (isinstance(plan, SingleWrite) and plan.shortcut) or plan.shortcut.is_conditional:
            return None
        table, template = plan.modification.table, plan.shortcut.template
        if not suits(kind, table) or plan.modification.reads_list:
            return None
        try:
            self._require(prepared.needs)
            mutations = template.bind_batch(values, timestamp)
            needs_one_time = kind == "logged" or (timestamp is None and not table.has_counters)
            if not mutations or (len(mutations) > 1 and needs_one_time):
                return None
            result = Void(check_partitions(kind, [(table, mutations)]))
            future = self._backend.rows(table).write(b"".join(mutations))
        except HypercellError:
            return None
        return future, partial(self._finish_batch, kind, prepared, perf_counter_ns(), result, consistency)

    def _finish_batch(
        self, kind: BatchKind, prepared: Prepared, began: int, result: Void, level: int, future: asyncio.Future[Any]
    ) -> Result | None:
        self.slow.ran_batch(kind, (prepared,), began)
        try:
            future.result()
        except HypercellError as error:
            if error.code in STALE_SCHEMA:
                return None
            raise protocol_error(error, level, WRITE_TYPES[kind]) from None
        return result

    async def _run(
        self,
        statements: list[Prepared],
        run: Callable[[dict[Prepared, Prepared]], Awaitable[Result]],
        options: Options,
        write_type: str | None,
    ) -> Result:
        """Run them under the present schema, and again if that turns out to be out of date."""
        pauses = iter(SCHEMA_PAUSES)
        try:
            for prepared in statements:
                self._require(prepared.needs)
            while True:
                current = {prepared: await self.current(prepared) for prepared in statements}
                try:
                    return await run(current)
                except InvalidRequest:
                    await self._check_user_types(statements)
                    raise
                except HypercellError as error:
                    is_stale = error.code in STALE_SCHEMA and not isinstance(error, CqlError)
                    if not is_stale or (pause := next(pauses, None)) is None:
                        raise
                await asyncio.sleep(pause)
                await self._backend.refresh_schema()
        except HypercellError as error:
            raise protocol_error(error, options.consistency, write_type) from None

    async def _with_hint(self, error: InvalidRequest, text: str, keyspace: str | None) -> CqlError:
        if not hints.is_about_missing_table(error, text):
            return error
        try:
            return await hints.with_hint(error, text, keyspace, self._backend.client)
        except HypercellError as refusal:
            return protocol_error(refusal, Consistency.ONE, None) if refusal.code is Code.ACCESS_DENIED else error

    async def _check_user_types(self, statements: list[Prepared]) -> None:
        """A refused value may have a field that was just added through another gateway. Then raise `Unprepared`."""
        for prepared in statements:
            if any(part.kind is Kind.USER for marker in prepared.markers for part in marker.type.walk()):
                await self._backend.refresh_schema()
                await self.current(prepared)

    def _require(self, needs: Iterable[Need]) -> None:
        for right, keyspace in needs:
            self._backend.require(right, keyspace)


def _single_write(plan: Plan) -> SingleWrite:
    if not isinstance(plan, SingleWrite):
        raise InvalidRequest("a batch can hold only INSERT, UPDATE and DELETE statements")
    return plan


def _check_count(prepared: Prepared, values: Sequence[Value]) -> None:
    if len(values) != len(prepared.markers):
        raise InvalidRequest(f"the statement has {len(prepared.markers)} bind markers, but {len(values)} values came")
