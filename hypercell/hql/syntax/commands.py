"""Builds the short statements: namespaces, snapshots and inspection."""

from __future__ import annotations

from functools import partial

from hypercell.hql import statements
from hypercell.hql.statements import Name
from hypercell.hql.syntax.literals import BUILDERS, builds

BUILDERS.update(
    use=statements.Use,
    get_listing=partial(statements.Listing, with_tables=True, with_namespaces=True),
    show_tables=partial(statements.Listing, with_tables=True, with_namespaces=False),
    show_namespaces=partial(statements.Listing, with_tables=False, with_namespaces=True),
    show_create_table=statements.ShowCreateTable,
    exists_table=statements.ExistsTable,
    describe=partial(statements.DescribeTable, with_ids=False, brief=True),
    rename_table=statements.RenameTable,
    truncate=statements.Truncate,
    create_snapshot=statements.CreateSnapshot,
    show_snapshots=statements.ShowSnapshots,
    explain=statements.Explain,
)


@builds
def create_namespace(namespace: Name, if_not_exists: bool | None) -> statements.CreateNamespace:
    return statements.CreateNamespace(namespace, bool(if_not_exists))


@builds
def drop_namespace(if_exists: bool | None, namespace: Name) -> statements.DropNamespace:
    return statements.DropNamespace(namespace, bool(if_exists))


@builds
def describe_table(with_ids: bool | None, table: Name) -> statements.DescribeTable:
    return statements.DescribeTable(table, bool(with_ids))


@builds
def drop_table(if_exists: bool | None, table: Name) -> statements.DropTable:
    return statements.DropTable(table, bool(if_exists))


@builds
def clone_snapshot(if_not_exists: bool | None, table: Name, snapshot: Name) -> statements.CloneSnapshot:
    return statements.CloneSnapshot(snapshot, table, if_not_exists=bool(if_not_exists))


@builds
def restore_snapshot(table: Name, snapshot: Name) -> statements.CloneSnapshot:
    return statements.CloneSnapshot(snapshot, table, replace=True)


@builds
def drop_snapshot(if_exists: bool | None, snapshot: Name) -> statements.DropSnapshot:
    return statements.DropSnapshot(snapshot, bool(if_exists))
