"""The grammar of CREATE and ALTER for keyspaces, tables, types, indexes and views.

Each function starts after the words that name the statement.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.expressions import function_name, term
from hypercell.cql.syntax.options import options, table_options
from hypercell.cql.syntax.queries import selectors, where
from hypercell.cql.syntax.tokens import Tokens
from hypercell.cql.syntax.type_names import type_name, user_type_name

T = TypeVar("T")


def create_keyspace(tokens: Tokens) -> ast.CreateKeyspace:
    if_not_exists = tokens.if_not_exists()
    return ast.CreateKeyspace(tokens.name("a keyspace"), options(tokens), if_not_exists)


def alter_keyspace(tokens: Tokens) -> ast.AlterKeyspace:
    if_exists = tokens.if_exists()
    return ast.AlterKeyspace(tokens.name("a keyspace"), options(tokens), if_exists)


def create_table(tokens: Tokens) -> ast.CreateTable:
    columns, keys = list[ast.ColumnDefinition](), list[ast.PrimaryKey]()

    def add_item(tokens: Tokens) -> None:
        if tokens.peek() == "primary":
            keys.append(_primary_key(tokens))
            return
        columns.append(_column(tokens))
        if tokens.accept_phrase("primary", "key"):
            keys.append(ast.PrimaryKey((columns[-1].name,)))

    if_not_exists, name = tokens.if_not_exists(), tokens.qualified_name()
    _loose_list(tokens, add_item)
    return ast.CreateTable(name, tuple(columns), tuple(keys), *table_options(tokens), if_not_exists)


def alter_table(tokens: Tokens) -> ast.AlterTable:
    if_exists = tokens.if_exists()
    return ast.AlterTable(tokens.qualified_name(), _table_change(tokens), if_exists)


def create_type(tokens: Tokens) -> ast.CreateType:
    if_not_exists = tokens.if_not_exists()
    return ast.CreateType(user_type_name(tokens), _loose_list(tokens, _field), if_not_exists)


def alter_type(tokens: Tokens) -> ast.AlterType:
    if_exists, name = tokens.if_exists(), user_type_name(tokens)
    verb = tokens.one_of("add", "rename", "alter")
    if verb == "add":
        if_not_exists = tokens.if_not_exists()
        return ast.AlterType(name, ast.AddColumns((_field(tokens),), if_not_exists), if_exists)
    if verb == "rename":
        return ast.AlterType(name, _rename(tokens), if_exists)
    field = tokens.name("a field")
    tokens.expect("type")
    return ast.AlterType(name, ast.ChangeType(field, type_name(tokens)), if_exists)


def create_index(tokens: Tokens, custom: bool = False) -> ast.CreateIndex:
    if_not_exists = tokens.if_not_exists()
    name = None if tokens.peek() == "on" else tokens.name("an index")
    tokens.expect("on")
    table, targets = tokens.qualified_name(), tokens.enclosed(_index_target, may_be_empty=True)
    using = tokens.literal(ast.ConstantKind.STRING) if tokens.accept("using") else None
    given = options(tokens) if tokens.peek() == "with" else {}
    return ast.CreateIndex(name, table, targets, custom, using, given, if_not_exists)


def create_view(tokens: Tokens) -> ast.CreateView:
    if_not_exists, name = tokens.if_not_exists(), tokens.qualified_name("a view")
    tokens.expect("as", "select")
    chosen = selectors(tokens)
    tokens.expect("from")
    query = ast.Select(tokens.qualified_name(), chosen, where(tokens) if tokens.accept("where") else ())
    key, start = _primary_key(tokens), tokens.at
    order, given, compact = table_options(tokens)
    if compact:
        raise tokens.error("a view cannot have COMPACT STORAGE", start)
    return ast.CreateView(name, query, key, order, given, if_not_exists)


def alter_view(tokens: Tokens) -> ast.AlterView:
    if_exists = tokens.if_exists()
    return ast.AlterView(tokens.qualified_name("a view"), options(tokens), if_exists)


def _loose_list(tokens: Tokens, parse: Callable[[Tokens], T]) -> tuple[T, ...]:
    """Parse items in parentheses, with any number of commas after each."""
    tokens.expect("(")
    items = [parse(tokens)]
    while tokens.one_of(",", ")") == ",":
        if tokens.peek() not in (",", ")"):
            items.append(parse(tokens))
    return tuple(items)


def _one_or_enclosed(tokens: Tokens, parse: Callable[[Tokens], T]) -> tuple[T, ...]:
    return tokens.enclosed(parse) if tokens.peek() == "(" else (parse(tokens),)


def _column(tokens: Tokens) -> ast.ColumnDefinition:
    name, type, static = tokens.name("a column"), type_name(tokens), tokens.accept("static")
    return ast.ColumnDefinition(name, type, static, _mask(tokens) if tokens.peek() == "masked" else None)


def _field(tokens: Tokens) -> ast.ColumnDefinition:
    return ast.ColumnDefinition(tokens.name("a field"), type_name(tokens))


def _mask(tokens: Tokens) -> ast.Call:
    tokens.expect("masked", "with")
    if tokens.peek(1) not in ("(", ".") and tokens.accept("default"):
        return ast.Call(ast.Name("system", "mask_default"), ())
    return ast.Call(function_name(tokens), tokens.enclosed(term, may_be_empty=True))


def _primary_key(tokens: Tokens) -> ast.PrimaryKey:
    tokens.expect("primary", "key", "(")
    partition = _one_or_enclosed(tokens, Tokens.name)
    clustering = tokens.several(Tokens.name) if tokens.accept(",") else ()
    tokens.expect(")")
    return ast.PrimaryKey(partition, clustering)


def _table_change(tokens: Tokens) -> ast.TableChange:
    if tokens.peek() == "with":
        return ast.ChangeOptions(options(tokens))
    verb = tokens.one_of("add", "drop", "rename", "alter", "with")
    if verb == "add":
        if_not_exists = tokens.if_not_exists()
        return ast.AddColumns(_one_or_enclosed(tokens, _column), if_not_exists)
    if verb == "rename":
        return _rename(tokens)
    if verb == "drop" and tokens.peek(1) == "storage":
        tokens.expect("compact", "storage")
        return ast.DropCompactStorage()
    if_exists = tokens.if_exists()
    if verb == "drop":
        names = _one_or_enclosed(tokens, Tokens.name)
        timestamp = tokens.integer(64) if tokens.accept_phrase("using", "timestamp") else None
        return ast.DropColumns(names, timestamp, if_exists)
    column = tokens.column()
    if not if_exists and tokens.accept("type"):
        return ast.ChangeType(column, type_name(tokens))
    return ast.ChangeMask(column, None if tokens.accept_phrase("drop", "masked") else _mask(tokens), if_exists)


def _rename(tokens: Tokens) -> ast.Rename:
    def pair(tokens: Tokens) -> tuple[str, str]:
        old = tokens.name()
        tokens.expect("to")
        return old, tokens.name()

    if_exists = tokens.if_exists()
    return ast.Rename(dict(tokens.several(pair, "and")), if_exists)


def _index_target(tokens: Tokens) -> ast.IndexTarget:
    if tokens.peek(1) != "(":
        return ast.IndexTarget(tokens.column())
    part = tokens.one_of("values", "keys", "entries", "full")
    tokens.expect("(")
    column = tokens.column()
    tokens.expect(")")
    return ast.IndexTarget(column, part)
