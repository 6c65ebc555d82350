"""Which relations can stand together, and which of them the primary key can serve."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.restrictions.relations import LOWER_BOUNDS, Relation, column_relation, token_relation, tuple_relation
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Scope
from hypercell.model.typed_schema import Column, ColumnKind, TypedTable


class Where:
    """Each relation is in one of these lists:

    tokens      on token()
    partition   = or IN for each column of the partition key, in order; empty if they do not name whole partitions
    prefix      = or IN for the first clustering columns, in order
    bounds      a lower bound, an upper bound or both, which start at the clustering column after the prefix
    filtered    the rest, which are tested row by row
    """

    def __init__(self, table: TypedTable, relations: Iterable[Relation], tokens: Iterable[Relation] = ()) -> None:
        self.table, self.relations, self.tokens = table, list(relations), list(tokens)
        self._by_column: dict[int, list[Relation]] = {}
        for relation in self.relations:
            for column in relation.columns:
                _combine(self._by_column.setdefault(column.id, []), relation, shown(column.name))
        earlier: list[Relation] = []
        for relation in self.tokens:
            _combine(earlier, relation, "the token")
        partition, rest = self._equalities(table.partition_key)
        self.partition = [] if rest else partition
        self.prefix, rest = self._equalities(table.clustering_key)
        self.bounds = [relation for relation in self.on(rest[0]) if relation.is_bound] if rest else []
        self.names_rows = not rest  # each clustering column has = or IN
        served = set(map(id, [*self.partition, *self.prefix, *self.bounds]))
        self.filtered = [relation for relation in self.relations if id(relation) not in served]

    @staticmethod
    def of(scope: Scope, clause: ast.Where) -> Where:
        relations, tokens = [], []
        for relation in clause:
            match relation:
                case ast.Relation():
                    relations.append(column_relation(scope, relation))
                case ast.TupleRelation():
                    relations.append(tuple_relation(scope, relation))
                case ast.TokenRelation():
                    tokens.append(token_relation(scope, relation))
                case ast.IndexExpression(index):
                    raise InvalidRequest(
                        f"expr() is not supported: no index takes it, and so neither does {shown(index)}"
                    )
        return Where(scope.table, relations, tokens)

    def on(self, column: Column) -> list[Relation]:
        return self._by_column.get(column.id, [])

    def restricts(self, kind: ColumnKind) -> bool:
        return any(relation.columns[0].kind is kind for relation in self.relations)

    def fixes(self, column: Column) -> bool:
        """Whether the column can have only one value."""
        return any(relation.operator is ast.Operator.EQ and relation.is_equality for relation in self.on(column))

    @property
    def has_partition_in(self) -> bool:
        return any(relation.operator is ast.Operator.IN for relation in self.partition)

    @property
    def has_clustering_in(self) -> bool:
        return any(relation.operator is ast.Operator.IN for relation in self.prefix)

    def unserved(self) -> str | None:
        """Return why the rows cannot be found from the primary key alone, if they cannot."""
        if not self.filtered:
            if not self.partition and self.restricts(ColumnKind.CLUSTERING):
                return "clustering columns are restricted, but the partition key is not, by = or IN"
            return None
        relation = self.filtered[0]
        if not relation.columns[0].is_primary_key:
            return f"{relation.name} is not in the primary key"
        if relation.is_on_elements:
            return f"the elements of {relation.name} are tested"
        if relation.columns[0].kind is ColumnKind.PARTITION_KEY:
            return f"{shown(self._equalities(self.table.partition_key)[1][0].name)} is not restricted by = or IN"
        before = self._equalities(self.table.clustering_key)[1][0]
        return f"{relation.name} is restricted, but {shown(before.name)} before it is not, by = or IN"

    def _equalities(self, key: tuple[Column, ...]) -> tuple[list[Relation], tuple[Column, ...]]:
        """Return the = and IN relations on the first columns of a key, and the columns after those."""
        found, at = [], 0
        while at < len(key) and (relations := self.on(key[at])) and relations[0].is_equality:
            found.append(relations[0])
            at += len(relations[0].columns)
        return found, key[at:]


def _combine(earlier: list[Relation], relation: Relation, subject: str) -> None:
    """A column can have one = or IN, or a bound on each side, or any number of tests of its elements."""
    if earlier and not (earlier[0].is_on_elements and relation.is_on_elements):
        if not (earlier[0].is_bound and relation.is_bound):
            raise InvalidRequest(f"{subject} is restricted twice, by {earlier[0].operator} and by {relation.operator}")
        if earlier[0].columns[0] != relation.columns[0]:
            raise InvalidRequest(f"the two bounds on {subject} must start with the same column")
        if len(earlier) > 1 or (earlier[0].operator in LOWER_BOUNDS) == (relation.operator in LOWER_BOUNDS):
            raise InvalidRequest(
                f"{subject} has two {'lower' if relation.operator in LOWER_BOUNDS else 'upper'} bounds"
            )
    earlier.append(relation)
