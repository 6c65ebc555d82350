"""What hsh and the Python API add to CQL: `EXPLAIN SELECT ...` and `SELECT ... INTO FILE 'path'`.

The added words are replaced by spaces. That leaves a plain SELECT, whose errors are at their true places.
"""

from __future__ import annotations

import re

from msgspec import Struct

from hypercell.cql.syntax.ast import ConstantKind
from hypercell.cql.syntax.lexer import BLANK, QUOTED, offset_of
from hypercell.cql.syntax.tokens import Tokens
from hypercell.model.limits import MAX_STATEMENT_BYTES

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "arrow")

_FLAGS = re.IGNORECASE | re.VERBOSE | re.DOTALL | re.ASCII
_EXPLAIN = re.compile(rf"{BLANK.pattern} (explain) \b (?= {BLANK.pattern} select \b )", _FLAGS)
_MAY_HAVE_FILE = re.compile(rf"{BLANK.pattern} select \b .*? \b into \b", _FLAGS)


class IntoFile(Struct, frozen=True):
    name: str
    format: str | None  # one of FORMATS
    separator: bytes | None


class Extended(Struct, frozen=True):
    text: str
    is_explained: bool = False
    file: IntoFile | None = None


def split_extensions(text: str) -> Extended:
    if len(text) > MAX_STATEMENT_BYTES:  # which the parser refuses
        return Extended(text)
    if explain := _EXPLAIN.match(text):
        text = _blanked(text, *explain.span(1))
    if not _MAY_HAVE_FILE.match(text) or "into" not in (tokens := Tokens(text)).kinds:
        return Extended(text, bool(explain))
    tokens.at = first = tokens.kinds.index("into")
    file = _into_file(tokens)
    return Extended(_blanked(text, offset_of(text, first), offset_of(text, tokens.at)), bool(explain), file)


def _into_file(tokens: Tokens) -> IntoFile:
    tokens.expect("into")
    _word(tokens, "file")
    name, format, separator = _string(tokens), None, None
    while (option := tokens.words[tokens.at].lower()) in ("format", "fs"):
        tokens.take()
        tokens.expect("=")
        if option == "format":
            format = _word(tokens, *FORMATS)
        elif len(separator := _string(tokens).encode(errors="replace")) != 1 or separator in b'"\r\n\0':
            raise tokens.error("FS takes one byte, other than a quote or a line break", tokens.at - 1)
    return IntoFile(name, format, separator)


def _word(tokens: Tokens, *choices: str) -> str:
    if (word := tokens.words[tokens.at].lower()) not in choices:
        raise tokens.expected(" or ".join(map(str.upper, choices)))
    tokens.take()
    return word


def _string(tokens: Tokens) -> str:
    """As in HQL, either kind of quote will do."""
    return tokens.name() if tokens.peek() == QUOTED else tokens.literal(ConstantKind.STRING)


def _blanked(text: str, start: int, end: int) -> str:
    return text[:start] + re.sub(r"[^\n]", " ", text[start:end]) + text[end:]
