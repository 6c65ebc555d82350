"""Regular expressions: RE2, unanchored, in UTF-8 mode."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress

import re2

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import KIB, MIB

# RE2 may fill all the memory that a pattern is allowed, so the caches hold at most 64 MiB each.
CACHED_PATTERNS = 256
SMALL_MEMORY_BYTES = 256 * KIB
CACHED_LARGE_PATTERNS = 8
LARGE_MEMORY_BYTES = 8 * MIB
SMALL_PATTERN_BYTES = KIB
SMALL_PROGRAM_SIZE = 200  # of RE2's instructions

Search = Callable[[bytes], object]


def compile_regex(pattern: bytes) -> Search:
    """Return a function whose result is truthy for texts that contain a match."""
    return (_small(pattern) if len(pattern) <= SMALL_PATTERN_BYTES else None) or _large(pattern)


@functools.lru_cache(CACHED_PATTERNS)
def _small(pattern: bytes) -> Search | None:
    with suppress(HypercellError):
        search, size = _compiled(pattern, SMALL_MEMORY_BYTES)
        if size <= SMALL_PROGRAM_SIZE:
            return search
    return None


@functools.lru_cache(CACHED_LARGE_PATTERNS)
def _large(pattern: bytes) -> Search:
    return _compiled(pattern, LARGE_MEMORY_BYTES)[0]


def _compiled(pattern: bytes, memory: int) -> tuple[Search, int]:
    """Return the test, and the size of its program."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, memory
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        why = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise HypercellError(Code.BAD_SCAN_SPEC, f"bad regular expression {quote(pattern)}: {why}") from None
    re2.purge()  # re2's own cache would defeat the memory limit
    search: Search = compiled.search
    with suppress(re2.error):  # some large patterns compile as a search, but not as a set
        patterns = re2.Set.SearchSet(options)  # faster than a search: it does not locate the match
        patterns.Add(pattern)
        patterns.Compile()
        search = patterns.Match
    return search, compiled.programsize
