"""Seeded statements on a table with seeded indexes, most of whose SELECTs use those."""

from hypercell.model.data_types import Kind
from tests.cql.generated import BOUNDS, Call, Statements


class IndexedStatements(Statements):
    """`sai` is the share of the indexes that are of that kind."""

    def __init__(self, seed, name, sai, **options):
        super().__init__(seed, name, **options)
        rng, table = self.rng, self.table
        # Cassandra finds deleted elements of a static collection, and takes no descending list for a collection.
        columns = [c for c in table.columns if c.name not in ("sl", "sm", "u") and not (c.descending and c.type.parts)]
        self._targets = [
            (column, part)
            for column in columns
            for part in _parts(column.type)
            if table.partition_key != (column,) and rng.random() < (0.4 if column.type.parts else 0.8)
        ]
        self.schema += [
            f"CREATE INDEX ON {name} ({f'{part}({column.name})' if part else column.name})"
            + " USING 'sai'" * (rng.random() < sai)
            for column, part in self._targets
        ]

    def write(self):
        """Some fill a whole row, so that queries find more."""
        if self.rng.random() < 0.7:
            return super().write()
        self._start()
        columns = self.table.columns
        values = ", ".join(self._value(column.type, is_key=column.is_primary_key) for column in columns)
        text = f"INSERT INTO {self.name} ({self._names(columns)}) VALUES ({values}){self._using(True)}"
        return Call(text, tuple(self._values), self._second)

    def select(self):
        """Whether it has ALLOW FILTERING is by chance, so that many are refused."""
        self._start()
        rng, table = self.rng, self.table
        shape = rng.choice(["rows"] * 6 + ["groups", "total"])
        selectors, where = self._selectors(shape), []
        if rng.random() < 0.3:
            where += self._partition(None, many=rng.random() < 0.2)
        elif rng.random() < 0.2:
            where += self._tokens()
        if rng.random() < 0.2:
            where += self._clustering(rng.randint(0, len(table.clustering_key)), many=True, bounds=True)
        where += [self._served(*target) for target in rng.sample(self._targets, rng.choice([1, 1, 1, 2]))]
        if rng.random() < 0.1:
            where += self._filters(where)
        text = f"SELECT {selectors} FROM {self.name} WHERE {' AND '.join(where)}"
        if shape == "groups":
            key = [*table.partition_key, *table.clustering_key]
            text += f" GROUP BY {self._names(key[: rng.randint(len(table.partition_key), len(key))])}"
        text += " ORDER BY a DESC" * (rng.random() < 0.05)
        text += f" PER PARTITION LIMIT {rng.randint(1, 2)}" * (shape != "total" and rng.random() < 0.15)
        text += f" LIMIT {rng.randint(1, 4)}" * (rng.random() < 0.2)
        return Call(text + " ALLOW FILTERING" * (rng.random() < 0.4), tuple(self._values), self._second)

    def _served(self, column, part):
        name, type = column.name, column.type
        if part == "values":
            return f"{name} CONTAINS {self._value(type.parts[-1])}"
        if part == "keys":
            return f"{name} CONTAINS KEY {self._value(type.parts[0])}"
        if part == "entries":
            return f"{name}[{self._value(type.parts[0])}] = {self._value(type.parts[1])}"
        operator = self.rng.choice(["=", "=", self.rng.choice(BOUNDS)])
        return f"{name} {operator} {self._value(type, is_key=column.is_primary_key)}"


def _parts(type):
    if not type.is_collection:
        return [""]
    if type.frozen:
        return ["full"]
    return ["values", "keys", "entries"] if type.kind is Kind.MAP else ["values"]
