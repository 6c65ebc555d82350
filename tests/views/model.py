"""Seeded views of a seeded table, and what each must hold: its query over the table's rows, in plain Python."""

import operator
from typing import NamedTuple

from hypercell.cql.values import from_python, to_literal, to_python
from hypercell.model.data_types import Kind
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from hypercell.typed.kernels.partition_key import partition_key, row_key

COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Filter(NamedTuple):
    text: str
    columns: tuple  # that it restricts
    passes: object  # given their Python values


class SeededView:
    """If it is `sound`, it keeps to what Cassandra gets right: it is keyed by a plain column, or selects them all."""

    def __init__(self, rng, base, name, sound=False):
        self.base, self.name = base, name
        plain = [column for column in base.regular_columns if not column.type.is_multi_cell]
        key = [column for column in base.columns if column.is_primary_key]
        added = rng.sample(plain, 1) if rng.random() < 0.7 else []
        self.key = rng.sample([*key, *added], len(key) + len(added))
        self.width = rng.randint(1, len(self.key))
        others = [column for column in base.regular_columns if column not in added]
        selects_all = (sound and not added) or rng.random() < 0.4
        self.others = others if selects_all else rng.sample(others, rng.randrange(4))
        self.not_null = [*added, *(rng.sample(others, 1) if not sound and rng.random() < 0.2 else ())]
        self.filters = [_filter(rng, base, rng.choice(key))] if rng.random() < 0.3 else []
        filtered = [column for each in self.filters for column in each.columns]
        tested = dict.fromkeys(column for column in (*self.key, *self.not_null) if column not in filtered)
        where = [*(f"{column.name} IS NOT NULL" for column in tested), *(each.text for each in self.filters)]
        partition, clustering = _names(self.key[: self.width]), self.key[self.width :]
        order = ", ".join(f"{column.name} {rng.choice(['ASC', 'DESC'])}" for column in clustering)
        selected = "*" if selects_all and not base.static_columns else _names([*self.key, *self.others])
        self.create = (
            f"CREATE MATERIALIZED VIEW {name} AS SELECT {selected} FROM {base.name} WHERE {' AND '.join(where)}"
            f" PRIMARY KEY ({', '.join([f'({partition})', *(column.name for column in clustering)])})"
        ) + f" WITH CLUSTERING ORDER BY ({order})" * bool(order and rng.random() < 0.7)

    def selectors(self, times=("writetime", "ttl")):
        timed = [f"{function}({column.name})" for column in self.others for function in times]
        return ", ".join([_names([*self.key, *self.others]), *timed])

    @property
    def query_of_base(self):
        """It gives each row of the table as the view would, and then the columns that must not be null."""
        return f"SELECT {', '.join([self.selectors(), *(c.name for c in self.not_null)])} FROM {self.base.name}"

    def expected(self, rows_of_base, table):
        """Return the rows in the view's order. `table` is the view, as the schema has it."""
        width, codec = len(self.key), ClusteringCodec(table.clustering_key)

        def is_shown(row):
            if None in (*row[:width], *row[len(row) - len(self.not_null) :]):  # a static row has no clustering key
                return False
            key = {column: to_python(column.type, value) for column, value in zip(self.key, row, strict=False)}
            return all(each.passes(*(key[column] for column in each.columns)) for each in self.filters)

        def place(row):
            partition = partition_key(row[: self.width])
            return partition and row_key(partition), codec.encode(row[self.width : width])

        return sorted((row[: len(row) - len(self.not_null)] for row in rows_of_base if is_shown(row)), key=place)


def _names(columns):
    return ", ".join(column.name for column in columns)


def _filter(rng, base, column):
    def some(type):
        return {Kind.INT: rng.randrange(3), Kind.TEXT: rng.choice("pq"), Kind.LIST: (rng.randrange(3),)}[type.kind]

    def literal(type, value):
        return to_literal(type, from_python(type, value))

    if column.type.kind is Kind.LIST and not column.descending and rng.random() < 0.5:
        item = rng.randrange(3)
        return Filter(f"{column.name} CONTAINS {item}", (column,), lambda items: item in items)
    if rng.random() < 0.3:
        values = [some(column.type), some(column.type)]
        text = f"{column.name} IN ({', '.join(literal(column.type, value) for value in values)})"
        return Filter(text, (column,), lambda value: value in values)
    columns = base.clustering_key[:2] if column in base.clustering_key and rng.random() < 0.5 else (column,)
    sign, values = rng.choice([*COMPARISONS]), tuple(some(each.type) for each in columns)
    left, right = _names(columns), ", ".join(map(literal, (each.type for each in columns), values))
    text = f"({left}) {sign} ({right})" if columns[1:] else f"{left} {sign} {right}"
    return Filter(text, columns, lambda *found: COMPARISONS[sign](found, values))
