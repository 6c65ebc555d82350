"""A reply, ready for a connection's encoder."""

from __future__ import annotations

from typing import NamedTuple

from hypercell.cql.errors import CqlError
from hypercell.cql.results import Result, Rows, SchemaChanged, SetKeyspace, Void
from hypercell_cqlbroker import messages
from hypercell_cqlbroker.kernels.cql_encoder import Encoder, Metadata
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.metadata import result_metadata
from hypercell_cqlbroker.notation import Opcode
from hypercell_cqlbroker.statements import Statement


class Message(NamedTuple):
    opcode: Opcode
    body: bytes = b""
    warnings: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.body)

    def write(self, encoder: Encoder, request: Request) -> None:
        encoder.message(request.version, request.stream, self.opcode, self.body, messages.warnings(self.warnings))


class RowsMessage(NamedTuple):
    rows: Rows
    metadata: Metadata
    warnings: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.rows.data) + len(self.metadata.specs) + len(self.rows.paging_state or b"")

    def write(self, encoder: Encoder, request: Request) -> None:
        rows = self.rows
        encoder.rows(request, self.metadata, rows.count, rows.data, rows.paging_state, messages.warnings(self.warnings))


class VoidMessage:
    """The reply to most writes."""

    size = len(messages.VOID)

    def write(self, encoder: Encoder, request: Request) -> None:
        encoder.done(request)


class Traced(NamedTuple):
    reply: Reply
    id: bytes

    @property
    def size(self) -> int:
        return self.reply.size

    def write(self, encoder: Encoder, request: Request) -> None:
        encoder.trace_id = self.id
        self.reply.write(encoder, request)


Reply = Message | RowsMessage | VoidMessage | Traced
_VOID = VoidMessage()


def error_reply(error: CqlError, request: Request) -> Message:
    return Message(Opcode.ERROR, messages.error(error, request.version))


def result_reply(result: Result, request: Request, statement: Statement | None) -> Reply:
    """`statement` is the prepared one that gave the result."""
    warnings = result.warnings
    match result:
        case Void() if not warnings:
            return _VOID
        case Rows():
            return RowsMessage(result, _metadata(result, request, statement), warnings)
        case SetKeyspace():
            return Message(Opcode.RESULT, messages.keyspace_set(result.keyspace), warnings)
        case SchemaChanged():
            return Message(Opcode.RESULT, messages.schema_changed(result.event), warnings)
    return Message(Opcode.RESULT, messages.VOID, warnings)


def _metadata(rows: Rows, request: Request, statement: Statement | None) -> Metadata:
    if statement is None:
        return result_metadata(rows.columns, request.version, is_fixed=request.opcode == Opcode.QUERY)
    if rows.columns == statement.prepared.columns:
        return statement.metadata[request.version]
    request.skips_metadata = False  # the statement had no columns, or the table was altered while it ran
    if statement.prepared.columns is None:
        return statement.outcome_metadata(rows.columns, request.version)
    return result_metadata(rows.columns, request.version, is_fixed=True)
