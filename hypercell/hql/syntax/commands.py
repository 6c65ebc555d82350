"""Builds the short statements: namespaces, snapshots and inspection."""

from __future__ import annotations

from hypercell.hql import statements
from hypercell.hql.statements import Name
from hypercell.hql.syntax.literals import builds


@builds
def use(namespace: Name) -> statements.Use:
    return statements.Use(namespace)


@builds
def create_namespace(namespace: Name, if_not_exists: bool | None) -> statements.CreateNamespace:
    return statements.CreateNamespace(namespace, bool(if_not_exists))


@builds
def drop_namespace(if_exists: bool | None, namespace: Name) -> statements.DropNamespace:
    return statements.DropNamespace(namespace, bool(if_exists))


@builds
def get_listing() -> statements.Listing:
    return statements.Listing(with_tables=True, with_namespaces=True)


@builds
def show_tables() -> statements.Listing:
    return statements.Listing(with_tables=True, with_namespaces=False)


@builds
def show_namespaces() -> statements.Listing:
    return statements.Listing(with_tables=False, with_namespaces=True)


@builds
def show_create_table(table: Name) -> statements.ShowCreateTable:
    return statements.ShowCreateTable(table)


@builds
def exists_table(table: Name) -> statements.ExistsTable:
    return statements.ExistsTable(table)


@builds
def describe_table(with_ids: bool | None, table: Name) -> statements.DescribeTable:
    return statements.DescribeTable(table, bool(with_ids))


@builds
def describe(table: Name) -> statements.DescribeTable:
    return statements.DescribeTable(table, with_ids=False, brief=True)


@builds
def drop_table(if_exists: bool | None, table: Name) -> statements.DropTable:
    return statements.DropTable(table, bool(if_exists))


@builds
def rename_table(table: Name, new_name: Name) -> statements.RenameTable:
    return statements.RenameTable(table, new_name)


@builds
def create_snapshot(snapshot: Name, table: Name) -> statements.CreateSnapshot:
    return statements.CreateSnapshot(snapshot, table)


@builds
def clone_snapshot(if_not_exists: bool | None, table: Name, snapshot: Name) -> statements.CloneSnapshot:
    return statements.CloneSnapshot(snapshot, table, if_not_exists=bool(if_not_exists))


@builds
def restore_snapshot(table: Name, snapshot: Name) -> statements.CloneSnapshot:
    return statements.CloneSnapshot(snapshot, table, replace=True)


@builds
def drop_snapshot(if_exists: bool | None, snapshot: Name) -> statements.DropSnapshot:
    return statements.DropSnapshot(snapshot, bool(if_exists))


@builds
def show_snapshots() -> statements.ShowSnapshots:
    return statements.ShowSnapshots()


@builds
def explain(select: statements.Select) -> statements.Explain:
    return statements.Explain(select)
