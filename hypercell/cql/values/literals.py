"""Values as CQL."""

from __future__ import annotations

from hypercell.cql.syntax import quote_name, quote_string
from hypercell.cql.values.objects import STRING_KINDS
from hypercell.cql.values.serialized import typed_parts
from hypercell.cql.values.text import to_text
from hypercell.model.data_types import DataType, Kind

_QUOTED = frozenset({Kind.ASCII, Kind.DATE, Kind.INET, Kind.TEXT, Kind.TIME, Kind.TIMESTAMP})
_BRACKETS = {Kind.LIST: "[]", Kind.VECTOR: "[]", Kind.TUPLE: "()", Kind.SET: "{}", Kind.MAP: "{}", Kind.USER: "{}"}


def to_literal(type: DataType, value: bytes | None) -> str:
    """Return a term that gives the value. The empty value of a user type has none, and comes out as null."""
    if value is None:
        return "null"
    if not (value or type.kind in STRING_KINDS):
        return "0x" if type.kind is Kind.TUPLE else "null" if type.parts else f"blob_as_{type.kind}(0x)"
    if not type.parts:
        text = to_text(type, value)
        return quote_string(text) if type.kind in _QUOTED else f"0x{text}" if type.kind is Kind.BLOB else text or "0s"
    items = [to_literal(*part) for part in typed_parts(type, value)]
    if type.kind is Kind.MAP:
        items = [f"{key}: {item}" for key, item in zip(items[::2], items[1::2], strict=True)]
    elif type.kind is Kind.USER:
        items = [f"{quote_name(field)}: {item}" for field, item in zip(type.field_names, items, strict=False)]
    brackets = _BRACKETS[type.kind]
    return brackets[0] + ", ".join(items) + brackets[1]
