"""Tab completion. The parser gives the keywords that may come next, and the preceding words tell the kind of name.

Both languages are asked, and a word is offered if the statement would then be in the language that suggested it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import filterfalse, starmap
from typing import NamedTuple

from hypercell.hql.schema_text import quoted_if_needed
from hypercell.hql.syntax.lexer import QUOTED, StatementLexer, skip_gap
from hypercell.hql.syntax.parser import what_may_follow
from hypercell.model.limits import KIB
from hypercell_hsh.cql_completion import completions
from hypercell_hsh.help import ALL_TOPICS
from hypercell_hsh.language import HEAD_BYTES, is_cql
from hypercell_hsh.names import ClusterNames
from hypercell_hsh.splitter import Splitter

MAX_STATEMENT_CHARS = 64 * KIB  # a longer one gets no completion, since each Tab parses it again
MAX_KEYWORD_WORDS = 3  # as in IF NOT EXISTS

_STRING = f"(?:{QUOTED})"
_TABLE = re.compile(rf"\b(?:FROM|IN|INTO(?:\s+TABLE)?|TABLE)\s+({_STRING}|\w+)", re.IGNORECASE | re.DOTALL)


def _ending_in(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\s*\Z", re.IGNORECASE | re.DOTALL)


_BEFORE_TOPIC = _ending_in(r"\A\s*(?:HELP\s|\\h\s|\?)")
_BEFORE_NAMESPACE = _ending_in(r"\b(?:USE|DROP\s+(?:NAMESPACE|DATABASE)(?:\s+IF\s+EXISTS)?)")
_BEFORE_SNAPSHOT = _ending_in(r"\A\s*(?:DROP|(?:CREATE|RESTORE)\s+TABLE\b.*\bFROM)\s+SNAPSHOT(?:\s+IF\s+EXISTS)?")
_BEFORE_TABLE = _ending_in(
    r"\b(?:FROM|IN|INTO|TABLE|DESCRIBE|\ADESC|LIKE|INDICES|\ATRUNCATE|TABLE\s+IF\s+EXISTS|WITH\s+IDS)"
)
_BEFORE_NEW_NAME = _ending_in(r"\A\s*CREATE\s+\w+|\bTO|\bACCESS\s+GROUP|\bADD\s*\(")
_BEFORE_FILE = _ending_in(r"\b(?:FILE|WITH|HEADER_FILE\s*=)|\bINFILE\b(?!.*\bINTO\b).*")
_BEFORE_COLUMN = _ending_in(
    rf"\(\s*(?:(?:{_STRING}|GUID\(\))\s*,\s*){{1,2}}|\ADELETE\b(?!.*\bFROM\b).*|\AINCREMENT|\bIF"
    r"|\bIF\b.*\b(?:AND|EXISTS)"
)
_HELP = re.compile(r"\s*(?:HELP\s|\\h\s|\?)", re.IGNORECASE)
_FILE_COMMAND = re.compile(r"(?:source|system|\.|\\!)\s(?:.*\s)?", re.IGNORECASE)


class Suggestion(NamedTuple):
    text: str
    replaces: int  # characters before the cursor


class FileName(NamedTuple):
    """The cursor is in the name of a file, which starts like this."""

    start: str


def suggest(before: str, after: str, names: ClusterNames) -> list[Suggestion] | FileName:
    """Complete the word at the cursor, which stands between `before` and `after`."""
    if len(before) + len(after) > MAX_STATEMENT_CHARS:
        return []
    if command := _FILE_COMMAND.match(before):
        return FileName(before[command.end() :])
    in_keyspace = names.keyspace is not None
    splitter = Splitter(in_keyspace=lambda: in_keyspace)
    for line in (source := before.encode(errors="surrogateescape")).split(b"\n"):
        splitter.feed(line)
    if not splitter.pending and _HELP.match(before):
        return _suggest_hql(before, after, names)
    started = splitter.pending and source[len(source.rstrip()) - len(splitter.pending) :]
    statement = started.decode(errors="surrogateescape")
    of_hql = _suggest_hql(statement, after, names)
    if isinstance(of_hql, FileName):
        return of_hql

    def makes_cql(suggestion: Suggestion) -> bool:
        completed = statement[: len(statement) - suggestion.replaces] + suggestion.text
        return is_cql(completed.encode(errors="surrogateescape"), in_keyspace)

    may_be_cql = not splitter.open_token and len(statement) <= HEAD_BYTES
    of_cql = starmap(Suggestion, completions(statement, after, names) if may_be_cql else ())
    is_use = re.match(r"USE\s", statement, re.IGNORECASE)
    return sorted({*filterfalse(makes_cql, of_hql), *(of_cql if is_use else filter(makes_cql, of_cql))})


def _suggest_hql(before: str, after: str, names: ClusterNames) -> list[Suggestion] | FileName:
    closed, open_string = _last_statement(before)
    table = _TABLE.search(closed + open_string + after.partition(";")[0])
    completer = _Completer(names, table[1].strip("'\"") if table else "")
    if not open_string:
        return sorted({*_keywords(closed), *completer.bare_names(closed)})
    if _BEFORE_FILE.search(closed):
        return FileName(open_string[1:])
    return sorted(completer.quoted_names(closed, open_string[1:]))


def _last_statement(text: str) -> tuple[str, str]:
    """Return its text up to a string that is still open, and that string with its quote."""
    lexer, source = StatementLexer(), text.encode(errors="surrogateescape")
    start = skip_gap(source, max(lexer.ends(source), default=-1) + 1)
    stop = max(start, lexer.opened_at) if lexer.opener in (b"'", b'"') else len(source)
    closed, open_string = source[start:stop], source[stop:]
    return closed.decode(errors="surrogateescape"), open_string.decode(errors="surrogateescape")


def _keywords(text: str) -> Iterator[Suggestion]:
    """A keyword may have several words, so it may have begun some words back. It follows the case that is typed."""
    starts = [word.start() for word in re.finditer(r"\w+", text)][-MAX_KEYWORD_WORDS:]
    for start in starts if re.search(r"\w\Z", text) else [*starts, len(text)]:
        head, typed = text[:start], text[start:]
        for keyword in map(str.upper, ALL_TOPICS) if _BEFORE_TOPIC.search(head) else _allowed(head):
            if re.fullmatch(r"[A-Z_ ]+", keyword) and keyword.startswith(typed.upper()):
                yield Suggestion(keyword.lower() if typed.islower() else keyword, len(typed))


def _allowed(head: str) -> set[str]:
    return what_may_follow(head.encode(errors="surrogateescape"))


class _Completer(NamedTuple):
    names: ClusterNames
    table: str  # that the statement is about

    def bare_names(self, text: str) -> Iterator[Suggestion]:
        head = re.sub(r"\w*\Z", "", text, count=1)
        typed, allowed = text[len(head) :], _allowed(head)
        if "a name" not in allowed or head.endswith((":", ":^")):
            return
        candidates = self._paths(head, "")
        for name in self._families() if candidates is None else candidates:
            spelling = name if re.fullmatch(r"[A-Za-z]\w*_\w*", name, re.ASCII) else quoted_if_needed(name)
            if name.startswith(typed) and (spelling == name or "a quoted string" in allowed):
                yield Suggestion(spelling, len(typed))

    def quoted_names(self, head: str, typed: str) -> Iterator[Suggestion]:
        candidates = self._paths(head, typed[: typed.rfind("/") + 1], to_descend=True)
        if candidates is None:
            candidates = self._families() if _BEFORE_COLUMN.search(head) else []
        return (Suggestion(name, len(typed)) for name in candidates if name.startswith(typed))

    def _paths(self, head: str, folder: str, *, to_descend: bool = False) -> list[str] | None:
        """Return the namespaces, tables or snapshots in `folder`; None if none of those can come after `head`."""
        if _BEFORE_NEW_NAME.search(head):
            return []
        if _BEFORE_NAMESPACE.search(head):
            return [folder + name for name, is_namespace in self.names.listing(folder) if is_namespace]
        if _BEFORE_SNAPSHOT.search(head):
            return [folder + name for name in self.names.snapshots(folder.lstrip("/"))]
        if not _BEFORE_TABLE.search(head):
            return None
        entries = self.names.listing(folder.lstrip("/"))  # a table's name is always relative
        return [folder + name + "/" * is_namespace for name, is_namespace in entries if to_descend or not is_namespace]

    def _families(self) -> list[str]:
        return self.names.families(self.table) if self.table else []
