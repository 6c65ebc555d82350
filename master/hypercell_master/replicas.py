"""Tells each range server which read replicas to keep. hypercell/model/replicas.py says where they belong."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from hypercell.catalog import records
from hypercell.catalog.incarnation import sequence_number
from hypercell.catalog.view import RangeState, View
from hypercell.model.errors import HypercellError
from hypercell.model.replicas import ranked_servers
from hypercell.runtime.tasks import Tasks
from hypercell_idl.replicas import HoldReplicas, TableVersion
from hypercell_master.inventory import Inventory

CALL_SECONDS = 5  # then the call is retried, for as long as its server lives
RETRY_SECONDS = 0.1

Held = dict[str, TableVersion]  # by range
Places = list[tuple[str, str]]  # (range, incarnation) for each replica


@dataclass
class _Holder:
    """What the master knows of one server's replicas."""

    confirmed: Held | None = None  # None at first, and after a call that failed
    possible: set[TableVersion] = field(default_factory=set)  # of those, and of every call since
    has_answered: bool = False  # until then, it may have any that an earlier master gave it
    is_being_told: bool = False


class _Placement(NamedTuple):
    """All that decides where a table's replicas are."""

    replica_count: int
    servers: dict[str, str]  # the newest incarnation of each name
    owners: dict[str, str]  # the server's name, by range

    def places(self) -> Places:
        return [
            (range, self.servers[name])
            for range, owner in self.owners.items()
            for name in ranked_servers(range, self.servers.keys() - {owner})[: self.replica_count]
        ]


class _Placed(NamedTuple):
    ranges: list[RangeState]  # the inventory makes a new list after any change, even a flush
    placement: _Placement
    places: Places


class Replicas:
    def __init__(self, master: str, view: View, inventory: Inventory, tasks: Tasks, told: Callable[[], None]) -> None:
        """`told` is called when a call has ended, and must lead to another `step`."""
        self._view = view
        self._inventory = inventory
        self._tasks = tasks
        self._told = told
        self._orders = zip(itertools.repeat(sequence_number(master)), itertools.count())
        self._holders: dict[str, _Holder] = {}  # by incarnation
        self._placed: dict[str, _Placed] = {}  # by table

    def step(self) -> None:
        live, tables = self._view.servers.live, self._inventory.replicated_tables
        self._holders = {id: self._holders.get(id) or _Holder() for id in live}
        self._placed = {table: placed for table, placed in self._placed.items() if table in tables}
        wanted: dict[str, Held] = {id: {} for id in live}
        for table in tables:
            version = table, self._view.table(table).schema.generation
            for range, server in self._places_of(table):
                wanted[server][range] = version
        for id, holder in self._holders.items():
            if holder.confirmed != wanted[id] and not holder.is_being_told:
                holder.is_being_told = True
                holder.possible.update(wanted[id].values())
                self._tasks.spawn(self._tell(holder, HoldReplicas(id, next(self._orders), wanted[id])))

    def are_current(self, table: str) -> bool:
        """Whether no live server can have a replica of a table under an earlier schema, or any if it is dropped."""
        if (stored := self._view.tables.children.get(table)) is None:
            return True
        schema, holders = stored.record.schema, [self._holders.get(id) or _Holder() for id in self._view.servers.live]
        if schema.replica_count and not all(holder.has_answered for holder in holders):
            return False
        generations = {generation for holder in holders for id, generation in holder.possible if id == table}
        return generations <= (set() if stored.record.dropped else {schema.generation})

    def _places_of(self, table: str) -> Places:
        """Ranking takes a hash for each range and server, so it is repeated only if the result may differ."""
        ranges, placed = self._inventory.ranges_of(table), self._placed.get(table)
        if placed is None or placed.ranges is not ranges:
            servers = {member.name: id for id, member in self._view.servers.live.items()}
            # During a failover `log` is still the dead owner. So the next one serves its replica while it replays.
            owners = {range.id: records.name_of(range.record.log or range.record.owner) for range in ranges}
            placement = _Placement(self._view.table(table).schema.replica_count, servers, owners)
            places = placed.places if placed and placed.placement == placement else placement.places()
            placed = self._placed[table] = _Placed(ranges, placement, places)
        return placed.places

    async def _tell(self, holder: _Holder, call: HoldReplicas) -> None:
        try:
            if server := self._view.servers.live.get(call.incarnation):
                await server.channel.call(call, CALL_SECONDS)
                holder.confirmed, holder.possible, holder.has_answered = call.ranges, {*call.ranges.values()}, True
        except HypercellError:
            holder.confirmed = None
            await asyncio.sleep(RETRY_SECONDS)
        holder.is_being_told = False
        self._told()
