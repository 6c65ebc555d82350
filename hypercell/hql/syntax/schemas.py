"""Builds CREATE TABLE and ALTER TABLE."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from typing import Any

from lark import Token

from hypercell.hql.statements import (
    Add,
    AlterTable,
    AlterTableWith,
    Change,
    CreateTable,
    CreateTableLike,
    CreateTableWith,
    Definition,
    DropFamily,
    DropIndex,
    FamilyDefinition,
    GroupDefinition,
    IndexDefinition,
    KeepChanges,
    Modify,
    Name,
    ReadReplicas,
    RenameFamily,
)
from hypercell.hql.syntax.literals import BUILDERS, Option, builds, by_keyword, offset_of, parse_error, unquoted
from hypercell.model.schema import FamilyOptions, GroupOptions
from hypercell.model.schema_rules import MAX_KEEP_CHANGES_DAYS, MAX_REPLICATION, MAX_TTL_SECONDS

MAX_SPLIT_ROWS = 10_000

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400, "WEEK": 7 * 86400, "MONTH": 30 * 86400}
_GROUP_KEYWORDS = {"REPLICATION", "BLOCKSIZE", "COMPRESSOR", "BLOOMFILTER", "IN_MEMORY"}


BUILDERS.update(alter_table_with=AlterTableWith)


@builds
def create_table(
    if_not_exists: bool | None, table: Name, definitions: tuple[Definition, ...], *rest: Any
) -> CreateTable:
    *options, split_rows = rest
    given = _given(options)
    interval = given.get("GROUP_COMMIT_INTERVAL", 0)
    defaults = _group_options(given), _family_options(given)
    additions = given.get("KEEP CHANGES", 0), given.get("READ REPLICAS", 0)
    return CreateTable(table, definitions, *defaults, interval, split_rows or (), bool(if_not_exists), *additions)


@builds
def create_table_like(
    if_not_exists: bool | None, table: Name, original: Name, split_rows: tuple[bytes, ...] | None
) -> CreateTableLike:
    return CreateTableLike(table, original, split_rows or (), bool(if_not_exists))


@builds
def create_table_with(
    if_not_exists: bool | None, table: Name, file: Name, split_rows: tuple[bytes, ...] | None
) -> CreateTableWith:
    return CreateTableWith(table, file, split_rows or (), bool(if_not_exists))


@builds
def split_at(*rows: Token) -> tuple[bytes, ...]:
    if len(rows) > MAX_SPLIT_ROWS:
        raise parse_error(f"SPLIT AT takes at most {MAX_SPLIT_ROWS} rows", offset_of(rows[MAX_SPLIT_ROWS]))
    return tuple(map(unquoted, rows))


@builds
def alter_table(table: Name, *changes: list[Change]) -> AlterTable:
    return AlterTable(table, tuple(chain.from_iterable(changes)))


@builds
def family_definition(name: Name, *options: Option) -> FamilyDefinition:
    return FamilyDefinition(_checked(name), _family_options(_given(options)))


@builds
def group_definition(name: Name, families: tuple[Name, ...] | None, *options: Option) -> GroupDefinition:
    given = _given(options)
    return GroupDefinition(name, families or (), _group_options(given), _family_options(given))


@builds
def value_index(family: Name) -> IndexDefinition:
    return IndexDefinition(family, of_qualifiers=False)


@builds
def qualifier_index(family: Name) -> IndexDefinition:
    return IndexDefinition(family, of_qualifiers=True)


@builds
def add(definitions: tuple[Definition, ...]) -> list[Change]:
    return [Add(definition) for definition in definitions]


@builds
def modify(definitions: tuple[Definition, ...]) -> list[Change]:
    return [Modify(definition) for definition in definitions]


@builds
def drop_families(families: tuple[Name, ...]) -> list[Change]:
    return [DropFamily(family) for family in families]


@builds
def drop_value_indexes(families: tuple[Name, ...]) -> list[Change]:
    return [DropIndex(value_index(family)) for family in families]


@builds
def drop_qualifier_indexes(families: tuple[Name, ...]) -> list[Change]:
    return [DropIndex(qualifier_index(family)) for family in families]


@builds
def rename_family(old: Name, new: Name) -> list[Change]:
    return [RenameFamily(old, _checked(new))]


@builds
def unit(token: Token) -> int:
    return _SECONDS[token.upper().removesuffix("S")]


@builds
def duration(amount: Token, unit_seconds: int | None) -> int:
    if Decimal(amount) > MAX_TTL_SECONDS // (unit_seconds or 1):
        raise parse_error(f"a TTL may be at most {MAX_TTL_SECONDS} seconds", offset_of(amount))
    seconds = Decimal(amount) * (unit_seconds or 1)
    if seconds != int(seconds):
        raise parse_error("a TTL must be a whole number of seconds", offset_of(amount))
    return int(seconds)


@builds
def keep_changes(keyword: Token, amount: Token, unit_seconds: int | None) -> Option:
    seconds = Decimal(amount) * (unit_seconds or 1)
    if seconds and unit_seconds is None:
        raise parse_error("KEEP CHANGES needs a unit, such as HOURS or DAYS", offset_of(amount))
    if seconds > MAX_KEEP_CHANGES_DAYS * _SECONDS["DAY"] or seconds != int(seconds):
        cause = f"KEEP CHANGES takes a whole number of seconds, and at most {MAX_KEEP_CHANGES_DAYS} days"
        raise parse_error(cause, offset_of(amount))
    return Option("KEEP CHANGES", int(seconds), offset_of(keyword))


@builds
def change_retention(option: Option) -> list[Change]:
    seconds: Any = option.value
    return [KeepChanges(seconds)]


@builds
def change_replicas(option: Option) -> list[Change]:
    count: Any = option.value
    return [ReadReplicas(count)]


@builds
def time_order(token: Token) -> bool:
    return token.upper() == "DESC"


def _checked(family: Name) -> Name:
    """As in Hypertable, a name that does not start with a letter may hold anything."""
    if re.match(r"[A-Za-z][A-Za-z0-9_-]*+.", family.text, re.DOTALL):
        cause = f"invalid column family name {family.text!r}; use only letters, digits, '_' and '-'"
        raise parse_error(cause, family.offset)
    return family


def _given(options: Iterable[Option]) -> dict[str, Any]:
    for option in options:
        if option.keyword == "REPLICATION" and option.value > MAX_REPLICATION:
            raise parse_error(f"REPLICATION may be at most {MAX_REPLICATION}", option.offset)
    return by_keyword(options, repeatable=lambda option: option.keyword in _GROUP_KEYWORDS)


def _family_options(given: dict[str, Any]) -> FamilyOptions:
    return FamilyOptions(given.get("MAX_VERSIONS"), given.get("TTL"), given.get("TIME_ORDER"), given.get("COUNTER"))


def _group_options(given: dict[str, Any]) -> GroupOptions:
    compressor, bloom_filter = (given[key].text if key in given else None for key in ("COMPRESSOR", "BLOOMFILTER"))
    return GroupOptions(
        given.get("REPLICATION"), given.get("BLOCKSIZE"), compressor, bloom_filter, given.get("IN_MEMORY")
    )
