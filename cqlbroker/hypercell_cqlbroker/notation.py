"""The protocol's numbers, and the forms that its messages are made of."""

from __future__ import annotations

from collections.abc import Collection
from enum import IntEnum
from ipaddress import ip_address

from hypercell.cql.errors import InvalidRequest, shown

MAX_STRING_BYTES = 65_535
EVENT_STREAM = -1


class Opcode(IntEnum):
    ERROR = 0x00
    STARTUP = 0x01
    READY = 0x02
    AUTHENTICATE = 0x03
    OPTIONS = 0x05
    SUPPORTED = 0x06
    QUERY = 0x07
    RESULT = 0x08
    PREPARE = 0x09
    EXECUTE = 0x0A
    REGISTER = 0x0B
    EVENT = 0x0C
    BATCH = 0x0D
    AUTH_RESPONSE = 0x0F
    AUTH_SUCCESS = 0x10


def short(number: int) -> bytes:
    return number.to_bytes(2)


def integer(number: int) -> bytes:
    return number.to_bytes(4, signed=True)


def short_bytes(data: bytes) -> bytes:
    return short(len(data)) + data


def string(text: str) -> bytes:
    if len(data := text.encode()) > MAX_STRING_BYTES:
        raise InvalidRequest(f"the name {shown(text)} has {len(data)} bytes, and the limit is {MAX_STRING_BYTES}")
    return short_bytes(data)


def strings(texts: Collection[str]) -> bytes:
    return short(len(texts)) + b"".join(map(string, texts))


def inet_address(host: str) -> bytes:
    packed = ip_address(host).packed
    return bytes([len(packed)]) + packed
