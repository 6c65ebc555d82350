"""Keeps a master or a range server in the cluster, as one incarnation after another."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

from hypercell.catalog.acl_upgrade import settle_acls
from hypercell.catalog.connection import Connection
from hypercell.catalog.copy_detection import require_original
from hypercell.catalog.editlog.staleness import Superseded
from hypercell.catalog.identity import join_cluster
from hypercell.catalog.incarnation import Incarnation
from hypercell.catalog.records import MASTERS, MemberRecord
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.rpc.credentials import Credentials
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS
from hypercell.runtime.clock import Clock, TrustedClock
from hypercell.runtime.failpoints import Failpoints
from hypercell.runtime.settings import Settings
from hypercell.runtime.tasks import Tasks
from hypercell.storage.interface import Storage

CONNECT_SECONDS = 30  # between complaints that the catalog is away
REFUSED_SECONDS = 5  # between tries to rejoin, after a failure that will not pass by itself

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Environment:
    """All that a master or a range server takes from outside, and that a test may replace."""

    hyperspace: str
    storage: Storage
    settings: Settings
    clock: Clock = field(default_factory=Clock)
    failpoints: Failpoints = field(default_factory=Failpoints)
    dismissed: asyncio.Event = field(default_factory=asyncio.Event)  # setting it ends the process for good
    credentials: Credentials | None = None
    recover_catalog: bool = False  # whether the first incarnation may rebuild an empty catalog from storage

    @cached_property
    def time(self) -> TrustedClock:
        """It outlasts an incarnation, so that a process which rejoins still knows the cluster's time."""
        return TrustedClock(self.clock)


# What an incarnation does: entered when it begins, and left when it has ended or the process stops.
Life = Callable[[Incarnation], AbstractAsyncContextManager[object]]


@asynccontextmanager
async def membership(env: Environment, parent: str, member: MemberRecord, life: Life) -> AsyncIterator[None]:
    """Enters once the first incarnation is under way; fails if the catalog and the storage do not match.

    If another catalog takes the storage over later, this dismisses the process, and fails on the way out.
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
                passing = _will_pass(error)
                if not passing and not joined.done():
                    raise
                if isinstance(error, Superseded):
                    env.dismissed.set()
                    raise
                logger.warning("cannot join the cluster yet: %s", error, exc_info=not isinstance(error, HypercellError))
                await asyncio.sleep(LONGEST_PAUSE_SECONDS if passing else REFUSED_SECONDS)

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


def _will_pass(error: Exception) -> bool:
    no_answer = isinstance(error, HypercellError) and error.code is Code.CONNECT_ERROR_HYPERSPACE
    return no_answer or isinstance(error, Unavailable)


@asynccontextmanager
async def _incarnation(
    env: Environment, parent: str, member: MemberRecord, may_recover: bool
) -> AsyncIterator[Incarnation]:
    catalog = await Connection.open(env.hyperspace, env.settings.session_timeout, CONNECT_SECONDS, env.credentials)
    try:
        head = await join_cluster(catalog, env.storage, may_recover=may_recover)
        await settle_acls(catalog)
        incarnation = await Incarnation.begin(catalog, parent, member, env.clock, head.epoch)
        try:
            if parent == MASTERS:  # no one publishes before a master has
                await require_original(catalog, f"{parent}/{incarnation.id}")
            yield incarnation
        finally:
            await incarnation.close()
    finally:
        await catalog.close()
