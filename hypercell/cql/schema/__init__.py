"""Schema statements, DESCRIBE and the system tables, as pure functions of a schema.

    schema = Schema.of(keyspaces, tables)               # what the catalog holds; the system keyspaces are added
    schema.table(statement.table, current_keyspace)     # or InvalidRequest

    change = apply(schema, statement, Circumstances(current_keyspace, now, new_table_id))
    # None if nothing changes. Otherwise store `change.keyspace` and `change.tables`, remove what it drops, and
    # send `change.event`. `change.schema` is the result.

    describe(schema, statement, current_keyspace, cluster)    # Rows
    schema_rows(schema, table)                                # of a table in system_schema or system_virtual_schema

The tables of the keyspace `system` are defined here too, but their rows describe the cluster, and are the gateway's.
Masks, COMPACT STORAGE and users' code are refused by name.
"""

from hypercell.cql.schema.changes import Circumstances, Event, SchemaChange, apply
from hypercell.cql.schema.describe import Cluster, Rows, describe
from hypercell.cql.schema.schemas import Schema
from hypercell.cql.schema.system_rows import schema_rows
from hypercell.cql.schema.system_tables import is_system_keyspace

__all__ = [
    "Circumstances",
    "Cluster",
    "Event",
    "Rows",
    "Schema",
    "SchemaChange",
    "apply",
    "describe",
    "is_system_keyspace",
    "schema_rows",
]
