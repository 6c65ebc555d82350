"""A table's schema. An option that is None was never set, and takes its default.

Schemas are immutable, and are stored in the catalog as JSON. A family's id is never used
again, and `counter` and `time_order_desc` never change, because stored cells depend on them.
"""

from __future__ import annotations

from msgspec import Struct

from hypercell.model.typed_schema import TypedTable


class FamilyOptions(Struct, frozen=True, omit_defaults=True):
    max_versions: int | None = None  # 0 keeps all
    ttl: int | None = None  # seconds; 0 never expires
    time_order_desc: bool | None = None  # oldest first, despite its name
    counter: bool | None = None


class GroupOptions(Struct, frozen=True, omit_defaults=True):
    replication: int | None = None
    blocksize: int | None = None
    compressor: str | None = None
    bloom_filter: str | None = None
    in_memory: bool | None = None


class Family(Struct, frozen=True, omit_defaults=True):
    name: str
    options: FamilyOptions = FamilyOptions()  # with the defaults of its group and table copied in
    id: int = 0  # 1 to 255, and the order of columns in a row; 0 until the master gives one
    generation: int = 0
    deleted: bool = False
    value_index: bool = False
    qualifier_index: bool = False


class AccessGroup(Struct, frozen=True, omit_defaults=True):
    name: str
    families: tuple[Family, ...] = ()  # dropped ones too
    options: GroupOptions = GroupOptions()  # with the table's defaults copied in
    family_defaults: FamilyOptions = FamilyOptions()
    generation: int = 0


class StoredView(Struct, frozen=True):
    """A materialized view, as the ranges of its base table know it."""

    id: str  # of the view's own table in the catalog; a view that starts again from nothing gets a new one
    build: str  # random. Each range sends the view all its rows once for each value of this.
    table: TypedTable


class Schema(Struct, frozen=True, omit_defaults=True):
    groups: tuple[AccessGroup, ...]
    group_defaults: GroupOptions = GroupOptions()
    family_defaults: FamilyOptions = FamilyOptions()
    group_commit_interval: int = 0  # milliseconds
    generation: int = 0  # a clock reading that grows with each change
    typed: TypedTable | None = None  # of a typed table, whose rows are the cells of one family
    keep_changes: int = 0  # seconds, by a cell table's KEEP CHANGES
    views: tuple[StoredView, ...] = ()  # of a typed table, by name
    read_replicas: int = 0  # by a cell table's READ REPLICAS

    @property
    def replica_count(self) -> int:
        """How many read replicas each range should have."""
        return self.typed.options.read_replicas if self.typed else self.read_replicas

    @property
    def feed_seconds(self) -> int:
        """For how long the table keeps its changes for consumers; 0 if it has no change feed."""
        if self.typed:
            return self.typed.options.cdc_retention_seconds if self.typed.options.cdc else 0
        return self.keep_changes

    @property
    def change_retention(self) -> int | None:
        """For how many seconds its ranges record changes: 0 for only while they are needed, None for not at all."""
        return self.feed_seconds or (0 if self.views or self.replica_count else None)

    @property
    def families(self) -> list[Family]:
        """The live families, group by group."""
        return [family for group in self.groups for family in group.families if not family.deleted]


def schema_of_typed(table: TypedTable, generation: int) -> Schema:
    """Return the schema of a new typed table. Its access group keeps this generation for good."""
    group = AccessGroup("default", (Family("rows", id=1, generation=generation),), generation=generation)
    return Schema((group,), generation=generation, typed=table)
