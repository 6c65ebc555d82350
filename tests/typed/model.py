"""A typed table in plain Python: the oracle for the engine. It applies each write as it comes, and has no files."""

import itertools
import math
import struct
from fractions import Fraction
from typing import NamedTuple

from hypercell.model.data_types import BIGINT, INT, Kind, list_of, set_of
from hypercell.model.errors import Code, HypercellError
from hypercell.model.typed_schema import ColumnKind
from hypercell.typed.kernels import partition_key
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from hypercell.typed.requests import (
    ALL_ROWS,
    Action,
    Aspect,
    Change,
    Element,
    Elements,
    Field,
    Function,
    Operator,
    Selector,
)
from tests.cql import plain

STATIC = b""  # in place of a clustering key
SERVER_TIMESTAMPS = range(10**15, 10**16)  # histories choose their own timestamps outside these


class Value(NamedTuple):
    timestamp: int
    arrived: int
    expires: float
    value: bytes
    clustering: tuple
    key: bytes  # of an element of a set or a map

    @property
    def rank(self):
        expiry = () if self.expires == math.inf else (self.expires, self.arrived)
        return self.timestamp, expiry, self.value


class Tombstone(NamedTuple):
    timestamp: int
    arrived: int
    rows: tuple  # the first and the last
    below: tuple = ()  # a column, or a column and an element

    def reaches(self, cell):
        return self.rows[0] <= cell[0] <= self.rows[1] and cell[1 : 1 + len(self.below)] == self.below


class Partition:
    def __init__(self, key):
        self.key = key
        self.cells = {}  # by row, column (0 for the row's liveness) and element (None for a whole column)
        self.tombstones = []

    def copy(self):
        other = Partition(self.key)
        other.cells, other.tombstones = dict(self.cells), list(self.tombstones)
        return other


