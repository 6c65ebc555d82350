"""The tokens that can hold a `;`: strings, regexes and comments.

The grammar takes these terminals from here, and `StatementLexer` cuts scripts with the same patterns. So the two
cannot disagree about where a statement ends.
"""

from __future__ import annotations

import re

ENCODING = "latin-1"  # the parser sees one character for each byte, whatever the bytes are

SPACE = r"[ \t\n\r\f\v]"
# In a string, its own quote is doubled or follows a backslash. Any other backslash stays, with the byte after it.
QUOTED = "|".join(rf"{quote}[^{quote}\\]*+(?:(?:\\.|{quote}{quote})[^{quote}\\]*+)*+{quote}" for quote in "'\"")
STRING = rf"(?:[xX]?(?:{QUOTED}))"
PARAMETER = r"\?(?!\?)"  # it may stand for a string or a number; `??` is the end of a table, in BALANCE
REGEX = r"\/(?!\*)[^\/\\]*+(?:\\.[^\/\\]*+)*+\/"
COMMENT = r"(?:(?:#|--)[^\r\n]*+|\/\*.*?\*\/)"
GAP = rf"(?:{SPACE}++|{COMMENT})*+"

_BEFORE_REGEX = r"(?::|=~)"  # the only tokens that the grammar lets a regex follow
_TEXT = rf"""[^;'"#\-\/:=]++|{QUOTED}|{COMMENT}|{_BEFORE_REGEX}{GAP}(?:{REGEX}|(?=[^\/]))|=(?!~)|-|\/(?!\*)"""
_UP_TO_STOP = re.compile(rf"(?:{_TEXT})*+".encode(), re.DOTALL)
_GAP = re.compile(GAP.encode(), re.DOTALL)
_OPENER = re.compile(rf"""['"]|\/\*|({_BEFORE_REGEX}){GAP}(\/\*|\/|)""".encode(), re.DOTALL)
_ESCAPED_QUOTE = {quote[0]: re.compile(rb"\\(%b)|%b(%b)|(\\.)" % ((quote,) * 3), re.DOTALL) for quote in (b"'", b'"')}
_HEX = re.compile(rb"(?:[0-9a-fA-F]{2})*+")


def string_value(token: bytes) -> bytes:
    """Return the bytes that a STRING stands for. Raise ValueError for bad hex digits."""
    if token[0] in b"xX":
        if not _HEX.fullmatch(token, 2, len(token) - 1):
            raise ValueError("X'...' takes pairs of hex digits")
        return bytes.fromhex(token[2:-1].decode())
    body = token[1:-1]
    return _ESCAPED_QUOTE[token[0]].sub(rb"\1\2\3", body) if token[0] in body else body


def string_literal(value: bytes) -> bytes:
    """Return a STRING that stands for any bytes."""
    if re.search(rb"\\(?:'|\Z)", value):  # such a backslash would escape a quote
        return b"X'%b'" % value.hex().encode()
    return (
        b'"%b"' % value if b"'" in value and not re.search(rb'["\\]', value) else b"'%b'" % value.replace(b"'", b"''")
    )


def skip_gap(text: bytes, start: int = 0) -> int:
    """Return where the first token from `start` on begins."""
    gap = _GAP.match(text, start)
    assert gap, "the pattern matches the empty text"
    return gap.end()


class StatementLexer:
    """Finds the `;` that end statements, in text that comes a line at a time. It reads each line once."""

    def __init__(self, opener: bytes = b"") -> None:
        self.opener = opener  # the opening characters of the token that the last line left unfinished
        self.opened_at = 0  # its offset, if it began in the last input

    @property
    def is_inside_token(self) -> bool:
        """Whether a string, a regex or a comment is open."""
        return self.opener.endswith((b"'", b'"', b"/", b"/*"))

    def ends(self, lines: bytes) -> list[int]:
        """Return the offsets of those `;` in one or more whole lines."""
        text, shift, at, found = self.opener + b"\n" + lines, len(self.opener) + 1, 0, []
        while (stop := _UP_TO_STOP.match(text, at)) and text[stop.end() : stop.end() + 1] == b";":
            found.append(stop.end() - shift)
            at = stop.end() + 1
        assert stop, "the pattern matches the empty text"
        opener, self.opened_at = _OPENER.match(text, stop.end()), stop.end() - shift
        self.opener = b"" if opener is None else opener[1] + opener[2] if opener[1] else opener[0]
        return found
