"""Cuts lines of input into statements and the shell's own commands."""

from __future__ import annotations

import codecs
import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hypercell.hql.syntax.lexer import StatementLexer
from hypercell_hsh.cql_lexer import CqlLexer
from hypercell_hsh.language import HEAD_BYTES, is_cql

_OPEN_COMMENT = b"/*\n"
# Before a statement, the comments of both languages are dropped.
_GAP = re.compile(rb"(?:\s++|(?:#|--|//)[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_ALIASES = {
    b"?": "help",
    b".": "source",
    b"\\h": "help",
    b"\\q": "quit",
    b"\\p": "print",
    b"\\c": "clear",
    b"\\!": "system",
}
_COMMAND = re.compile(rb"((?:help|quit|exit|print|clear|source|system|\.|\\[hqpc])(?![^\s;])|\?|\\!)(.*)", re.I | re.S)
_ANYWHERE = re.compile(rb"\\[hqpc!]")
_ANYWHERE_WHEN_TYPED = re.compile(rb"(quit|exit|print|clear)$", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    name: str  # help, quit, exit, print, clear, source or system
    argument: bytes = b""


class Splitter:
    """Holds the lines of a statement that has not met its `;` yet, exactly as they came.

    Each statement is cut by the rules of its own language, which its first words tell.
    """

    def __init__(self, typed: bool = False, in_keyspace: Callable[[], bool] = lambda: False) -> None:
        """With `typed`, a lone `clear`, `print` or `quit` is a command even inside a statement."""
        self._typed, self._in_keyspace = typed, in_keyspace
        self._pending: list[bytes] = []
        self._pending_bytes = 0
        self._lexer: StatementLexer | CqlLexer = StatementLexer()

    @property
    def pending(self) -> bytes:
        return b"".join(self._pending).rstrip()

    @property
    def open_token(self) -> str:
        """The mark that began a string, a regex or a comment which the last line left open, or nothing."""
        if self._pending == [_OPEN_COMMENT]:
            return "/*"
        opener = self._lexer.opener.decode() if self._lexer.is_inside_token else ""
        return opener[-2:] if opener.endswith(("/*", "$$")) else opener[-1:]

    def take(self) -> bytes:
        text, self._lexer = self.pending, StatementLexer()
        self._drop_pending()
        return text

    def feed(self, line: bytes) -> list[bytes | Command]:
        """Return what a line completes. It may come with or without its newline."""
        return [*self.items(line)]

    def items(self, line: bytes) -> Iterator[bytes | Command]:
        """The same, one at a time, so that a USE takes effect before the rest of its line is cut. Take them all."""
        line = line if self._pending else line.removeprefix(codecs.BOM_UTF8)
        command = None if self.open_token else self._command(line.strip())
        if command and (self._pending or command.name == "system" or b";" not in line):
            yield command
            return
        line = line if line.endswith(b"\n") else line + b"\n"
        if self._pending == [_OPEN_COMMENT] or self._changes_language(line):
            line = self._drop_pending() + line
        start, lexer = 0, self._lexer
        ends = iter(lexer.ends(line)) if self._pending else None
        while True:
            if not self._pending:
                gap = _GAP.match(line, start)
                assert gap, "the pattern matches the empty text"
                start = gap.end()
                if start == len(line) or line.startswith(b"/*", start):
                    self._pending, self._lexer = [_OPEN_COMMENT] * (start < len(line)), StatementLexer()
                    return
                kind = CqlLexer if is_cql(line, self._in_keyspace(), start) else StatementLexer
                may_have_misread = b"#" in gap[0] or b"//" in gap[0]  # each is a comment to only one of the lexers
                if ends is None or type(lexer) is not kind or may_have_misread:
                    line, start, lexer = line[start:], 0, kind()
                    ends = iter(lexer.ends(line))
            assert ends is not None
            end = next(ends, None)
            self._pending.append(line[start:end])
            if end is None:
                self._pending_bytes, self._lexer = self._pending_bytes + len(line) - start, lexer
                return
            start = end + 1
            if statement := self.take():
                yield self._command(statement) or statement

    def copy(self) -> Splitter:
        other = copy.copy(self)
        other._pending, other._lexer = list(self._pending), copy.copy(self._lexer)
        return other

    def would_wait(self, lines: list[bytes]) -> bool:
        """Whether these lines would end inside a statement."""
        trial = self.copy()
        items = [item for line in lines for item in trial.feed(line)]
        return bool(trial._pending) and not any(isinstance(item, Command) for item in items)

    def _changes_language(self, line: bytes) -> bool:
        """Whether a further line shows that the statement is not in the language that it seemed to be in."""
        if not self._pending or self._pending_bytes >= HEAD_BYTES:
            return False
        head = b"".join([*self._pending, line[:HEAD_BYTES]])
        return is_cql(head, self._in_keyspace()) != isinstance(self._lexer, CqlLexer)

    def _drop_pending(self) -> bytes:
        text, self._pending, self._pending_bytes = b"".join(self._pending), [], 0
        return text

    def _command(self, line: bytes) -> Command | None:
        anywhere = _ANYWHERE.match(line) or (self._typed and _ANYWHERE_WHEN_TYPED.match(line))
        found = _COMMAND.fullmatch(line) if anywhere or not self._pending else None
        if not found:
            return None
        word = found[1].lower()
        name = _ALIASES.get(word, word.decode())
        return Command(name, (found[2] if name == "system" else found[2].removesuffix(b";")).strip())
