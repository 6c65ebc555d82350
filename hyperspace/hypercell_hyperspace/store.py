"""Group commit: writes wait in one queue, and are applied, notified and answered only once synced."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from hypercell.rpc.credentials import SERVICE_PEER, Peer
from hypercell.runtime.clock import Clock
from hypercell_hyperspace.journal import Journal
from hypercell_hyperspace.protocol import Request, Status
from hypercell_hyperspace.transaction import Draft, Outcome
from hypercell_hyperspace.tree import Session, Transaction, Tree
from hypercell_hyperspace.watches import Watches

MAX_BATCH_WRITES = 256  # the rest wait for the next sync
ROLL_BACK_PAUSE_SECONDS = 0.2

logger = logging.getLogger(__name__)


class _Write(NamedTuple):
    session: Session
    request: Request
    done: Callable[[Status, bytes], None]
    peer: Peer


class Store:
    """Only `run` changes the tree. The queue is bounded by what each connection may have outstanding."""

    def __init__(self, journal: Journal, tree: Tree, clock: Clock) -> None:
        self.tree = tree
        self.watches = Watches()
        self._journal = journal
        self._clock = clock
        self._queue: deque[_Write] = deque()
        self._wake = asyncio.Event()
        self._stopping = False
        self._failing = False

    def submit(
        self, session: Session, request: Request, done: Callable[[Status, bytes], None], peer: Peer = SERVICE_PEER
    ) -> None:
        """Queue a write. `done` gets the status and the encoded result, in the order of submission."""
        self._queue.append(_Write(session, request, done, peer))
        self._wake.set()

    def stop(self) -> None:
        """Make `run` return after the current batch; cancelling it would leave a thread writing the journal.

        Connections must be closed first, because that batch may be left in doubt.
        """
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        while not self._stopping:
            if self._queue:
                await self._commit([self._queue.popleft() for _ in range(min(len(self._queue), MAX_BATCH_WRITES))])
            else:
                self._wake.clear()
                await self._wake.wait()
        await self._snapshot()  # now damage to the last write cannot be taken for a torn one

    async def _commit(self, writes: list[_Write]) -> None:
        draft = Draft(self.tree, self._clock.wall_ns() // 1_000_000)
        outcomes = [draft.perform(write.session, write.request, write.peer) for write in writes]
        transactions = [outcome.transaction for outcome in outcomes if outcome.transaction]
        if transactions and not await self._log(transactions):
            outcomes = [self._without_disk(write) for write in writes]
        for write, (status, result, transaction) in zip(writes, outcomes, strict=True):
            if transaction:
                self.tree.apply(transaction)
                self.watches.fire(transaction)
            write.done(status, result)

    def _without_disk(self, write: _Write) -> Outcome:
        """Rerun a write of a failed batch, whose result may depend on others. It succeeds if it changes nothing."""
        outcome = Draft(self.tree, 0).perform(write.session, write.request, write.peer)
        return Outcome(Status.SYSTEM_ERROR) if outcome.transaction else outcome

    async def _log(self, transactions: list[Transaction]) -> bool:
        """Return whether the transactions are durable. If they are not, they never will be."""
        if self._journal.wants_snapshot:
            await self._snapshot()
        try:
            await asyncio.to_thread(self._journal.append, transactions)
        except OSError as error:
            if not self._failing:
                logger.error("refusing writes until %s can be written: %s", self._journal.path, error)
            self._failing = True
            await self._roll_back()
            return False
        if self._failing:
            logger.info("%s can be written again", self._journal.path)
        self._failing = False
        return True

    async def _roll_back(self) -> None:
        """Block writers, but not readers, until the failed append has been truncated away."""
        while not self._stopping:
            try:
                await asyncio.to_thread(self._journal.roll_back)
                return
            except OSError:
                await asyncio.sleep(ROLL_BACK_PAUSE_SECONDS)

    async def _snapshot(self) -> None:
        try:
            await asyncio.to_thread(self._journal.write_snapshot, self.tree.snapshot())
        except OSError as error:
            logger.warning("cannot write a snapshot to %s: %s", self._journal.path, error)
