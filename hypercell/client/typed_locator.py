"""Where the ranges of a typed table are, for as long as it has one definition."""

from __future__ import annotations

from hypercell.client.cluster import Cluster
from hypercell.client.locator import Locator, TableView
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import TypedTable


class TypedLocator(Locator):
    def __init__(self, cluster: Cluster, path: str, table: TypedTable) -> None:
        super().__init__(cluster, path)
        self.table = table
        self.current: TableView | None = None  # the latest view, if it is of this definition

    async def require(self, storage_id: str = "") -> TableView:
        """Return a view of this definition or, with `storage_id`, of any later one that has the same stored rows."""
        if (view := self._usable(storage_id)) is None:
            await self.refresh()
        if (view := view or self._usable(storage_id)) is None:
            raise HypercellError(Code.BAD_SCHEMA, f"the table {self.path} was altered")
        return view

    def _usable(self, storage_id: str) -> TableView | None:
        return self.view if storage_id and self.exists and self.view.table == storage_id else self.current

    async def _read(self) -> None:
        try:
            await super()._read()
        finally:
            self.current = self.view if self.exists and self.view.schema.typed == self.table else None
