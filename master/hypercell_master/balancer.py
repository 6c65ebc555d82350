"""Moves ranges off draining servers, and from the most loaded servers to the least."""

from __future__ import annotations

import asyncio
import logging
import time
from itertools import chain, islice

from hypercell.catalog import records
from hypercell.catalog.connection import Delete
from hypercell.catalog.members import Member
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell_idl.rangeserver import Move, TakeLoad
from hypercell_master.context import Context
from hypercell_master.placement import Candidate, Placement

ROUND_SECONDS = 1.0
MOVES_PER_ROUND = 32
MAX_ROUNDS_ON_REQUEST = 64  # for one BALANCE; the regular rounds do what is left
MOVE_SECONDS = 60
REST_SECONDS = 30  # a range that has moved is not moved again for this long, unless its server drains
LOAD_HALF_LIFE_SECONDS = 5
LEAST_RANGE_LOAD = 0.1  # requests a second; less is forgotten

logger = logging.getLogger(__name__)


class Balancer:
    def __init__(self, context: Context) -> None:
        self.wanted = asyncio.Event()
        self._context = context
        self._view = context.view
        self._measured_at = time.monotonic()
        self._moved_at: dict[str, float] = {}
        self._turn = asyncio.Lock()
        self._at_rest_since = -1  # the refresh count at which an idle cluster last needed no move

    async def step(self) -> None:
        async with self._turn:
            if await self._round():
                self.wanted.set()

    async def balance_now(self) -> None:
        async with self._turn:
            self._moved_at.clear()
            for _ in range(MAX_ROUNDS_ON_REQUEST):
                if not await self._round():
                    break

    def rest(self, *ranges: str) -> None:
        """Leave these where they are for a while, unless their server drains."""
        self._moved_at |= dict.fromkeys(ranges, time.monotonic())

    async def move(self, range: Candidate, target: str) -> None:
        """The owner flushes and hands over in one transaction; the rest is like any other assignment."""
        source = self._view.servers.live.get(range.owner)
        if source is None:
            raise Unavailable(Code.NOT_SERVING, "that server has gone")
        self.rest(range.id)
        await source.channel.call(Move(range.id, target), MOVE_SECONDS)
        logger.info("moved the range %s from %s to %s", range.id, range.owner, target)
        self._view.invalidate_range(range.table, range.id)

    async def _round(self) -> bool:
        """Return whether a range moved."""
        view, servers = self._view, self._context.open_servers()
        for gone in view.draining.children.keys() - view.servers.live.keys():
            await self._context.incarnation.commit([Delete(f"{records.DRAINING}/{gone}")])
            view.draining.invalidate()
        if len(view.servers.live) < 2 or self._context.without_storage:
            return False
        await self._measure()
        now = time.monotonic()
        self._moved_at = {id: moved for id, moved in self._moved_at.items() if now - moved < REST_SECONDS}
        is_idle, refreshes = not (self._context.loads or self._moved_at), self._context.refreshes_ended
        if is_idle and refreshes == self._at_rest_since:
            return False
        ranges = [
            self._context.candidate(range, view.is_served(range) and range.id not in self._moved_at)
            for range in view.live_ranges()
        ]
        if not ranges:
            return False
        placement = Placement(ranges, servers)
        leaving = [range for range in ranges if range.owner in view.draining.children and range.owner not in servers]
        moves = list(islice(chain(placement.place(leaving), placement.improve()), MOVES_PER_ROUND))
        self._at_rest_since = refreshes if is_idle and not moves else -1
        if moved := any(await asyncio.gather(*(self._try_move(range, target) for range, target in moves))):
            await self._context.until(lambda: True)
        return moved

    async def _measure(self) -> None:
        async def ask(server: Member) -> dict[str, float]:
            try:
                return await server.channel.call(TakeLoad(), ROUND_SECONDS)
            except HypercellError:
                return {}

        servers = dict(self._view.servers.live)
        reports = await asyncio.gather(*map(ask, servers.values()))
        elapsed, self._measured_at = time.monotonic() - self._measured_at, time.monotonic()
        kept = 0.5 ** (elapsed / LOAD_HALF_LIFE_SECONDS)
        loads = {id: kept * load for id, load in self._context.loads.items() if load > LEAST_RANGE_LOAD}
        for id, work in chain.from_iterable(report.items() for report in reports):
            loads[id] = loads.get(id, 0) + (1 - kept) * work / elapsed
        self._context.loads = loads
        self._context.server_loads = {
            id: kept * self._context.server_loads.get(id, 0) + (1 - kept) * sum(report.values()) / elapsed
            for id, report in zip(servers, reports, strict=True)
        }

    async def _try_move(self, range: Candidate, target: str) -> bool:
        try:
            await self.move(range, target)
        except HypercellError as error:
            logger.info("the range %s stays on %s: %s", range.id, range.owner, error)
            return False
        return True
