"""Turns the bytes of one statement into a statement object, or says where they go wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, cast

from lark import Lark, UnexpectedInput, UnexpectedToken
from lark.lexer import PatternRE, PatternStr, TerminalDef

from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import Statement
from hypercell.hql.syntax import admin, commands, intervals, lexer, queries, schemas, writes  # noqa: F401 (BUILDERS)
from hypercell.hql.syntax.lexer import ENCODING, GAP, skip_gap
from hypercell.hql.syntax.literals import BUILDERS, parse_error
from hypercell.hql.syntax.parameters import Parameter, parse_with
from hypercell.hql.syntax.table_cache import load_or_build
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_STATEMENT_BYTES
from hypercell.model.spelling import did_you_mean

MOST_CHOICES_WITH_HINT = 3  # a longer list would bury the hint

_OF_OTHER_CONSOLES = re.compile(
    rb"\s*((?:CREATE|DESTROY)\s+SCANNER|FETCH\s+SCANBLOCK|(?:LOAD|DROP)\s+RANGE|UPDATE|REPLAY|DUMP(?!\s+TABLE)|HEAPCHECK"
    rb"|WAIT\s+FOR\s+MAINTENANCE)\b",
    re.IGNORECASE,
)
# Common SQL mistakes: (how the statement starts, the text at the error, advice).
_SQL_MISTAKES = [
    (rb"SELECT\b", rb"OR\s+(ROW|CELL)\b", "put intervals that OR joins in parentheses: (ROW = 'a' OR ROW = 'b')"),
    (rb"SELECT\b", rb"ORDER\s+BY\b", "rows come in the order of their keys, or in the opposite one with REVERSE"),
    (rb"SELECT\b", rb"IN\s*\(", "there is no IN; write (ROW = 'a' OR ROW = 'b')"),
    (rb"SELECT\b", rb"LIKE\b", "there is no LIKE; write =^ 'prefix', ROW REGEXP 'regex' or column =~ /regex/"),
    (rb"DELETE\s+FROM\s(?!\s*(FROM\b|,))", rb"", "say what to delete: DELETE * FROM table WHERE ROW = 'row'"),
    (rb"LOAD\s+DATA\s+INFILE\s*['\"]", rb"\w+\s*=", "options go between INFILE and the file's name"),
]
_DESCRIPTIONS = {
    "WORD": "a name",
    "TESTED_FAMILY": "a name",
    "STRING": "a quoted string",
    "REGEX": "a /regex/",
    "NUMBER": "a number",
    "PLAIN_TUPLES": "'('",
    "_INDEX": "INDEX",
    "_CELLS": "CELLS",
    "_EXISTS": "EXISTS",
    "$END": "the end of the statement",
}


def parse(statement: bytes, parameters: Sequence[Parameter] = ()) -> Statement:
    """Parse a statement without its `;`, in time linear in its size. Several threads may do so at once."""
    if len(statement) > MAX_STATEMENT_BYTES:
        raise HypercellError(Code.HQL_PARSE_ERROR, f"the statement has {len(statement)} bytes; the limit is 16 MiB")
    if found := _OF_OTHER_CONSOLES.match(statement):
        raise parse_error(f"unsupported command: {' '.join(found[1].decode().upper().split())}", found.start(1))
    try:
        if parameters or b"?" in statement:
            return cast(Statement, parse_with(_parser(), statement.decode(ENCODING), parameters))
        return cast(Statement, _parser().parse(statement.decode(ENCODING)))
    except UnexpectedInput as error:
        raise _explain(error, statement) from None


def what_may_follow(start: bytes) -> set[str]:
    """Return the keywords that may follow `start`, and a description of each other kind of token that may."""
    parser = _parser().parse_interactive(start.decode(ENCODING))
    try:
        parser.exhaust_lexer()
    except (UnexpectedInput, HypercellError):
        return set()
    return {_describe(name) for name in parser.accepts()}  # type: ignore[no-untyped-call]


def is_ready() -> bool:
    """Whether the parser's tables are in memory. The first `parse` loads or builds them, which is slow."""
    return _parser.cache_info().currsize > 0


@cache
def _parser() -> Lark:
    grammar = Template(resources.files(__package__).joinpath("grammar.lark").read_text()).safe_substitute(vars(lexer))
    options: Any = {
        "start": "statement",
        "parser": "lalr",
        "transformer": _Builders(),
        "edit_terminals": _bound_keyword,
    }
    return load_or_build(lambda: Lark(grammar, **options), grammar.encode() + Path(__file__).read_bytes())


class _Builders:
    """Lark looks up each rule's builder as an attribute. This has no state, so it can be stored with the tables."""

    def __getattr__(self, rule: str) -> Callable[[list[object]], object]:
        if (build := BUILDERS.get(rule)) is None:
            raise AttributeError(rule)
        return lambda parts: build(*parts)


def _bound_keyword(terminal: TerminalDef) -> TerminalDef:
    """Make a keyword match only a whole word, with priority over names. Before a colon, as in `row:a`, it is a name."""
    keyword = terminal.pattern.value
    if isinstance(terminal.pattern, PatternStr) and keyword[0].isalpha():
        pattern = re.sub(r" \(| ", lambda gap: rf"\b{GAP}\(" if "(" in gap[0] else rf"\b{GAP}", keyword)
        boundary = "(?![a-z0-9_:])" if keyword[-1].isalpha() else ""
        terminal.pattern = PatternRE(pattern + boundary, flags=["i", "s"], raw=keyword)
        terminal.priority = 1
    return terminal


def _explain(error: UnexpectedInput, statement: bytes) -> StatementError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        offset = len(statement.rstrip())
    else:
        offset = skip_gap(statement, error.pos_in_stream or 0)
    accepted = error.interactive_parser.accepts()  # type: ignore[no-untyped-call]
    found = re.match(rb"\w+|[\x80-\xff]+|'[^']+'|.", statement[offset:], re.DOTALL)
    if found and "STRING" in accepted and found[0] in b"'\"":
        return parse_error("this string has no closing quote", offset)
    if statement.startswith(b"/*", offset):
        return parse_error("this comment has no closing */", offset)
    if found and "$END" in accepted and found[0] == b";":
        return parse_error("send one statement at a time, without its ';'", offset)
    for start, place, advice in _SQL_MISTAKES:
        if re.match(rb"\s*" + start, statement, re.IGNORECASE) and re.match(place, statement[offset:], re.IGNORECASE):
            return parse_error(advice, offset)
    expected = sorted({_describe(name) for name in accepted}, key=lambda text: (text[0].islower(), text))
    choices = " or ".join(filter(None, [", ".join(expected[:-1]), expected[-1]]))
    instead = "not " + quote(found[0].strip(b"'") or found[0]) if found else "but no more follows"
    keywords = [keyword.split()[0] for keyword in expected if keyword[0].isupper()]
    hint = did_you_mean(found[0].decode(errors="replace"), keywords, quoted=False) if found else ""
    if hint and len(expected) > MOST_CHOICES_WITH_HINT:
        return parse_error(f"unexpected {instead.removeprefix('not ')}{hint}", offset)
    return parse_error(f"expected {choices}, {instead}{hint}", offset)


def _describe(terminal: str) -> str:
    if terminal in _DESCRIPTIONS:
        return _DESCRIPTIONS[terminal]
    pattern = _parser().get_terminal(terminal).pattern
    return f"'{pattern.value}'" if isinstance(pattern, PatternStr) else str(pattern.raw).removesuffix(" (")
