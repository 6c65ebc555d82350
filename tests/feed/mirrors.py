"""Copies of tables that are built from their change feeds alone, by the rules in docs/changes.md."""

import math

from hypercell.api.changes import AsyncChangeMethods
from hypercell.api.connection import ClientConnection
from hypercell.api.cql_parameters import serialize
from hypercell.model.cells import Flag
from hypercell.model.data_types import Kind
from hypercell.model.scanspec import ScanSpec
from hypercell.typed.kernels.clustering_key import ClusteringCodec
from tests.support.model import Model

FLAGS = {
    **dict.fromkeys(["put", "add", "set"], Flag.INSERT),
    "delete_row": Flag.DELETE_ROW,
    "delete_family": Flag.DELETE_FAMILY,
    "delete_column": Flag.DELETE_CELL,
    "delete_version": Flag.DELETE_VERSION,
}
STATIC = b""  # in place of a clustering key


class FeedOf(AsyncChangeMethods):
    """The feed of a table of either kind, on a test's own client."""

    def __init__(self, client, path):
        self._connection, self.path = ClientConnection(client), path


class CellMirror:
    def __init__(self, schema):
        self.model = Model(schema)
        self.revisions = {}  # the last of each row

    def apply(self, change):
        if change.kind == "delete_rows":
            stop = change.stop or b"\xff\xff"
            self.model.cells = {key: v for key, v in self.model.cells.items() if not change.row <= key[0] < stop}
            return
        if change.revision is not None:
            assert change.revision > self.revisions.get(change.row, 0), "each write comes once, and in order"
            self.revisions[change.row] = change.revision
        family, _, qualifier = (change.column or "").partition(":")
        qualifier = qualifier.encode(errors="surrogateescape")
        value = b"=" + change.value if change.kind == "set" else change.value
        self.model.write(
            change.revision or 0, change.row, family, qualifier, value, change.timestamp, FLAGS[change.kind]
        )

    def cells(self, now):
        return [tuple(cell) for cell in self.model.scan(now, ScanSpec())]


class RowMirror:
    """It keeps every value and tombstone, and lets their timestamps decide when it is read."""

    def __init__(self, table):
        self.table = table
        self.types = {column.name: column.type for column in table.columns}
        self.static = {column.name for column in table.static_columns}
        self.values = {}  # by partition; then by clustering key, column (None for the row itself) and element
        self.tombstones = {}  # by partition: timestamp, first and last key, and the column and element, if any
        self.revisions = {}

    def apply(self, change):
        count = len(self.table.partition_key)
        partition, clustering = change.row[:count], change.row[count:]
        if change.revision is not None:
            assert change.revision >= self.revisions.get(partition, 0), "a partition's writes come in order"
            self.revisions[partition] = change.revision
        key = None if None in clustering else self._encode("encode", clustering)
        values, tombstones = self.values.setdefault(partition, {}), self.tombstones.setdefault(partition, [])

        def delete(column, *element, before=0):
            at = STATIC if column in self.static else key
            tombstones.append((change.timestamp - before, at, at, (column, *element)))

        def put(column, element, value, type):
            expiry = () if change.expires is None else (change.expires,)
            rank = change.timestamp, expiry, serialize(type, value) if type else b""
            cell = STATIC if column in self.static else key, column, element
            if cell not in values or rank >= values[cell][0]:
                values[cell] = rank, change.expires or math.inf, value, clustering

        if change.kind == "insert":
            put(None, None, None, None)
        elif change.kind == "delete_row":
            tombstones.append((change.timestamp, key or STATIC, key or b"\xff", ()))
        elif change.kind == "delete_partition":
            tombstones.append((change.timestamp, STATIC, b"\xff", ()))
        elif change.kind == "delete_range":
            start = self._encode("after" if change.start_inclusive is False else "before", change.start or ())
            end = self._encode("before" if change.end_inclusive is False else "after", change.end or ())
            tombstones.append((change.timestamp, start, end, ()))
        for column in change.deleted:
            delete(column)
        for column in change.replaced:
            delete(column, before=1)
        for column, elements in change.removed.items():
            for element in elements:
                delete(column, element)
        for column, value in change.values.items():
            for each in _elements(self.types[column], value, change.positions.get(column)):
                put(column, *each)

    def rows(self, second):
        """Return what SELECT * gives at that time, by primary key."""
        rows, names = {}, [column.name for column in self.table.columns if not column.is_primary_key]
        for partition, values in self.values.items():
            live = {}
            for (key, *path), (rank, expires, value, clustering) in values.items():
                hiders = (
                    timestamp >= rank[0] and first <= key <= last and tuple(path[: len(below)]) == below
                    for timestamp, first, last, below in self.tombstones[partition]
                )
                if expires > second and not any(hiders):
                    live.setdefault(key, (clustering, {}))[1].setdefault(path[0], {})[path[1]] = value
            _, static = live.pop(STATIC, (None, {}))
            for clustering, own in live.values() or [((None,) * len(self.table.clustering_key), {})] * bool(static):
                rows[(*partition, *clustering)] = [_whole(self.types[n], (static | own).get(n)) for n in names]
        return rows

    def _encode(self, method, values):
        columns = self.table.clustering_key
        serialized = [serialize(column.type, value) for column, value in zip(columns, values, strict=False)]
        return getattr(ClusteringCodec(columns), method)(serialized)


def _elements(type, value, positions):
    """Yield the key, the value and the type of each element."""
    if not type.is_multi_cell:
        yield None, value, type
    elif type.kind is Kind.USER:
        yield from (each for each in zip(type.field_names, value, type.parts, strict=True) if each[1] is not None)
    elif type.kind is Kind.SET:
        yield from ((key, None, None) for key in value)
    else:
        pairs = zip(positions, value, strict=True) if type.kind is Kind.LIST else value.items()
        yield from ((key, element, type.parts[-1]) for key, element in pairs)


def _whole(type, elements):
    if not elements or not type.is_multi_cell:
        return elements and elements[None]
    if type.kind is Kind.USER:
        return tuple(map(elements.get, type.field_names))
    if type.kind is Kind.LIST:
        return [elements[position] for position in sorted(elements)]
    return set(elements) if type.kind is Kind.SET else elements
