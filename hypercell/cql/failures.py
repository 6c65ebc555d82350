"""The protocol's error for each of the cluster's."""

from __future__ import annotations

from hypercell.cql import errors
from hypercell.model.errors import Code, HypercellError

STALE_SCHEMA = (Code.BAD_SCHEMA, Code.TABLE_NOT_FOUND)  # the table was altered or dropped, and nothing was applied
SCHEMA_PAUSES = (0, 0.01, 0.05, 0.2, 0.5, 1, 2, 4)  # seconds before each new try, while a range server lacks an ALTER

_BAD_INPUT = (Code.BAD_KEY, Code.BAD_VALUE, Code.BAD_SCAN_SPEC, Code.LIMIT_EXCEEDED, Code.RANGESERVER_ROW_OVERFLOW)
_MISSING = (Code.TABLE_NOT_FOUND, Code.NAMESPACE_DOES_NOT_EXIST)
_REFUSED = (Code.INVALID_ARGUMENT, Code.INVALID_OPERATION, Code.UNSUPPORTED_OPERATION, Code.NAME_ALREADY_IN_USE)
_PLAIN: dict[Code, type[errors.CqlError]] = {
    **dict.fromkeys([*_BAD_INPUT, *_MISSING, *_REFUSED], errors.InvalidRequest),
    Code.ACCESS_DENIED: errors.Unauthorized,
    Code.BUSY: errors.Overloaded,
}
_NO_ANSWER = frozenset(
    {
        Code.COMM_BROKEN_CONNECTION,
        Code.COMM_NOT_CONNECTED,
        Code.CONNECT_ERROR_HYPERSPACE,
        Code.FENCED,
        Code.NOT_SERVING,
        Code.REQUEST_TIMEOUT,
        Code.WRITE_IN_DOUBT,
    }
)
_STORAGE = frozenset({Code.STORAGE_FAILED, Code.STORAGE_FULL, Code.RANGESERVER_SERVER_IN_READONLY_MODE})
_UNKNOWN_REASON = {"0.0.0.0": 0}  # the protocol wants a replica's address, and drivers know none of our servers


def protocol_error(error: HypercellError, consistency: int, write_type: str | None) -> errors.CqlError:
    """`write_type` is the protocol's, or None for a read.

    A write with no answer is a timeout and never `Unavailable`, which would tell a driver that it was not applied.
    """
    if isinstance(error, errors.CqlError):
        return error
    if error.code in _PLAIN:
        return _PLAIN[error.code](error.cause)
    if error.code in _NO_ANSWER:
        if write_type:
            return errors.WriteTimeout(str(error), consistency, 0, 1, write_type)
        return errors.ReadTimeout(str(error), consistency, 0, 1, data_present=False)
    if error.code in _STORAGE:
        if write_type:
            return errors.WriteFailure(str(error), consistency, 0, 1, _UNKNOWN_REASON, write_type)
        return errors.ReadFailure(str(error), consistency, 0, 1, _UNKNOWN_REASON, data_present=False)
    return errors.ServerError(str(error))
