"""ZooKeeper's wire format. Integers are big-endian and signed, and each message follows its i32 length.

buffer, string   i32 length (-1 for null), bytes
list             i32 count, items
hello            i32 version, i64 last zxid seen, i32 timeout in ms, i64 session, buffer password
welcome          i32 version, i32 timeout in ms (0: expired), i64 session, buffer password, u8 read-only
request          i32 xid, i32 operation, arguments
reply            i32 xid, i64 zxid, i32 error, and the result if the error is 0
multi            (i32 operation, u8 0, i32 error, arguments or result)..., i32 -1, u8 1, i32 -1
"""

from __future__ import annotations

import struct
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

from hypercell_hyperspace.tree import Acl, Node, Session

MAX_REQUEST_BYTES = 0xFFFFF  # as in ZooKeeper, a longer request costs the connection
ANY_VERSION = -1
EPHEMERAL, SEQUENTIAL = 1, 2  # the flags of a create

_INT = struct.Struct(">i")
_LONG = struct.Struct(">q")
_REPLY = struct.Struct(">iiqi")
_STAT = struct.Struct(">qqqqIIIqiiq")
_MULTI = struct.Struct(">i?i")
_EVENT_XID = -1
_CONNECTED = 3
_WRAP = 2**32  # counters overflow, as Java's do


class Op(IntEnum):
    CLOSE = -11
    HELLO = -10
    CREATE = 1
    DELETE = 2
    EXISTS = 3
    GET_DATA = 4
    SET_DATA = 5
    GET_ACL = 6
    SET_ACL = 7
    GET_CHILDREN = 8
    SYNC = 9
    PING = 11
    GET_CHILDREN2 = 12
    CHECK = 13
    MULTI = 14
    CREATE2 = 15
    AUTH = 100


class Status(IntEnum):
    OK = 0
    SYSTEM_ERROR = -1  # the journal refused the write, which therefore did not happen
    NOT_TRIED = -2  # an earlier part of the multi failed
    UNIMPLEMENTED = -6
    BAD_ARGUMENTS = -8
    NO_NODE = -101
    NO_AUTH = -102
    BAD_VERSION = -103
    NO_CHILDREN_FOR_EPHEMERALS = -108
    NODE_EXISTS = -110
    NOT_EMPTY = -111
    INVALID_ACL = -114
    AUTH_FAILED = -115


class Event(IntEnum):
    CREATED = 1
    DELETED = 2
    CHANGED = 3
    CHILDREN = 4


class Malformed(Exception):
    """The bytes are not a request."""


class Hello(NamedTuple):
    last_zxid: int
    timeout_ms: int
    session: int
    password: bytes


class Request(NamedTuple):
    """Each operation uses some of the fields."""

    op: int
    path: str = ""
    watch: bool = False
    data: bytes | None = None
    acl: Acl = ()
    flags: int = 0
    version: int = ANY_VERSION
    parts: tuple[Request, ...] = ()


_WATCHING = {Op.EXISTS, Op.GET_DATA, Op.GET_CHILDREN, Op.GET_CHILDREN2}
_PARTS = {Op.CREATE, Op.CREATE2, Op.DELETE, Op.SET_DATA, Op.CHECK}
READS = {*_WATCHING, Op.GET_ACL}
WRITES = {*_PARTS, Op.SET_ACL, Op.MULTI, Op.SYNC, Op.CLOSE}  # these are ordered through the journal


class _Reader:
    def __init__(self, message: memoryview) -> None:
        self._message = message
        self._at = 0

    def take(self, size: int) -> memoryview:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._message):
            raise Malformed("a field runs past the end of its message")
        return self._message[start : self._at]

    def i32(self) -> int:
        return int(_INT.unpack(self.take(4))[0])

    def i64(self) -> int:
        return int(_LONG.unpack(self.take(8))[0])

    def buffer(self) -> bytes | None:
        size = self.i32()
        return None if size == -1 else bytes(self.take(size))

    def string(self) -> str:
        try:
            return (self.buffer() or b"").decode()
        except UnicodeDecodeError:
            raise Malformed("a string is not UTF-8") from None

    def acl(self) -> Acl:
        return tuple((self.i32(), self.string(), self.string()) for _ in range(self.i32()))


