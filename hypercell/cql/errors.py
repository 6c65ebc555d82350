"""One class for each error of the native protocol, with the fields that its message carries.

The wording is ours. The class, which drivers turn into an exception, is the one that Cassandra would choose.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from hypercell.model.errors import Code, HypercellError

SHOWN_CHARACTERS = 80


class CqlError(HypercellError):
    protocol_code: ClassVar[int]
    native_code: ClassVar[Code]  # for callers that know only `HypercellError`

    def __init__(self, cause: str) -> None:
        super().__init__(self.native_code, cause)

    def __str__(self) -> str:
        return self.cause


class ServerError(CqlError):
    protocol_code, native_code = 0x0000, Code.FAILED_EXPECTATION


class ProtocolError(CqlError):
    protocol_code, native_code = 0x000A, Code.BAD_FORMAT


class BadCredentials(CqlError):
    protocol_code, native_code = 0x0100, Code.ACCESS_DENIED


class Unavailable(CqlError):
    protocol_code, native_code = 0x1000, Code.NOT_SERVING

    def __init__(self, cause: str, consistency: int, required: int, alive: int) -> None:
        super().__init__(cause)
        self.consistency, self.required, self.alive = consistency, required, alive


class Overloaded(CqlError):
    protocol_code, native_code = 0x1001, Code.BUSY


class IsBootstrapping(CqlError):
    protocol_code, native_code = 0x1002, Code.NOT_SERVING


class TruncateError(CqlError):
    protocol_code, native_code = 0x1003, Code.INVALID_OPERATION


class TooFewReplies(CqlError):
    """The fields that timeouts and failures begin with. `consistency` is the level's number in the protocol."""

    def __init__(self, cause: str, consistency: int, received: int, required: int) -> None:
        super().__init__(cause)
        self.consistency, self.received, self.required = consistency, received, required


class WriteTimeout(TooFewReplies):
    protocol_code, native_code = 0x1100, Code.REQUEST_TIMEOUT

    def __init__(
        self, cause: str, consistency: int, received: int, required: int, write_type: str, contentions: int = 0
    ) -> None:
        super().__init__(cause, consistency, received, required)
        self.write_type = write_type  # SIMPLE, BATCH, UNLOGGED_BATCH, COUNTER, BATCH_LOG, CAS, VIEW or CDC
        self.contentions = contentions  # sent only for CAS, from version 5


class ReadTimeout(TooFewReplies):
    protocol_code, native_code = 0x1200, Code.REQUEST_TIMEOUT

    def __init__(self, cause: str, consistency: int, received: int, required: int, data_present: bool) -> None:
        super().__init__(cause, consistency, received, required)
        self.data_present = data_present


class ReadFailure(TooFewReplies):
    protocol_code, native_code = 0x1300, Code.STORAGE_FAILED

    def __init__(
        self, cause: str, consistency: int, received: int, required: int, reasons: Mapping[str, int], data_present: bool
    ) -> None:
        super().__init__(cause, consistency, received, required)
        self.reasons = reasons  # a code for each address; version 4 sends only their number
        self.data_present = data_present


class FunctionFailure(CqlError):
    protocol_code, native_code = 0x1400, Code.BAD_VALUE

    def __init__(self, cause: str, keyspace: str, function: str, argument_types: Sequence[str]) -> None:
        super().__init__(cause)
        self.keyspace, self.function, self.argument_types = keyspace, function, argument_types


class WriteFailure(TooFewReplies):
    protocol_code, native_code = 0x1500, Code.STORAGE_FAILED

    def __init__(
        self, cause: str, consistency: int, received: int, required: int, reasons: Mapping[str, int], write_type: str
    ) -> None:
        super().__init__(cause, consistency, received, required)
        self.reasons = reasons
        self.write_type = write_type


class CdcWriteFailure(CqlError):
    protocol_code, native_code = 0x1600, Code.STORAGE_FULL


class CasWriteUnknown(TooFewReplies):
    protocol_code, native_code = 0x1700, Code.WRITE_IN_DOUBT


class CqlSyntaxError(CqlError):
    """Also for an unknown option, or one with a value of the wrong form, which have no place."""

    protocol_code, native_code = 0x2000, Code.SYNTAX_ERROR

    def __init__(self, cause: str, line: int = 0, column: int = 0) -> None:
        super().__init__(f"line {line}, column {column}: {cause}" if line else cause)
        self.line, self.column = line, column  # from 1
        self.reason = cause  # without the place


class Unauthorized(CqlError):
    protocol_code, native_code = 0x2100, Code.ACCESS_DENIED


class InvalidRequest(CqlError):
    protocol_code, native_code = 0x2200, Code.INVALID_ARGUMENT


class ConfigurationError(CqlError):
    protocol_code, native_code = 0x2300, Code.BAD_SCHEMA


class AlreadyExists(CqlError):
    protocol_code, native_code = 0x2400, Code.NAME_ALREADY_IN_USE

    def __init__(self, keyspace: str, table: str = "") -> None:
        super().__init__(f"table {keyspace}.{table} already exists" if table else f"keyspace {keyspace} already exists")
        self.keyspace, self.table = keyspace, table


class Unprepared(CqlError):
    protocol_code, native_code = 0x2500, Code.INVALID_ARGUMENT

    def __init__(self, id: bytes) -> None:
        super().__init__(f"no statement with the id {id[:SHOWN_CHARACTERS].hex()} is prepared on this gateway")
        self.id = id


def shown(text: str) -> str:
    """Return a user's text as short, printable text for a message."""
    return repr(text[:SHOWN_CHARACTERS]) + ("..." if len(text) > SHOWN_CHARACTERS else "")
