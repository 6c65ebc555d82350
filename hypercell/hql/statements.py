"""Parsed statements. They hold all that can be known without a cluster. An `offset` is a place in the text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hypercell.bulk.display import Display
from hypercell.bulk.formats import Format
from hypercell.bulk.loadspec import LoadSpec
from hypercell.model.scanspec import CellInterval, RowInterval, ScanSpec
from hypercell.model.schema import FamilyOptions, GroupOptions


@dataclass(frozen=True)
class Name:
    text: str
    offset: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Use:
    namespace: Name


@dataclass(frozen=True)
class CreateNamespace:
    namespace: Name
    if_not_exists: bool


@dataclass(frozen=True)
class DropNamespace:
    namespace: Name
    if_exists: bool


@dataclass(frozen=True)
class Listing:
    with_tables: bool
    with_namespaces: bool


@dataclass(frozen=True)
class FamilyDefinition:
    name: Name
    options: FamilyOptions


@dataclass(frozen=True)
class GroupDefinition:
    name: Name
    families: tuple[Name, ...]
    options: GroupOptions
    family_defaults: FamilyOptions


@dataclass(frozen=True)
class IndexDefinition:
    family: Name
    of_qualifiers: bool


Definition = FamilyDefinition | GroupDefinition | IndexDefinition


@dataclass(frozen=True)
class Add:
    definition: Definition


@dataclass(frozen=True)
class Modify:
    definition: Definition


@dataclass(frozen=True)
class DropFamily:
    family: Name


@dataclass(frozen=True)
class DropIndex:
    index: IndexDefinition


@dataclass(frozen=True)
class RenameFamily:
    old: Name
    new: Name


Change = Add | Modify | DropFamily | DropIndex | RenameFamily


@dataclass(frozen=True)
class CreateTable:
    table: Name
    definitions: tuple[Definition, ...]
    group_defaults: GroupOptions
    family_defaults: FamilyOptions
    group_commit_interval: int
    split_rows: tuple[bytes, ...] = ()
    if_not_exists: bool = False


@dataclass(frozen=True)
class CreateTableLike:
    table: Name
    original: Name
    split_rows: tuple[bytes, ...] = ()
    if_not_exists: bool = False


@dataclass(frozen=True)
class CreateTableWith:
    table: Name
    file: Name
    split_rows: tuple[bytes, ...] = ()
    if_not_exists: bool = False


@dataclass(frozen=True)
class AlterTableWith:
    table: Name
    file: Name


@dataclass(frozen=True)
class RenameTable:
    table: Name
    new_name: Name


@dataclass(frozen=True)
class AlterTable:
    table: Name
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class DropTable:
    table: Name
    if_exists: bool


@dataclass(frozen=True)
class CreateSnapshot:
    snapshot: Name
    table: Name


@dataclass(frozen=True)
class CloneSnapshot:
    snapshot: Name
    table: Name
    replace: bool = False  # RESTORE TABLE
    if_not_exists: bool = False


@dataclass(frozen=True)
class DropSnapshot:
    snapshot: Name
    if_exists: bool


@dataclass(frozen=True)
class ShowSnapshots:
    pass


@dataclass(frozen=True)
class ExistsTable:
    table: Name


@dataclass(frozen=True)
class ShowCreateTable:
    table: Name


@dataclass(frozen=True)
class DescribeTable:
    table: Name
    with_ids: bool
    brief: bool = False  # where results are shown in columns, a row for each family takes the place of the XML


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
    """IF: a test of the row that a write goes to."""

    column: OneColumn
    expected: bytes | None  # None: it has no cell


@dataclass(frozen=True)
class Write:
    """INSERT or DELETE."""

    table: Name
    mutations: list[Mutation]
    check: Check | None = None
    one_version: bool = False  # a delete of a row or a family takes only the versions at its timestamp


@dataclass(frozen=True)
class Increment:
    table: Name
    row: bytes
    column: OneColumn
    amount: int


@dataclass(frozen=True)
class Output:
    """The target of INTO FILE."""

    file: Name
    format: Format


@dataclass(frozen=True)
class Select:
    """SELECT or DUMP TABLE."""

    table: Name
    spec: ScanSpec  # without its intervals: the order of cells, which their intersection needs, is the schema's
    row_conditions: tuple[tuple[RowInterval, ...], ...]  # each holds alternatives, and all must be met
    cell_conditions: tuple[tuple[CellInterval, ...], ...]
    families: tuple[Name, ...]  # each that a selector or a predicate names
    display: Display
    output: Output | None
    buckets: int = 0  # ranges that are read side by side
    has_zero_limit: bool = False  # which a ScanSpec would take for no limit
    is_dump: bool = False


@dataclass(frozen=True)
class Load:
    file: Name
    target: Name  # a table, or with `spec.adds_families` a file
    spec: LoadSpec
    fields: tuple[Name, ...] = ()  # each that an option names
    log: bool = True


@dataclass(frozen=True)
class Explain:
    select: Select


CompactionKind = Literal["MINOR", "MERGING", "MAJOR"]


@dataclass(frozen=True)
class Compact:
    table: Name
    kind: CompactionKind
    row: bytes | None


@dataclass(frozen=True)
class CompactRanges:
    kind: CompactionKind
    of_users: bool
    of_system: bool  # the tables below /sys


@dataclass(frozen=True)
class RebuildIndices:
    table: Name
    of_values: bool
    of_qualifiers: bool


@dataclass(frozen=True)
class RangeMove:
    table_id: Name
    start: bytes
    end: bytes | None  # None for a table's last range
    source: Name
    target: Name


@dataclass(frozen=True)
class Balance:
    """Makes the `moves` over so many `seconds`. With none it empties the servers in `offload`, or else balances."""

    offload: tuple[Name, ...]
    moves: tuple[RangeMove, ...]
    seconds: int


@dataclass(frozen=True)
class Stop:
    server: Name


@dataclass(frozen=True)
class SetReadOnly:
    read_only: bool


@dataclass(frozen=True)
class Close:
    pass


@dataclass(frozen=True)
class Status:
    pass


@dataclass(frozen=True)
class TableStats:
    table: Name | None  # None: all in and below the current namespace


@dataclass(frozen=True)
class ServerStats:
    pass


@dataclass(frozen=True)
class Help:
    topic: str


Statement = (
    Use
    | CreateNamespace
    | DropNamespace
    | Listing
    | CreateTable
    | CreateTableLike
    | CreateTableWith
    | AlterTable
    | AlterTableWith
    | RenameTable
    | DropTable
    | CreateSnapshot
    | CloneSnapshot
    | DropSnapshot
    | ShowSnapshots
    | ExistsTable
    | ShowCreateTable
    | DescribeTable
    | Write
    | Increment
    | Select
    | Load
    | Explain
    | Compact
    | CompactRanges
    | RebuildIndices
    | Balance
    | Stop
    | SetReadOnly
    | Close
    | Status
    | TableStats
    | ServerStats
    | Help
)
