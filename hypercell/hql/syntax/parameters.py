"""Binds the `?` of a statement to its parameters.

A value is never spliced into the text. It reaches the parser as one token, so no bytes in it can change the statement.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from lark import Lark, Token, UnexpectedInput

from hypercell.hql.syntax.literals import offset_of, parse_error

Parameter = bytes | int


def parse_with(grammar: Lark, text: str, parameters: Sequence[Parameter]) -> object:
    parser, used, token = grammar.parse_interactive(text), 0, None
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):  # type: ignore[no-untyped-call]
            if token != "?" or token.type not in ("STRING", "NUMBER"):
                parser.feed_token(token)
                continue
            if used == len(parameters):
                raise parse_error(f"this ? has no parameter; {_given(parameters)}", offset_of(token))
            used += 1
            for each in _tokens(parameters[used - 1], used, parser.choices(), offset_of(token)):  # type: ignore[no-untyped-call]
                parser.feed_token(each)
        statement: object = parser.feed_eof(token)  # type: ignore[no-untyped-call]
    except UnexpectedInput as error:
        error.interactive_parser = parser
        raise
    if used < len(parameters):
        raise parse_error(f"the statement has {used} ? outside strings, but {_given(parameters)}", len(text.rstrip()))
    return statement


def _tokens(value: Parameter, place: int, allowed: Container[str], offset: int) -> list[Token]:
    if isinstance(value, bytes):
        if "STRING" not in allowed:
            raise parse_error(f"parameter {place} is a string, but a number goes here", offset)
        string = Token("STRING", "?", offset)
        string.value = value  # for `unquoted`
        return [string]
    if "NUMBER" not in allowed:
        raise parse_error(f"parameter {place} is a number, but a string goes here", offset)
    if value < 0 and "MINUS" not in allowed:
        raise parse_error(f"parameter {place} may not be negative here", offset)
    return [Token("MINUS", "-", offset)] * (value < 0) + [Token("NUMBER", str(abs(value)), offset)]


def _given(parameters: Sequence[Parameter]) -> str:
    return {0: "none was given", 1: "1 parameter was given"}.get(len(parameters), f"{len(parameters)} were given")
