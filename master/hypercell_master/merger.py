"""Chooses small, idle neighbouring ranges, brings them to one server, and has it merge them.

It stores nothing: a move and a merge are each one transaction of the owner, so a new master just chooses again.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from hypercell.catalog.view import RangeState
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.merging import obstacle
from hypercell.model.ranges import RangeRecord
from hypercell.model.schema import Schema
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import ListIdle, Merge
from hypercell_master.balancer import MOVE_SECONDS, Balancer
from hypercell_master.context import Context

SIZE_SHARE = 1 / 4  # of range.split_size, for both together. A split leaves halves of 1/2, and a merge has far to grow.
CHOSEN_BOUNDARY_LIFE = 7 * 86_400 * SECOND  # see `may_remove_boundary`
LONGEST_ROUND_SECONDS = 60
LONGEST_PAUSE = 86_400 * SECOND  # before a merge that keeps failing is tried again
LIST_SECONDS = 5
MERGE_SECONDS = 600  # then the next pair has its turn, and the server carries on

Pair = tuple[RangeState, RangeState]

logger = logging.getLogger(__name__)


class _Failure(NamedTuple):
    """The last failed merge of a pair, and how long the pair is left alone after it. Both are in nanoseconds."""

    at: int
    pause: int


class Merger:
    def __init__(self, context: Context, balancer: Balancer) -> None:
        self._context = context
        self._view = context.view
        self._balancer = balancer
        self._delay = context.settings.range_merge_delay
        self._most_bytes = SIZE_SHARE * context.settings.range_split_size
        self._failures: dict[tuple[str, str], _Failure] = {}  # by the ids of the pair
        self.round_seconds = min(self._delay / 2, LONGEST_ROUND_SECONDS)

    async def step(self) -> None:
        context = self._context
        if not context.has_claim or context.time is None:
            return
        now = context.time.ns
        self._failures = {ids: last for ids, last in self._failures.items() if 0 <= now - last.at < 2 * LONGEST_PAUSE}
        paused = {ids for ids, last in self._failures.items() if now < last.at + last.pause}
        candidates = (pair for table in self._view.tables.children for pair in self._candidates(table))
        pairs = [(left, right) for left, right in candidates if (left.id, right.id) not in paused]
        owners = {range.record.owner for pair in pairs for range in pair}
        idle = {id: size for sizes in await asyncio.gather(*map(self._idle_on, owners)) for id, size in sizes.items()}
        for left, right in pairs:
            if left.id in idle and right.id in idle and idle[left.id] + idle[right.id] <= self._most_bytes:
                del idle[left.id], idle[right.id]
                try:
                    await self.merge(left, right, self._delay)
                except HypercellError as error:
                    level = logging.INFO if isinstance(error, Unavailable) else logging.WARNING
                    logger.log(level, "the ranges %s and %s are not merged: %s", left.id, right.id, error)
                    self._note_failure((left.id, right.id), context.time.ns if context.time else now)

    async def merge(self, left: RangeState, right: RangeState, idle_seconds: float) -> None:
        """The smaller goes to the server of the larger, whose cached blocks are worth more."""
        context, view = self._context, self._view
        moving, staying = sorted((left, right), key=lambda range: range.record.cell_bytes)
        self._balancer.rest(moving.id, staying.id)
        if (owner := staying.record.owner) != moving.record.owner:
            await self._balancer.move(context.candidate(moving), owner)
            await self._until_open(moving)
        if self._is_being_snapshotted(left.table):  # which would have to start again
            raise Unavailable(Code.BUSY, "a snapshot of their table is being taken")
        if (server := view.servers.live.get(owner)) is None:
            raise Unavailable(Code.NOT_SERVING, "their server has gone")
        await server.channel.call(Merge(left.id, right.id, idle_seconds), MERGE_SECONDS)
        logger.info("merged the ranges %s and %s on %s", left.id, right.id, owner)

    def _note_failure(self, ids: tuple[str, str], now: int) -> None:
        """Most failures are transient, so the first is retried in the next round. After that the pause doubles."""
        last = self._failures.get(ids)
        pause = max(2 * last.pause, int(self._delay * SECOND)) if last else 0
        self._failures[ids] = _Failure(now, min(pause, LONGEST_PAUSE))

    def _candidates(self, table: str) -> Iterator[Pair]:
        """Yield the pairs that are fit to merge, as far as the catalog shows."""
        context, schema, time = self._context, self._view.table(table).schema, self._context.require_time()
        small = (each for each in context.inventory.ranges_of(table) if each.record.cell_bytes <= self._most_bytes)
        for pair in pairwise(sorted(small, key=lambda range: range.record.end)):
            left, right = (range.record for range in pair)
            if (
                left.cell_bytes + right.cell_bytes <= self._most_bytes
                and may_remove_boundary(left, right, schema, time.ns)
                and all(self._view.is_served(range) for range in pair)
                and {left.owner, right.owner} <= {*context.open_servers()}
                and not obstacle(left, right, schema, time.ns, time.credits)
            ):
                yield pair

    def _is_being_snapshotted(self, table: str) -> bool:
        snapshots = (self._view.snapshots.children[id].record for id in self._context.inventory.untaken_snapshots)
        return any(each.table == table and each.state == "taking" for each in snapshots)

    async def _idle_on(self, owner: str) -> dict[str, int]:
        try:
            server = self._view.servers.live.get(owner)
            return await server.channel.call(ListIdle(self._delay), LIST_SECONDS) if server else {}
        except HypercellError:
            return {}

    async def _until_open(self, moved: RangeState) -> None:
        def has_settled() -> bool:
            found = (range for range in self._view.ranges_of(moved.table) if range.id == moved.id)
            return all(map(self._view.is_served, found))

        try:
            async with asyncio.timeout(MOVE_SECONDS):
                await self._context.until(has_settled)
        except TimeoutError:
            raise Unavailable(Code.BUSY, f"the range {moved.id} has not opened since its move") from None


def may_remove_boundary(left: RangeRecord, right: RangeRecord, schema: Schema, now: int) -> bool:
    """A boundary that was chosen, to spread a load that is yet to come or may come back, outlasts one from a split.

    A typed table keeps its first boundaries, which are few. One from SPLIT AT goes once the ranges on both sides have
    been written, are empty again, and have had no write for a week. TRUNCATE keeps those from splits for a week.
    """
    were_written = left.was_written and right.was_written
    if left.ends_at_split:
        return were_written or now - schema.generation > CHOSEN_BOUNDARY_LIFE
    is_spent = were_written and not (left.has_files or right.has_files or schema.typed)
    return is_spent and now - max(left.flushed_revision, right.flushed_revision) > CHOSEN_BOUNDARY_LIFE
