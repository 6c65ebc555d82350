"""Tab completion for CQL. A keyword is offered if the parser would take it next, which is found by trying."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hypercell.cql.errors import CqlSyntaxError
from hypercell.cql.syntax import parse, quote_name
from hypercell.cql.syntax.keywords import RESERVED, UNRESERVED
from hypercell.cql.syntax.lexer import END
from hypercell.model.data_types import NATIVE_TYPES
from hypercell.model.errors import HypercellError
from hypercell_hsh.names import ClusterNames

_NOT_OFFERED = {"aggregate", "columnfamilies", "columnfamily", "function", "masked", "trigger", "unmask"}
_KEYWORDS = sorted((RESERVED | UNRESERVED) - {*NATIVE_TYPES} - _NOT_OFFERED)
_TYPES = [*NATIVE_TYPES, "frozen", "list", "map", "set", "tuple", "vector"]
_ANY_NAME = "some_name"
_FLAGS = re.IGNORECASE | re.DOTALL

_NAME = r'\w+|"[^"]*"'
_BEFORE_A_TABLE = r"(?:\b(?:FROM|INTO|UPDATE|TRUNCATE|TABLE|VIEW|ON)|\ADESC|\ADESCRIBE)(?:\s+IF\s+EXISTS)?\s+"
_TABLE = re.compile(rf"{_BEFORE_A_TABLE}(?:({_NAME})\.)?({_NAME})", _FLAGS)
_AT_TABLE = re.compile(rf"{_BEFORE_A_TABLE}(?:({_NAME})\.)?\Z", _FLAGS)
_AT_KEYSPACE = re.compile(r"(?:\AUSE|\bKEYSPACE(?:\s+IF\s+EXISTS)?)\s+\Z", _FLAGS)
_AT_NEW_NAME = re.compile(r"\ACREATE\s+(?:KEYSPACE|TABLE|TYPE)\b.*|\b(?:AS|ADD|TO|WITH)\s+\Z", _FLAGS)
_AT_OUTPUT = re.compile(r"\ASELECT\b.*\bFROM\b.*\bINTO\s+\Z", _FLAGS)


def completions(before: str, after: str, names: ClusterNames) -> Iterator[tuple[str, int]]:
    """Give each word that may stand at the cursor, and how many characters before the cursor it replaces."""
    head = re.sub(r"\w*\Z", "", before, count=1)
    typed, head = before[len(head) :], re.sub(r"\AEXPLAIN\s+(?=SELECT)", "", head, flags=_FLAGS)
    for keyword in _keywords(head, typed.lower()):
        yield keyword if typed.islower() else keyword.upper(), len(typed)
    if _outcome(f"{head}frozen<list<int>>"):
        words = _TYPES
    else:
        words = _names(head, after, names) if _outcome(head + _ANY_NAME) else []
    yield from ((word, len(typed)) for word in words if word.lstrip('"').lower().startswith(typed.lower()))


def _outcome(text: str) -> str | None:
    """Return what the parser wants next, or None if no statement starts like this."""
    try:
        parse(text)
    except CqlSyntaxError as error:
        wanted, at_end, _ = error.reason.partition(f", but found {END}")
        return wanted if at_end else None
    except HypercellError:
        return None
    return END


def _keywords(head: str, typed: str) -> Iterator[str]:
    """Where a name may stand, a word that is not reserved counts only if the parser takes it for more than a name."""
    as_name = _outcome(head + _ANY_NAME)
    for keyword in _KEYWORDS:
        outcome = _outcome(head + keyword) if keyword.startswith(typed) else None
        if outcome and (keyword in RESERVED or outcome != as_name):
            yield keyword
    if not head:
        extensions = ["explain"]
    elif re.fullmatch(r"EXPLAIN\s+", head, _FLAGS):
        extensions = ["select"]
    elif _AT_OUTPUT.match(head):
        extensions = ["file"]
    else:
        extensions = ["into file"] if head.upper().startswith("SELECT") and _outcome(head) == END else []
    yield from (words for words in extensions if words.startswith(typed))


def _names(head: str, after: str, names: ClusterNames) -> list[str]:
    if _AT_NEW_NAME.search(head):
        return []
    if _AT_KEYSPACE.search(head):
        return [*map(quote_name, names.keyspaces())]
    if at_table := _AT_TABLE.search(head):
        keyspace = _unquoted(at_table[1]) or names.keyspace
        tables = [*map(quote_name, names.typed_tables(keyspace))] if keyspace else []
        return tables if at_table[1] else tables + [f"{quote_name(name)}." for name in names.keyspaces()]
    found = [*_TABLE.finditer(head)][-1:] or [*_TABLE.finditer(after.partition(";")[0])][:1]
    if found and (keyspace := _unquoted(found[0][1]) or names.keyspace):
        return [*map(quote_name, names.columns(keyspace, _unquoted(found[0][2])))]
    return []


def _unquoted(name: str | None) -> str:
    return name[1:-1] if name and name[0] == '"' else (name or "").lower()
