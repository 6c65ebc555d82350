"""The schemas of typed tables and of their keyspaces. They are immutable, and are stored in the catalog as JSON.

A field that has its default is left out of the JSON, so the defaults are part of the format and never change. A new
field with a default, such as a view's query, leaves the stored schemas readable.

A table carries the fields of the user types that it uses, so a range server needs nothing but the table.
"""

from __future__ import annotations

from enum import StrEnum
from functools import cached_property
from uuid import UUID

from msgspec import Struct

from hypercell.model.data_types import DataType, Kind
from hypercell.model.text_analysis import Analysis

TextMap = tuple[tuple[str, str], ...]  # sorted by key


class ColumnKind(StrEnum):
    PARTITION_KEY = "partition_key"
    CLUSTERING = "clustering"
    STATIC = "static"
    REGULAR = "regular"


class Column(Struct, frozen=True, omit_defaults=True):
    id: int  # from 1. It outlasts a rename and a drop, and no other column of the table ever gets it.
    name: str
    type: DataType
    kind: ColumnKind = ColumnKind.REGULAR
    descending: bool = False  # of a clustering column

    @property
    def is_primary_key(self) -> bool:
        return self.kind in (ColumnKind.PARTITION_KEY, ColumnKind.CLUSTERING)


class DroppedColumn(Struct, frozen=True):
    """A column that is added again takes its old id, and a type that can read the old values. This record stays."""

    column: Column  # with tuples in place of user types, which may be dropped later
    dropped_at: int  # microseconds; values with this timestamp or an earlier one are hidden. It never goes back.


class IndexTarget(StrEnum):
    COLUMN = ""
    FULL = "full"  # the same, for a frozen collection
    VALUES = "values"  # this and the rest are for a collection that is not frozen
    KEYS = "keys"
    ENTRIES = "entries"


class Index(Struct, frozen=True, omit_defaults=True):
    name: str  # unique in its keyspace
    column: int
    target: IndexTarget = IndexTarget.COLUMN
    class_name: str = ""  # of a storage-attached index (SAI), as it was written after USING
    options: TextMap = ()

    @property
    def is_sai(self) -> bool:
        return bool(self.class_name)

    @property
    def analysis(self) -> Analysis:
        given = {(name, text.lower()) for name, text in self.options}
        return Analysis(sum(step for option, step in _ANALYSIS_OPTIONS.items() if option in given))


_ANALYSIS_OPTIONS = {
    ("case_sensitive", "false"): Analysis.LOWER_CASE,
    ("normalize", "true"): Analysis.NORMALIZE,
    ("ascii", "true"): Analysis.ASCII,
}


class TableOptions(Struct, frozen=True, omit_defaults=True):
    """Cassandra's options, with its defaults."""

    default_time_to_live: int = 0  # seconds; 0 never expires
    gc_grace_seconds: int = 864_000
    cdc: bool = False
    cdc_retention_seconds: int = 7 * 86_400  # for which `cdc` keeps changes; Cassandra lacks this one
    comment: str = ""
    read_replicas: int = 0  # Hypercell's own

    # The rest are kept and shown, and have no effect.
    additional_write_policy: str = "99p"
    allow_auto_snapshot: bool = True
    bloom_filter_fp_chance: float = 0.01
    caching: TextMap = (("keys", "ALL"), ("rows_per_partition", "NONE"))
    compaction: TextMap = (
        ("class", "org.apache.cassandra.db.compaction.SizeTieredCompactionStrategy"),
        ("max_threshold", "32"),
        ("min_threshold", "4"),
    )
    compression: TextMap = (("chunk_length_in_kb", "16"), ("class", "org.apache.cassandra.io.compress.LZ4Compressor"))
    crc_check_chance: float = 1.0
    incremental_backups: bool = True
    max_index_interval: int = 2048
    memtable: str = "default"
    memtable_flush_period_in_ms: int = 0
    min_index_interval: int = 128
    read_repair: str = "BLOCKING"
    speculative_retry: str = "99p"


class KeyFilter(Struct, frozen=True):
    """A relation in a view's WHERE clause, on columns of its table's primary key. Several compare as a tuple."""

    columns: tuple[int, ...]
    operator: str  # as in CQL, but = is IN
    operands: tuple[tuple[bytes, ...], ...]  # just one, except for IN; each has a value for each column


class ViewQuery(Struct, frozen=True, omit_defaults=True):
    """What makes a table a materialized view. Each of its columns has the id that it has in the base table."""

    base: str  # the name of that table, which is in the same keyspace
    base_id: UUID
    where: str  # as it is shown
    selects_all: bool = False
    not_null: tuple[int, ...] = ()  # the columns outside the base's primary key that must have a value
    filters: tuple[KeyFilter, ...] = ()


class TypedTable(Struct, frozen=True, omit_defaults=True, dict=True):
    keyspace: str
    name: str
    id: UUID  # what drivers see. A user may choose it, so a dropped table's id can come back.
    columns: tuple[Column, ...]  # as `SELECT *` gives them: the primary key, then static and then regular ones by name
    dropped: tuple[DroppedColumn, ...] = ()
    options: TableOptions = TableOptions()
    indexes: tuple[Index, ...] = ()  # by name
    view: ViewQuery | None = None

    @property
    def path(self) -> str:
        return f"/{self.keyspace}/{self.name}"

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def by_id(self) -> dict[int, Column]:
        return {column.id: column for column in self.columns}

    @cached_property
    def partition_key(self) -> tuple[Column, ...]:
        return self._of_kind(ColumnKind.PARTITION_KEY)

    @cached_property
    def clustering_key(self) -> tuple[Column, ...]:
        return self._of_kind(ColumnKind.CLUSTERING)

    @cached_property
    def static_columns(self) -> tuple[Column, ...]:
        return self._of_kind(ColumnKind.STATIC)

    @cached_property
    def regular_columns(self) -> tuple[Column, ...]:
        return self._of_kind(ColumnKind.REGULAR)

    @cached_property
    def has_counters(self) -> bool:
        """A table is a counter table for life, even once its counters are dropped."""
        return any(column.type.kind is Kind.COUNTER for column in self._all_ever())

    @property
    def next_column_id(self) -> int:
        return max(column.id for column in self._all_ever()) + 1

    def indexes_on(self, column: Column) -> list[Index]:
        return [index for index in self.indexes if index.column == column.id]

    def _all_ever(self) -> list[Column]:
        return [*self.columns, *(dropped.column for dropped in self.dropped)]

    def _of_kind(self, kind: ColumnKind) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind is kind)


class Keyspace(Struct, frozen=True, omit_defaults=True, dict=True):
    """Its tables are stored apart from it."""

    name: str
    replication: TextMap  # "class" is the full name of Cassandra's strategy
    durable_writes: bool = True
    types: tuple[DataType, ...] = ()  # its user types, not frozen, by name

    @cached_property
    def types_by_name(self) -> dict[str, DataType]:
        return {type.name: type for type in self.types}
