"""What every plan has."""

from __future__ import annotations

from hypercell.cql.backend import Backend
from hypercell.cql.options import Options
from hypercell.cql.plans.shortcuts import Shortcut
from hypercell.cql.results import Columns, Result
from hypercell.model.typed_schema import TypedTable


class Plan:
    """A statement that has been checked against a schema. It never changes, so executions may share it."""

    tables: tuple[TypedTable, ...] = ()  # as they were when it was checked
    columns: Columns | None = None  # of a SELECT
    write_type: str | None = None  # as the protocol's errors name it, if it writes rows

    @property
    def shortcut(self) -> Shortcut | None:
        return None

    @property
    def can_be_paged(self) -> bool:
        return True

    async def run(self, backend: Backend, options: Options) -> Result:
        raise NotImplementedError
