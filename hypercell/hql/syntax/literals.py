"""Builds names, strings, numbers and options: the parts that all statements share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from lark import Token

from hypercell.hql.located_errors import StatementError
from hypercell.hql.reserved import RESERVED
from hypercell.hql.statements import Name
from hypercell.hql.syntax.lexer import COMMENT, ENCODING, SPACE, string_value
from hypercell.model.errors import Code, quote
from hypercell.model.schema_rules import MAX_UINT
from hypercell.model.timestamps import AmbiguousDate, parse_timestamp

Builder = TypeVar("Builder", bound=Callable[..., object])

BUILDERS: dict[str, Callable[..., object]] = {}

_GAP_IN_KEYWORD = re.compile(rf"(?:{SPACE}|{COMMENT})++", re.DOTALL)
_SYNONYMS = {
    "INTO": "INTO FILE",
    "REVS": "MAX_VERSIONS",
    "NOESCAPE": "NO_ESCAPE",
    "DUPLICATE_KEY_COLUMNS": "DUP_KEY_COLS",
    "IGNORE_UNKNOWN_CFS": "IGNORE_UNKNOWN_COLUMNS",
}


class Option(NamedTuple):
    keyword: str  # in upper case, and the first of its synonyms
    value: Any  # True for a keyword that stands alone
    offset: int


def builds(function: Builder) -> Builder:
    """Register a function as the builder of the grammar rule of the same name. Its arguments are the rule's parts."""
    BUILDERS[function.__name__] = function
    return function


def offset_of(token: Token) -> int:
    return token.start_pos or 0


def parse_error(cause: str, offset: int) -> StatementError:
    return StatementError(Code.HQL_PARSE_ERROR, cause, offset)


def unquoted(token: Token) -> bytes:
    """Return the bytes that a word, a string or a parameter stands for."""
    if isinstance(token.value, bytes):
        return token.value
    if token.type != "WORD":
        return string_at(token.encode(ENCODING), offset_of(token))
    if token in RESERVED:
        raise parse_error(f"'{token}' is a reserved word; as a name it needs quotes", offset_of(token))
    return token.encode(ENCODING)


def string_at(token: bytes, offset: int) -> bytes:
    try:
        return string_value(token)
    except ValueError as error:
        raise parse_error(str(error), offset) from None


def timestamp(text: bytes, offset: int) -> int:
    try:
        return parse_timestamp(text.decode(ENCODING))
    except ValueError as error:
        advice = ", so write 'YYYY-MM-DD'" if isinstance(error, AmbiguousDate) else ""
        raise parse_error(f"bad timestamp {quote(text)}; {error}{advice}", offset) from None


def by_keyword(options: Iterable[Option], repeatable: Callable[[Option], bool]) -> dict[str, Any]:
    """Return the value of each option. Of one that may be repeated, the last wins."""
    values: dict[str, Any] = {}
    for given in options:
        if given.keyword in values and not repeatable(given):
            raise parse_error(f"{given.keyword} is given twice", given.offset)
        values[given.keyword] = given.value
    return values


@builds
def option(keyword: Token, *rest: object) -> Option:
    spelling = _GAP_IN_KEYWORD.sub(" ", keyword).upper()
    return Option(_SYNONYMS.get(spelling, spelling), rest[-1] if rest else True, offset_of(keyword))


@builds
def sequence(*parts: object) -> tuple[object, ...]:
    return parts


@builds
def present() -> bool:
    return True


@builds
def name(token: Token) -> Name:
    text = unquoted(token)
    try:
        return Name(text.decode(), offset_of(token))
    except UnicodeDecodeError:
        raise parse_error(f"the name {quote(text)} is not UTF-8", offset_of(token)) from None


@builds
def number(token: Token) -> int:
    digits = token.lstrip("0") or "0"
    if not digits.isdigit() or len(digits) > len(str(MAX_UINT)) or int(digits) > MAX_UINT:
        raise parse_error(f"expected a whole number of at most {MAX_UINT}", offset_of(token))
    return int(digits)


@builds
def boolean(token: Token) -> bool:
    return token.upper() == "TRUE"


@builds
def separator(token: Token) -> bytes:
    text = unquoted(token)
    if len(text) != 1 or text == b"\n":
        raise parse_error("FS takes one byte, other than a newline", offset_of(token))
    return text