class Model:
    def __init__(self, table, second):
        self.second = second
        self.partitions = {}
        self.graces = [(-math.inf, table.options.gc_grace_seconds)]
        self._clock = itertools.count(SERVER_TIMESTAMPS.start, 2)
        self._list_ids = itertools.count(1)
        self.alter(table)

    def alter(self, table):
        self.table, self.codec = table, ClusteringCodec(table.clustering_key)
        self.columns = {column.id: column for column in table.columns}
        self.dropped_at = {dropped.column.id: dropped.dropped_at for dropped in table.dropped}
        if table.options.gc_grace_seconds != self.graces[-1][1]:
            self.graces = [each for each in self.graces if each[0] <= self.second]
            self.graces.append((self.second + 1, table.options.gc_grace_seconds))

    def has_lapsed(self, arrived):
        """Whether there has been a second whose `gc_grace_seconds` no longer reached back to this one."""
        ends = [since - 1 for since, _ in self.graces[1:]] + [self.second]
        return any(
            since <= self.second and arrived + grace < min(end, self.second)
            for (since, grace), end in zip(self.graces, ends, strict=True)
        )

    def write(self, writes):
        """Apply the writes to one partition. Return whether they were applied, and the rows to report if not."""
        row = partition_key.row_key(partition_key.partition_key(writes[0].partition))
        before = self.partitions.get(row) or Partition(writes[0].partition)
        is_conditional = any(write.tests or write.exists is not None for write in writes)
        if is_conditional and not all(self._meets(before, write) for write in writes):
            return False, self._report(before, writes)
        after, timestamp = before.copy(), next(self._clock)
        if is_conditional:
            timestamp = max([timestamp, *(1 + each for write in writes for each in self._touched(before, write))])
        for write in writes:
            chosen = timestamp if is_conditional or write.timestamp is None else write.timestamp
            chosen -= is_conditional and write.change in (Change.DELETE_SLICES, Change.DELETE_PARTITION)
            _Statement(self, before, after, write, chosen).apply()
        self.partitions[row] = after
        return True, []

    def read(self, read):
        """Return all the results, each as a tuple of values."""
        query, groups = read.query, []
        rows = read.partitions
        for key in [row for row in sorted(self.partitions) if read.start <= row < read.end] if rows is None else rows:
            if partition := self.partitions.get(key):
                groups += self._groups(partition, read)[: query.per_partition_limit]
        if query.functions and query.group_by is None:
            groups = [[row for group in groups for row in group]]
        return [self._result(query, group) for group in groups]

    def type_of(self, selector):
        if selector.aspect is Aspect.TOKEN:
            return BIGINT
        type, part = self.columns[selector.column].type, selector.part
        if selector.aspect is not Aspect.VALUE:
            single = INT if selector.aspect is Aspect.TTL else BIGINT
            is_several = type.is_multi_cell and not isinstance(part, Element | Field)
            return list_of(single) if is_several and selector.aspect is not Aspect.MAX_WRITETIME else single
        return (
            type.parts[-1] if isinstance(part, Element) else type.parts[part.index] if isinstance(part, Field) else type
        )

    def key_of(self, write, column=None):
        is_static = self.columns[column].kind is ColumnKind.STATIC if column else write.clustering is None
        return STATIC if is_static else self.codec.encode(write.clustering)

    def live(self, partition, row):
        """Return the live cells of a row, by column and element."""
        return {
            (column, element): cell
            for (key, column, element), cell in partition.cells.items()
            if key == row and cell.expires > self.second and self._shows(column, cell)
        }

    def _shows(self, column, cell):
        return column == 0 or (column in self.columns and cell.timestamp > self.dropped_at.get(column, -math.inf))

    def _rows(self, partition, slices):
        keys = {cell[0] for cell in partition.cells if any(start < cell[0] < end for start, end in slices)}
        return [key for key in sorted(keys) if self.live(partition, key)]

    def _groups(self, partition, read):
        query, keys = read.query, self._rows(partition, read.slices)
        rows = [_Row(self, partition, key) for key in (reversed(keys) if query.reversed else keys)]
        rows = [row for row in rows if all(map(row.passes, query.filters))]
        if not rows and query.static_rows and self.live(partition, STATIC):
            rows = [row for row in [_Row(self, partition, STATIC)] if all(map(row.passes, query.filters))]
        if query.group_by is None:
            return [[row] for row in rows]
        return [list(group) for _, group in itertools.groupby(rows, lambda row: row.prefix(query.group_by))]

    def _result(self, query, rows):
        functions = query.functions or [Function.FIRST] * len(query.outputs)
        return tuple(
            _aggregate(function, self.type_of(output), [row.select(output) for row in rows])
            for output, function in zip(query.outputs, functions, strict=True)
        )

    def _meets(self, partition, write):
        row = _Row(self, partition, self.key_of(write))
        return write.exists in (None, bool(self.live(partition, row.key))) and all(map(row.passes, write.tests))

    def _report(self, partition, writes):
        tested = {self.key_of(write) for write in writes if write.exists is not None}
        tested |= {self.key_of(write, test.selector.column) for write in writes for test in write.tests}
        keys = self._rows(partition, [ALL_ROWS])
        keys = [key for key in keys if key in tested] if tested - {STATIC} else keys[:1]
        rows = [_Row(self, partition, key) for key in keys or [STATIC] * bool(self.live(partition, STATIC))]
        columns = next((write.report for write in writes if write.report), ())
        return [tuple(row.select(Selector(column)) for column in columns) for row in rows]

    def _touched(self, partition, write):
        """Yield the timestamps that a conditional write has to pass. A row's liveness counts with each column."""
        columns = {each.column for each in write.assignments if not self._does_nothing(each)}
        columns |= {test.selector.column for test in write.tests}
        reaches = [((key := self.key_of(write, column), key), column) for column in columns]
        if write.exists is not None or write.change is Change.INSERT:
            reaches.append(((self.key_of(write),) * 2, 0))
        reaches += [(rows, None) for rows in _deleted_rows(self, write)]
        yield from (self.dropped_at[column] for column in columns if column in self.dropped_at)
        for (first, last), column in reaches:
            for (row, id, _), cell in partition.cells.items():
                is_over = cell.expires <= self.second and self.has_lapsed(cell.arrived)
                if first <= row <= last and (column is None or id in (0, column)) and not is_over:
                    yield from [cell.timestamp] * self._counts(id, cell.timestamp)
            for each in partition.tombstones:
                if max(first, each.rows[0]) <= min(last, each.rows[1]) and not self.has_lapsed(each.arrived):
                    is_empty = (
                        first != last
                        and each.rows[0] != each.rows[1]
                        and (first == each.rows[1] or last == each.rows[0])
                    )
                    if not is_empty and (column is None or each.below[:1] in ((), (column,))):
                        yield from [each.timestamp] * (not each.below or self._counts(each.below[0], each.timestamp))

    def _counts(self, column, timestamp):
        return timestamp > self.dropped_at.get(column, -math.inf)

    def _does_nothing(self, assignment):
        type = self.columns[assignment.column].type
        is_empty = assignment.value is None or (type.is_collection and len(assignment.value) == 4)
        is_discard = type.kind is Kind.LIST and assignment.action is Action.SUBTRACT and assignment.value is not None
        return assignment.action >= Action.ADD and is_empty and not is_discard


