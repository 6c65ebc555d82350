"""Detects a copy of a running cluster's catalog, even if the original is idle and publishes no edits."""

from __future__ import annotations

import asyncio
from contextlib import closing

from hypercell.catalog import records
from hypercell.catalog.connection import Connection
from hypercell.catalog.editlog.staleness import Superseded
from hypercell.catalog.members import Members
from hypercell.model.errors import HypercellError
from hypercell.rpc.channel import Channel
from hypercell_idl.member import ReadNodes

ASKED_MEMBERS = 3  # masters, and range servers
ANSWER_SECONDS = 1


async def require_original(catalog: Connection, own_node: str) -> None:
    """Raise if this catalog is a copy: a member that it lists sees the same cluster, but not our new node."""

    async def ask(node: str, channel: Channel) -> None:
        nodes = [records.CLUSTER, node, own_node]
        ours = [found and found[0] for found in await asyncio.gather(*map(catalog.read, nodes))]
        try:
            theirs = [found and found[0] for found in await channel.call(ReadNodes(nodes), ANSWER_SECONDS)]
        except HypercellError:
            return
        if all(ours) and ours[:2] == theirs[:2] and ours[2] != theirs[2] and await catalog.read(own_node):
            raise Superseded(catalog, f"its member {node.rpartition('/')[2]} is running on another catalog")

    for parent in (records.MASTERS, records.SERVERS):
        with closing(Members(catalog, parent, None)) as members:
            await members.reload()
            others = [(f"{parent}/{id}", member.channel) for id, member in members.live.items()][:ASKED_MEMBERS]
            await asyncio.gather(*(ask(node, channel) for node, channel in others if node != own_node))
