"""Hints for a misspelt word."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

from hypercell.model.errors import quote

MAX_WORD_LENGTH = 100  # comparing takes quadratic time
MAX_COMPARED = 500  # among more words, only one in another letter case is looked for
MIN_SIMILARITY = 0.7


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Return the nearest other known word, ignoring case, if one is near."""
    by_lower_case = {each.lower(): each for each in known if each != word}
    if word.lower() in by_lower_case or len(word) > MAX_WORD_LENGTH or len(by_lower_case) > MAX_COMPARED:
        return by_lower_case.get(word.lower())
    near = get_close_matches(word.lower(), by_lower_case, 1, MIN_SIMILARITY)
    return by_lower_case[near[0]] if near else None


def did_you_mean(word: str, known: Iterable[str], *, quoted: bool = True) -> str:
    """Return a "did you mean" suffix for an error; "" if no known word is near."""
    if (meant := nearest(word, known)) is None:
        return ""
    return f"; did you mean {quote(meant.encode()) if quoted else meant}?"
