"""Maps a table's id to its path. The catalog stores only the reverse mapping."""

from __future__ import annotations

from hypercell.catalog.connection import Connection
from hypercell.catalog.names import tables_below
from hypercell.catalog.records import NameRecord, name_node
from hypercell.runtime.tasks import SharedRun, Tasks


class TablePaths:
    def __init__(self, catalog: Connection, tasks: Tasks) -> None:
        self._catalog = catalog
        self._last_seen: dict[str, str] = {}
        self._walk = SharedRun(self._read_all, tasks)

    async def of(self, table: str) -> str | None:
        """Return a path that the table had at some time during this call. During a rename, this may be None."""
        if path := self._last_seen.get(table):
            await self._catalog.sync()
            name = await self._catalog.get(name_node(path), NameRecord)
            if name and name.record.table == table:
                return path
        await self._walk()
        return self._last_seen.get(table)

    async def _read_all(self) -> None:
        await self._catalog.sync()
        self._last_seen = {name.table: path for path, name in (await tables_below(self._catalog, "/")).items()}
