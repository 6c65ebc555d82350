"""A consumer's place in a table's changes: for each interval of rows, the last revision that it has had.

It names no range and no server, so it stays valid through splits, moves and failovers. Consumers store it as text:

    text   the unpadded URL-safe Base64 of: u8 version | `Cursor` in MessagePack | XXH32 of those two, big-endian
"""

from __future__ import annotations

import base64
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Annotated

from msgspec import DecodeError, Meta, Struct, msgpack
from msgspec.structs import replace
from xxhash import xxh32_digest

from hypercell.model.errors import Code, HypercellError, require_version
from hypercell.model.ranges import END_ROW
from hypercell_idl.changes import Id

VERSION = 1
CHECKSUM_BYTES = 4

_Number = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
_end = attrgetter("end")


class Span(Struct, frozen=True, array_like=True):
    """The place for the rows after the end of the span before, up to `end`."""

    end: bytes
    revision: _Number  # every change up to this one was delivered
    restamps: _Number = 0  # as in the record of the range that gave out the revision
    taken: _Number = 0  # so were this many cells of the next revision, all of one row; typed cells share revisions


class Copying(Struct, frozen=True, array_like=True):
    """The place in the table's present rows, which come before all changes and are read from a snapshot."""

    snapshot: Id
    after: bytes = b""  # the rows up to this one were delivered
    taken: _Number = 0  # so were this many of the cells that follow


class Cursor(Struct, frozen=True, array_like=True):
    table: str  # its id in the catalog, which a TRUNCATE or a RESTORE changes
    spans: tuple[Span, ...]  # in row order, up to END_ROW
    copying: Copying | None = None

    def after_row(self, row: bytes) -> Span:
        """Return the span that has the rows just after this one."""
        return self.spans[bisect_right(self.spans, row, key=_end)]

    def within(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, Span]]:
        """Yield the spans of the rows in (start, end], cut to fit, each with its start."""
        while start < end:
            span = self.after_row(start)
            yield start, replace(span, end=min(span.end, end))
            start = span.end

    def only(self, start: bytes, end: bytes) -> Cursor:
        """Return a shorter cursor that is right only for the rows in (start, end]."""
        before, after = [Span(start, 0)] if start else [], [Span(END_ROW, 0)] if end < END_ROW else []
        return replace(self, spans=(*before, *(span for _, span in self.within(start, end)), *after))

    def moved(self, start: bytes, span: Span) -> Cursor:
        """Return this cursor with a new place for the rows in (start, span.end], which lie in one of its spans."""
        at = bisect_left(self.spans, span.end, key=_end)
        old, old_start = self.spans[at], self.spans[at - 1].end if at else b""
        before = (replace(old, end=start),) if old_start < start else ()
        after = (old,) if span.end < old.end else ()
        return Cursor(self.table, (*self.spans[:at], *before, span, *after, *self.spans[at + 1 :]), self.copying)

    def __str__(self) -> str:
        data = bytes([VERSION]) + msgpack.encode(self)
        return base64.urlsafe_b64encode(data + xxh32_digest(data)).rstrip(b"=").decode()

    @staticmethod
    def parse(text: str) -> Cursor:
        refusal = HypercellError(Code.INVALID_ARGUMENT, f"{text[:40]!r} is not a cursor, or not all of one")
        try:
            sealed = base64.urlsafe_b64decode(text.strip() + "==")
        except ValueError:
            raise refusal from None
        data = sealed[:-CHECKSUM_BYTES]
        if not data or sealed[-CHECKSUM_BYTES:] != xxh32_digest(data):
            raise refusal
        require_version("the cursor", data[0], VERSION)
        try:
            cursor = msgpack.decode(data[1:], type=Cursor)
        except (DecodeError, UnicodeDecodeError):
            raise refusal from None
        ends = [b"", *map(_end, cursor.spans)]
        if ends[-1] != END_ROW or any(start >= end for start, end in pairwise(ends)):
            raise refusal
        return cursor
