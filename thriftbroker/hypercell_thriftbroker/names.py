"""Names, which arrive as bytes and which the client takes as text."""

from __future__ import annotations

import functools

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_PATH_BYTES
from hypercell.model.paths import resolve

CACHED_PATHS = 4096


def text_of(name: bytes | None, what: str, code: Code) -> str:
    try:
        return (name or b"").decode()
    except UnicodeDecodeError:
        raise HypercellError(code, f"the {what} {quote(name or b'')} is not UTF-8") from None


@functools.lru_cache(CACHED_PATHS)
def path_below(namespace: str, name: bytes) -> str:
    if len(name) > MAX_PATH_BYTES:
        raise HypercellError(Code.LIMIT_EXCEEDED, f"a name has {len(name)} bytes; the limit is {MAX_PATH_BYTES}")
    return resolve(namespace, text_of(name, "name", Code.INVALID_ARGUMENT))
