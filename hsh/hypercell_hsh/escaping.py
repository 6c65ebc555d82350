"""Keeps stored bytes from controlling the terminal."""

from __future__ import annotations

import re

# Control characters, those that reorder or break a line, and bytes that are not UTF-8.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\udc80-\udcff"
_IN_LINES = re.compile(f"[{_UNSAFE}]")
_IN_FIELD = re.compile(f"[{_UNSAFE}\t\n\\\\]")
_SHORT = {"\t": "\\t", "\n": "\\n", "\\": "\\\\"}


def safe_lines(text: str) -> str:
    """Show each unsafe byte as `\\xNN`, and leave tabs and newlines."""
    return _IN_LINES.sub(_escaped, text)


def safe_field(text: str) -> str:
    """The same within one line. A backslash is doubled, so that no two values look alike."""
    return _IN_FIELD.sub(_escaped, text)


def _escaped(found: re.Match[str]) -> str:
    return _SHORT.get(found[0]) or "".join(f"\\x{byte:02x}" for byte in found[0].encode(errors="surrogateescape"))
