"""Tells the statements apart by their first words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct

from hypercell.cql.errors import CqlSyntaxError, InvalidRequest
from hypercell.cql.syntax import access, ast, definitions, queries, user_code, writes
from hypercell.cql.syntax.expressions import function_name
from hypercell.cql.syntax.hints import advice_for
from hypercell.cql.syntax.lexer import END
from hypercell.cql.syntax.tokens import NAMES, Tokens
from hypercell.cql.syntax.type_names import user_type_name
from hypercell.model.limits import MAX_STATEMENT_BYTES
from hypercell.model.spelling import did_you_mean

_Parser = Callable[[Tokens], ast.Statement]


class Parsed(Struct, frozen=True):
    statement: ast.Statement
    markers: tuple[str | None, ...]  # the name of each, or None for `?`


def parse(text: str) -> Parsed:
    if len(text) > MAX_STATEMENT_BYTES or _size_of(text) > MAX_STATEMENT_BYTES:
        raise InvalidRequest(f"the statement is longer than the limit of {MAX_STATEMENT_BYTES} bytes")
    try:
        return _parse(Tokens(text))
    except CqlSyntaxError as error:
        raise CqlSyntaxError(error.reason + advice_for(text, error.reason), error.line, error.column) from None


def _parse(tokens: Tokens) -> Parsed:
    if tokens.peek() not in _STATEMENTS:
        raise tokens.expected("a statement", did_you_mean(tokens.words[0], map(str.upper, _STATEMENTS), quoted=False))
    statement = _STATEMENTS[tokens.take()](tokens)
    while tokens.accept(";"):
        pass
    tokens.expect(END)
    return Parsed(statement, tuple(tokens.markers))


def _size_of(text: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError as error:
        raise CqlSyntaxError(f"character {error.start + 1} of the statement is half of a surrogate pair") from None


def _choice(parsers: Mapping[str, _Parser]) -> _Parser:
    """Choose by a phrase, of which the first word decides."""
    phrases = {phrase.split()[0]: (phrase.split()[1:], parser) for phrase, parser in parsers.items()}

    def parse_chosen(tokens: Tokens) -> ast.Statement:
        rest, parser = phrases[tokens.one_of(*phrases)]
        tokens.expect(*rest)
        return parser(tokens)

    return parse_chosen


def _drop(node: Callable[..., ast.Statement], name: Callable[[Tokens], object]) -> _Parser:
    def parse_drop(tokens: Tokens) -> ast.Statement:
        if_exists = tokens.if_exists()
        return node(name(tokens), if_exists)

    return parse_drop


def _truncate(tokens: Tokens) -> ast.Truncate:
    tokens.accept("table")
    return ast.Truncate(tokens.qualified_name())


def _describe(tokens: Tokens) -> ast.Describe:
    return ast.Describe(*_described(tokens), tokens.accept_phrase("with", "internals"))


def _described(tokens: Tokens) -> tuple[str, ast.Name | None]:
    kind = tokens.peek()
    if kind in ("cluster", "schema", "keyspaces", "tables", "types", "functions", "aggregates"):
        return tokens.take(), None
    if tokens.accept_phrase("full", "schema"):
        return "full schema", None
    if kind == "keyspace" or (kind == "only" and tokens.peek(1) == "keyspace"):
        what = "only keyspace" if tokens.accept("only") else "keyspace"
        tokens.expect("keyspace")
        return what, ast.Name(None, tokens.name()) if tokens.peek() in NAMES else None
    if kind in ("table", "index"):
        return tokens.take(), tokens.qualified_name("a name")
    if tokens.accept_phrase("materialized", "view"):
        return "view", tokens.qualified_name("a view")
    if kind in ("type", "function", "aggregate") and tokens.peek(1) not in (".", "with", ";", END):
        return tokens.take(), user_type_name(tokens) if kind == "type" else function_name(tokens)
    return "", tokens.qualified_name("what to describe")


_CODE: dict[str, _Parser] = {"function": user_code.create_function, "aggregate": user_code.create_aggregate}
_STATEMENTS: dict[str, _Parser] = {
    "select": queries.select,
    "insert": writes.insert,
    "update": writes.update,
    "delete": writes.delete,
    "begin": writes.batch,
    "use": lambda tokens: ast.Use(tokens.name("a keyspace")),
    "truncate": _truncate,
    "describe": _describe,
    "desc": _describe,
    "create": _choice(
        {
            "keyspace": definitions.create_keyspace,
            "table": definitions.create_table,
            "type": definitions.create_type,
            "index": definitions.create_index,
            "custom index": partial(definitions.create_index, custom=True),
            "materialized view": definitions.create_view,
            "role": access.create_role,
            "user": access.create_user,
            "trigger": user_code.create_trigger,
            **_CODE,
            "or replace": _choice(_CODE),
        }
    ),
    "alter": _choice(
        {
            "keyspace": definitions.alter_keyspace,
            "table": definitions.alter_table,
            "type": definitions.alter_type,
            "materialized view": definitions.alter_view,
            "role": access.alter_role,
            "user": access.alter_user,
        }
    ),
    "drop": _choice(
        {
            "keyspace": _drop(ast.DropKeyspace, Tokens.name),
            "table": _drop(ast.DropTable, Tokens.qualified_name),
            "type": _drop(ast.DropType, user_type_name),
            "index": _drop(ast.DropIndex, partial(Tokens.qualified_name, what="an index")),
            "materialized view": _drop(ast.DropView, partial(Tokens.qualified_name, what="a view")),
            "role": _drop(ast.DropRole, access.role_name),
            "user": _drop(ast.DropRole, access.user_name),
            "identity": _drop(ast.DropIdentity, access.user_name),
            "trigger": user_code.drop_trigger,
            "function": partial(user_code.drop_function, what="function"),
            "aggregate": partial(user_code.drop_function, what="aggregate"),
        }
    ),
    "grant": access.grant,
    "revoke": partial(access.grant, revoke=True),
    "list": access.listing,
    "add": access.add_identity,
}
