"""The hyperspace process."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hypercell.catalog.records import ProcessRecord, encode
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import join_address, split_address
from hypercell.rpc.credentials import serving_with
from hypercell.runtime.budget import Budgets
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks
from hypercell.service.options import ServiceOptions
from hypercell_hyperspace.connection import Connection
from hypercell_hyperspace.journal import Journal
from hypercell_hyperspace.protocol import Op, Request, Status
from hypercell_hyperspace.sessions import TICK_SECONDS, Sessions
from hypercell_hyperspace.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HyperspaceOptions(ServiceOptions):
    dir: str

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--dir", required=True, help="the directory for its state")


@contextlib.asynccontextmanager
async def serve(options: HyperspaceOptions) -> AsyncIterator[str]:
    if not options.dir:
        raise HypercellError(Code.BAD_CONFIGURATION, "hyperspace needs a directory for its state")
    host, port = split_address(options.listen)
    clock, tasks, budgets = Clock(), Tasks(), Budgets.of(options.settings.memory_in_flight)
    connections: set[Connection] = set()
    with contextlib.closing(Journal(Path(options.dir).absolute(), options.settings.hyperspace_reserve_size)) as journal:
        store = Store(journal, journal.recover(), clock)
        sessions = Sessions(store.tree.sessions.values(), clock)
        listener = await asyncio.get_running_loop().create_server(
            lambda: Connection(store, sessions, connections, budgets, about),
            host,
            port,
            backlog=1024,
            start_serving=False,
            **serving_with(options.credentials),
        )
        address = join_address(host, listener.sockets[0].getsockname()[1])
        about: bytes = encode(ProcessRecord(options.describe("hyperspace", address)))
        committing = asyncio.create_task(_commit(store, asyncio.current_task()))
        tasks.spawn(_expire(store, sessions))
        try:
            await listener.start_serving()
            yield address
        finally:
            listener.close()
            await tasks.close()
            for connection in list(connections):
                connection.hang_up()
            store.stop()
            await committing


async def _commit(store: Store, owner: asyncio.Task[object] | None) -> None:
    """Run the store. A server that cannot commit must end, and not go on answering pings."""
    try:
        await store.run()
    except Exception:
        if owner:
            owner.cancel()
        raise


async def _expire(store: Store, sessions: Sessions) -> None:
    closing: set[int] = set()  # sessions whose close is in the store's queue

    def settled(session: int, status: Status, result: bytes) -> None:
        closing.remove(session)

    while True:
        await asyncio.sleep(TICK_SECONDS)
        for lease in sessions.tick():
            logger.info("session %#x expired", lease.session.id)
            if lease.hang_up:
                lease.hang_up()
        # Scanning the tree also finds the sessions whose close failed earlier.
        for session in store.tree.sessions.values():
            if session.id not in sessions and session.id not in closing:
                closing.add(session.id)
                store.submit(session, Request(Op.CLOSE), partial(settled, session.id))