def _deleted_rows(model, write):
    if write.change is Change.DELETE_ROW:
        return [(model.key_of(write),) * 2]
    if write.change is Change.DELETE_PARTITION:
        return [(STATIC, b"\xff")]
    return [(start, end) for start, end in write.slices if start < end]


class _Statement:
    """`own` is the partition as the statement's operations on lists see it: without the rest of their batch."""

    def __init__(self, model, before, after, write, timestamp):
        self.model, self.own, self.after, self.write, self.timestamp = model, before.copy(), after, write, timestamp
        ttl = model.table.options.default_time_to_live if write.ttl is None else write.ttl
        self.expires = model.second + ttl if ttl else math.inf

    def apply(self):
        model, write = self.model, self.write
        if model.table.has_counters:
            self.timestamp = next(model._clock)
        for rows in _deleted_rows(model, write):
            self.delete(rows, (), self.timestamp)
        if write.change is Change.INSERT and write.clustering is not None:
            self.put(model.key_of(write), 0, None, b"")
        for each in write.assignments:
            if each.part is None and each.action <= Action.DELETE:
                row, value = model.key_of(write, each.column), each.value if each.action is Action.SET else None
                if model.columns[each.column].type.is_multi_cell:
                    self.delete((row, row), (each.column,), self.timestamp - (each.action is Action.SET))
                else:
                    self.put(row, each.column, None, value)
        for each in write.assignments:
            type = model.columns[each.column].type
            if type.kind is Kind.COUNTER and each.action >= Action.ADD:
                self.count(model.key_of(write, each.column), each)
            elif type.is_multi_cell:
                self.change_elements(model.key_of(write, each.column), each, type)

    def count(self, row, assignment):
        cell = self.model.live(self.after, row).get((assignment.column, None))
        amount = _integer(assignment.value) * (1 if assignment.action is Action.ADD else -1)
        self.timestamp = next(self.model._clock)
        self.put(row, assignment.column, None, _wrapped((_integer(cell.value) if cell else 0) + amount, 8))

    def change_elements(self, row, assignment, type):
        column, action, part = assignment.column, assignment.action, assignment.part
        value = None if action is Action.DELETE else assignment.value
        listed = sorted((key[1], cell) for key, cell in self.model.live(self.own, row).items() if key[0] == column)
        if isinstance(part, Field):
            self.put(row, column, part.index, value)
        elif part and type.kind is Kind.LIST:
            if not 0 <= _integer(part.key) < len(listed):
                raise HypercellError(Code.BAD_VALUE, "out of bounds")
            self.put(row, column, listed[_integer(part.key)][0], value)
        elif part:
            self.put(row, column, plain.order(type.parts[0], part.key), value, part.key)
        elif value is None:
            return
        elif type.kind is Kind.USER:
            for index, field in enumerate(plain.split(type, value)):
                if field is not None:
                    self.put(row, column, index, field)
        elif type.kind is Kind.LIST and action is Action.SUBTRACT:
            for id in [id for id, cell in listed if cell.value in plain.split(type, value)]:
                self.put(row, column, id, None)
        elif type.kind is Kind.LIST:
            sign = -1 if action is Action.PREPEND else 1
            for element in plain.split(type, value)[::sign]:
                self.put(row, column, sign * next(self.model._list_ids), element)
        elif type.kind is Kind.SET or action is Action.SUBTRACT:
            for key in plain.split(set_of(type.parts[0]), value):
                self.put(row, column, plain.order(type.parts[0], key), None if action is Action.SUBTRACT else b"", key)
        else:
            parts = plain.split(type, value)
            for key, element in zip(parts[::2], parts[1::2], strict=True):
                self.put(row, column, plain.order(type.parts[0], key), element, key)

    def put(self, row, column, element, value, key=b""):
        if value is None:
            self.delete((row, row), (column,) if element is None else (column, element), self.timestamp)
            return
        model, cell = self.model, (row, column, element)
        new = Value(self.timestamp, model.second, self.expires, value, self.write.clustering, key)
        for partition in (self.own, self.after):
            reaching = [each for each in partition.tombstones if each.reaches(cell) and each.timestamp >= new.timestamp]
            if any(not model.has_lapsed(each.arrived) for each in reaching):
                continue
            old = partition.cells.get(cell)
            if not old or new.rank >= old.rank or (old.expires <= model.second and model.has_lapsed(old.arrived)):
                partition.cells[cell] = new

    def delete(self, rows, below, timestamp):
        tombstone = Tombstone(timestamp, self.model.second, rows, below)
        for partition in (self.own, self.after):
            partition.tombstones.append(tombstone)
            for cell, value in list(partition.cells.items()):
                if value.timestamp <= timestamp and tombstone.reaches(cell):
                    del partition.cells[cell]


