"""The calls that read a range's ordered record of changes."""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.access import Right, on_range
from hypercell_idl.call import Call
from hypercell_idl.rangeserver import I64


class FeedBounds(Struct, array_like=True):
    oldest: int  # a consumer with no cursor starts after this revision
    durable: int  # the revision of the last change that was synced
    restamps: int  # as in the range's record


class ReadFeedBounds(Call[FeedBounds]):
    needs = on_range(Right.READ)

    range: str
    generation: int


class ChangePage(Struct, array_like=True):
    bulk = "cells"  # as in a `Call`

    cells: bytes  # packed, in revision order; all that the rows have in each log entry, or none of it
    through: int  # there is no other change of the rows up to this revision
    durable: int  # as in `FeedBounds`; more follow at once if `through` is less
    flushed: int  # the range's `flushed_revision`


class ReadChanges(Call[ChangePage]):
    """The next changes to the rows in (start, end] after a revision. CURSOR_EXPIRED if they are no longer kept.

    With `wait`, it waits up to that many seconds for a change. Such a call brings only a small page. If there is more
    to read than that, the page is empty, and the caller asks again without `wait`.
    """

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    start: bytes
    end: bytes
    after: I64
    restamps: int  # of the range, when it gave out `after`
    wait: float = 0
