"""Asks Cassandra many things at once, with values as bytes. The driver's own session would convert them."""

import io
import socket
import struct
from itertools import islice

import pytest
from cassandra import protocol, query

from hypercell.cql import errors
from hypercell.cql.values import UNSET
from hypercell.rpc.address import split_address

ASKS_CASSANDRA = [pytest.mark.long, pytest.mark.xdist_group("cassandra")]
VERSION, ONE, IN_FLIGHT = 4, 1, 100
ERRORS = {
    error.protocol_code: error
    for error in vars(errors).values()
    if isinstance(error, type) and hasattr(error, "protocol_code")
}
REPLICATION = "replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"


class RawResult(protocol.ResultMessage):
    def recv_results_rows(self, body, version, user_types, *_):
        self.recv_results_metadata(body, user_types)
        self.rows = [self.recv_row(body, len(self.column_metadata)) for _ in range(protocol.read_int(body))]


class Oracle:
    """A reply is the driver's message with the `rows` as bytes, or for an error our class for it."""

    def __init__(self, address, keyspace, create=True):
        """The keyspace is dropped at the end, whoever created it."""
        self.keyspace, self._create = keyspace, create
        self._socket = socket.create_connection(split_address(address))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self.exchange([protocol.StartupMessage("3.4.7", {})])

    def __enter__(self):
        if self._create:
            self.run(f"CREATE KEYSPACE {self.keyspace} WITH {REPLICATION}")
            self.run(f"USE {self.keyspace}")
        return self

    def __exit__(self, *_):
        with self._socket, self._input:
            self.run(f"DROP KEYSPACE {self.keyspace}")

    def run(self, statement):
        """It must succeed."""
        [reply] = self.query([statement])
        assert not is_error(reply), f"{statement}: {self.last_error}"
        return reply

    def query(self, statements):
        """The statements may run in any order."""
        return self.exchange(protocol.QueryMessage(statement, ONE) for statement in statements)

    def prepare(self, statements):
        return self.exchange(protocol.PrepareMessage(statement) for statement in statements)

    def execute(self, calls):
        """Each call is a reply from `prepare`, and its values."""
        return self.exchange(
            protocol.ExecuteMessage(prepared.query_id, [query.UNSET_VALUE if v is UNSET else v for v in values], ONE)
            for prepared, values in calls
        )

    def exchange(self, messages):
        replies, messages = [], iter(messages)
        while batch := list(islice(messages, IN_FLIGHT)):
            encode = protocol.ProtocolHandler.encode_message
            self._socket.sendall(b"".join(encode(m, stream, VERSION, None, False) for stream, m in enumerate(batch)))
            by_stream = dict(self._receive() for _ in batch)
            replies += (by_stream[stream] for stream in range(len(batch)))
        return replies

    def _receive(self):
        _, flags, stream, opcode, size = struct.unpack(">BBhBi", self._input.read(9))
        body = io.BytesIO(self._input.read(size))
        if flags & protocol.WARNING_FLAG:
            protocol.read_stringlist(body)
        if opcode == protocol.ErrorMessage.opcode:
            code, self.last_error = protocol.read_int(body), protocol.read_binary_string(body)
            return stream, ERRORS[code]
        return stream, RawResult.recv_body(body, VERSION, {}, None, None) if opcode == RawResult.opcode else None


def is_error(outcome):
    return isinstance(outcome, type)


def outcome(function, *arguments):
    """Return the result, or like `Oracle` the class of the error."""
    try:
        return function(*arguments)
    except errors.CqlError as error:
        return ERRORS[error.protocol_code]


def assert_same(pairs):
    """Take (case, ours, Cassandra's). Where Cassandra fails with an error of its own, it has no opinion."""
    pairs = [pair for pair in pairs if pair[2] is not errors.ServerError]
    wrong = [f"{case}: {ours!r:.200}, but Cassandra: {theirs!r:.200}" for case, ours, theirs in pairs if ours != theirs]
    assert pairs
    assert not wrong, f"{len(wrong)} of {len(pairs)} differ:\n" + "\n".join(wrong[:60])
