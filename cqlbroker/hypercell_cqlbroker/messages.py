"""The bodies of errors, events and small results."""

from __future__ import annotations

from collections.abc import Sequence

from hypercell.cql import errors
from hypercell.cql.native.system_rows import CQL_VERSION
from hypercell.cql.schema import Event
from hypercell_cqlbroker.compression import COMPRESSIONS
from hypercell_cqlbroker.notation import inet_address, integer, short, short_bytes, string, strings

MAX_CAUSE_CHARACTERS = 4000
MAX_WARNINGS = 100

SCHEMA_CHANGE, STATUS_CHANGE, TOPOLOGY_CHANGE = EVENT_TYPES = "SCHEMA_CHANGE", "STATUS_CHANGE", "TOPOLOGY_CHANGE"
VOID = integer(1)
AUTHENTICATE = string("org.apache.cassandra.auth.PasswordAuthenticator")  # some drivers answer only to this name
AUTH_SUCCESS = integer(-1)  # a null token


def supported(version: int) -> bytes:
    options = {
        "CQL_VERSION": [CQL_VERSION],
        "COMPRESSION": [*COMPRESSIONS[version]],
        "PROTOCOL_VERSIONS": [f"{each}/v{each}" for each in COMPRESSIONS],
    }
    return short(len(options)) + b"".join(string(name) + strings(values) for name, values in options.items())


def keyspace_set(keyspace: str) -> bytes:
    return integer(3) + string(keyspace)


def schema_changed(event: Event) -> bytes:
    return integer(5) + _schema_change(event)


def schema_event(event: Event) -> bytes:
    return string(SCHEMA_CHANGE) + _schema_change(event)


def node_event(type: str, change: str, host: str, port: int) -> bytes:
    return string(type) + string(change) + inet_address(host) + integer(port)


def warnings(texts: Sequence[str]) -> bytes | None:
    return strings([_shortened(text) for text in texts[:MAX_WARNINGS]]) if texts else None


def error(error: errors.CqlError, version: int) -> bytes:
    if version < 5 and isinstance(error, errors.CasWriteUnknown):
        error = errors.WriteTimeout(error.cause, error.consistency, error.received, error.required, "CAS")
    body = integer(error.protocol_code) + string(_shortened(error.cause))
    if isinstance(error, errors.TooFewReplies):
        body += short(error.consistency) + integer(error.received) + integer(error.required)
    if isinstance(error, errors.ReadFailure | errors.WriteFailure):
        reasons = [inet_address(host) + short(code) for host, code in error.reasons.items()]
        body += integer(len(reasons)) + b"".join(reasons if version >= 5 else ())
    return body + _details(error, version)


def _details(error: errors.CqlError, version: int) -> bytes:
    match error:
        case errors.Unavailable():
            return short(error.consistency) + integer(error.required) + integer(error.alive)
        case errors.WriteTimeout(write_type="CAS") if version >= 5:
            return string(error.write_type) + short(error.contentions)
        case errors.WriteTimeout() | errors.WriteFailure():
            return string(error.write_type)
        case errors.ReadTimeout() | errors.ReadFailure():
            return bytes([error.data_present])
        case errors.FunctionFailure():
            return string(error.keyspace) + string(error.function) + strings([*map(_shortened, error.argument_types)])
        case errors.AlreadyExists():
            return string(error.keyspace) + string(error.table)
        case errors.Unprepared():
            return short_bytes(error.id)
    return b""


def _schema_change(event: Event) -> bytes:
    name = b"" if event.name is None else string(event.name)
    return string(event.change) + string(event.target) + string(event.keyspace) + name


def _shortened(text: str) -> str:
    """A cause may quote a user's text, which JSON's escapes can fill with halves of characters."""
    ending = "..." if len(text) > MAX_CAUSE_CHARACTERS else ""
    return text[:MAX_CAUSE_CHARACTERS].encode(errors="backslashreplace").decode() + ending
