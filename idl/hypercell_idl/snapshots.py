"""The master's calls for snapshots. Paths and tokens are as in hypercell_idl/master.py.

A snapshot's `path` is its namespace and its name. It may be the same as a table's.
"""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.access import Right, on_namespace, on_tables
from hypercell_idl.call import Call


class CreateSnapshot(Call[None]):
    """Returns once the snapshot is durable, which may be before all of its cells are in files."""

    needs = on_tables(Right.ADMIN, "path", "table_path")

    token: str
    path: str
    table_path: str


class DropSnapshot(Call[None]):
    needs = on_tables(Right.ADMIN, "path")

    token: str
    path: str


class CloneSnapshot(Call[None]):
    """Make a table with a snapshot's schema and cells."""

    needs = on_tables(Right.ADMIN, "path", "table_path")

    token: str
    path: str
    table_path: str
    replace: bool = False  # whether it may take the place of a table that has this path


class SnapshotInfo(Struct, frozen=True):
    name: str
    table_path: str  # when it was taken
    taken_at: int  # nanoseconds since the epoch


class ListSnapshots(Call[list[SnapshotInfo]]):
    needs = on_namespace(Right.READ, "namespace")

    namespace: str
