"""Row keys and names as text that is safe to show."""

from __future__ import annotations

from collections.abc import Iterable

SHOWN_BYTES = 120
JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian and Indic words, and of emoji


def printable(key: bytes | str, limit: int = SHOWN_BYTES) -> str:
    """UTF-8 stays as it is. A backslash is doubled, and each byte of anything unprintable becomes `\\xNN`."""
    whole = key if isinstance(key, bytes) else key.encode(errors="surrogateescape")
    text = whole[:limit].decode(errors="surrogateescape").replace("\\", "\\\\")
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() or letter in JOINERS else _escaped(letter) for letter in text)
    return text + "…" * (len(whole) > limit)


def joined_within(pieces: Iterable[str], limit: int) -> str:
    """Join pieces into at most `limit` characters, and take no more of them than that needs."""
    text = ""
    for piece in pieces:
        if len(text := text + piece[: limit + 1]) > limit:
            return text[: limit - 1] + "…"
    return text


def _escaped(letter: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
