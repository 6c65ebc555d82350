"""Regular expressions: RE2, unanchored, in UTF-8 mode."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress

import re2

from hypercell.errors import Code, HypercellError, quote

CACHED_PATTERNS = 256


@functools.lru_cache(CACHED_PATTERNS)
def compile_regex(pattern: bytes) -> Callable[[bytes], object]:
    """Return a test that gives something true for the texts in which the pattern is found."""
    options = re2.Options()
    options.log_errors = False
    try:
        search: Callable[[bytes], object] = re2.compile(pattern, options).search
    except re2.error as error:
        why = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise HypercellError(Code.BAD_SCAN_SPEC, f"bad regular expression {quote(pattern)}: {why}") from None
    with suppress(re2.error):  # a set has no room for some large patterns that a search takes
        patterns = re2.Set.SearchSet(options)  # which, unlike a search, does not work out where the match lies
        patterns.Add(pattern)
        patterns.Compile()
        search = patterns.Match
    return search