def decode_hello(message: memoryview) -> Hello:
    reader = _Reader(message)
    if reader.i32() != 0:
        raise Malformed("the protocol version is not 0")
    return Hello(reader.i64(), reader.i32(), reader.i64(), reader.buffer() or b"")


def decode_request(message: memoryview) -> tuple[int, Request]:
    """Return the xid and the request. The arguments of an unknown operation are left unread."""
    reader = _Reader(message)
    return reader.i32(), _arguments(reader.i32(), reader)


def _arguments(op: int, reader: _Reader) -> Request:
    if op in _WATCHING:
        return Request(op, reader.string(), watch=reader.take(1)[0] != 0)
    match op:
        case Op.CREATE | Op.CREATE2:
            return Request(op, reader.string(), data=reader.buffer(), acl=reader.acl(), flags=reader.i32())
        case Op.DELETE | Op.CHECK:
            return Request(op, reader.string(), version=reader.i32())
        case Op.SET_DATA:
            return Request(op, reader.string(), data=reader.buffer(), version=reader.i32())
        case Op.SET_ACL:
            return Request(op, reader.string(), acl=reader.acl(), version=reader.i32())
        case Op.GET_ACL | Op.SYNC:
            return Request(op, reader.string())
        case Op.MULTI:
            return Request(op, parts=_parts(reader))
    return Request(op)


def _parts(reader: _Reader) -> tuple[Request, ...]:
    parts: list[Request] = []
    while True:
        op, done, _ = _MULTI.unpack(reader.take(_MULTI.size))
        if done:
            return tuple(parts)
        if op not in _PARTS:
            raise Malformed(f"operation {op} cannot be part of a multi")
        parts.append(_arguments(op, reader))


def welcome(session: Session) -> bytes:
    return buffer(struct.pack(">iiq", 0, session.timeout_ms, session.id) + buffer(session.password) + b"\0")


def reply(xid: int, zxid: int, status: Status, result: bytes = b"") -> bytes:
    return _REPLY.pack(_REPLY.size - _INT.size + len(result), xid, zxid, status) + result


def event(kind: Event, path: str) -> bytes:
    return reply(_EVENT_XID, -1, Status.OK, _INT.pack(kind) + _INT.pack(_CONNECTED) + string(path))


def buffer(data: bytes | None) -> bytes:
    return _INT.pack(-1) if data is None else _INT.pack(len(data)) + data


def string(text: str) -> bytes:
    return buffer(text.encode())


def strings(texts: Collection[str]) -> bytes:
    return _INT.pack(len(texts)) + b"".join(map(string, texts))


def acl(entries: Acl) -> bytes:
    packed = (_INT.pack(permissions) + string(scheme) + string(who) for permissions, scheme, who in entries)
    return _INT.pack(len(entries)) + b"".join(packed)


def stat(node: Node) -> bytes:
    child_version = 2 * node.children_ever - node.children  # one step for each create, and one for each delete
    versions = node.version % _WRAP, child_version % _WRAP, node.acl_version % _WRAP
    sizes = len(node.data or b""), node.children
    return _STAT.pack(node.czxid, node.mzxid, node.ctime_ms, node.mtime_ms, *versions, node.owner, *sizes, node.pzxid)


def is_version(wanted: int, actual: int) -> bool:
    return wanted == ANY_VERSION or (wanted - actual) % _WRAP == 0


def multi_results(results: list[tuple[int, bytes]]) -> bytes:
    """Encode the (operation, result) of each part of a multi that succeeded."""
    return b"".join(_MULTI.pack(op, False, 0) + result for op, result in results) + _MULTI.pack(-1, True, -1)


def multi_failure(parts: int, failed: int, status: Status) -> bytes:
    """Encode a multi whose part number `failed` was refused. The parts before it, rolled back, say OK."""
    statuses = [Status.OK] * failed + [status] + [Status.NOT_TRIED] * (parts - failed - 1)
    return b"".join(_MULTI.pack(-1, False, each) + _INT.pack(each) for each in statuses) + _MULTI.pack(-1, True, -1)


EXPIRED = welcome(Session(0, bytes(16), 0))
