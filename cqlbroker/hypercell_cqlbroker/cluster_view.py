"""What a gateway knows of its cluster beyond what any client does: the rights, and the other gateways."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from hypercell.catalog.records import MemberRecord
from hypercell.catalog.watching import follow
from hypercell.client.client import Client
from hypercell.cql.native.cluster_view import ClusterView
from hypercell.cql.native.ring import Ring
from hypercell.cql.schema import Event
from hypercell.runtime.clock import Clock
from hypercell_cqlbroker.registration import Registration


class GatewayView(ClusterView):
    """It reads with the service's own rights, and follows the catalog by watches."""

    def __init__(
        self,
        client: Client,
        cluster_id: str,
        member: MemberRecord,
        clock: Clock,
        announce_schema: Callable[[Event], None],
        announce_node: Callable[[str, str, str, int], None],
    ) -> None:
        cluster, changed = client.cluster, asyncio.Event()
        super().__init__(client, clock, changed.set, announce_schema)
        self.grants = client.follow_grants()
        self.registration = Registration(cluster, cluster_id, member, announce_node)
        cluster.tasks.spawn(follow(changed, self.followed.reload))

    @property
    def ring(self) -> Ring:
        return self.registration.ring

    async def load(self) -> None:
        for reload in (self.grants.reload, self.registration.reload):
            await self.client.cluster.retry(reload)
        await super().load()
