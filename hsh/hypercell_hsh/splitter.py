"""Cuts lines of input into statements and the shell's own commands."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass

from hypercell.hql.syntax.lexer import StatementLexer, skip_gap

_OPEN_COMMENT = b"/*\n"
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
    """Holds the lines of a statement that has not met its `;` yet, exactly as they came."""

    def __init__(self, typed: bool = False) -> None:
        """With `typed`, a lone `clear`, `print` or `quit` is a command even inside a statement."""
        self._typed = typed
        self._pending: list[bytes] = []
        self._lexer = StatementLexer()

    @property
    def pending(self) -> bytes:
        return b"".join(self._pending).rstrip()

    @property
    def open_token(self) -> str:
        """The mark that began a string, a regex or a comment which the last line left open, or nothing."""
        opener = self._lexer.opener.decode() if self._lexer.is_inside_token else ""
        return "/*" if opener.endswith("/*") else opener[-1:]

    def take(self) -> bytes:
        text, self._pending, self._lexer = self.pending, [], StatementLexer()
        return text

    def feed(self, line: bytes) -> list[bytes | Command]:
        """Return what a line completes. It may come with or without its newline."""
        line = line if self._pending else line.removeprefix(codecs.BOM_UTF8)
        command = None if self._lexer.is_inside_token else self._command(line.strip())
        if command and (self._pending or command.name == "system" or b";" not in line):
            return [command]
        line = line if line.endswith(b"\n") else line + b"\n"
        items, start = list[bytes | Command](), 0
        for end in self._lexer.ends(line):
            self._hold(line[start:end])
            statement, self._pending, start = self.pending, [], end + 1
            if statement:
                items.append(self._command(statement) or statement)
        self._hold(line[start:])
        return items

    def copy(self) -> Splitter:
        other = Splitter(self._typed)
        other._pending, other._lexer = list(self._pending), StatementLexer(self._lexer.opener)
        return other

    def would_wait(self, lines: list[bytes]) -> bool:
        """Whether these lines would end inside a statement."""
        trial = self.copy()
        items = [item for line in lines for item in trial.feed(line)]
        return bool(trial._pending) and not any(isinstance(item, Command) for item in items)

    def _hold(self, text: bytes) -> None:
        """Drop the white space and the comments before a statement. Of one that is still open, keep the `/*`."""
        if self._pending == [_OPEN_COMMENT]:
            text = self._pending.pop() + text
        if self._pending:
            self._pending.append(text)
        elif text := text[skip_gap(text) :]:
            self._pending.append(_OPEN_COMMENT if text.startswith(b"/*") else text)

    def _command(self, line: bytes) -> Command | None:
        anywhere = _ANYWHERE.match(line) or (self._typed and _ANYWHERE_WHEN_TYPED.match(line))
        found = _COMMAND.fullmatch(line) if anywhere or not self._pending else None
        if not found:
            return None
        word = found[1].lower()
        name = _ALIASES.get(word, word.decode())
        return Command(name, (found[2] if name == "system" else found[2].removesuffix(b";")).strip())
