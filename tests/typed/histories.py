"""Seeded writes and reads of typed tables, and the check of their answers against the model."""

import random
import struct
from itertools import zip_longest

import pytest
from msgspec.structs import replace

from hypercell.model.data_types import Kind, set_of
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import DroppedColumn
from hypercell.typed.kernels import partition_key
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.kernels.write_template import WriteTemplate, combine
from hypercell.typed.requests import (
    ALL_ROWS,
    NO_LIMIT,
    TOKEN,
    Action,
    Aspect,
    Assignment,
    Change,
    Element,
    Elements,
    Field,
    Function,
    Operator,
    Query,
    Read,
    Selector,
    Test,
    Write,
    can_aggregate,
)
from tests.cql import plain
from tests.cql.samples import USER_TYPES, schema_after
from tests.typed.model import SERVER_TIMESTAMPS, Model

DEFINITIONS = {
    "plain": "(k int, c int, a int, b text, x double, PRIMARY KEY (k, c))",
    "single": "(k text PRIMARY KEY, a int, n varint, m decimal, tags set<decimal>)",
    "wide": """(k int, j text, c int, d text, s int STATIC, sl list<int> STATIC, sm map<decimal, int> STATIC, a int,
        b text, l list<int>, t set<text>, m map<int, text>, p point, fp frozen<point>, fm frozen<map<int, text>>,
        fl frozen<list<int>>, PRIMARY KEY ((k, j), c, d)) WITH CLUSTERING ORDER BY (c DESC, d ASC)""",
    "spelt": "(k int, c decimal, s text STATIC, a int, l list<text>, m map<decimal, int>, PRIMARY KEY (k, c))",
    "counters": "(k int, c int, s counter STATIC, a counter, b counter, PRIMARY KEY (k, c))",
}
FAR_AHEAD = 2**62  # a client's clock that is very fast
NUMBERS = {Kind.INT, Kind.DOUBLE, Kind.VARINT, Kind.DECIMAL, Kind.COUNTER}


def table_of(definition, **options):
    table = schema_after([*USER_TYPES, f"CREATE TABLE t {definition}"]).tables["k"]["t"]
    return replace(table, options=replace(table.options, **options))


def mutation_of(table, *writes):
    layout = RowLayout(table)
    return b"".join(combine(WriteTemplate(layout, write).bind() for write in writes))


def row_key(*values):
    return partition_key.row_key(partition_key.partition_key(values))


def split_rows(data, count):
    values, at = [], 0
    while at < len(data):
        size = int.from_bytes(data[at : at + 4], signed=True)
        values.append(None if size < 0 else data[at + 4 : at + 4 + size])
        at += 4 + max(size, 0)
    width = len(values) // max(count, 1)
    return [tuple(values[row * width : (row + 1) * width]) for row in range(count)]


async def read_all(rows, read):
    results = []
    while True:
        page = await rows.read(read)
        assert page.count <= read.limit
        results += split_rows(page.rows, page.count)
        if page.resume is None:
            return results
        read = replace(read, after=page.resume)


