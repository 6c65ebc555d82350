"""The grammar of functions, aggregates and triggers. They are parsed only so that they can be refused by name."""

from __future__ import annotations

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.expressions import function_name, term
from hypercell.cql.syntax.lexer import WORD
from hypercell.cql.syntax.tokens import Tokens
from hypercell.cql.syntax.type_names import type_name


def create_function(tokens: Tokens) -> ast.CreateCode:
    tokens.if_not_exists()
    name = function_name(tokens)
    tokens.enclosed(lambda tokens: (tokens.name("an argument"), type_name(tokens)), may_be_empty=True)
    if not tokens.accept_phrase("returns", "null"):
        tokens.expect("called")
    tokens.expect("on", "null", "input", "returns")
    type_name(tokens)
    tokens.expect("language", WORD, "as", ast.ConstantKind.STRING)
    return ast.CreateCode("function", name)


def create_aggregate(tokens: Tokens) -> ast.CreateCode:
    tokens.if_not_exists()
    name = function_name(tokens)
    tokens.enclosed(type_name, may_be_empty=True)
    tokens.expect("sfunc")
    _local_function_name(tokens)
    tokens.expect("stype")
    type_name(tokens)
    if tokens.accept("finalfunc"):
        _local_function_name(tokens)
    if tokens.accept("initcond"):
        term(tokens)
    return ast.CreateCode("aggregate", name)


def create_trigger(tokens: Tokens) -> ast.CreateCode:
    tokens.if_not_exists()
    name, _ = _trigger(tokens)
    tokens.expect("using", ast.ConstantKind.STRING)
    return ast.CreateCode("trigger", name)


def drop_function(tokens: Tokens, what: str) -> ast.DropCode:
    if_exists, name = tokens.if_exists(), function_name(tokens)
    if tokens.peek() == "(":
        tokens.enclosed(type_name, may_be_empty=True)
    return ast.DropCode(what, name, None, if_exists)


def drop_trigger(tokens: Tokens) -> ast.DropCode:
    if_exists = tokens.if_exists()
    return ast.DropCode("trigger", *_trigger(tokens), if_exists)


def _local_function_name(tokens: Tokens) -> None:
    start = tokens.at
    if function_name(tokens).keyspace:
        raise tokens.error("an aggregate's functions are named without their keyspace", start)


def _trigger(tokens: Tokens) -> tuple[ast.Name, ast.Name]:
    name = tokens.name("a trigger")
    tokens.expect("on")
    table = tokens.qualified_name()
    return ast.Name(table.keyspace, name), table
