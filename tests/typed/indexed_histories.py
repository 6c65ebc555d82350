"""Seeded indexes of a typed table, and seeded reads that those can serve."""

from msgspec.structs import replace

from hypercell.model.data_types import Kind
from hypercell.model.typed_schema import Index, IndexTarget
from hypercell.typed.requests import Element, Operator, Selector, Test
from tests.typed.histories import History

BOUNDS = (Operator.LT, Operator.LE, Operator.GT, Operator.GE)


def possible_indexes(table):
    for column in table.columns:
        type = column.type
        if not type.is_multi_cell:
            targets = [IndexTarget.FULL if type.is_collection else IndexTarget.COLUMN]
        elif type.kind is Kind.MAP:
            targets = [IndexTarget.VALUES, IndexTarget.KEYS, IndexTarget.ENTRIES]
        else:
            targets = [IndexTarget.VALUES] * type.is_collection
        for target in targets if table.partition_key != (column,) else ():
            yield Index(f"{column.name}_{target.name.lower()}", column.id, target)


class IndexedHistory(History):
    def some_indexes(self):
        return tuple(index for index in possible_indexes(self.table) if self.rng.random() < 0.85)

    def next_read(self):
        """Most have a filter that an index can serve, and read one partition or an interval."""
        rng, read = self.rng, super().next_read()
        indexes = rng.choices([*possible_indexes(self.table)], k=rng.choice([1, 1, 1, 2]))
        filters = (*read.query.filters[: rng.random() < 0.2], *(test for each in indexes for test in self._tests(each)))
        if read.partitions and rng.random() < 0.9:
            read = replace(read, partitions=rng.choice([None, read.partitions[:1]]))
        return replace(read, query=replace(read.query, filters=filters, reversed=rng.random() < 0.05))

    def _tests(self, index):
        rng, column = self.rng, self.table.by_id[index.column]
        whole, parts = Selector(column.id), column.type.parts

        def value(type):
            if column in self.table.partition_key:
                return rng.choice(self.partitions)[self.table.partition_key.index(column)]
            return self._value(type, 3 if column.is_primary_key else rng.choice([None, 24]) if parts else None)

        if index.target is IndexTarget.VALUES:
            return [Test(whole, Operator.CONTAINS, (value(parts[-1]),))]
        if index.target is IndexTarget.KEYS:
            return [Test(whole, Operator.CONTAINS_KEY, (value(parts[0]),))]
        if index.target is IndexTarget.ENTRIES:
            return [Test(Selector(column.id, Element(value(parts[0]))), Operator.IN, (value(parts[1]),))]
        if rng.random() < 0.5:
            return [Test(whole, Operator.IN, tuple(value(column.type) for _ in range(rng.choice([0, 1, 1, 1, 3]))))]
        return [Test(whole, each, (value(column.type),)) for each in rng.sample(BOUNDS, rng.choice([1, 1, 2]))]
