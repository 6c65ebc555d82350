"""Builds the short statements: namespaces, inspection and administration."""

from __future__ import annotations

from typing import Literal, NoReturn

from lark import Token

from hypercell.hql import statements
from hypercell.hql.statements import Name
from hypercell.hql.syntax.literals import ENCODING, builds, not_built, offset_of, unquoted

Kind = Literal["MINOR", "MERGING", "MAJOR"]

# GC is a major compaction that Hypertable skips when it would free little.
_COMPACTIONS: dict[str, Kind] = {"MINOR": "MINOR", "MERGING": "MERGING", "MAJOR": "MAJOR", "GC": "MAJOR"}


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
    return statements.Listing(with_namespaces=True)


@builds
def show_tables() -> statements.Listing:
    return statements.Listing(with_namespaces=False)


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
def drop_table(if_exists: bool | None, table: Name) -> statements.DropTable:
    return statements.DropTable(table, bool(if_exists))


@builds
def compaction(_type: Token, _equals: Token, kind: Token) -> Kind:
    return _COMPACTIONS[kind.upper()]


@builds
def compact(kind: Kind | None, table: Name, row: Token | None) -> statements.Compact:
    return statements.Compact(table, kind or "MAJOR", unquoted(row) or None if row else None)


@builds
def compact_ranges(_kind: Kind | None, *ranges: Token) -> NoReturn:
    raise not_built("COMPACT RANGES", offset_of(ranges[0]))


@builds
def status() -> statements.Status:
    return statements.Status()


@builds
def help_topic(topic: Token | None) -> statements.Help:
    return statements.Help(" ".join((topic or "").encode(ENCODING).decode(errors="replace").lower().split()))