class _Row:
    def __init__(self, model, partition, key):
        self.model, self.partition, self.key = model, partition, key
        own = model.live(partition, key) if key else {}
        self.cells = model.live(partition, STATIC) | own
        self.clustering = next((cell.clustering for cell in own.values()), None)

    def prefix(self, count):
        columns = self.model.table.clustering_key[:count]
        return [plain.order(column.type, value) for column, value in zip(columns, self.clustering or (), strict=False)]

    def select(self, selector):
        table = self.model.table
        if selector.aspect is Aspect.TOKEN:
            return _wrapped(partition_key.token(partition_key.partition_key(self.partition.key)), 8)
        column = self.model.columns[selector.column]
        if column.kind is ColumnKind.PARTITION_KEY:
            return _frozen_part(column.type, self.partition.key[table.partition_key.index(column)], selector.part)
        if column.kind is ColumnKind.CLUSTERING:
            value = self.clustering[table.clustering_key.index(column)] if self.clustering else None
            return _frozen_part(column.type, value, selector.part)
        if column.type.is_multi_cell:
            return self._select_elements(column, selector)
        cell = self.cells.get((column.id, None))
        value = _frozen_part(column.type, cell and cell.value, selector.part)
        if selector.aspect is Aspect.VALUE:
            return value
        is_missing = value is None or (isinstance(selector.part, Elements) and len(value) == 4)
        return None if is_missing else self._time(cell, selector.aspect)

    def _select_elements(self, column, selector):
        type, part, aspect = column.type, selector.part, selector.aspect
        by_key = dict(sorted((key[1], cell) for key, cell in self.cells.items() if key[0] == column.id))
        cells = [by_key.get(at) for at in range(len(type.parts))] if type.kind is Kind.USER else list(by_key.values())
        if isinstance(part, Field) or (part and type.kind is Kind.LIST):
            index = part.index if isinstance(part, Field) else _integer(part.key)
            cells = cells[index : index + 1]
        elif part:
            cells = [cell for cell in cells if _is_within(type, cell.key, part)]
        if not any(cells):
            return None
        if aspect is Aspect.MAX_WRITETIME:
            return _wrapped(max(cell.timestamp for cell in cells if cell), 8)
        if aspect is not Aspect.VALUE:
            times = [self._time(cell, aspect) for cell in cells]
            return times[0] if isinstance(part, Element | Field) else plain.join(list_of(INT), times)
        parts = [
            value
            for cell in cells
            for value in ([cell.key] if type.kind in (Kind.SET, Kind.MAP) else [])
            + ([] if type.kind is Kind.SET else [cell and cell.value])
        ]
        return parts[-1] if isinstance(part, Element | Field) else plain.join(type, parts)

    def _time(self, cell, aspect):
        if cell and aspect is Aspect.TTL:
            return None if cell.expires == math.inf else _wrapped(cell.expires - self.model.second, 4)
        return cell and _wrapped(cell.timestamp, 8)

    def passes(self, test):
        type, value, operator = self.model.type_of(test.selector), self.select(test.selector), test.operator
        if operator >= Operator.CONTAINS:
            inner = 0 if operator is Operator.CONTAINS_KEY else len(type.parts) - 1
            parts = plain.split(type, value)[inner :: len(type.parts)] if value else []
            return plain.order(type.parts[inner], test.operands[0]) in [
                plain.order(type.parts[inner], p) for p in parts
            ]
        is_apart = type.is_collection and type.is_multi_cell
        operands = [plain.order(type, None if is_apart and each == bytes(4) else each) for each in test.operands]
        if operator <= Operator.NE:
            return (plain.order(type, value) in operands) == (operator is Operator.IN)
        left, right = plain.order(type, value), operands[0]
        return value is not None and [left < right, left <= right, left > right, left >= right][operator - Operator.LT]


