"""What an index with the options `case_sensitive`, `normalize` or `ascii` makes of a text before it compares it."""

from __future__ import annotations

import re
import unicodedata
from enum import IntFlag
from functools import lru_cache
from itertools import groupby

_LATIN_LETTER = re.compile(
    r"LATIN (?P<case>SMALL|CAPITAL|LETTER SMALL CAPITAL|SUBSCRIPT SMALL)(?: CAPITAL)?(?: LETTER| LIGATURE)?"
    r"(?: (?:AFRICAN|BARRED|CLOSED|DOTLESS|INSULAR|LONG|OPEN|REVERSED|SCRIPT|TURNED))* (?P<letter>[A-Z]+)(?: .*)?"
)
_NAMED_LETTERS = {"ENG": "N", "ETH": "D", "KRA": "Q", "SCHWA": "A", "SHARP": "SS", "THORN": "TH", "WYNN": "W"}
_LIGATURES = {"AA", "AE", "AO", "AU", "AV", "AY", "DZ", "HV", "IJ", "LJ", "NJ", "OE", "OO", "OU", "TZ", "VY"}
_OTHERS = {
    **dict.fromkeys("\u00ab\u00bb\u201c\u201d\u201e\u2033\u2036", '"'),
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u2035\u2039\u203a", "'"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u207b\u208b", "-"),
    **dict.fromkeys("\u01c5\u01f2", "Dz"),
    "\u01c8": "Lj",
    "\u01cb": "Nj",
    "\u2044": "/",
}
# These are folded if they are mere variants of ASCII: superscripts, circled, full width and so on.
_VARIANTS = re.compile("[\u00b2\u00b3\u00b9\u203c\u2047-\u2049\u2070-\u208e\u2460-\u24ea\ufb00-\ufb06\uff01-\uff5e]")
_LONG_RUN_OF_MARKS = re.compile(r"[^\w\x00-\x7f]{32,}")  # or of symbols, which does no harm


class Analysis(IntFlag):
    """The steps are taken in this order."""

    NONE = 0
    LOWER_CASE = 1
    NORMALIZE = 2  # to NFC
    ASCII = 4


def analyse(value: bytes, analysis: int) -> bytes:
    text = value.decode(errors="surrogateescape")
    if analysis & Analysis.LOWER_CASE:
        text = text.lower()
    if analysis & Analysis.NORMALIZE:
        text = unicodedata.normalize("NFC", _LONG_RUN_OF_MARKS.sub(_in_canonical_order, text))
    if analysis & Analysis.ASCII:
        text = text.translate({ord(character): _in_ascii(character) for character in set(text)})
    return text.encode(errors="surrogateescape")


def _in_canonical_order(run: re.Match[str]) -> str:
    """Python's `normalize` sorts combining marks by insertion, which would take minutes for a megabyte of them."""
    decomposed = run[0].translate({ord(each): unicodedata.normalize("NFD", each) for each in set(run[0])})
    groups = groupby(decomposed, lambda each: unicodedata.combining(each) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


@lru_cache(maxsize=4096)
def _in_ascii(character: str) -> str:
    """Return the character itself if ASCII has nothing like it."""
    if character in _OTHERS:
        return _OTHERS[character]
    if _VARIANTS.match(character) and (plain := unicodedata.normalize("NFKC", character)).isascii():
        return plain
    if name := _LATIN_LETTER.fullmatch(unicodedata.name(character, "")):
        letters = _NAMED_LETTERS.get(name["letter"], name["letter"])
        if len(letters) == 1 or letters in _LIGATURES or name["letter"] in _NAMED_LETTERS:
            return letters if "CAPITAL" in name["case"] else letters.lower()
    return character
