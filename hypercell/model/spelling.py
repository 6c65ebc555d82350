"""Hints for a misspelt word."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

from hypercell.model.errors import quote

MAX_WORD_LENGTH = 100  # comparing takes quadratic time
MIN_SIMILARITY = 0.7


def did_you_mean(word: str, known: Iterable[str], *, quoted: bool = True) -> str:
    """Return a "did you mean" suffix for an error, with the nearest known word ignoring case; "" if none is near."""
    by_lower_case = {each.lower(): each for each in known if each != word}
    near = get_close_matches(word.lower(), by_lower_case, 1, MIN_SIMILARITY) if len(word) <= MAX_WORD_LENGTH else []
    if not near:
        return ""
    meant = by_lower_case[near[0]]
    return f"; did you mean {quote(meant.encode()) if quoted else meant}?"
