"""Calls to the master about keyspaces and typed tables. Tokens are as in hypercell_idl/master.py."""

from __future__ import annotations

from typing import Literal
from uuid import UUID

from msgspec import Struct

from hypercell_idl.access import CLUSTER_ADMIN, SERVICE, Right, on_namespace, on_tables
from hypercell_idl.call import Call

Change = Literal["CREATED", "UPDATED", "DROPPED"]
Target = Literal["KEYSPACE", "TABLE", "TYPE"]


class SchemaOutcome(Struct):
    event: tuple[Change, Target, str, str | None] | None = None  # as the protocol has it; None if nothing changed
    warnings: tuple[str, ...] = ()
    already_exists: bool = False  # what the event names; the statement is then refused


class ChangeSchema(Call[SchemaOutcome]):
    """Apply a CREATE, ALTER or DROP. Returns once every range follows it. An error has the `native_code` of CQL's."""

    needs = on_namespace(Right.ADMIN, "path")

    token: str
    path: str  # of the keyspace that the statement changes
    statement: str
    current_keyspace: str | None


class Truncate(Call[tuple[str, ...]]):
    """Put an empty table in the place of a typed one. Returns warnings, once no range answers for the old one."""

    needs = on_tables(Right.ADMIN, "path")

    token: str
    path: str


class RestoreKeyspace(Call[None]):
    needs = CLUSTER_ADMIN

    token: str
    keyspace: bytes  # its JSON


class WriteBatch(Call[None]):
    """Store a logged batch, apply it, and remove it. Its times are fixed, so a repeat changes nothing."""

    needs = on_tables(Right.WRITE, "paths")

    paths: tuple[str, ...]
    parts: tuple[tuple[UUID, bytes], ...]  # for each path, the table's id and its mutations


class CreateBatchLog(Call[None]):
    """Unless it exists."""

    needs = SERVICE

    table: bytes  # the JSON of its TypedTable
