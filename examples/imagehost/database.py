"""The few Thrift calls that the site needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from thriftpy2.rpc import make_client
from thriftpy2.transport import TFramedTransportFactory

from hypercell_idl.thrift import client as types
from hypercell_idl.thrift import hql

TIMEOUT_MILLISECONDS = 60_000  # long enough to sit out a failover

DatabaseError: type[Exception] = types.ClientException


class Cell(NamedTuple):
    row: str
    family: str
    qualifier: str
    value: bytes
    timestamp: int


class Namespace:
    """A column is "family" or "family:qualifier"."""

    def __init__(self, client: Any, handle: int) -> None:
        self._client = client
        self._handle = handle

    def execute(self, statement: str) -> None:
        self._client.hql_query(self._handle, statement)

    def ttls(self, table: str) -> dict[str, int]:
        """Return each family's TTL in seconds."""
        families = self._client.get_schema(self._handle, table).column_families
        return {name: family.options.ttl for name, family in families.items()}

    def get(self, table: str, row: str, column: str) -> bytes:
        """Return the latest value, which is empty if there is none."""
        value: bytes = self._client.get_cell(self._handle, table, row, column)
        return value

    def scan(self, table: str, *, row: str | None = None, before: str | None = None, **spec: object) -> list[Cell]:
        """Read one row, the rows before one, or all. `spec` has any other fields of a ScanSpec."""
        interval = types.RowInterval(row, True, row, True) if row else types.RowInterval(None, True, before, False)
        cells = self._client.get_cells(self._handle, table, types.ScanSpec(row_intervals=[interval], **spec))
        return [
            Cell(c.key.row, c.key.column_family, c.key.column_qualifier or "", c.value or b"", c.key.timestamp)
            for c in cells
        ]

    def put(self, table: str, row: str, values: Mapping[str, bytes]) -> None:
        """The cells of one row in one call are stored together, even across access groups."""
        self._client.set_cells(self._handle, table, _cells(row, values))

    def put_if(self, table: str, row: str, column: str, expected: bytes | None, values: Mapping[str, bytes]) -> bool:
        """Put only if `column` holds `expected`, or for None has no value."""
        check = types.CellCheck(row, column, expected)
        return bool(self._client.check_and_put(self._handle, table, check, _cells(row, values)))

    def delete(self, table: str, row: str) -> None:
        self._client.set_cell(self._handle, table, types.Cell(types.Key(row, "", "", flag=types.KeyFlag.DELETE_ROW)))


class Database:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._namespaces: dict[str, int] = {}

    def namespace(self, path: str) -> Namespace:
        if path not in self._namespaces:
            self._namespaces[path] = self._client.namespace_open(path)
        return Namespace(self._client, self._namespaces[path])

    def close(self) -> None:
        """The broker keeps a handle for as long as any connection from this address is open."""
        while self._namespaces:
            self._client.namespace_close(self._namespaces.popitem()[1])


@contextmanager
def connect(host: str, port: int) -> Iterator[Database]:
    """A connection serves one web request, so none is ever stale after the broker restarts."""
    framed = TFramedTransportFactory()
    client = make_client(hql.HqlService, host, port, trans_factory=framed, timeout=TIMEOUT_MILLISECONDS)
    with closing(client), closing(Database(client)) as database:
        yield database


def _cells(row: str, values: Mapping[str, bytes]) -> list[Any]:
    return [_cell(row, column, value) for column, value in values.items()]


def _cell(row: str, column: str, value: bytes) -> Any:
    family, _, qualifier = column.partition(":")
    return types.Cell(types.Key(row, family, qualifier), value)
