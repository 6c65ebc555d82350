"""The grammar of types."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.class_names import parse_class_name
from hypercell.cql.syntax.keywords import FUTURE_TYPES, TYPE_NAMES
from hypercell.cql.syntax.lexer import QUOTED, WORD
from hypercell.cql.syntax.tokens import NAMES, Tokens
from hypercell.model.data_types import NATIVE_TYPES, DataType, Kind

_USER_TYPE_NAMES = TYPE_NAMES | {WORD, QUOTED}
_GENERIC = frozenset({"frozen", "list", "map", "set", "tuple", "vector"})
_STRING = ast.ConstantKind.STRING
_WITHIN_TYPES = NAMES | {"set", "<", ">", ",", ".", _STRING, ast.ConstantKind.INTEGER}


def type_name(tokens: Tokens) -> ast.TypeName:
    kind = tokens.peek()
    if kind in _GENERIC and tokens.peek(1) == "<":
        tokens.at += 2
        tokens.descend()
        parsed = _parameters(tokens, kind)
        tokens.depth -= 1
        tokens.expect(">")
        return parsed
    if kind in NATIVE_TYPES and tokens.peek(1) != ".":
        return ast.TypeName(native_type(tokens).kind)
    if kind == _STRING:
        try:
            return parse_class_name(tokens.literal(_STRING))
        except ValueError as error:
            raise tokens.error(str(error), tokens.at - 1) from None
    return ast.TypeName(Kind.USER, user_type=user_type_name(tokens))


def native_type(tokens: Tokens) -> DataType:
    if tokens.peek() not in NATIVE_TYPES:
        raise tokens.expected("a native type")
    return NATIVE_TYPES[tokens.take()]


def user_type_name(tokens: Tokens) -> ast.Name:
    name = tokens.qualified_name("a type", _USER_TYPE_NAMES)
    if tokens.words[tokens.at - 1] in FUTURE_TYPES:
        raise tokens.error(f"{name.name} is reserved, and cannot name a user type", tokens.at - 1)
    return name


def after_type_in_parentheses(tokens: Tokens) -> int | None:
    """If what starts here looks like `(type)`, return the index of the next token.

    A type holds no parenthesis, so no token is looked at twice.
    """
    kinds, at = tokens.kinds, tokens.at + 1
    if kinds[at] in _GENERIC and kinds[at + 1] == "<":
        while kinds[at] in _WITHIN_TYPES:
            at += 1
    elif kinds[at] in NAMES and kinds[at + 1] == "." and kinds[at + 2] in _USER_TYPE_NAMES:
        at += 3
    elif kinds[at] in _USER_TYPE_NAMES or kinds[at] in NATIVE_TYPES or kinds[at] == _STRING:
        at += 1
    else:
        return None
    return at + 1 if kinds[at] == ")" else None


def _parameters(tokens: Tokens, kind: str) -> ast.TypeName:
    if kind == "tuple":
        return ast.TypeName(Kind.TUPLE, tokens.several(type_name))
    start, first = tokens.at, type_name(tokens)
    if kind == "frozen":
        if not first.parts and first.kind is not Kind.USER:
            raise tokens.error(f"only collections, tuples and user types can be frozen, not {first.kind}", start)
        return replace(first, frozen=True)
    if kind in ("list", "set"):
        return ast.TypeName(Kind(kind), (first,))
    tokens.expect(",")
    if kind == "map":
        return ast.TypeName(Kind.MAP, (first, type_name(tokens)))
    return ast.TypeName(Kind.VECTOR, (first,), dimension=tokens.integer(32))
