"""Parsed statements. They hold all that can be known without a cluster. An `offset` is a place in the text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from hypercell.bulk.display import Display
from hypercell.bulk.formats import Format
from hypercell.bulk.loadspec import LoadSpec
from hypercell.model.conditions import Operand
from hypercell.model.scanspec import CellInterval, RowInterval, ScanSpec
from hypercell.model.schema import FamilyOptions, GroupOptions
from hypercell_idl.rangeserver import Relation


@dataclass(frozen=True)
class Name:
    text: str
    offset: int = field(default=0, compare=False)


class Statement(Struct, frozen=True):
    """The base class of all statements. session.py maps each subclass to the function that runs it."""


class Use(Statement, frozen=True):
    namespace: Name


class CreateNamespace(Statement, frozen=True):
    namespace: Name
    if_not_exists: bool


class DropNamespace(Statement, frozen=True):
    namespace: Name
    if_exists: bool


class Listing(Statement, frozen=True):
    with_tables: bool
    with_namespaces: bool


class FamilyDefinition(Struct, frozen=True):
    name: Name
    options: FamilyOptions


class GroupDefinition(Struct, frozen=True):
    name: Name
    families: tuple[Name, ...]
    options: GroupOptions
    family_defaults: FamilyOptions


class IndexDefinition(Struct, frozen=True):
    family: Name
    of_qualifiers: bool


Definition = FamilyDefinition | GroupDefinition | IndexDefinition


class Add(Struct, frozen=True):
    definition: Definition


class Modify(Struct, frozen=True):
    definition: Definition


class DropFamily(Struct, frozen=True):
    family: Name


class DropIndex(Struct, frozen=True):
    index: IndexDefinition


class RenameFamily(Struct, frozen=True):
    old: Name
    new: Name


class KeepChanges(Struct, frozen=True):
    seconds: int  # 0 turns the change feed off


class ReadReplicas(Struct, frozen=True):
    count: int


Change = KeepChanges | ReadReplicas | Add | Modify | DropFamily | DropIndex | RenameFamily


class CreateTable(Statement, frozen=True):
    table: Name
    definitions: tuple[Definition, ...]
    group_defaults: GroupOptions
    family_defaults: FamilyOptions
    group_commit_interval: int
    split_rows: tuple[bytes, ...] = ()
    if_not_exists: bool = False
    keep_changes: int = 0  # seconds
    read_replicas: int = 0


class CreateTableLike(Statement, frozen=True):
    table: Name
    original: Name
    split_rows: tuple[bytes, ...] = ()
    if_not_exists: bool = False


class CreateTableWith(Statement, frozen=True):
    table: Name
    file: Name
    split_rows: tuple[bytes, ...] = ()
    if_not_exists: bool = False


class AlterTableWith(Statement, frozen=True):
    table: Name
    file: Name


class RenameTable(Statement, frozen=True):
    table: Name
    new_name: Name


class AlterTable(Statement, frozen=True):
    table: Name
    changes: tuple[Change, ...]


class DropTable(Statement, frozen=True):
    table: Name
    if_exists: bool


class Truncate(Statement, frozen=True):
    table: Name


class CreateSnapshot(Statement, frozen=True):
    snapshot: Name
    table: Name


class CloneSnapshot(Statement, frozen=True):
    snapshot: Name
    table: Name
    replace: bool = False  # RESTORE TABLE
    if_not_exists: bool = False


class DropSnapshot(Statement, frozen=True):
    snapshot: Name
    if_exists: bool


class ShowSnapshots(Statement, frozen=True):
    pass


class ExistsTable(Statement, frozen=True):
    table: Name


class ShowCreateTable(Statement, frozen=True):
    table: Name


class DescribeTable(Statement, frozen=True):
    table: Name
    with_ids: bool
    brief: bool = False  # in tabular output, show one row per family instead of the XML


class Mutation(NamedTuple):
    row: bytes
    family: bytes
    qualifier: bytes
    value: bytes
    timestamp: int | None
    flag: int
    offset: int


class OneColumn(NamedTuple):
    family: bytes
    qualifier: bytes | None  # None for a bare family
    offset: int


class Check(NamedTuple):
    """One of the conditions after IF."""

    column: OneColumn
    relation: Relation
    value: Operand


class Write(Statement, frozen=True):
    """INSERT or DELETE."""

    table: Name
    mutations: list[Mutation]
    checks: tuple[Check, ...] = ()
    one_version: bool = False  # a delete of a row or a family takes only the versions at its timestamp


class DeleteRows(Statement, frozen=True):
    table: Name
    row_conditions: tuple[tuple[RowInterval, ...], ...]  # an AND of ORs


class Increment(Statement, frozen=True):
    table: Name
    row: bytes
    column: OneColumn
    amount: int


class Output(Struct, frozen=True):
    """The target of INTO FILE."""

    file: Name
    format: Format


class Select(Statement, frozen=True):
    """SELECT or DUMP TABLE."""

    table: Name
    spec: ScanSpec  # without intervals: intersecting them needs the schema's column order
    row_conditions: tuple[tuple[RowInterval, ...], ...]  # an AND of ORs
    cell_conditions: tuple[tuple[CellInterval, ...], ...]
    families: tuple[Name, ...]  # each that a selector or a predicate names
    display: Display
    output: Output | None
    buckets: int = 0  # how many ranges are interleaved
    has_zero_limit: bool = False  # LIMIT 0, which in a ScanSpec would mean no limit
    is_dump: bool = False


class Load(Statement, frozen=True):
    file: Name
    target: Name  # a table, or with `spec.adds_families` a file
    spec: LoadSpec
    fields: tuple[Name, ...] = ()  # each that an option names
    log: bool = True
    typed_only: Name | None = None  # an option that only a typed table takes


class Explain(Statement, frozen=True):
    select: Select


CompactionKind = Literal["MINOR", "MERGING", "MAJOR"]


class Compact(Statement, frozen=True):
    table: Name
    kind: CompactionKind
    row: bytes | None


class CompactRanges(Statement, frozen=True):
    kind: CompactionKind
    of_users: bool
    of_system: bool  # the tables below /sys


class RebuildIndices(Statement, frozen=True):
    table: Name
    of_values: bool
    of_qualifiers: bool


class RangeMove(Struct, frozen=True):
    table_id: Name
    start: bytes
    end: bytes | None  # None for a table's last range
    source: Name
    target: Name


class Balance(Statement, frozen=True):
    """Makes `moves` over `seconds`. With no moves it drains `offload`, and with neither it runs the balancer."""

    offload: tuple[Name, ...]
    moves: tuple[RangeMove, ...]
    seconds: int


class Stop(Statement, frozen=True):
    server: Name


class SetReadOnly(Statement, frozen=True):
    read_only: bool


class Close(Statement, frozen=True):
    pass


class Status(Statement, frozen=True):
    pass


class TableStats(Statement, frozen=True):
    table: Name | None  # None: all in and below the current namespace


class ServerStats(Statement, frozen=True):
    pass


class ShowSettings(Statement, frozen=True):
    only_changed: bool
    pattern: Name | None


class Help(Statement, frozen=True):
    topic: str
