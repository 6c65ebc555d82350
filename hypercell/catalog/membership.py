"""Keeps a master or a range server in the cluster, as one incarnation after another."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

from hypercell.catalog.acl_upgrade import upgrade_acls
from hypercell.catalog.connection import Connection
from hypercell.catalog.copy_detection import require_original
from hypercell.catalog.editlog.staleness import Superseded
from hypercell.catalog.identity import join_cluster
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import MASTERS, MemberRecord
from hypercell.catalog.releases import require_same_series
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc.credentials import Credentials
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS
from hypercell.runtime.clock import Clock, TrustedClock
from hypercell.runtime.failpoints import Failpoints
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell.storage.interface import Storage

CONNECT_SECONDS = 30  # the interval between warnings that the catalog is unreachable
REFUSED_SECONDS = 5  # the interval between attempts to rejoin after a non-transient failure

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Environment:
    """The external dependencies of a master or a range server. Tests may replace them."""

    hyperspace: str
    storage: Storage
    settings: Settings
    clock: Clock = field(default_factory=Clock)
    failpoints: Failpoints = field(default_factory=Failpoints)
    dismissed: asyncio.Event = field(default_factory=asyncio.Event)  # set it to exit without a restart
    credentials: Credentials | None = None
    recover_catalog: bool = False  # whether the first incarnation may rebuild an empty catalog from storage

    @cached_property
    def time(self) -> TrustedClock:
        """Shared by all incarnations, so that a process that rejoins still knows the cluster's time."""
        return TrustedClock(self.clock)


# The work of an incarnation: entered when it begins, and exited when it ends or the process stops.
Life = Callable[[Incarnation], AbstractAsyncContextManager[object]]


@asynccontextmanager
async def membership(env: Environment, parent: str, member: MemberRecord, life: Life) -> AsyncIterator[None]:
    """Enter once the first incarnation is running. Raise if the catalog and the storage do not match.

    If another catalog later takes over the storage, this sets `env.dismissed` and raises on exit.
    """
    joined: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def live_on() -> None:
        while True:
            try:
                may_recover = env.recover_catalog and not joined.done()
                async with _incarnation(env, parent, member, may_recover) as incarnation, life(incarnation):
                    logger.info("%s has joined", incarnation.id)
                    if not joined.done():
                        joined.set_result(None)
                    await incarnation.ended.wait()
            except Exception as error:
                is_transient = _is_transient(error)
                if not is_transient and not joined.done():
                    raise
                if isinstance(error, Superseded):
                    env.dismissed.set()
                    raise
                logger.warning("cannot join the cluster yet: %s", error, exc_info=not isinstance(error, HypercellError))
                await asyncio.sleep(LONGEST_PAUSE_SECONDS if is_transient else REFUSED_SECONDS)

    tasks = Tasks()
    living = tasks.start(live_on())
    try:
        await asyncio.wait([joined, living], return_when=asyncio.FIRST_COMPLETED)
        if living.done():
            living.result()
        yield
        if living.done():
            living.result()
    finally:
        await tasks.close()


def _is_transient(error: Exception) -> bool:
    no_answer = isinstance(error, HypercellError) and error.code is Code.CONNECT_ERROR_HYPERSPACE
    return no_answer or isinstance(error, Unavailable)


@asynccontextmanager
async def _incarnation(
    env: Environment, parent: str, member: MemberRecord, may_recover: bool
) -> AsyncIterator[Incarnation]:
    catalog = await Connection.open(env.hyperspace, env.settings.session_timeout, CONNECT_SECONDS, env.credentials)
    try:
        await require_same_series(catalog)
        head = await join_cluster(catalog, env.storage, may_recover=may_recover)
        await upgrade_acls(catalog)
        incarnation = await Incarnation.begin(catalog, parent, member, env.clock, head.epoch)
        try:
            if parent == MASTERS:  # a master always publishes first, so only masters check
                await require_original(catalog, f"{parent}/{incarnation.id}")
            yield incarnation
        finally:
            await incarnation.close()
    finally:
        await catalog.close()