def _is_within(type, key, part):
    first, last = (part.key, part.key) if isinstance(part, Element) else (part.first, part.last)
    low, place, high = (plain.order(type.parts[0], each) for each in (first, key, last))
    return low <= place and (last is None or place <= high)


def _frozen_part(type, value, part):
    if value is None or part is None:
        return value
    parts, width = plain.split(type, value), len(type.parts)
    if isinstance(part, Field) or type.kind is Kind.LIST:
        index = part.index if isinstance(part, Field) else _integer(part.key)
        return parts[index] if index < len(parts) else None
    kept = [
        each
        for at in range(0, len(parts), width)
        if _is_within(type, parts[at], part)
        for each in parts[at : at + width]
    ]
    return plain.join(type, kept) if isinstance(part, Elements) else kept[-1] if kept else None


def _integer(value):
    return int.from_bytes(value, signed=True)


def _wrapped(number, width):
    return (number % 256**width).to_bytes(width)


def _aggregate(function, type, values):
    present = [value for value in values if value is not None]
    if function is Function.FIRST:
        return values[0] if values else None
    if function <= Function.COUNT:
        return _wrapped(len(values if function is Function.COUNT_ROWS else present), 8)
    if function <= Function.MAX:
        return (min if function is Function.MIN else max)(present, key=lambda v: plain.order(type, v), default=None)
    numbers = [value for value in present if value]
    count = len(numbers) if function is Function.AVG and numbers else 1
    if type.kind is Kind.DOUBLE:
        total = error = 0.0
        for (number,) in map(struct.Struct(">d").unpack, numbers):
            total, error = total + (number - error), ((total + (number - error)) - total) - (number - error)
        return struct.pack(">d", (total + error) / count)
    if type.kind is Kind.DECIMAL:
        scale = max([0, *(_integer(each[:4]) for each in numbers)])
        total = sum(_integer(each[4:]) * 10 ** (scale - _integer(each[:4])) for each in numbers)
        return _wrapped(scale, 4) + plain.varint(total)
    total = int(Fraction(sum(map(_integer, numbers)), count))
    return plain.varint(total) if type.kind is Kind.VARINT else _wrapped(total, plain.WIDTHS[type.kind])
