"""The names of types, in CQL and as Cassandra's Java classes."""

from __future__ import annotations

from hypercell.cql.syntax.class_names import CLASSES, PACKAGE
from hypercell.cql.syntax.keywords import quote_type_name
from hypercell.model.data_types import DataType, Kind


def format_type(type: DataType) -> str:
    if not type.parts:
        return type.kind.value
    if type.kind is Kind.USER:
        name = quote_type_name(type.name)
    elif type.kind is Kind.VECTOR:
        name = f"vector<{format_type(type.parts[0])}, {type.dimension}>"
    else:
        name = f"{type.kind}<{', '.join(map(format_type, type.parts))}>"
    return f"frozen<{name}>" if type.frozen or type.kind is Kind.TUPLE else name


def class_name(type: DataType, within_frozen: bool = False) -> str:
    name = PACKAGE + CLASSES[type.kind]
    parts = [class_name(part, within_frozen or type.frozen or type.kind is Kind.TUPLE) for part in type.parts]
    if type.kind is Kind.VECTOR:
        parts = [f"{parts[0]} , {type.dimension}"]
    elif type.kind is Kind.USER:
        fields = [f"{field.encode().hex()}:{part}" for field, part in zip(type.field_names, parts, strict=True)]
        parts = [type.keyspace, type.name.encode().hex(), *fields]
    if parts:
        name += f"({','.join(parts)})"
    return f"{PACKAGE}FrozenType({name})" if type.frozen and not within_frozen else name
