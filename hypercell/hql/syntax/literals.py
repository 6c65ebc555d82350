"""Builds names, strings, numbers and options: the parts that all statements share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from lark import Token

from hypercell.clock import SECOND
from hypercell.errors import Code, quote
from hypercell.hql.places import StatementError
from hypercell.hql.reserved import RESERVED
from hypercell.hql.statements import Name
from hypercell.scanspec import MAX_TIME, MIN_TIME
from hypercell.schema_rules import MAX_UINT

Builder = TypeVar("Builder", bound=Callable[..., object])

ENCODING = "latin-1"  # the lexer sees one character for each byte, whatever the bytes are
BUILDERS: dict[str, Callable[..., object]] = {}

_SYNONYMS = {
    "INTO": "INTO FILE",
    "REVS": "MAX_VERSIONS",
    "NOESCAPE": "NO_ESCAPE",
    "DUPLICATE_KEY_COLUMNS": "DUP_KEY_COLS",
    "IGNORE_UNKNOWN_CFS": "IGNORE_UNKNOWN_COLUMNS",
}
_TIMESTAMP = re.compile(
    rb"\s*(\d{4})-(\d\d?)-(\d\d?)(?:\s*$|\s+(\d\d?):(\d\d?)(?:\s*$|:(\d\d?)(?!\d)(?:\.(\d+)|:(\d+))?))",
)


class Option(NamedTuple):
    keyword: str  # in upper case, and the first of its synonyms
    value: Any  # True for a keyword that stands alone
    offset: int


def builds(function: Builder) -> Builder:
    """Make a function the builder of the rule that has its name. It gets the rule's parts as arguments."""
    BUILDERS[function.__name__] = function
    return function


def offset_of(token: Token) -> int:
    return token.start_pos or 0


def parse_error(cause: str, offset: int) -> StatementError:
    return StatementError(Code.HQL_PARSE_ERROR, cause, offset)


def unquoted(token: Token) -> bytes:
    """Return a word, or a string less one pair of quotes. Backslashes stay."""
    if token.type != "WORD":
        return token[1:-1].encode(ENCODING)
    if token in RESERVED:
        raise parse_error(f"'{token}' is a reserved word; as a name it needs quotes", offset_of(token))
    return token.encode(ENCODING)


def trimmed(token: Token) -> bytes:
    """Return a word, or a string less every quote at either end, as Hypertable does in some places."""
    return unquoted(token).strip(b"'\"")


def timestamp(text: bytes, offset: int) -> int:
    """Return the nanoseconds of a local time. One that occurs twice is the first."""
    found = _TIMESTAMP.match(text)
    if not found:
        raise parse_error(f"bad timestamp {quote(text)}; write 'YYYY-MM-DD [HH:MM[:SS[.fraction]]]'", offset)
    year, month, day, hour, minute, second = (int(field or 0) for field in found.groups()[:6])
    fraction, count = found[7] or b"", found[8] or b"0"
    try:
        # Days are added, so that 30 February rolls into March.
        seconds = int((datetime(year, month, 1, hour, minute, second) + timedelta(days=day - 1)).timestamp())
        nanoseconds = seconds * SECOND + int(fraction[:9].ljust(9, b"0")) + int(count)
    except (ValueError, OverflowError):
        nanoseconds = MAX_TIME
    if not 1677 < year < 2262 and not MIN_TIME + 2 < nanoseconds < MAX_TIME:
        raise parse_error(f"bad timestamp {quote(text)}; times run from 1677-09-22 to 2262-04-11", offset)
    if not (1 <= day <= 31 and MIN_TIME + 2 < nanoseconds < MAX_TIME):
        raise parse_error(f"bad timestamp {quote(text)}; a field is out of range", offset)
    return nanoseconds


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
    spelling = " ".join(keyword.upper().split())
    return Option(_SYNONYMS.get(spelling, spelling), rest[-1] if rest else True, offset_of(keyword))


@builds
def sequence(*parts: object) -> tuple[object, ...]:
    return parts


@builds
def present() -> bool:
    return True


@builds
def name(token: Token) -> Name:
    return _name(unquoted(token), offset_of(token))


@builds
def trimmed_name(token: Token) -> Name:
    return _name(trimmed(token), offset_of(token))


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


def _name(text: bytes, offset: int) -> Name:
    try:
        return Name(text.decode(), offset)
    except UnicodeDecodeError:
        raise parse_error(f"the name {quote(text)} is not UTF-8", offset) from None
