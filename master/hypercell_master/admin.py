"""Operator requests: drain or stop a server, move ranges, set read-only mode."""

from __future__ import annotations

import asyncio
import contextlib

from msgspec.structs import replace

from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Create, Replace
from hypercell.catalog.records import ClusterRecord
from hypercell.model.errors import Code, HypercellError, Unavailable, quote
from hypercell_idl import master as calls
from hypercell_idl import rangeserver
from hypercell_idl.call import Call
from hypercell_master.balancer import Balancer
from hypercell_master.context import RETRY_SECONDS, Context

CALL_SECONDS = 5  # then the call is retried, for as long as its server lives


class Admin:
    """Each request is idempotent: a retry, to this master or the next, finishes what was begun."""

    def __init__(self, context: Context, balancer: Balancer) -> None:
        self._context = context
        self._view = context.view
        self._balancer = balancer

    async def drain(self, call: calls.Drain) -> None:
        await self._context.until(lambda: True)
        await self._drain(self._view.servers.named(call.server), call.server)

    async def stop(self, call: calls.Stop) -> None:
        """Drain the server, then stop it. The last server is not drained, so its ranges wait for another."""
        view = self._view
        await self._context.until(lambda: True)
        if (server := view.servers.live.get(call.incarnation)) and self._has_successor(call.incarnation):
            await self._drain(call.incarnation, server.name)
        await self._tell(call.incarnation, rangeserver.Stop())
        await self._context.until(lambda: call.incarnation not in view.servers.live)

    async def balance(self, call: calls.Balance) -> None:
        await self._until_served()
        await self._balancer.balance_now()
        await self._until_served()

    async def move_range(self, call: calls.MoveRange) -> None:
        await self._until_served()
        target = self._view.servers.named(call.target)
        if target in self._view.draining.children:
            raise HypercellError(Code.INVALID_OPERATION, f"{call.target} was drained; it takes ranges once it restarts")
        bounds = call.start, call.end
        range = next((r for r in self._view.ranges_of(call.table) if (r.record.start, r.record.end) == bounds), None)
        if range is None:
            raise HypercellError(
                Code.INVALID_ARGUMENT, f"the range that ended at {quote(call.end)} was split, merged or dropped"
            )
        self._context.require_no_problem(range)
        if range.record.owner != target:
            await self._balancer.move(self._context.candidate(range), target)
            await self._until_served()

    async def set_read_only(self, call: calls.SetReadOnly) -> None:
        context = self._context
        cluster = await context.catalog.get(records.CLUSTER, ClusterRecord)
        assert cluster, "the catalog is created with this node"
        changed = replace(cluster.record, read_only=call.read_only)
        await context.incarnation.commit([Replace(records.CLUSTER, changed, cluster.version)])
        await self.tell_all(rangeserver.ReloadReadOnly())

    async def tell_all(self, reload: Call[None]) -> None:
        # A server that this refresh misses joins after the commit, and reads the record before it serves.
        await self._context.until(lambda: True)
        await asyncio.gather(*(self._tell(server, reload) for server in self._view.servers.live))

    async def _drain(self, server: str, name: str) -> None:
        context, view = self._context, self._view

        def is_empty() -> bool:
            if not self._has_successor(server):
                raise HypercellError(Code.INVALID_OPERATION, f"no other range server can take the ranges of {name}")
            return all(range.record.owner != server and range.record.log != server for range in view.live_ranges())

        is_empty()
        with contextlib.suppress(Conflict):
            await context.incarnation.commit([Create(f"{records.DRAINING}/{server}")])
        view.draining.invalidate()
        await context.until(lambda: True)
        self._balancer.wanted.set()
        await context.until(is_empty)

    def _has_successor(self, server: str) -> bool:
        return bool(self._view.servers.live.keys() - self._view.draining.children.keys() - {server})

    async def _until_served(self) -> None:
        context, view = self._context, self._view

        def none_waits() -> bool:
            return all(view.is_served(range) or range.id in context.problems for range in view.live_ranges())

        await context.until(lambda: none_waits() or not view.servers.live)

    async def _tell(self, incarnation: str, call: Call[None]) -> None:
        while server := self._view.servers.live.get(incarnation):
            try:
                await server.channel.call(call, CALL_SECONDS)
                break
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
