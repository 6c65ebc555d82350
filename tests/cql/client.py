"""A blocking client that keeps values as bytes, so that two servers' answers can be compared exactly."""

import io
import socket
from functools import partial
from typing import NamedTuple

from cassandra.protocol import read_binary_string, read_int, read_short, read_string, read_value

from hypercell.cql.errors import Unprepared
from hypercell.cql.syntax.class_names import parse_class_name
from hypercell.cql.types import resolve_type
from hypercell.model.data_types import DataType, Kind, user_type
from hypercell.model.typed_schema import Keyspace
from hypercell.rpc.address import split_address
from tests.support.cql_wire import Dialect, Prepared

TIMEOUT_SECONDS = 120
PREPARE_TRIES = 5
_ROWS, _SET_KEYSPACE, _PREPARED, _SCHEMA_CHANGE = 2, 3, 4, 5
_ONE_TABLE, _HAS_MORE, _NO_METADATA, _NEW_METADATA = 1, 2, 4, 8
_NATIVE = """
    - ascii bigint blob boolean counter decimal double float int - timestamp uuid text varint timeuuid inet date time
    smallint tinyint duration
""".split()  # noqa: SIM905 - by their codes in the protocol
_COLLECTIONS = {0x20: Kind.LIST, 0x21: Kind.MAP, 0x22: Kind.SET}


class Spec(NamedTuple):
    name: str
    type: DataType


class Answer(NamedTuple):
    """`error` is our class for it. Its `cause` and the `warnings` are each server's own words."""

    error: type | None = None
    cause: str = ""
    warnings: tuple = ()
    event: str = ""  # a change of the schema, or of the connection's keyspace
    columns: tuple = ()
    rows: tuple = ()
    paging_state: bytes | None = None
    prepared: Prepared | None = None
    markers: tuple = ()
    key_indexes: tuple = ()


class Client(Dialect):
    def __init__(self, address, version=5):
        super().__init__(version)
        self._socket = socket.create_connection(split_address(address), TIMEOUT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(self.envelope(self.startup()))
        self._receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def ask(self, request):
        self._socket.sendall(self.framed([self.envelope(request)]))
        reply = self._receive()
        if reply.error:
            return Answer(reply.error, reply.cause)
        return self._result(io.BytesIO(reply.body))._replace(warnings=tuple(reply.warnings))

    def run(self, text, values=(), **options):
        """It must succeed."""
        answer = self.ask(self.query(text, values, **options))
        assert not answer.error, f"{text[:200]}: {answer.cause}"
        return answer

    def prepared_pages(self, text, values_for, **options):
        """Return the answer to PREPARE and, unless that is an error, the pages. `values_for` takes that answer."""
        for _ in range(PREPARE_TRIES):  # Cassandra's small cache may drop a statement before its first use
            prepared = self.ask(self.prepare(text))
            if prepared.error:
                return prepared, [prepared]
            pages = self.pages(partial(self.execute, prepared.prepared, values_for(prepared)), **options)
            if pages[-1].error is not Unprepared:
                break
        return prepared, pages

    def pages(self, make_request, **options):
        """Return the answer for each page. `make_request` takes the options."""
        pages = [self.ask(make_request(**options))]
        while pages[-1].paging_state:
            pages.append(self.ask(make_request(**options | {"paging_state": pages[-1].paging_state})))
        return pages

    def _receive(self):
        while data := self._socket.recv(2**20):
            if replies := self.replies(data):
                [reply] = replies
                return reply
        raise ConnectionError("the server closed the connection")

    def _result(self, body):
        kind = read_int(body)
        if kind == _ROWS:
            columns, paging_state = _result_metadata(body)
            rows = tuple(tuple(read_value(body) for _ in columns) for _ in range(read_int(body)))
            return Answer(columns=columns, rows=rows, paging_state=paging_state)
        if kind == _PREPARED:
            prepared = Prepared(read_binary_string(body), read_binary_string(body) if self.version >= 5 else b"")
            flags, count = read_int(body), read_int(body)
            key_indexes = tuple(read_short(body) for _ in range(read_int(body)))
            markers = _specs(body, flags, count)
            return Answer(
                columns=_result_metadata(body)[0], prepared=prepared, markers=markers, key_indexes=key_indexes
            )
        words = ["USE"] if kind == _SET_KEYSPACE else []
        while kind in (_SET_KEYSPACE, _SCHEMA_CHANGE) and body.tell() < len(body.getbuffer()):
            words.append(read_string(body))
        return Answer(event=" ".join(words))


def _result_metadata(body):
    flags, count = read_int(body), read_int(body)
    paging_state = read_value(body) if flags & _HAS_MORE else None
    if flags & _NEW_METADATA:
        read_binary_string(body)
    return () if flags & _NO_METADATA else _specs(body, flags, count), paging_state


def _specs(body, flags, count):
    specs = []
    if flags & _ONE_TABLE:
        read_string(body), read_string(body)
    for _ in range(count):
        if not flags & _ONE_TABLE:
            read_string(body), read_string(body)
        specs.append(Spec(read_string(body), _type(body)))
    return tuple(specs)


def _type(body):
    """The protocol does not say what is frozen, so here everything is."""
    code = read_short(body)
    if code == 0:
        return resolve_type(parse_class_name(read_string(body)), Keyspace("", ()))
    if code < len(_NATIVE):
        return DataType(Kind(_NATIVE[code]))
    if code in _COLLECTIONS:
        return DataType(_COLLECTIONS[code], tuple(_type(body) for _ in range(2 if code == 0x21 else 1)), frozen=True)
    if code == 0x31:
        return DataType(Kind.TUPLE, tuple(_type(body) for _ in range(read_short(body))))
    keyspace, name = read_string(body), read_string(body)
    return user_type(keyspace, name, {read_string(body): _type(body) for _ in range(read_short(body))}).freeze()
