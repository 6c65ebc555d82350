"""Finds a literal that every match of a regexp must contain. The scan kernel tests for it before calling RE2."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from hypercell.model.regexps import CACHED_PATTERNS

_TOKEN = re.compile(
    rb"""(?P<plain>[^\\\[\](){}.*+?^$|\x80-\xff] | \\[!-/:-@\[-`{-~])
    | (?P<repeat>[*+?] | \{\d+(?:,\d*)?\})
    | (?P<other>[.^$|)\x80-\xff] | \((?:\?:|(?!\?)) | \\[dDsSwWbBAzafnrtv] | \[\^?+\]?+(?:[^\\\[\]]|\\[^Q])*\])""",
    re.VERBOSE | re.DOTALL,
)


class Literal(NamedTuple):
    text: bytes = b""  # empty if nothing is known
    at_start: bool = False
    is_enough: bool = False  # whether containing the literal is enough to match


@functools.lru_cache(CACHED_PATTERNS)
def required_literal(pattern: bytes) -> Literal:
    """Return the longest run of plain ASCII outside any group. Unknown syntax gives an empty literal."""
    runs, depth, at, is_plain = [Literal()], 0, 0, True
    while at < len(pattern):
        token = _TOKEN.match(pattern, at)
        if token is None or (token[0] == b"|" and not depth):
            return Literal()
        at = token.end()
        if token["plain"] and not depth:
            runs[-1] = runs[-1]._replace(text=runs[-1].text + token[0][-1:])
        elif token[0] == b"^" and at == 1:
            runs[-1] = Literal(at_start=True)
        else:
            if token["repeat"]:
                runs[-1] = runs[-1]._replace(text=runs[-1].text[:-1])
            depth += token[0].startswith(b"(") - (token[0] == b")")
            runs.append(Literal())
            is_plain = False
    return max(runs, key=lambda run: len(run.text))._replace(is_enough=is_plain)