class History:
    """Few keys and few timestamps, so that writes meet, tie and come late."""

    def __init__(self, seed, name, second):
        self.rng = rng = random.Random(f"{name}/{seed}")
        self.spread = rng.choice([2, 4, 12, 40])
        self.model = Model(table_of(DEFINITIONS[name], gc_grace_seconds=rng.choice([0, 2, 5, 1000])), second)
        self.partitions = [self._key(self.table.partition_key, 50) for _ in range(rng.choice([1, 3, 8]))]
        self._time = 0

    @property
    def table(self):
        return self.model.table

    async def write(self, rows):
        writes = self.next_writes()
        mutation = mutation_of(self.table, *writes)
        is_conditional = any(write.tests or write.exists is not None for write in writes)
        try:
            applied, report = self.model.write(writes)
        except HypercellError:
            with pytest.raises(HypercellError, match="out of bounds") as refusal:
                await (rows.write_if(mutation) if is_conditional else rows.write(mutation))
            assert refusal.value.code is Code.BAD_VALUE
            return
        if not is_conditional:
            await rows.write(mutation)
            return
        outcome = await rows.write_if(mutation)
        assert (outcome.applied, split_rows(outcome.rows, outcome.count)) == (applied, report), (
            f"found {outcome}\nwanted {applied, report}\nof {writes}"
        )

    async def check_read(self, rows):
        await self._compare(rows, self.next_read())

    async def check_everything(self, rows):
        columns = self.table.columns
        times = [
            Selector(c.id, None, a) for c in columns if not c.is_primary_key for a in (Aspect.WRITETIME, Aspect.TTL)
        ]
        await self._compare(rows, Read(Query((*(Selector(c.id) for c in columns), *times), static_rows=True)))

    def altered(self):
        """Return the table after some ALTER, which the model then follows."""
        rng, table = self.rng, self.table
        absent = [each.column for each in table.dropped if each.column.id not in self.model.columns]
        droppable = [column for column in table.columns if not column.is_primary_key]
        if table.has_counters or rng.random() < 0.5:
            table = replace(table, options=replace(table.options, gc_grace_seconds=rng.choice([0, 1, 3, 1000])))
        elif absent or len(droppable) == 1:
            table = replace(table, columns=(*table.columns, *absent))
        else:
            column = rng.choice(droppable)
            dropped = [each for each in table.dropped if each.column.id != column.id]
            dropped.append(DroppedColumn(column, max(self._time, self.model.dropped_at.get(column.id, 0))))
            table = replace(table, columns=tuple(c for c in table.columns if c != column), dropped=tuple(dropped))
        self.model.alter(table)
        return table

    async def _compare(self, rows, read):
        found, expected = await read_all(rows, read), self.model.read(read)
        for got, wanted in zip_longest(self._blurred(read, found), self._blurred(read, expected)):
            assert got == wanted, f"found {got}\nwanted {wanted}\nin {read}"

    def _blurred(self, read, results):
        """The model has the order of the range server's timestamps, but not their values."""

        def blur(selector, value):
            if value is None or selector.aspect not in (Aspect.WRITETIME, Aspect.MAX_WRITETIME):
                return value
            times = [value] if (type := self.model.type_of(selector)).kind is Kind.BIGINT else plain.split(type, value)
            return [time if not time or int.from_bytes(time) not in SERVER_TIMESTAMPS else "server" for time in times]

        return [tuple(map(blur, read.query.outputs, result)) for result in results]

    def _value(self, type, spread=None):
        rng, number = self.rng, self.rng.randrange(spread or 5)
        if type.kind is Kind.USER:
            return plain.join(type, [self._maybe(part) for part in type.parts])
        if type.is_collection:
            parts = [self._value(part, 24) for _ in range(rng.choice([0, 1, 1, 2, 3, 12])) for part in type.parts]
            return plain.normalise(type, plain.join(type, parts))
        if type.kind is Kind.TEXT:
            return (
                f"{number}".encode() * (number % 4 if spread is None else 1) * (1 if spread else rng.choice([1, 1, 90]))
            )
        if type.kind is Kind.DECIMAL:  # each number has one spelling, which is often not the shortest
            return (number % 3).to_bytes(4) + plain.varint(number * 10 ** (number % 3) * 10 ** (20 * (number % 5 == 4)))
        if type.kind is Kind.DOUBLE:
            return struct.pack(">d", rng.uniform(-1, 1) * 10 ** rng.randrange(9))
        if type.kind is Kind.VARINT:
            return plain.varint((number - 2) * 10 ** rng.choice([0, 18, 30]))
        is_extreme = spread is None and number == 4
        width = plain.WIDTHS[type.kind]
        return (2 ** (8 * width - 1) - 1 if is_extreme else number - 1).to_bytes(width, signed=True)

    def _maybe(self, type):
        return None if self.rng.random() < 0.2 else self._value(type)

    def _key(self, columns, spread):
        return tuple(self._value(column.type, spread if at == 0 else 3) for at, column in enumerate(columns))

    def _clustering(self):
        return self._key(self.table.clustering_key, self.spread)

    def _slices(self):
        rng, codec = self.rng, self.model.codec
        prefixes = [self._clustering()[: rng.choice([0, 1, 1, 1, 1, 2, 2])] for _ in range(rng.choice([2, 2, 2, 4, 6]))]
        if rng.random() < 0.25:
            return tuple(
                sorted({(codec.before(key), codec.after(key)) for key in [self._clustering() for _ in prefixes]})
            )
        bounds = sorted(rng.choice([codec.before, codec.after])(prefix) for prefix in prefixes)
        return tuple(zip(bounds[::2], bounds[1::2], strict=True))

    def next_writes(self):
        rng, partition = self.rng, self.rng.choice(self.partitions)
        self._time += rng.choice([0, 1])
        is_conditional = not self.table.has_counters and rng.random() < 0.2
        writes = [self._write(partition) for _ in range(rng.choice([1, 1, 1, 2, 6]))]
        return [self._with_conditions(w) if is_conditional and rng.random() < 1 / len(writes) else w for w in writes]

    def _write(self, partition):
        rng, table = self.rng, self.table
        timestamp = rng.choices([self._time + rng.randint(-6, 2), None, FAR_AHEAD + rng.randrange(3)], [200, 2, 1])[0]
        change = rng.choices(
            list(Change), [20, 0 if table.has_counters else 12, 3, 3 * bool(table.clustering_key), 0.6]
        )[0]
        if change >= Change.DELETE_SLICES:
            slices = self._slices() if change is Change.DELETE_SLICES else ()
            return Write(change, partition, None if table.clustering_key else (), slices=slices, timestamp=timestamp)
        if change is Change.DELETE_ROW:
            return Write(change, partition, self._clustering(), timestamp=timestamp)
        is_static = bool(table.static_columns) and rng.random() < 0.15
        columns = [*table.static_columns, *(() if is_static else table.regular_columns)]
        chosen = rng.choices(columns, k=rng.choice([1, 1, 2, 4])) if columns else []
        ttl = None if table.has_counters else rng.choice([None, None, None, 1, 2, 3, 9])
        clustering = None if is_static else self._clustering()
        return Write(change, partition, clustering, tuple(map(self._assignment, chosen)), (), timestamp, ttl)

    def _assignment(self, column):
        rng, type = self.rng, column.type
        if rng.random() < 0.1:
            return Assignment(column.id, Action.DELETE)
        if type.kind is Kind.COUNTER:
            return Assignment(column.id, rng.choice([Action.ADD, Action.SUBTRACT]), self._value(type))
        if not type.is_multi_cell or rng.random() < 0.25:
            return Assignment(column.id, Action.SET, self._maybe(type))
        if type.kind is Kind.USER or rng.random() < 0.25:
            part = self._one_part(type)
            value = None if type.kind is Kind.SET else self._maybe(type.parts[getattr(part, "index", -1)])
            return Assignment(column.id, Action.SET if value else rng.choice([Action.SET, Action.DELETE]), value, part)
        action = rng.choice([Action.ADD, Action.ADD, Action.SUBTRACT] + [Action.PREPEND] * (type.kind is Kind.LIST))
        takes_keys = action is Action.SUBTRACT and type.kind is Kind.MAP
        return Assignment(column.id, action, self._maybe(set_of(type.parts[0]) if takes_keys else type))

    def _one_part(self, type):
        if type.kind is Kind.USER:
            return Field(self.rng.randrange(len(type.parts)))
        return Element(self.rng.randrange(3).to_bytes(4) if type.kind is Kind.LIST else self._value(type.parts[0], 24))

    def _with_conditions(self, write):
        rng, table = self.rng, self.table
        columns = [*table.static_columns, *(() if write.clustering is None else table.regular_columns)]
        report = tuple(column.id for column in rng.sample(table.columns, rng.randint(1, len(table.columns))))
        if not columns or rng.random() < 0.4:
            return replace(write, exists=rng.random() < 0.5, report=report)
        tests = [self._test(rng.choice(columns), True) for _ in range(rng.choice([1, 1, 1, 2]))]
        return replace(write, tests=tuple(tests), report=report)

    def _test(self, column, takes_null):
        rng, type = self.rng, column.type
        if type.is_collection and rng.random() < 0.4:
            operator = rng.choice([Operator.CONTAINS, Operator.CONTAINS_KEY][: len(type.parts)])
            operand = self._value(type.parts[0 if operator is Operator.CONTAINS_KEY else -1], 24)
            return Test(Selector(column.id), operator, (operand,))
        selector = Selector(column.id, self._one_part(type) if type.parts and rng.random() < 0.5 else None)
        operator, type = Operator(rng.choice([0, 0, 1, 1, 1, 2, 3, 4, 5])), self.model.type_of(selector)
        make = self._maybe if takes_null and operator <= Operator.NE else self._value
        operands = tuple(make(type) for _ in range(rng.choice([0, 1, 1, 4]) if operator is Operator.IN else 1))
        is_refused = operator > Operator.NE and type.is_multi_cell and operands[0] == bytes(4)
        return Test(selector, Operator.NE if is_refused else operator, operands)

    def _selector(self):
        rng = self.rng
        column, part = rng.choice(self.table.columns), None
        if column.type.parts and rng.random() < 0.5:
            part = self._one_part(column.type)
            if column.type.kind in (Kind.SET, Kind.MAP) and rng.random() < 0.5:
                part = Elements(*(rng.choice([None, self._value(column.type.parts[0], 24)]) for _ in range(2)))
        aspect = Aspect(rng.choice([0, 0, 0, 0, 1, 2, 3])) if not column.is_primary_key else Aspect.VALUE
        return TOKEN if rng.random() < 0.05 else Selector(column.id, part, aspect)

    def _function(self, selector):
        type, choices = self.model.type_of(selector), [Function.FIRST]
        if selector.aspect not in (Aspect.WRITETIME, Aspect.MAX_WRITETIME):
            choices += [Function.COUNT_ROWS, Function.COUNT]
            choices += [Function.MIN, Function.MAX] * (selector.aspect is Aspect.VALUE or not type.parts)
            choices += [Function.SUM, Function.AVG] * 3 * (type.kind in NUMBERS)
        return self.rng.choice([function for function in choices if can_aggregate(function, type)])

    def next_read(self):
        rng, table = self.rng, self.table
        outputs = tuple(self._selector() for _ in range(rng.choice([1, 3, 8])))
        functions = tuple(map(self._function, outputs)) if rng.random() < 0.3 else ()
        group_by = rng.choice([None, None, *range(len(table.clustering_key) + 1)]) if functions else None
        filters = tuple(self._test(rng.choice(table.columns), False) for _ in range(rng.choice([0, 0, 0, 1, 1, 2])))
        limit = rng.choice([NO_LIMIT, NO_LIMIT, 1, 3])
        query = Query(outputs, filters, rng.random() < 0.4, rng.random() < 0.6, limit, functions, group_by)
        read = Read(query, slices=self._slices() if rng.random() < 0.5 else (ALL_ROWS,))
        read = replace(read, limit=rng.choice([1, 2, 5, NO_LIMIT]), max_bytes=rng.choice([1, 100, 10**6, 10**6]))
        keys = sorted({row_key(*key) for key in [*self.partitions, self._key(table.partition_key, 50)]})
        if rng.random() < 0.5:
            return replace(read, partitions=tuple(rng.sample(keys, rng.randint(0, len(keys)))))
        if rng.random() < 0.5:
            return read
        tokens = sorted(partition_key.row_token(rng.choice(keys)) for _ in range(2))
        start, end = (rng.choice([partition_key.before_token, partition_key.after_token])(each) for each in tokens)
        return replace(read, start=start, end=end)
