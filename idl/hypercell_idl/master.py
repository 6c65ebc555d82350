"""Calls to the master. Paths are absolute and clean (`/a/b`); a schema is the JSON that the catalog keeps.

A change carries a `token` that is new for each request and the same in each retry of it, so
that a retry after a lost reply succeeds and does not report its own work as a conflict.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from hypercell_idl.access import ANY_USER, Right, on_namespace, on_tables
from hypercell_idl.call import AdminCall, Call


class CreateNamespace(Call[None]):
    needs = on_namespace(Right.ADMIN, "path")

    token: str
    path: str


class DropNamespace(Call[None]):
    needs = on_namespace(Right.ADMIN, "path")

    token: str
    path: str


class CreateTable(Call[None]):
    needs = on_tables(Right.ADMIN, "path")

    token: str
    path: str
    schema: bytes
    split_rows: tuple[bytes, ...] = ()  # each is the last row of a range


class AlterTable(Call[None]):
    """Replace a schema; `schema.generation` must be the stored one. Returns once every range has the new one."""

    needs = on_tables(Right.ADMIN, "path")

    token: str
    path: str
    schema: bytes


class RenameTable(Call[None]):
    """The table keeps its id. Returns once no range answers a client that knows it by its old path."""

    needs = on_tables(Right.ADMIN, "path", "new_path")

    token: str
    path: str
    new_path: str


class DropTable(Call[None]):
    needs = on_tables(Right.ADMIN, "path")

    token: str
    path: str


class TruncateTable(Call[tuple[str, ...]]):
    """Put an empty cell table in the place of another. Returns any warnings, once no range answers for the old one."""

    needs = on_tables(Right.ADMIN, "path")

    token: str
    path: str


class Drain(AdminCall[None]):
    """Move every range off a range server, and give it no more until it restarts."""

    server: str


class Stop(AdminCall[None]):
    """Drain a range server and stop its process. It is named by incarnation, so a retry cannot stop its successor."""

    incarnation: str


class Balance(AdminCall[None]):
    """Make every move that is worth making, even of ranges that have only just moved."""


class MoveRange(AdminCall[None]):
    table: str  # its key in the catalog
    start: bytes
    end: bytes
    target: str  # a server's name


class SetReadOnly(AdminCall[None]):
    """Returns once every range server follows it, and no write that began before it is still under way."""

    read_only: bool


class SetRight(Call[None]):
    """Grant a right on a namespace in place of any other, or revoke it. Returns once every range server follows."""

    needs = on_namespace(Right.ADMIN, "namespace")

    user: str
    namespace: str
    right: Right | None


class ClusterStatus(Struct):
    master: str  # the active master's name
    is_in_charge: bool  # whether it has claimed the storage and decided the time
    masters: list[str]  # the names of all that are registered
    servers: list[str]  # the names of the live range servers
    origins: list[str]  # of them all
    ranges: int
    waiting: int  # ranges that are not served yet, other than those with a problem
    problems: list[str]  # why a range cannot be opened, such as a damaged log
    storage_faults: list[str]
    clock_faults: list[str]
    troubles: list[str]  # of single range servers


class GetStatus(Call[ClusterStatus]):
    needs = ANY_USER

    seconds: Annotated[float, Meta(ge=0, le=5)] = 0.25  # to wait for the range servers' answers, and for storage's
    tests_storage: bool = False  # whether to write to it now; otherwise the last write or probe counts


class ClockReport(Struct):
    time: int  # the cluster's
    leads: dict[str, int]  # of each process's wall clock over it; the active master's comes first


class ReadClocks(Call[ClockReport]):
    needs = ANY_USER


class AcceptClock(AdminCall[ClockReport]):
    """Set the cluster's time to the active master's wall clock. The reply is as things stood before."""

    seen: int  # what that clock showed to the operator a moment ago
