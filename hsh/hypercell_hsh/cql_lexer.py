"""Finds where CQL statements end.

Unlike HQL, CQL has `$$` strings and `//` comments, takes a backslash for itself, and allows `;` within a batch.
"""

from __future__ import annotations

import re

_MARK = re.compile(rb"""['";]|\$\$|/\*|(?:--|//)[^\r\n]*+|\b(?:begin|batch|apply)\b""", re.IGNORECASE)
_CLOSERS = {b"'": b"'", b'"': b'"', b"$$": b"$$", b"/*": b"*/"}  # a doubled quote closes a string and opens another


class CqlLexer:
    """Like HQL's `StatementLexer`, it takes a line at a time, and reads each once."""

    def __init__(self) -> None:
        self.opener = b""  # of the string, name or comment that the last line left open
        self._last_word = b""  # of BEGIN, BATCH and APPLY, which are all reserved
        self._in_batch = False

    @property
    def is_inside_token(self) -> bool:
        return bool(self.opener)

    def ends(self, lines: bytes) -> list[int]:
        """Return the offset of each `;` that ends a statement."""
        found, at = list[int](), 0
        while True:
            if self.opener:
                if (close := lines.find(closer := _CLOSERS[self.opener], at)) < 0:
                    return found
                at, self.opener = close + len(closer), b""
            if not (match := _MARK.search(lines, at)):
                return found
            mark, at = match[0].lower(), match.end()
            if mark in _CLOSERS:
                self.opener = mark
            elif mark.isalpha():
                self._in_batch = mark != b"apply" and (self._in_batch or self._last_word + mark == b"beginbatch")
                self._last_word = mark
            elif mark == b";" and not self._in_batch:
                found.append(match.start())
                self._last_word = b""
