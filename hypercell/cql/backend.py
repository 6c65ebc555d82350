"""What the library needs of a cluster. `native/backend.py` supplies it, for one user."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from hypercell.client.client import Client
from hypercell.cql.results import Row, SchemaChanged, Void
from hypercell.cql.schema import Cluster, Schema
from hypercell.model.typed_schema import TypedTable
from hypercell.typed.rows import TypedRows
from hypercell_idl.access import Right


class Backend(Protocol):
    """Its methods may raise `HypercellError`, which the session turns into the protocol's errors."""

    client: Client  # with the user's rights

    @property
    def schema(self) -> Schema:
        """The latest that is known, without the keyspaces that the user may not read."""

    async def refresh_schema(self) -> None:
        """Return once `schema` has every change that was made before this call."""

    def require(self, right: Right, keyspace: str) -> None:
        """Raise unless the user has the right on the keyspace, whether or not that exists."""

    def now(self) -> int:
        """Return nanoseconds from 1970."""

    async def change_schema(
        self, text: str, current_keyspace: str | None, changed_keyspace: str
    ) -> SchemaChanged | Void:
        """Have a schema statement applied and stored, and return once `schema` shows it."""

    def rows(self, table: TypedTable) -> TypedRows:
        """It does no I/O."""

    async def batch_log(self) -> TypedRows:
        """Return the hidden table `plans.batch_log.TABLE`, with the service's own rights. Create it if need be."""

    async def write_whole(self, mutations: Sequence[tuple[TypedTable, list[bytes]]], consistency: int) -> None:
        """Have `plans.batch_log.write_whole` run, by a process that may write the batch log."""

    async def truncate(self, table: TypedTable) -> tuple[str, ...]:
        """Return warnings."""

    async def describe_cluster(self) -> Cluster: ...

    async def system_rows(self, table: TypedTable, equal: Mapping[str, bytes]) -> Iterable[Row]:
        """Return the rows of a table in the keyspace `system`, in any order, with a value for each of its columns.

        It may leave out those that do not have the values in `equal`, which are for columns of the primary key.
        """
