"""Answers the calls that read a range's record of changes."""

from __future__ import annotations

import asyncio

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import KIB
from hypercell_idl.changes import ChangePage, FeedBounds, ReadChanges, ReadFeedBounds
from hypercell_rangeserver.lifecycle.change_files import oldest_offered
from hypercell_rangeserver.lifecycle.range import Range

MAX_WAIT_SECONDS = 10
WAITED_PAGE_BYTES = 32 * KIB  # a consumer waits at every range at once, so those calls must not bring much


def feed_bounds(range: Range, call: ReadFeedBounds) -> FeedBounds:
    require_answerable(range, call.generation)
    return FeedBounds(oldest_offered(range), range.changes.durable, range.tree.record.restamps)


async def read_feed(range: Range, call: ReadChanges) -> ChangePage:
    """Changes that are kept only for views or replicas are not for users: they hold values that have been deleted."""
    require_answerable(range, call.generation)
    if not range.tree.layout.schema.change_retention:
        raise HypercellError(Code.INVALID_OPERATION, "the table has no change feed")
    return await read_changes(range, call)


async def read_changes(range: Range, call: ReadChanges) -> ChangePage:
    tree, changes = range.tree, range.changes
    require_answerable(range, call.generation)
    if not tree.start <= call.start < call.end <= tree.end:
        raise Unavailable(Code.NOT_SERVING, "the rows are not in this range")
    if call.restamps != tree.record.restamps:
        raise HypercellError(Code.CURSOR_EXPIRED, "the cursor is from before the cluster's time was set back")
    if call.wait > 0 and call.after >= changes.durable:
        await asyncio.wait([changes.next_change()], timeout=min(call.wait, MAX_WAIT_SECONDS))
        require_answerable(range, call.generation)
    durable = changes.durable
    if call.wait > 0 and changes.few_after(call.after, WAITED_PAGE_BYTES) is None:
        return ChangePage(b"", call.after, durable)
    cells, through = await changes.read(call.start, call.end, _past_merge(range, call))
    tree.load += bool(cells)
    return ChangePage(cells, through, durable)


def _past_merge(range: Range, call: ReadChanges) -> int:
    """A cursor from before a merge goes on from the merge, if it had all the changes of its rows until then."""
    since = range.changes.feed.since
    origins = range.tree.record.origins(call.start, call.end) if call.after < since else []
    return since if origins and all(call.after >= each.since for each in origins) else call.after


def require_answerable(range: Range, generation: int) -> None:
    """Without the lease, another server may own the range and have later changes."""
    range.require_current(generation)
    range.host.require_lease()
