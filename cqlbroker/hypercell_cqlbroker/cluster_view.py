"""What a gateway knows of its cluster: the schema, the rights, the time, the other gateways, and the batch log."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from hypercell.catalog import records
from hypercell.catalog.records import BATCH_LOG_PATH, MemberRecord
from hypercell.catalog.watching import follow
from hypercell.client.client import Client
from hypercell.cql import schema_calls
from hypercell.cql.followed_schema import FollowedSchema
from hypercell.cql.plans import batch_log
from hypercell.cql.schema import Event
from hypercell.model.errors import Unavailable
from hypercell.model.units import SECOND
from hypercell.runtime.clock import Clock
from hypercell.typed.rows import TypedRows
from hypercell_cqlbroker.cluster_clock import ClusterClock
from hypercell_cqlbroker.registration import Registration


class ClusterView:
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
        self.client, self.clock = client, ClusterClock(cluster, clock)
        self.started_at = clock.wall_ns() // SECOND
        self.grants = client.follow_grants()
        self.followed = FollowedSchema(
            cluster.catalog, cluster.sync_catalog, cluster.tasks, changed.set, announce_schema
        )
        self.registration = Registration(cluster, cluster_id, member, announce_node)
        self._has_batch_log = False
        cluster.tasks.spawn(follow(changed, self.followed.reload))

    async def load(self) -> None:
        for reload in (self.grants.reload, self.followed.reload, self.registration.reload):
            await self.client.cluster.retry(reload)
        await self.clock.ask()
        self.client.cluster.tasks.spawn(self.clock.follow())

    async def batch_log(self) -> TypedRows:
        """The first logged batch creates it."""
        if not self._has_batch_log:
            await schema_calls.create_batch_log(self.client.cluster, batch_log.TABLE)
            self._has_batch_log = True
        return self.client.typed_table(batch_log.TABLE, BATCH_LOG_PATH)

    async def until_batch_log_exists(self) -> None:
        catalog = self.client.cluster.catalog
        while not self._has_batch_log:
            with contextlib.suppress(Unavailable):
                if await catalog.read(records.name_node(BATCH_LOG_PATH)):
                    self._has_batch_log = True
                    return
            await asyncio.sleep(batch_log.REPLAY_EVERY_SECONDS)
