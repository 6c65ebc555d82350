"""The text that Cassandra gives a term or a type in the name of a result's column."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.cql import functions
from hypercell.cql.syntax import ast, quote_name
from hypercell.model.data_types import Kind


def listed(brackets: str, items: Iterable[str]) -> str:
    return brackets[0] + ", ".join(items) + brackets[1]


def term_text(term: ast.Expression | None) -> str:
    match term:
        case ast.Constant(kind, text):
            return f"'{text}'" if kind is ast.ConstantKind.STRING else text
        case ast.Null():
            return "NULL"
        case ast.Marker():
            return "?"
        case ast.ListLiteral(items):
            return listed("[]", map(term_text, items))
        case ast.SetLiteral(items):
            return listed("{}", map(term_text, items))
        case ast.TupleLiteral(items):
            return listed("()", map(term_text, items))
        case ast.MapLiteral(entries):
            return listed("{}", (f"{term_text(key)}: {term_text(item)}" for key, item in entries))
        case ast.FieldsLiteral(fields):
            return listed("{}", (f"{name}: {term_text(item)}" for name, item in fields))
        case ast.TypeHint(type, operand):
            return f"({type_text(type)}){term_text(operand)}"
        case ast.Call(name, arguments):
            return _name_text(name) + listed("()", map(term_text, arguments))
        case ast.Cast(operand, target):
            return term_text(ast.Call(functions.cast_name(target), (operand,)))
        case ast.Operation(_, operands):
            return term_text(ast.Call(functions.operator_name(term), operands))
    return ""


def type_text(type: ast.TypeName, keyspace: str | None = None, is_frozen: bool = False) -> str:
    """`keyspace` is for a user type that names none. `is_frozen` says that it stands within something frozen."""
    is_frozen = (is_frozen or type.frozen) and type.kind in (Kind.LIST, Kind.SET, Kind.MAP, Kind.USER)
    parts = [type_text(part, keyspace, is_frozen or type.kind is Kind.TUPLE) for part in type.parts]
    if type.user_type:
        text = ".".join(filter(None, (type.user_type.keyspace or keyspace, type.user_type.name)))
    else:
        text = type.kind + (listed("<>", [*parts, *[str(type.dimension)] * bool(type.dimension)]) if parts else "")
    return f"frozen<{text}>" if is_frozen else text


def _name_text(name: ast.Name) -> str:
    return ".".join(quote_name(part) for part in (name.keyspace, name.name) if part)
