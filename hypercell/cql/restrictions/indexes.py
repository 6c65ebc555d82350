"""Cassandra's rules for the WHERE clause of a SELECT on a table with indexes.

They say what a query may do, not how it runs: the range servers choose among all the indexes that fit its filters.
"""

from __future__ import annotations

from hypercell.cql.errors import shown
from hypercell.cql.restrictions.relations import Relation
from hypercell.cql.restrictions.where import Where
from hypercell.cql.syntax.ast import Operator
from hypercell.model.data_types import Kind
from hypercell.model.typed_schema import Column, ColumnKind, Index, IndexTarget

_ONLY_EQUALITY = (Kind.ASCII, Kind.TEXT, Kind.BOOLEAN, Kind.UUID)  # for SAI, as are all types with parts


class IndexUse:
    """`is_used` is whether CQL counts the query as an indexed one.

    `filtered` has the relations that are tested row by row. Those on clustering columns may also give slices.
    """

    def __init__(self, where: Where) -> None:
        self._where, self.is_used, self.filtered = where, False, where.filtered
        self._counted: list[Relation] = []  # what one index has to serve, unless there is ALLOW FILTERING
        if any(map(self.indexes_for, where.relations)):
            self._classify()

    @property
    def indexes(self) -> list[Index]:
        """Those that serve a filter."""
        return list(dict.fromkeys(index for relation in self.filtered for index in self.indexes_for(relation)))

    def indexes_for(self, relation: Relation) -> list[Index]:
        return [index for column in relation.columns for index in self._serving(column, relation)]

    def unserved(self) -> str | None:
        """Return why the query needs ALLOW FILTERING, if it does. The SAI indexes of a table count as one."""
        if not self.is_used:
            return self._unfit_index() or self._where.unserved()
        indexes = self._where.table.indexes
        groups = [[index for index in indexes if index.is_sai], *([index] for index in indexes if not index.is_sai)]
        columns = list(dict.fromkeys(column for relation in self._counted for column in relation.columns))
        if any(all(self._covers(group, column) for column in columns) for group in groups):
            return None
        for column in columns:
            if not any(self._covers(group, column) for group in groups):
                return f"no index serves the whole restriction of {shown(column.name)}"
        return "only SAI indexes can serve a query together"

    def _unfit_index(self) -> str | None:
        """If the first filter is on a regular or static column that has an index, say why that does not help."""
        if not self.filtered or (column := self.filtered[0].columns[0]).is_primary_key:
            return None
        if not self._where.table.indexes_on(column):
            return None
        if self.filtered[0].is_bound and _is_ordered(column):
            return f"the index on {shown(column.name)} serves no ranges, as one made with USING 'sai' would"
        return f"no index on {shown(column.name)} serves this restriction"

    def _classify(self) -> None:
        where, table = self._where, self._where.table
        partition, clustering = (
            list({id(relation): relation for column in key for relation in where.on(column)}.values())
            for key in (table.partition_key, table.clustering_key)
        )
        others = [relation for relation in where.relations if not relation.columns[0].is_primary_key]
        counts_partition = not where.partition and bool(partition or not where.tokens)
        counts_clustering = (
            counts_partition
            or any(relation.columns[0].kind is ColumnKind.CLUSTERING for relation in where.filtered)
            or (not where.partition and any(map(self.indexes_for, clustering)))
        )
        self.is_used = counts_clustering or bool(others)
        self._counted = [*(partition if counts_partition else ()), *(clustering if counts_clustering else ()), *others]
        if counts_clustering:  # from the first that has an index on, they are all filters
            first = next((at for at, each in enumerate(clustering) if self.indexes_for(each)), len(clustering))
            self.filtered = list({id(each): each for each in [*where.filtered, *clustering[first:]]}.values())

    def _covers(self, group: list[Index], column: Column) -> bool:
        relations = self._where.on(column)
        serving = [index for relation in relations for index in self._serving(column, relation) if index in group]
        return bool(serving) and (len(relations) == 1 or serving[0].is_sai)

    def _serving(self, column: Column, relation: Relation) -> list[Index]:
        return [index for index in self._where.table.indexes_on(column) if _serves(index, column, relation)]


def _serves(index: Index, column: Column, relation: Relation) -> bool:
    if relation.key is not None:
        return index.target is IndexTarget.ENTRIES
    if relation.is_on_elements:
        return index.target is (IndexTarget.VALUES if relation.operator is Operator.CONTAINS else IndexTarget.KEYS)
    if relation.is_bound:
        return index.is_sai and _is_ordered(column)
    return relation.operator is Operator.EQ


def _is_ordered(column: Column) -> bool:
    """Whether an SAI index serves ranges of it."""
    kind = column.type.kind
    return not column.type.parts and (kind not in _ONLY_EQUALITY or (column.descending and kind is Kind.UUID))
