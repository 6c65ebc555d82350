"""Has the master change the schema. Each call is retried through a failover, and takes effect once."""

from __future__ import annotations

from msgspec import json

from hypercell.catalog.records import new_id
from hypercell.client.cluster import Cluster
from hypercell.cql import errors
from hypercell.cql.results import SchemaChanged, Void
from hypercell.cql.schema import Event
from hypercell.model.errors import HypercellError
from hypercell.model.typed_schema import TypedTable
from hypercell_idl import keyspaces as calls

_REFUSALS = {kind.native_code: kind for kind in (errors.ConfigurationError, errors.CqlSyntaxError)}


async def change_schema(
    cluster: Cluster, text: str, current_keyspace: str | None, changed_keyspace: str
) -> SchemaChanged | Void:
    try:
        outcome = await cluster.call_master(
            calls.ChangeSchema(new_id(), f"/{changed_keyspace}", text, current_keyspace)
        )
    except HypercellError as error:
        if error.code in _REFUSALS:
            raise _REFUSALS[error.code](error.cause) from None
        raise
    if outcome.event is None:
        return Void()
    event = Event(*outcome.event)
    if outcome.already_exists:
        raise errors.AlreadyExists(event.keyspace, event.name or "")
    return SchemaChanged(event, outcome.warnings)


async def truncate(cluster: Cluster, table: TypedTable) -> tuple[str, ...]:
    return await cluster.call_master(calls.Truncate(new_id(), table.path))


async def create_batch_log(cluster: Cluster, table: TypedTable) -> None:
    await cluster.call_master(calls.CreateBatchLog(json.encode(table)))
