"""The calls behind change feeds: those that read a range's ordered record of changes, and a table's present rows."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from hypercell_idl.access import SERVICE, Right, on_range, on_tables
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


class ReadBacklog(ReadChanges):
    """The same for a read replica, whose table need not have a feed."""

    needs = SERVICE


# A consumer that starts with a table's present rows reads them from a hold (see `backup.py`).

FEED_HOLDER = "feed-"  # how the holders of those start
HOLD_LAPSED = "the cursor is from the table's present rows, whose snapshot has lapsed; start again with no cursor"

Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]


class HeldPart(Struct, array_like=True):
    """The rows after the end of the part before, up to `end`, with all their changes up to `revision`."""

    id: str
    end: bytes
    revision: int
    restamps: int


class Hold(Struct):
    snapshot: str
    table: str  # its id
    parts: list[HeldPart]  # in row order
    seconds: float  # after which it lapses, unless it is renewed


class HoldRows(Call[Hold]):
    """To the master: take a snapshot of a table that keeps its changes."""

    needs = on_tables(Right.READ, "path")

    token: Id
    path: str


class RenewHold(Call[Hold]):
    """To the master. CURSOR_EXPIRED if it has lapsed."""

    needs = on_tables(Right.READ, "path")

    snapshot: Id
    path: str


class HeldPage(Struct, array_like=True):
    bulk = "cells"

    cells: bytes  # there may be none, though more follow
    after: bytes  # these two are for the next call; at the end of the part, `after` is its last row
    taken: int


class ReadHeldRows(Call[HeldPage]):
    """The cells of a part's rows after `after`, without the first `taken`. `range` may be any of the table's."""

    needs = on_range(Right.READ)
    repeatable = True

    range: str
    generation: int
    snapshot: Id
    part: Id
    after: bytes
    taken: Annotated[int, Meta(ge=0, le=2**63 - 1)]
