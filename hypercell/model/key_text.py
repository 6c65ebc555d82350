"""Row keys and names as text that is safe to show."""

from __future__ import annotations

SHOWN_BYTES = 120


def printable(key: bytes | str, limit: int = SHOWN_BYTES) -> str:
    """UTF-8 stays as it is. A backslash is doubled, and each byte of anything unprintable becomes `\\xNN`."""
    whole = key if isinstance(key, bytes) else key.encode(errors="surrogateescape")
    text = whole[:limit].decode(errors="surrogateescape").replace("\\", "\\\\")
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else _escaped(letter) for letter in text)
    return text + "…" * (len(whole) > limit)


def _escaped(letter: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
