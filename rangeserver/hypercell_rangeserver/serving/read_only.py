"""Follows SET READONLY, which the catalog keeps."""

from __future__ import annotations

import asyncio

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.records import ClusterRecord
from hypercell.catalog.watching import follow
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.tasks import SharedRun, Tasks


class ReadOnly:
    """The master calls `reload` after each change. The watch covers a master that died before it could."""

    def __init__(self, catalog: Connection, tasks: Tasks) -> None:
        self.in_force = False
        self.reload = SharedRun(self._read, tasks)
        self._catalog = catalog
        self._changed = asyncio.Event()

    def require_writes_allowed(self) -> None:
        if self.in_force:
            raise HypercellError(Code.RANGESERVER_SERVER_IN_READONLY_MODE, "SET READONLY = false allows writes again")

    async def follow(self) -> None:
        await follow(self._changed, self.reload)

    async def _read(self) -> None:
        await self._catalog.sync()
        cluster = await self._catalog.get(records.CLUSTER, ClusterRecord, self._changed.set)
        assert cluster, "the catalog is created with this node"
        self.in_force = cluster.record.read_only
