"""Cuts a statement into tokens, with one regular expression.

A token's kind is the keyword in lower case, the punctuation itself, an `ast.ConstantKind`, or one of the names below.
Places are not kept: an error finds its own by cutting the text again.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from hypercell.cql.errors import CqlSyntaxError, shown
from hypercell.cql.syntax.ast import ConstantKind
from hypercell.cql.syntax.keywords import RESERVED, UNRESERVED

WORD = "a name"
QUOTED = "a quoted name"
EMPTY_NAME = '""'
END = "the end of the statement"
LOOKAHEAD = 4  # so many kinds past any token can be read

_SENTINEL = "\0"
_FLAGS = re.VERBOSE | re.DOTALL | re.ASCII
# Repeats are possessive, so that they take no memory. Before Python 3.11.5, a possessive group loses its place when
# a round fails midway, unless it ends with an alternative that never matches: (?!).
BLANK = re.compile(r"[ \t\r\n]*+ (?: (?: (?:--|//) [^\r\n]*+ [\r\n] | /\* .*? \*/ ) [ \t\r\n]*+ | (?!) )*+", _FLAGS)
_ISO_TIME = r"T(?=\d+[HMS])(?:\d+H)?(?:\d+M)?(?:\d+S)?"
_ISO_DURATION = rf"""-?P(?:
    \d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d | \d+W | {_ISO_TIME} | (?=\d+[YMD])(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:{_ISO_TIME})?
)"""
# What starts no token takes the rest of the text with it. Otherwise each unclosed comment would be scanned to the end.
_TOKEN = re.compile(
    rf"""
    {BLANK.pattern}
    (?: (
        [(),=?;*\[\]{{}}:%]
      | [0-9a-fA-F]{{8}} (?: -[0-9a-fA-F]{{4}} ){{3}} -[0-9a-fA-F]{{12}}
      | expr\(
      | {_ISO_DURATION} \b
      | [a-zA-Z] \w*+
      | ' [^']*+ (?: '' [^']*+ | (?!) )*+ '
      | 0[xX] [0-9a-fA-F]*+
      | -? (?: \d++ (?i: mo | [muµn]s | [ywdhms] ) | (?!) )++
      | -? \d++ (?: \.(?=\.\.) | (?=\.\.) | (?: \.\d*+ )? (?: [eE][+-]?\d++ )? )
      | " [^"]*+ (?: "" [^"]*+ | (?!) )*+ "
      | \$\$ .*? \$\$
      | -(?i: nan | infinity ) \b
      | \.\.? | [<>+]=? | != | -(?!-)=? | /(?![/*])
      | \0\Z
    ) | .+ )
    """,
    _FLAGS,
)
_IS_ISO_DURATION = re.compile(_ISO_DURATION, _FLAGS).fullmatch

_KINDS: dict[str, str] = {
    **{word: word for word in RESERVED | UNRESERVED},
    "columnfamily": "table",
    "columnfamilies": "tables",
    **dict.fromkeys(["true", "false"], ConstantKind.BOOLEAN),
    **dict.fromkeys(["nan", "-nan", "infinity", "-infinity"], ConstantKind.FLOAT),
}
_KINDS |= {word.upper(): kind for word, kind in _KINDS.items()}  # the other common spelling, to spare a call
_KINDS |= {sign: sign for sign in [*"(),=?;*[]{}:%.<>+-/", "..", "<=", ">=", "+=", "-=", "!=", "expr(", EMPTY_NAME]}
_KINDS[_SENTINEL] = END
_UNCLOSED = {
    "'": "this string has no closing quote",
    "$$": "this string has no closing $$",
    '"': "this name has no closing quote",
    "/*": "this comment has no closing */",
    **dict.fromkeys(["--", "//"], "this comment must be ended by a line break"),
}
_STRING, _INTEGER = ConstantKind.STRING, ConstantKind.INTEGER


def tokenize(text: str) -> tuple[list[str], list[str]]:
    """Return the tokens as they were written, and their kinds. The last is END."""
    words = _TOKEN.findall(text + _SENTINEL)
    if words[-1] != _SENTINEL:
        raise _no_token(text)
    known = _KINDS.get
    return words, [known(word) or _kind_of(word) for word in words] + [END] * LOOKAHEAD


def without_constants(text: str) -> Iterator[str]:
    """Yield a statement in pieces, with `?` for each constant except a limit, and one space for blanks and comments."""
    previous = ""
    for match in _TOKEN.finditer(text + _SENTINEL):
        if (word := match[1]) in (None, _SENTINEL):
            return
        kind = _KINDS.get(word) or _kind_of(word)
        is_hidden = isinstance(kind, ConstantKind) and (previous, kind) != ("limit", _INTEGER)
        yield " " * bool(previous and match.start() < match.start(1)) + ("?" if is_hidden else word)
        previous = kind


def error_at(text: str, index: int, cause: str) -> CqlSyntaxError:
    """Return an error at the token with this index."""
    return _error(text, offset_of(text, index), cause)


def offset_of(text: str, index: int) -> int:
    """Return where the token with this index starts."""
    return next(islice(_TOKEN.finditer(text + _SENTINEL), index, None)).start(1)


def _kind_of(word: str) -> str:
    if word.isdigit():
        return _INTEGER
    first = word[0]
    if first in "'$":
        return _STRING
    if first == '"':
        return QUOTED
    if word.isidentifier():
        return ConstantKind.DURATION if first == "P" and _IS_ISO_DURATION(word) else _KINDS.get(word.lower(), WORD)
    if len(word) == 36 and word[8] == word[13] == "-":
        return ConstantKind.UUID
    if word[1] in "xX":
        return ConstantKind.HEX
    if word[1:].isdigit() and first == "-":
        return _INTEGER
    if word.lower() in _KINDS or ("P" not in word and not word[-1].isalpha()):
        return ConstantKind.FLOAT
    return ConstantKind.DURATION


def _no_token(text: str) -> CqlSyntaxError:
    after = 0
    for match in _TOKEN.finditer(text + _SENTINEL):
        after = max(after, match.end(1))
    blank = BLANK.match(text, after)
    assert blank
    offset = blank.end()
    cause = next((cause for start, cause in _UNCLOSED.items() if text.startswith(start, offset)), None)
    return _error(text, offset, cause or f"the character {shown(text[offset])} cannot stand here")


def _error(text: str, offset: int, cause: str) -> CqlSyntaxError:
    return CqlSyntaxError(cause, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))
