"""Cuts lines of input into statements and the shell's own commands."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING = rb"""'[^'\\]*+(?:\\.[^'\\]*+)*+'|"[^"\\]*+(?:\\.[^"\\]*+)*+\""""
_UP_TO_SEMICOLON = re.compile(rb"""((?:[^;'"]++|%b)*+);\s*""" % _STRING, re.DOTALL)
_COMMENT = re.compile(rb"#[^;]*;?\s*")  # as in Hypertable, a semicolon ends a comment
_LITERAL = re.compile(rb"%b|/[^/\\]*+(?:\\.[^/\\]*+)*+/" % _STRING, re.DOTALL)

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
    """Holds the lines of a statement that has not met its `;` yet."""

    def __init__(self, typed: bool = False) -> None:
        """With `typed`, a lone `clear`, `print` or `quit` is a command even inside a statement."""
        self._typed = typed
        self._pending: list[bytes] = []

    @property
    def pending(self) -> bytes:
        """The unfinished statement. Its lines stay apart for error messages, but a literal's are joined by a space."""
        text = b"\n".join(self._pending)
        return _LITERAL.sub(lambda found: found[0].replace(b"\n", b" "), text) if len(self._pending) > 1 else text

    def take(self) -> bytes:
        text, self._pending = self.pending, []
        return text

    def feed(self, line: bytes) -> Iterator[bytes | Command]:
        """Yield what the line completes. A caller that stops early drops the rest of the line."""
        line = line.strip()
        command = self._command(line)
        if command and (self._pending or command.name == "system" or b";" not in line):
            yield command
            return
        at = 0
        while at < len(line):
            if found := _COMMENT.match(line, at):
                at = found.end()
            elif found := _UP_TO_SEMICOLON.match(line, at):
                at = found.end()
                self._pending.append(found[1])
                if statement := self.take().strip():
                    yield self._command(statement) or statement
            else:
                self._pending.append(line[at:])
                return

    def would_wait(self, lines: list[bytes]) -> bool:
        """Whether these lines would end inside a statement."""
        trial = Splitter(self._typed)
        trial._pending = list(self._pending)
        commanded = any(isinstance(item, Command) for line in lines for item in trial.feed(line))
        return bool(trial._pending) and not commanded

    def _command(self, line: bytes) -> Command | None:
        anywhere = _ANYWHERE.match(line) or (self._typed and _ANYWHERE_WHEN_TYPED.match(line))
        found = _COMMAND.fullmatch(line) if anywhere or not self._pending else None
        if not found:
            return None
        word = found[1].lower()
        name = _ALIASES.get(word, word.decode())
        return Command(name, (found[2] if name == "system" else found[2].removesuffix(b";")).strip())
