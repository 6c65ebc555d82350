"""The grammar of INSERT, UPDATE, DELETE and batches. Each function starts after the statement's first word."""

from __future__ import annotations

from hypercell.cql.errors import shown
from hypercell.cql.syntax import ast
from hypercell.cql.syntax.expressions import MARKERS, constant, starts_column, term
from hypercell.cql.syntax.queries import column_part, condition, integer, where
from hypercell.cql.syntax.tokens import Tokens

_NO_USING = ast.Using()


def insert(tokens: Tokens) -> ast.Insert | ast.InsertJson:
    tokens.expect("into")
    table = tokens.qualified_name()
    if not tokens.accept("json"):
        columns = tokens.enclosed(Tokens.column)
        tokens.expect("values")
        return ast.Insert(table, columns, tokens.enclosed(term), tokens.if_not_exists(), _using(tokens))
    if tokens.peek() not in (*MARKERS, ast.ConstantKind.STRING):
        raise tokens.expected("a string or a bind marker")
    json = tokens.marker() if tokens.peek() in MARKERS else constant(tokens)
    default_unset = tokens.accept("default") and tokens.one_of("null", "unset") == "unset"
    return ast.InsertJson(table, json, default_unset, tokens.if_not_exists(), _using(tokens))


def update(tokens: Tokens) -> ast.Update:
    table, using = tokens.qualified_name(), _using(tokens)
    tokens.expect("set")
    assignments = _assignments(tokens)
    tokens.expect("where")
    return ast.Update(table, assignments, where(tokens), *_conditions(tokens), using)


def delete(tokens: Tokens) -> ast.Delete:
    deletions = () if tokens.peek() == "from" else tokens.several(lambda tokens: ast.Deletion(*column_part(tokens)))
    tokens.expect("from")
    table = tokens.qualified_name()
    using = ast.Using(integer(tokens)) if tokens.accept_phrase("using", "timestamp") else _NO_USING
    tokens.expect("where")
    return ast.Delete(table, deletions, where(tokens), *_conditions(tokens), using)


def batch(tokens: Tokens) -> ast.Batch:
    unlogged = tokens.accept("unlogged")
    counter = not unlogged and tokens.accept("counter")
    tokens.expect("batch")
    using, statements = _using(tokens), list[ast.Write]()
    while (word := tokens.one_of("insert", "update", "delete", "apply")) != "apply":
        statements.append(
            insert(tokens) if word == "insert" else update(tokens) if word == "update" else delete(tokens)
        )
        tokens.accept(";")
    tokens.expect("batch")
    return ast.Batch("unlogged" if unlogged else "counter" if counter else "logged", tuple(statements), using)


def _using(tokens: Tokens) -> ast.Using:
    if not tokens.accept("using"):
        return _NO_USING
    given = tokens.several(lambda tokens: (tokens.one_of("timestamp", "ttl"), integer(tokens)), "and")
    return ast.Using(**dict(given))


def _conditions(tokens: Tokens) -> tuple[tuple[ast.Relation, ...], bool]:
    if not tokens.accept("if"):
        return (), False
    if tokens.peek() == "exists" and tokens.peek(1) not in (
        "=",
        "<",
        "<=",
        ">",
        ">=",
        "!=",
        "in",
        "contains",
        "[",
        ".",
    ):
        return (), tokens.accept("exists")
    return tokens.several(condition, "and"), False


def _assignments(tokens: Tokens) -> tuple[ast.Assignment, ...]:
    changed: set[str] = set()
    replaced: set[tuple[str, str | None]] = set()  # whole columns, and fields

    def compatible_assignment(tokens: Tokens) -> ast.Assignment:
        start, parsed = tokens.at, _assignment(tokens)
        column, field = parsed.column, parsed.field
        replaces = parsed.action is ast.Action.SET and parsed.key is None
        if (column, None) in replaced or (column, field) in replaced or (replaces and not field and column in changed):
            raise tokens.error(f"column {shown(column)} is set twice, in ways that cannot be combined", start)
        changed.add(column)
        if replaces:
            replaced.add((column, field))
        return parsed

    return tokens.several(compatible_assignment)


def _assignment(tokens: Tokens) -> ast.Assignment:
    column, key, field = column_part(tokens)
    if key is not None or field is not None:
        tokens.expect("=")
        return ast.Assignment(column, ast.Action.SET, term(tokens), key, field)
    sign = tokens.one_of("=", "+=", "-=")
    if sign == "=" and starts_column(tokens, tokens.at):
        _same_column(tokens, column)
        if tokens.peek() == ast.ConstantKind.INTEGER:  # in `c = c -1`, the sign is part of the number
            return ast.Assignment(column, ast.Action.ADD, constant(tokens))
        sign = tokens.one_of("+", "-")
    value = term(tokens)
    if sign != "=":
        return ast.Assignment(column, ast.Action.ADD if sign[0] == "+" else ast.Action.SUBTRACT, value)
    if not tokens.accept("+"):
        return ast.Assignment(column, ast.Action.SET, value)
    _same_column(tokens, column)
    return ast.Assignment(column, ast.Action.PREPEND, value)


def _same_column(tokens: Tokens, column: str) -> None:
    if (other := tokens.column()) != column:
        cause = f"the new value of {shown(column)} can refer only to that column, not to {shown(other)}"
        raise tokens.error(cause, tokens.at - 1)
