"""Errors: a code for programs, a cause for people, and a kind that tells the caller what to do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum


class Code(IntEnum):
    """Error numbers and their leading text. Clients rely on both, so neither may change."""

    text: str

    def __new__(cls, number: int, text: str = "") -> Code:
        code = int.__new__(cls, number)
        code._value_ = number
        code.text = text
        return code

    EXTERNAL = -2, "External error"
    FAILED_EXPECTATION = -1, "HYPERTABLE failed expectation"
    OK = 0, "HYPERTABLE ok"
    REQUEST_TIMEOUT = 4, "HYPERTABLE request timeout"
    BAD_SCHEMA = 7, "HYPERTABLE bad schema"
    BAD_KEY = 9, "HYPERTABLE bad key"
    HQL_PARSE_ERROR = 11, "HYPERTABLE HQL parse error"
    FILE_NOT_FOUND = 12, "HYPERTABLE file not found"
    TABLE_NOT_FOUND = 22, "HYPERTABLE table does not exist"
    TOO_MANY_COLUMNS = 24, "HYPERTABLE too many columns"
    CONNECT_ERROR_HYPERSPACE = 28, "HYPERTABLE Hyperspace client connect error"
    BAD_SCAN_SPEC = 30, "HYPERTABLE bad scan specification"
    NOT_IMPLEMENTED = 31, "HYPERTABLE not implemented"
    CANCELLED = 33, "HYPERTABLE cancelled"
    SCHEMA_PARSE_ERROR = 34, "HYPERTABLE schema parse error"
    SYNTAX_ERROR = 35, "HYPERTABLE syntax error"
    NAME_ALREADY_IN_USE = 39, "HYPERTABLE name already in use"
    NAMESPACE_DOES_NOT_EXIST = 40, "HYPERTABLE namespace does not exist"
    BAD_NAMESPACE = 41, "HYPERTABLE bad namespace"
    NAMESPACE_EXISTS = 42, "HYPERTABLE namespace exists"
    ALREADY_EXISTS = 48, "HYPERTABLE cell already exists"
    RANGESERVER_NOT_FOUND = 51, "HYPERTABLE RangeServer not found"
    BAD_FORMAT = 55, "HYPERTABLE bad format"
    INVALID_ARGUMENT = 56, "HYPERTABLE invalid argument"
    INVALID_OPERATION = 57, "HYPERTABLE invalid operation"
    UNSUPPORTED_OPERATION = 58, "HYPERTABLE unsupported operation"
    NOTHING_TO_DO = 60, "HYPERTABLE nothing to do"
    INCOMPATIBLE_OPTIONS = 61, "HYPERTABLE incompatible options"
    BAD_VALUE = 62, "HYPERTABLE bad value"
    COMM_NOT_CONNECTED = 65537, "COMM not connected"
    COMM_BROKEN_CONNECTION = 65538, "COMM broken connection"
    HYPERSPACE_DIR_NOT_EMPTY = 196627, "HYPERSPACE directory not empty"
    MASTER_TABLE_EXISTS = 262145, "MASTER table exists"
    MASTER_SCHEMA_GENERATION_MISMATCH = 262152, "Master schema generation mismatch"
    MASTER_BALANCE_PREVENTED = 262157, "MASTER balance operation prevented"
    RANGESERVER_GENERATION_MISMATCH = 327681, "RANGE SERVER generation mismatch"
    RANGESERVER_INVALID_SCANNER_ID = 327687, "RANGE SERVER invalid scanner id"
    RANGESERVER_INVALID_COLUMNFAMILY = 327690, "RANGE SERVER invalid column family"
    RANGESERVER_REVISION_ORDER_ERROR = 327696, "RANGE SERVER supplied revision is not strictly increasing"
    RANGESERVER_ROW_OVERFLOW = 327697, "RANGE SERVER row overflow"
    RANGESERVER_BAD_SCAN_SPEC = 327699, "RANGE SERVER bad scan specification"
    RANGESERVER_CLOCK_SKEW = 327700, "RANGE SERVER clock skew detected"
    RANGESERVER_SERVER_IN_READONLY_MODE = 327714, "RANGE SERVER server in readonly mode"
    HQL_BAD_LOAD_FILE_FORMAT = 393217, "HQL bad load file format"
    HQL_BAD_COMMAND = 393218, "HQL bad command"
    SERIALIZATION_INPUT_OVERRUN = 524289, "SERIALIZATION input buffer overrun"
    SERIALIZATION_VERSION_MISMATCH = 524292, "SERIALIZATION version mismatch"
    THRIFTBROKER_BAD_SCANNER_ID = 589825, "THRIFT BROKER bad scanner id"
    THRIFTBROKER_BAD_MUTATOR_ID = 589826, "THRIFT BROKER bad mutator id"
    THRIFTBROKER_BAD_NAMESPACE_ID = 589827, "THRIFT BROKER bad namespace id"
    THRIFTBROKER_BAD_FUTURE_ID = 589828, "THRIFT BROKER bad future id"

    # Hypercell's own, in a block that Hypertable does not use.
    STORAGE_FULL = 1048577, "HYPERCELL storage is full"
    STORAGE_FAILED = 1048578, "HYPERCELL storage failed"
    FENCED = 1048579, "HYPERCELL process was deposed"
    NOT_SERVING = 1048580, "HYPERCELL not served here"
    BUSY = 1048581, "HYPERCELL server is busy"
    WRITE_IN_DOUBT = 1048582, "HYPERCELL write may not have been stored"
    LIMIT_EXCEEDED = 1048583, "HYPERCELL limit exceeded"
    BAD_CONFIGURATION = 1048584, "HYPERCELL bad configuration"
    ACCESS_DENIED = 1048585, "HYPERCELL access denied"
    SNAPSHOT_NOT_FOUND = 1048586, "HYPERCELL snapshot does not exist"
    CURSOR_EXPIRED = 1048590, "HYPERCELL cursor has expired"
    WRITE_TOO_LATE = 1048600, "HYPERCELL write came too late"  # only between a range server and the native client


class HypercellError(Exception):
    """A request that failed. Unless it is one of the kinds below, sending it again will not help."""

    def __init__(self, code: Code, cause: str) -> None:
        super().__init__(code, cause)
        self.code = code
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.code.text} - {self.cause}"


class Unavailable(HypercellError):
    """The call may or may not have been carried out. Look its target up again, and retry."""


class Fenced(Unavailable):
    """This incarnation has lost its session or role, and may commit nothing more. Its callers retry elsewhere."""

    def __init__(self, cause: str) -> None:
        super().__init__(Code.FENCED, cause)


class Corrupt(HypercellError):
    """Stored bytes are damaged. The cause names the file."""

    def __init__(self, cause: str) -> None:
        super().__init__(Code.BAD_FORMAT, cause)


_RETRYABLE = {
    Code.BUSY,
    Code.COMM_BROKEN_CONNECTION,
    Code.COMM_NOT_CONNECTED,
    Code.NOT_SERVING,
    Code.RANGESERVER_GENERATION_MISMATCH,
}


def error_for(number: int, cause: str) -> HypercellError:
    """Rebuild an error that another process sent."""
    try:
        code = Code(number)
    except ValueError:
        return HypercellError(Code.EXTERNAL, f"error {number}: {cause}")
    if code is Code.FENCED:
        return Fenced(cause)
    if code is Code.BAD_FORMAT:
        return Corrupt(cause)
    return Unavailable(code, cause) if code in _RETRYABLE else HypercellError(code, cause)


@contextmanager
def ignoring(code: Code, *, when: bool = True) -> Iterator[None]:
    """Like `contextlib.suppress`, for one error code."""
    try:
        yield
    except HypercellError as error:
        if not (when and error.code is code):
            raise


def require_version(what: str, found: int, supported: int) -> None:
    """Raise if stored data has a newer format version than this release supports."""
    if found > supported:
        raise HypercellError(
            Code.SERIALIZATION_VERSION_MISMATCH,
            f"{what} has format version {found}, but this release reads up to {supported}; upgrade Hypercell",
        )


def quote(name: bytes, limit: int = 80) -> str:
    """Return bytes from a user as short, printable text for a message."""
    return repr(name[:limit].decode(errors="backslashreplace")) + ("..." if len(name) > limit else "")
