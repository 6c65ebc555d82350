"""Keeps the parser's tables beside Python's bytecode, since building them takes a third of the time of a short `hsh`.

The file is a pickle, and is trusted as far as the bytecode in the same folder is. It starts with a SHA-256 of what the
tables were built from and of the rest of the file, so a stale or torn one is built again.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import secrets
import sys
from collections.abc import Callable
from importlib.util import cache_from_source
from pathlib import Path

import lark

PATH = Path(cache_from_source(__file__)).with_suffix(".tables")
DIGEST_BYTES = 32


def load_or_build(build: Callable[[], lark.Lark], sources: bytes) -> lark.Lark:
    """`sources` is all that the result of `build` depends on. If the folder is read-only, each process builds."""
    with contextlib.suppress(OSError):
        stored = PATH.read_bytes()
        if stored[:DIGEST_BYTES] == _digest(sources, tables := stored[DIGEST_BYTES:]):
            return lark.Lark.load(io.BytesIO(tables))
    parser = build()
    if not sys.dont_write_bytecode:
        with contextlib.suppress(OSError):
            _store(parser, sources)
    return parser


def _store(parser: lark.Lark, sources: bytes) -> None:
    draft = PATH.with_suffix(f".{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            parser.save(tables := io.BytesIO())
            file.write(_digest(sources, tables.getvalue()) + tables.getvalue())
        draft.replace(PATH)
    finally:
        draft.unlink(missing_ok=True)


def _digest(sources: bytes, tables: bytes) -> bytes:
    return hashlib.sha256(lark.__version__.encode() + sources + tables).digest()
