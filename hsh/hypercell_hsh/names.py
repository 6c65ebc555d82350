"""Looks names up for completion."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from hypercell.model.errors import HypercellError
from hypercell.model.paths import resolve
from hypercell_hsh.interpreter import Interpreter

if TYPE_CHECKING:
    from hypercell.cql.schema import Schema

T = TypeVar("T")

LOOK_UP_SECONDS = 2  # then Tab offers no names


class ClusterNames:
    """A lookup returns nothing if it fails or is slow. Nothing is cached, so a new table is offered at once."""

    def __init__(self, runner: asyncio.Runner, interpreter: Interpreter) -> None:
        self._runner = runner
        self._client = interpreter.client
        self._interpreter = interpreter

    @property
    def keyspace(self) -> str | None:
        return self._interpreter.keyspace

    def listing(self, namespace: str) -> list[tuple[str, bool]]:
        base = "/" if namespace.startswith("/") else self._interpreter.namespace
        return self._ask(self._client.listing(resolve(base, namespace)))

    def families(self, table: str) -> list[str]:
        return self._ask(self._families(resolve(self._interpreter.namespace, table)))

    def snapshots(self, namespace: str) -> list[str]:
        return [
            each.name for each in self._ask(self._client.snapshots(resolve(self._interpreter.namespace, namespace)))
        ]

    def keyspaces(self) -> list[str]:
        return self._in_schema(lambda schema: schema.keyspaces)

    def typed_tables(self, keyspace: str) -> list[str]:
        return self._in_schema(lambda schema: schema.tables.get(keyspace, ()))

    def columns(self, keyspace: str, table: str) -> list[str]:
        def names_in(schema: Schema) -> Iterable[str]:
            found = schema.tables.get(keyspace, {}).get(table)
            return found.by_name if found else ()

        return self._in_schema(names_in)

    def _in_schema(self, names_in: Callable[[Schema], Iterable[str]]) -> list[str]:
        async def look_up() -> list[str]:
            return [*names_in(await self._interpreter.cql.runner.schema())]

        return self._ask(look_up())

    async def _families(self, path: str) -> list[str]:
        table = await self._client.table(path)
        await table.refresh()
        return [family.name for family in table.schema.families]

    def _ask(self, look_up: Coroutine[Any, Any, list[T]]) -> list[T]:
        # The line editor's event loop is running in this thread, so the client's idle one is run from another.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(self._runner.run, asyncio.wait_for(look_up, LOOK_UP_SECONDS)).result()
            except (HypercellError, TimeoutError, UnicodeError):
                return []
