"""Runs statements for one user."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from hypercell.bulk.files import FileAccess
from hypercell.client.client import Client
from hypercell.hql import admin, balance, explain, namespaces, queries, snapshots, statements, stats, tables, writes
from hypercell.hql.context import Context, Progress
from hypercell.hql.loads import load
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import NamespaceChanged, Nothing, Result
from hypercell.hql.settings import show_settings
from hypercell.hql.syntax.parameters import Parameter
from hypercell.hql.syntax.parser import is_ready, parse
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB

MAX_INLINE_BYTES = 4 * KIB  # a longer statement is parsed in a thread, so as not to block the event loop

_RUNNERS: dict[type, Callable[[Context, Any], Awaitable[Result | None]]] = {
    statements.Use: namespaces.use,
    statements.CreateNamespace: namespaces.create,
    statements.DropNamespace: namespaces.drop,
    statements.Listing: namespaces.listing,
    statements.CreateTable: tables.create,
    statements.CreateTableLike: tables.create_like,
    statements.CreateTableWith: tables.create_with,
    statements.AlterTable: tables.alter,
    statements.AlterTableWith: tables.alter_with,
    statements.RenameTable: tables.rename,
    statements.DropTable: tables.drop,
    statements.Truncate: tables.truncate,
    statements.ExistsTable: tables.exists,
    statements.ShowCreateTable: tables.show_create,
    statements.DescribeTable: tables.describe,
    statements.CreateSnapshot: snapshots.create,
    statements.CloneSnapshot: snapshots.clone,
    statements.DropSnapshot: snapshots.drop,
    statements.ShowSnapshots: snapshots.show,
    statements.Write: writes.write,
    statements.DeleteRows: writes.delete_rows,
    statements.Increment: writes.increment,
    statements.Select: queries.select,
    statements.Load: load,
    statements.Explain: explain.explain,
    statements.Compact: admin.compact,
    statements.CompactRanges: admin.compact_ranges,
    statements.RebuildIndices: admin.rebuild_indices,
    statements.Balance: balance.balance,
    statements.Stop: admin.stop,
    statements.SetReadOnly: admin.set_read_only,
    statements.Close: admin.close,
    statements.Status: admin.status,
    statements.TableStats: stats.table_stats,
    statements.ServerStats: stats.server_stats,
    statements.ShowSettings: show_settings,
    statements.Help: admin.help_on,
}


class Session:
    """Runs statements in a current namespace (an absolute path). It holds no resources."""

    def __init__(
        self, client: Client, namespace: str, files: FileAccess, *, allow_use: bool = True, nanoseconds: bool = False
    ) -> None:
        """Without `allow_use`, USE fails with BAD_NAMESPACE. With `nanoseconds`, INTO FILE writes times as integers."""
        self.namespace = namespace
        self._client = client
        self._files = files
        self._allow_use = allow_use
        self._nanoseconds = nanoseconds

    async def execute(
        self,
        statement: bytes,
        parameters: Sequence[Parameter] = (),
        *,
        flush: bool = True,
        progress: Progress | None = None,
    ) -> Result:
        """Run one statement, given without its `;`. Without `flush`, a write returns its mutator unflushed."""
        try:
            quick = is_ready() and len(statement) <= MAX_INLINE_BYTES
            parsed = parse(statement, parameters) if quick else await asyncio.to_thread(parse, statement, parameters)
            return await self.run(parsed, flush=flush, progress=progress)
        except StatementError as error:
            raise error.shown_in(statement) from None

    async def run(
        self, statement: statements.Statement, *, flush: bool = True, progress: Progress | None = None
    ) -> Result:
        """Run a statement that is already parsed."""
        if isinstance(statement, statements.Use) and not self._allow_use:
            raise HypercellError(Code.BAD_NAMESPACE, "USE has no meaning here; open the namespace instead")
        context = Context(self._client, self.namespace, self._files, flush, self._nanoseconds, progress)
        result = await _RUNNERS[type(statement)](context, statement) or Nothing()
        if isinstance(result, NamespaceChanged):
            self.namespace = result.path
        return result
