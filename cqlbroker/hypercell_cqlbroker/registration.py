"""Keeps a gateway listed in the catalog, and follows the others that are."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from hypercell.catalog import records
from hypercell.catalog.connection import Conflict, Create
from hypercell.catalog.records import GATEWAYS, MemberRecord
from hypercell.catalog.watching import follow
from hypercell.client.cluster import Cluster
from hypercell.cql.native.ring import Node, Ring
from hypercell.rpc.address import split_address
from hypercell.runtime.tasks import SharedRun
from hypercell_cqlbroker import messages


class Registration:
    """Its node is ephemeral, and is made again whenever it is found missing. Nodes with one address count as one.

    `announce` gets the type of each event, the change, and the host and the port of the gateway that it is about.
    """

    def __init__(
        self, cluster: Cluster, cluster_id: str, member: MemberRecord, announce: Callable[[str, str, str, int], None]
    ) -> None:
        self.ring = Ring(Node(*split_address(member.address), cluster_id), [])
        self.reload = SharedRun(self._reload, cluster.tasks)
        self._cluster, self._member, self._announce = cluster, member, announce
        self._own_name = ""
        self._members: dict[str, MemberRecord] = {}  # by the name of the node
        self._changed = asyncio.Event()
        self._changed.set()
        cluster.tasks.spawn(follow(self._changed, self.reload))

    async def _reload(self) -> None:
        catalog, local = self._cluster.catalog, self.ring.local
        await self._cluster.sync_catalog()
        while self._own_name not in (names := await catalog.children(GATEWAYS, self._changed.set)):
            if not names:
                with contextlib.suppress(Conflict):
                    await catalog.commit([Create(GATEWAYS)])
            made = await catalog.create_member(f"{GATEWAYS}/{records.new_id()}-", self._member)
            self._own_name = made.rpartition("/")[2]
        new = await catalog.get_each(GATEWAYS, [name for name in names if name not in self._members], MemberRecord)
        known = self._members | {name: stored.record for name, stored in new.items()}
        self._members = {name: known[name] for name in names if name in known}
        nodes = {Node(*split_address(member.address), local.cluster) for member in self._members.values()}
        if (peers := nodes - {local}) != (old := set(self.ring.peers)):
            self.ring = Ring(local, nodes)
            for node in sorted(old - peers):
                self._announce(messages.STATUS_CHANGE, "DOWN", node.host, node.port)
                self._announce(messages.TOPOLOGY_CHANGE, "REMOVED_NODE", node.host, node.port)
            for node in sorted(peers - old):
                self._announce(messages.TOPOLOGY_CHANGE, "NEW_NODE", node.host, node.port)
                self._announce(messages.STATUS_CHANGE, "UP", node.host, node.port)
