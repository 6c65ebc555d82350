"""What a process knows of its cluster in order to run CQL: the schema, the time and the batch log."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from hypercell.catalog import records
from hypercell.catalog.records import BATCH_LOG_PATH, KEYSPACES
from hypercell.catalog.session import Watch
from hypercell.client.client import Client
from hypercell.cql import schema_calls
from hypercell.cql.followed_schema import FollowedSchema
from hypercell.cql.native.cluster_clock import ClusterClock
from hypercell.cql.native.ring import Node, Ring
from hypercell.cql.plans import batch_log
from hypercell.cql.schema import Event
from hypercell.model.errors import Unavailable
from hypercell.model.units import SECOND
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import SharedRun
from hypercell.typed.rows import TypedRows


class ClusterView:
    """The schema is read when it is asked for. `watch` and `on_event` are `FollowedSchema`'s."""

    def __init__(
        self, client: Client, clock: Clock, watch: Watch | None = None, on_event: Callable[[Event], None] | None = None
    ) -> None:
        cluster = client.cluster
        self.client, self.clock = client, ClusterClock(cluster, clock)
        self.started_at = clock.wall_ns() // SECOND
        self.followed = FollowedSchema(cluster.catalog, cluster.sync_catalog, cluster.tasks, watch, on_event)
        self._has_batch_log = False

    @property
    def ring(self) -> Ring:
        """A process that is no gateway shows itself as the only node, with no port."""
        return Ring(Node("127.0.0.1", 0, ""), [])

    async def load(self) -> None:
        """Read the schema and the time, and follow the time from then on."""
        await self.reload_schema()
        await self.clock.ask()
        self.client.cluster.tasks.spawn(self.clock.follow())

    async def reload_schema(self) -> None:
        await self.client.cluster.retry(self.followed.reload)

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


class UserView(ClusterView):
    """For a client that has only a user's rights, to which the servers show only the keyspaces that it may read."""

    def __init__(self, client: Client, clock: Clock) -> None:
        super().__init__(client, clock)
        self._visible: list[str] = []
        self._reload = SharedRun(self._read, client.cluster.tasks)

    async def reload_schema(self) -> None:
        await self.client.cluster.retry(self._reload)

    async def _read(self) -> None:
        """A grant is not in the log of schema edits, so read everything again when other keyspaces are visible."""
        cluster, followed = self.client.cluster, self.followed
        if (visible := sorted(await cluster.catalog.children(KEYSPACES))) != self._visible:
            followed = FollowedSchema(cluster.catalog, cluster.sync_catalog, cluster.tasks)
        await followed.reload()
        self.followed, self._visible = followed, visible
