"""The text that Cassandra gives a term or a type in the name of a result's column, or in a view's WHERE."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from hypercell.cql import functions
from hypercell.cql.syntax import ast, quote_name, quote_string
from hypercell.cql.syntax.keywords import quote_type_name
from hypercell.model.data_types import Kind


def listed(brackets: str, items: Iterable[str]) -> str:
    return brackets[0] + ", ".join(items) + brackets[1]


def term_text(term: ast.Expression | None, exact: bool = False) -> str:
    """An `exact` text has the quotes that it needs to be parsed again."""
    text_of, name_of = partial(term_text, exact=exact), quote_name if exact else str
    match term:
        case ast.Constant(ast.ConstantKind.STRING, text):
            return quote_string(text) if exact else f"'{text}'"
        case ast.Constant(_, text):
            return text
        case ast.Null():
            return "NULL"
        case ast.Marker():
            return "?"
        case ast.ListLiteral(items):
            return listed("[]", map(text_of, items))
        case ast.SetLiteral(items):
            return listed("{}", map(text_of, items))
        case ast.TupleLiteral(items):
            return listed("()", map(text_of, items))
        case ast.MapLiteral(entries):
            return listed("{}", (f"{text_of(key)}: {text_of(item)}" for key, item in entries))
        case ast.FieldsLiteral(fields):
            return listed("{}", (f"{name_of(name)}: {text_of(item)}" for name, item in fields))
        case ast.TypeHint(type, operand):
            return f"({type_text(type, exact=exact)}){text_of(operand)}"
        case ast.Call(name, arguments):
            return _name_text(name) + listed("()", map(text_of, arguments))
        case ast.Cast(operand, target):
            return text_of(ast.Call(functions.cast_name(target), (operand,)))
        case ast.Operation(_, operands):
            return text_of(ast.Call(functions.operator_name(term), operands))
    return ""


def type_text(type: ast.TypeName, keyspace: str | None = None, is_frozen: bool = False, exact: bool = False) -> str:
    """`keyspace` is for a user type that names none. `is_frozen` says that it stands within something frozen."""
    is_frozen = (is_frozen or type.frozen) and type.kind in (Kind.LIST, Kind.SET, Kind.MAP, Kind.USER)
    parts = [type_text(part, keyspace, is_frozen or type.kind is Kind.TUPLE, exact) for part in type.parts]
    if type.user_type:
        names = filter(None, (type.user_type.keyspace or keyspace, type.user_type.name))
        text = ".".join(map(quote_type_name, names) if exact else names)
    else:
        text = type.kind + (listed("<>", [*parts, *[str(type.dimension)] * bool(type.dimension)]) if parts else "")
    return f"frozen<{text}>" if is_frozen else text


def _name_text(name: ast.Name) -> str:
    return ".".join(quote_name(part) for part in (name.keyspace, name.name) if part)
