"""Seeded statements on a seeded table, with so few keys, values and timestamps that they keep meeting."""

import random
from typing import NamedTuple

from hypercell.cql.values import UNSET, from_python, to_json, to_literal
from hypercell.model.data_types import BIGINT, INT, Kind, set_of, tuple_of
from tests.cql.samples import schema_after

TYPE = "CREATE TYPE IF NOT EXISTS pair (x int, y text, z frozen<map<int, int>>)"
REGULAR = {
    "v": "int",
    "w": "text",
    "d": "double",
    "l": "list<int>",
    "e": "set<int>",
    "m": "map<int, text>",
    "u": "pair",
    "fl": "frozen<list<int>>",
    "fm": "frozen<map<int, int>>",
    "fu": "frozen<pair>",
    "n": "map<int, frozen<set<int>>>",
}
STATIC = {"s": "int", "sl": "list<int>", "sm": "map<int, int>"}
BOUNDS = ("<", "<=", ">", ">=")


class Call(NamedTuple):
    """A statement without values is not prepared."""

    text: str
    values: tuple = ()
    second: int | None = None  # from the start of the history; None leaves the time to the server
    tests_rows: bool = False  # it has a condition on more than static columns


class Statements:
    """With `conditions`, the servers choose most timestamps, and so those are never selected. Without, all are given.

    With `expiry`, writes have TTLs, and each call says what time it is. `mistakes` is how often each choice is one that
    may be refused.
    """

    def __init__(self, seed, name, conditions, expiry=False, mistakes=0.0):
        self.rng, self.name, self.has_conditions, self._mistakes = random.Random(seed), name, conditions, mistakes
        self.create = self._create_table()
        self.schema = [self.create]  # the statements that make the table and its indexes
        self.table = schema_after([TYPE, self.create]).tables["k"][name]
        self._others = [*self.table.static_columns, *self.table.regular_columns]
        self._clock, self._second = 10, 0 if expiry else None

    def write(self):
        self._clock += self.rng.random() < 0.2
        if self._second is not None:
            self._second += 10
        self._start()
        text = self._batch() if self.rng.random() < 0.2 else self._modification(self.has_conditions, None)
        return Call(text, tuple(self._values), self._second, self._tests_rows)

    def select(self):
        self._start()
        rng, table = self.rng, self.table
        key, where, filtering = [*table.partition_key, *table.clustering_key], [], False
        shape = rng.choice(["rows"] * 5 + ["groups", "groups", "total"] + ["distinct"] * (self._second is None))
        selectors = self._selectors(shape)  # first, as the markers are in the order of the text
        has_partition = rng.random() < 0.7
        if has_partition:
            where += self._partition(None, many=True)
        elif rng.random() < 0.4:
            where += self._tokens()
        if (shape != "distinct" and rng.random() < 0.6) or self._errs():
            where += self._clustering(rng.randint(0, len(table.clustering_key)), many=True, bounds=True)
            filtering = not has_partition
        if rng.random() < 0.25 and (shape != "distinct" or self._errs()) and (extra := self._filters(where)):
            where, filtering = where + extra, True
        text = f"SELECT {selectors} FROM {self.name}" + (f" WHERE {' AND '.join(where)}" if where else "")
        if shape == "groups":
            text += f" GROUP BY {self._names(key[: rng.randint(len(table.partition_key), len(key))])}"
        is_sorted = (has_partition and rng.random() < 0.4) or self._errs()
        if table.clustering_key and is_sorted and selectors != "JSON *":  # which Cassandra sorts wrongly
            flip, columns = rng.random() < 0.7, table.clustering_key[: rng.randint(1, 2)]
            orders = (f"{c.name} {'DESC' if (c.descending != flip) != self._errs() else 'ASC'}" for c in columns)
            text += f" ORDER BY {', '.join(order for order in orders if not self._errs()) or 'v'}"
        if (rng.random() < 0.25 and shape in ("rows", "groups")) or self._errs():
            text += f" PER PARTITION LIMIT {self._given(INT, from_python(INT, rng.randint(not self._errs(), 3)))}"
        if rng.random() < 0.3:
            text += f" LIMIT {self._given(INT, from_python(INT, rng.randint(not self._errs(), 9)))}"
        return Call(text + " ALLOW FILTERING" * (filtering != self._errs()), tuple(self._values), self._second)

    def _create_table(self):
        rng = self.rng
        partition = {"k": "int", "j": "text"} if rng.random() < 0.3 else {"k": rng.choice(["int", "text"])}
        kinds = ["int", "int", "int", "text", "frozen<list<int>>"]
        clustering = {name: rng.choice(kinds) for name in "abc"[: rng.choice([0, 1, 1, 2, 2, 3])]}
        static = {name: f"{type} STATIC" for name, type in STATIC.items()} if clustering and rng.random() < 0.7 else {}
        columns = ", ".join(f"{name} {type}" for name, type in (partition | clustering | static | REGULAR).items())
        key = ", ".join([f"({', '.join(partition)})", *clustering])
        order = ", ".join(f"{name} {rng.choice(['ASC', 'DESC'])}" for name in clustering)
        return (
            f"CREATE TABLE {self.name} ({columns}, PRIMARY KEY ({key}))"
            + f" WITH CLUSTERING ORDER BY ({order})" * bool(order)
        )

    def _start(self):
        self._values, self._markers, self._tests_rows = [], self.rng.choice([0, 0.5, 1, 1]), False

    def _errs(self):
        return self.rng.random() < self._mistakes

    def _names(self, columns):
        return ", ".join(column.name for column in columns if not self._errs()) or "k"

    def _column(self, columns):
        return self.rng.choice(self.table.columns if self._errs() else columns)

    def _some(self, type, is_key=False):
        rng = self.rng
        if type.kind is Kind.MAP:
            return {rng.randrange(4): self._some(type.parts[1]) for _ in range(rng.randrange(4))}
        if type.is_collection:
            return [self._some(type.parts[0]) for _ in range(rng.randrange(2 if is_key else 4))]
        if type.parts:
            return [None if rng.random() < 0.3 else self._some(part) for part in type.parts]
        if type.kind is Kind.TEXT:
            return rng.choice(["p", "q"] if is_key else ["", "p", "q", "pq"])
        number = rng.randrange(3 if is_key else 4)
        return number / 2 if type.kind is Kind.DOUBLE else number

    def _bytes(self, type, is_key=False):
        return from_python(type, self._some(type, is_key))

    def _given(self, type, value, absent=0.0, may_be_unset=True):
        """Return a literal or a marker. `absent` is how often it is null or unset instead."""
        is_absent = self.rng.random() < absent + self._mistakes / 2
        if self.rng.random() < self._markers:
            self._values.append(self.rng.choice([None, UNSET][: 1 + may_be_unset]) if is_absent else value)
            return "?"
        return "null" if is_absent and absent else to_literal(type, value)

    def _value(self, type, absent=0.0, is_key=False):
        return self._given(type, self._bytes(type, is_key), absent)

    def _among(self, type, make):
        if self.rng.random() < self._markers / 2:
            items = [make() for _ in range(self.rng.randrange(4))]
            self._values.append(len(items).to_bytes(4) + b"".join(len(item).to_bytes(4) + item for item in items))
            return "IN ?"
        markers, self._markers = self._markers, round(self._markers)  # a list of tuples cannot mix the two
        items = [self._given(type, make(), may_be_unset=False) for _ in range(self.rng.choice([0, 1, 2, 2, 3, 3]))]
        self._markers = markers
        return f"IN ({', '.join(items)})"

    def _equality(self, column, many):
        if self._errs():
            return f"{column.name} {self.rng.choice([*BOUNDS, '!='])} {self._value(column.type, is_key=True)}"
        if (many and self.rng.random() < 0.25) or self._errs():
            return f"{column.name} {self._among(column.type, lambda: self._bytes(column.type, True))}"
        return f"{column.name} = {self._value(column.type, is_key=True)}"

    def _partition(self, fixed, many):
        if fixed:
            return [
                f"{c.name} = {self._given(c.type, v)}" for c, v in zip(self.table.partition_key, fixed, strict=True)
            ]
        return [self._equality(column, many) for column in self.table.partition_key if not self._errs()]

    def _tokens(self):
        def token():
            if self.rng.random() < 0.5:
                return f"token({', '.join(self._value(c.type, is_key=True) for c in self.table.partition_key)})"
            return self._given(BIGINT, from_python(BIGINT, self.rng.choice([-(2**63), -(2**62), 0, 2**62, 2**63 - 1])))

        operators = self.rng.choice([["="], [">"], ["<="], [">", "<="], [">=", "<"]])
        return [f"token({self._names(self.table.partition_key)}) {operator} {token()}" for operator in operators]

    def _tuple(self, columns):
        return from_python(tuple_of(c.type for c in columns), [self._some(c.type, True) for c in columns])

    def _clustering(self, depth, many, bounds):
        rng, key, relations, at = self.rng, self.table.clustering_key, [], 0
        while at < depth:
            columns = key[at : rng.randint(at + 1, depth)] if rng.random() < 0.2 else ()
            if columns:
                type = tuple_of(c.type for c in columns)
                is_in = many and rng.random() < 0.5
                right = (
                    self._among(type, lambda c=columns: self._tuple(c))
                    if is_in
                    else f"= {self._given(type, self._tuple(columns))}"
                )
                relations.append(f"({', '.join(c.name for c in columns)}) {right}")
            elif not self._errs():
                relations.append(self._equality(key[at], many))
            at += (len(columns) or 1) - self._errs()
        sides = rng.choice([[], [0], [2], [0, 2], [2, 0]]) if at < len(key) and (bounds or self._errs()) else []
        for side in sides:
            operator, first = BOUNDS[(side + rng.randrange(2) + 2 * self._errs()) % 4], max(0, at - self._errs())
            if rng.random() < 0.5:
                relations.append(f"{key[first].name} {operator} {self._value(key[first].type, is_key=True)}")
            else:
                columns = key[first : rng.randint(first + 1, len(key))]
                value = self._given(tuple_of(c.type for c in columns), self._tuple(columns))
                relations.append(f"({', '.join(c.name for c in columns)}) {operator} {value}")
        return relations

    def _filters(self, where):
        taken = " ".join(where).replace("(", " ").replace(")", " ").replace(",", " ").split()
        # Cassandra finds deleted elements of a static collection, and takes no descending list for a collection.
        fit = [c for c in self.table.columns if c.name not in ("sl", "sm") and not (c.descending and c.type.parts)]
        free = [c for c in fit if (c.name not in taken and c.name != "u") or self._errs()]
        return [self._test(column, is_condition=False) for column in self.rng.sample(free, self.rng.randint(1, 2))]

    def _test(self, column, is_condition):
        rng, name, type = self.rng, column.name, column.type
        absent = 0.3 * is_condition
        if type.is_collection and (
            rng.random() < 0.5 or (type.is_multi_cell and not is_condition and not self._errs())
        ):
            with_keys = (Kind.MAP, Kind.LIST) if is_condition else (Kind.MAP,) * type.is_multi_cell
            if rng.random() < 0.5 and (type.kind in with_keys or self._errs()):
                name, type = f"{name}[{self._value(INT)}]", type.parts[-1]
                if not is_condition:
                    return f"{name} = {self._value(type)}"
            elif (type.kind is Kind.MAP and rng.random() < 0.5) or self._errs():
                return f"{name} CONTAINS KEY {self._value(INT)}"
            else:
                return f"{name} CONTAINS {self._value(type.parts[-1])}"
        elif type.kind is Kind.USER and is_condition and rng.random() < 0.7:
            name, type = f"{name}.x", INT
        operator = rng.choice(["=", "=", "IN", *["!="] * 3 * is_condition, rng.choice(BOUNDS)])
        if operator == "IN":
            return f"{name} {self._among(type, lambda: self._bytes(type, column.is_primary_key))}"
        value = self._bytes(type, column.is_primary_key)  # Cassandra finds an unset one only if it gets to that test
        return f"{name} {operator} {self._given(type, value, absent * (operator not in BOUNDS), not is_condition)}"

    def _selectors(self, shape):
        rng, table = self.rng, self.table
        json = "JSON " * (rng.random() < 0.1)
        if shape == "distinct":
            columns = [*table.partition_key, *table.static_columns[: rng.randrange(3)]]
            return f"{json}DISTINCT {self._names(columns)}" + ", count(*)" * (rng.random() < 0.2) + ", v" * self._errs()
        if shape != "total" and rng.random() < 0.4:
            return f"{json}*"
        items = [self._selector() for _ in range(rng.randint(1, 3))]
        if shape != "rows":
            plain = ["count(*)", "count(v)", "sum(v)", "avg(v)", "min(w)", "max(w)", "sum(d)", "count(l)", "max(m[1])"]
            computed = ["sum(v + 1)", "avg(cast(v AS decimal))", "max(v) - min(v)", "max(collection_count(e))"]
            items += rng.sample(plain + computed, rng.randint(1, 3))
        if (
            self._second is not None
        ):  # once a row's own marker expires, Cassandra may overlook a column that is not read
            items += [column.name for column in table.regular_columns]
        return json + ", ".join(item + f' AS "C{at}"' * (rng.random() < 0.1) for at, item in enumerate(items))

    def _selector(self):
        rng, column = self.rng, self.rng.choice(self.table.columns)
        if rng.random() < 0.4:
            return column.name
        if rng.random() < 0.2:
            key = self._names(self.table.partition_key)
            computed = [
                "-v * 2",
                "cast(v AS text)",
                "blob_as_text(text_as_blob(w))",
                "(v, w)",
                "collection_max(l)",
                "map_keys(m)",
                "(int) 1",
            ]
            return rng.choice([f"token({key})", "(pair) {x: v, y: w}, v", "d / (v + 1)", *computed])
        column = self._column(self._others)
        text, type = column.name, column.type
        while (type.kind in (Kind.SET, Kind.MAP, Kind.USER) or self._errs()) and rng.random() < 0.7:
            if type.kind is Kind.USER:
                text, type = f"{text}.{type.field_names[(at := rng.randrange(3))]}", type.parts[at]
            elif rng.random() < 0.5:
                text, type = f"{text}[{self._value(INT)}]", (type.parts or [type])[-1]
            else:
                low = self._value(INT) if rng.random() < 0.7 else ""
                text = f"{text}[{low}..{self._value(INT) if rng.random() < 0.7 or not low else ''}]"
        if rng.random() < 0.5:
            return text
        if self.has_conditions:
            return f"ttl({text})"
        return f"{rng.choice(['writetime', 'writetime', 'maxwritetime', 'ttl'])}({text})"

    def _batch(self):
        rng = self.rng
        is_conditional = self.has_conditions and rng.random() < 0.6
        stamp = self._using(False) if (not self.has_conditions and rng.random() < 0.5) or self._errs() else ""
        fixed = (
            [self._bytes(c.type, True) for c in self.table.partition_key]
            if is_conditional and not self._errs()
            else None
        )
        parts = [
            self._modification(is_conditional, fixed, bool(stamp) and not self._errs())
            for _ in range(rng.randint(1, 4))
        ]
        return f"BEGIN {rng.choice(['', 'UNLOGGED '])}BATCH{stamp} {'; '.join(parts)} APPLY BATCH"

    def _using(self, has_ttl, is_conditional=False, is_stamped=False):
        rng, given = self.rng, []
        is_late = self.has_conditions and rng.random() < 0.1 and not is_conditional
        if ((is_late or not self.has_conditions) and not is_stamped) or (self._errs() and self.has_conditions):
            timestamp = from_python(BIGINT, self._clock - rng.choice([0, 0, 0, 1, 2, 9]))
            self._values += [timestamp] * (is_marker := rng.random() < self._markers)
            given.append(f"TIMESTAMP {'?' if is_marker else to_literal(BIGINT, timestamp)}")
        if has_ttl and self._second is not None and rng.random() < 0.5:
            ttl = from_python(INT, rng.choice([0, 10, 21, 32, 103, 504]))
            given.append(f"TTL {self._given(INT, ttl, 0.2 * (self._markers == 1))}")
        return f" USING {' AND '.join(given)}" if given else ""

    def _modification(self, may_test, fixed, is_stamped=False):
        rng, table = self.rng, self.table
        is_conditional, is_static = may_test and rng.random() < 0.5, bool(table.static_columns) and rng.random() < 0.2
        columns = table.static_columns if is_static else self._others if rng.random() < 0.3 else table.regular_columns
        columns = rng.sample(columns, rng.randint(1, 3))
        is_static = all(column in table.static_columns for column in columns)
        many, kind = (
            not (is_conditional or fixed),
            rng.choice(["insert"] * 4 + ["update"] * 5 + ["columns", "rows", "rows"]),
        )
        if kind == "insert":
            return self._insert(columns, fixed, is_static, is_conditional, is_stamped)
        text = f"UPDATE {self.name}"
        if kind != "update":
            text = f"DELETE {', '.join(map(self._deletion, columns)) if kind == 'columns' else ''} FROM {self.name}"
        text += self._using(kind == "update", is_conditional, is_stamped)
        if kind == "update":
            text += (
                f" SET {', '.join(self._assignment(column, is_conditional and not is_static) for column in columns)}"
            )
        depth = 0 if is_static and kind != "rows" and not self._errs() else len(table.clustering_key)
        is_range = (kind == "rows" and not is_conditional) or self._errs()
        if is_range and rng.random() < 0.7:
            depth = rng.choice([*range(depth + 1), *range(1, depth)])
        where = self._partition(fixed, many) + self._clustering(depth, many, is_range)
        text += f" WHERE {' AND '.join(where + (self._filters(where) if self._errs() else [])) or 'v = 1'}"
        if not is_conditional:
            return text
        if rng.random() < 0.25:
            self._tests_rows |= depth == len(table.clustering_key)
            return f"{text} IF EXISTS"
        tested = table.static_columns if is_static and kind != "rows" else [*self._others, *table.regular_columns[-2:]]
        tested = [self._column(tested) for _ in range(rng.choice([1, 1, 2]))]
        self._tests_rows |= any(column not in table.static_columns for column in tested)
        return f"{text} IF {' AND '.join(self._test(column, True) for column in tested)}"

    def _insert(self, columns, fixed, is_static, is_conditional, is_stamped):
        rng, table = self.rng, self.table
        key = [*table.partition_key, *(() if is_static and rng.random() < 0.7 else table.clustering_key)]
        row = {c: self._bytes(c.type, True) for c in key if not self._errs()}
        row |= dict(zip(table.partition_key, fixed or (), strict=False))
        row |= {c: self._bytes(c.type) for c in columns[: rng.choice([0, 3, 3, 3]) + is_static]}
        self._tests_rows |= is_conditional and all(column in row for column in table.clustering_key)
        if rng.random() < 0.1 and row:
            json = "{" + ", ".join(f'"{c.name}": {to_json(c.type, value)}' for c, value in row.items()) + "}"
            given = f"JSON {self._given(table.by_name['w'].type, json.encode())}{rng.choice(['', ' DEFAULT UNSET'])}"
        else:
            values = [self._given(c.type, value, 0 if c.is_primary_key else 0.1) for c, value in row.items()]
            given = f"({', '.join(c.name for c in row) or 'v'}) VALUES ({', '.join(values) or 0})"
        using = self._using(True, is_conditional, is_stamped)
        return f"INSERT INTO {self.name} {given}{' IF NOT EXISTS' * is_conditional}{using}"

    def _assignment(self, column, may_add):
        column = self._column([column])
        rng, name, type = self.rng, column.name, column.type
        if rng.random() < 0.3 or not (type.is_multi_cell or (may_add and not type.parts) or self._errs()):
            return f"{name} = {self._value(type, 0.15)}"
        if type.kind is Kind.USER:
            return f"{name}.{type.field_names[(at := rng.randrange(3))]} = {self._value(type.parts[at], 0.2)}"
        action = rng.choice(
            {Kind.LIST: "++<-[", Kind.MAP: "+-[", Kind.SET: "+-"}.get(type.kind, "+") + "<-[" * self._errs()
        )
        if action == "[":
            key, part = self._value(INT, is_key=True), (type.parts or [type])[-1]
            return f"{name}[{key}] = {self._given(part, self._bytes(part), 0.2, type.kind is not Kind.LIST)}"
        if action == "<":
            return f"{name} = {self._value(type)} + {name}"
        operand = set_of(INT) if action == "-" and type.kind is Kind.MAP else type
        return f"{name} = {name} {action} {self._value(operand)}"

    def _deletion(self, column):
        column = self._column([column])
        name = column.name
        if self.rng.random() < 0.4 or not (column.type.is_multi_cell or self._errs()):
            return name
        return f"{name}.x" if column.type.kind is Kind.USER else f"{name}[{self._value(INT, is_key=True)}]"
