"""The context in which a statement runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hypercell.bulk.files import FileAccess
from hypercell.client.client import Client
from hypercell.client.table import Table
from hypercell.hql.hints import path_hint
from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import Name
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import resolve

# A load's progress callback: (bytes read, file size if known). The first call has 0 bytes read.
Progress = Callable[[int, int | None], None]


@dataclass(frozen=True, slots=True)
class Context:
    client: Client
    namespace: str
    files: FileAccess
    flush: bool
    nanoseconds: bool
    progress: Progress | None

    def table_path(self, name: Name) -> str:
        """A table's name is relative even if it starts with a slash."""
        return resolve(self.namespace, name.text)

    def namespace_path(self, name: Name) -> str:
        return resolve("/" if name.text.startswith("/") else self.namespace, name.text)

    async def table(self, name: Name, *, fresh: bool = False) -> Table:
        """Return a table; with `fresh`, one whose schema was read just now."""
        async with self.needing_table(name):
            table = await self.client.table(self.table_path(name))
            if fresh:
                await table.refresh()
        return table

    async def any_table(self, name: Name) -> Table:
        """For a statement about ranges and files, which typed tables have too."""
        async with self.needing_table(name):
            return await self.client.any_table(self.table_path(name))

    @asynccontextmanager
    async def needing_table(self, name: Name) -> AsyncIterator[None]:
        """If the table is missing, point the error at its name, and suggest a similar one."""
        try:
            yield
        except HypercellError as error:
            if error.code is not Code.TABLE_NOT_FOUND:
                raise
            hint = await path_hint(self.client, self.table_path(name), of_namespace=False)
            raise StatementError(error.code, error.cause + hint, name.offset) from error
