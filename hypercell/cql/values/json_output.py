"""Values as JSON, character for character as Cassandra writes it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle

from hypercell.cql.values.numbers import INTEGER_BYTES, unpack_integer
from hypercell.cql.values.serialized import split
from hypercell.cql.values.temporal import timestamp_text
from hypercell.cql.values.text import to_text
from hypercell.model.data_types import DataType, Kind

_BARE = frozenset({*INTEGER_BYTES, Kind.BOOLEAN, Kind.DECIMAL, Kind.DOUBLE, Kind.FLOAT, Kind.VARINT})
_ESCAPES = {code: f"\\u{code:04X}" for code in range(0x20)} | {
    ord(character): "\\" + letter for character, letter in zip('\b\t\n\f\r"\\', 'btnfr"\\', strict=True)
}


def to_json(type: DataType, value: bytes | None, *, lossless: bool = False) -> str:
    """NaN and the infinities are null, and the empty value of a native type is the empty string.

    `lossless` is for our own tools: those three are strings, and the names of a user type's fields stay as they are.
    """
    if value is None:
        return "null"
    if type.parts:
        return '""' if lossless and not value else _with_parts(type, value, lossless)
    if type.kind is Kind.BLOB:
        return f'"0x{value.hex()}"'
    if type.kind is Kind.TIMESTAMP and value:
        return f'"{timestamp_text(unpack_integer(value), " ")}"'
    text = to_text(type, value)
    if type.kind not in _BARE or not value:
        return _string(text)
    if text in ("NaN", "Infinity", "-Infinity"):
        return _string(text) if lossless else "null"
    return text


def row_to_json(names: Iterable[str], types: Iterable[DataType], values: Iterable[bytes | None]) -> str:
    """Return the one column of SELECT JSON."""
    return _object(map(_key, names), map(to_json, types, values))


def _key(name: str) -> str:
    """A name with a capital letter gets quotes of its own."""
    return _string(name if name == name.lower() else f'"{name}"')


def _with_parts(type: DataType, value: bytes, lossless: bool) -> str:
    parts = split(type, value)
    if type.kind in (Kind.TUPLE, Kind.USER):
        parts += [None] * (len(type.parts) - len(parts))
    items = [to_json(each, part, lossless=lossless) for each, part in zip(cycle(type.parts), parts)]
    if type.kind is Kind.USER:
        return _object(map(_string if lossless else _key, type.field_names), items)
    if type.kind is Kind.MAP:
        return _object((key if key[0] == '"' else _string(key) for key in items[::2]), items[1::2])
    return f"[{', '.join(items)}]"


def _object(keys: Iterable[str], items: Iterable[str]) -> str:
    return "{" + ", ".join(f"{key}: {item}" for key, item in zip(keys, items, strict=True)) + "}"


def _string(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
