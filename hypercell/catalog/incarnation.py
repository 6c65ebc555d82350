"""An incarnation: one registration of a master or range server in the catalog. All its changes go through this."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence

from hypercell.catalog.connection import Change, Check, Conflict, Connection, Create, Delete, Replace
from hypercell.catalog.edit_format import encode_edit
from hypercell.catalog.records import EDITS, MemberRecord, as_json
from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.model.ranges import Record
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS
from hypercell.runtime.clock import Clock
from hypercell.runtime.tasks import Tasks, shielded

HEARTBEATS_PER_TIMEOUT = 6
# The lease lasts LEASE_SHARE * session timeout. The remainder covers clock drift, and a ZooKeeper follower that answers
# heartbeats for half a tick (at most timeout / 4) and dies before it reports the session alive.
LEASE_SHARE = 0.7

logger = logging.getLogger(__name__)


class Incarnation:
    """Lasts as long as its ephemeral node. Each of its transactions is conditional on that node."""

    def __init__(self, catalog: Connection, node: str, member: MemberRecord, clock: Clock) -> None:
        self.catalog = catalog
        self.id = node.rpartition("/")[2]
        self.ended = asyncio.Event()
        self.edits = 0  # how many of its transactions have gone into the edit log's outbox
        self.edited = asyncio.Event()
        self._node = node
        self._member = member
        self._clock = clock
        self._lease_end = 0.0
        self._commits = 0  # the version of the node
        self._lock = asyncio.Lock()
        self._tasks = Tasks()

    @classmethod
    async def begin(
        cls, catalog: Connection, parent: str, member: MemberRecord, clock: Clock, epoch: int = 0
    ) -> Incarnation:
        """Register in the catalog. If this fails, close the connection, because the node may still exist."""
        if "/" in member.name or not member.name.isprintable():
            raise HypercellError(Code.BAD_CONFIGURATION, f"the name {member.name!r} has a '/' or a control character")
        sent = clock.monotonic()
        prefix = f"{parent}/{member.name}.e{epoch}-" if epoch else f"{parent}/{member.name}-"
        self = cls(catalog, await catalog.create_member(prefix, member), member, clock)
        # A new session might reach a catalog that was emptied, or restored from a copy that has this node.
        catalog.never_renew(lambda: self.end("its session has expired"))
        self._renew(sent)
        self._tasks.spawn(self._send_heartbeats())
        return self

    def holds_lease(self) -> bool:
        """Whether it is certain that no one has taken over yet."""
        return self._clock.monotonic() < self._lease_end

    def end(self, why: str) -> None:
        self._lease_end = 0.0
        if not self.ended.is_set():
            logger.warning("%s has ended: %s", self.id, why)
            self.ended.set()

    async def close(self) -> None:
        self._lease_end = 0.0
        self.ended.set()
        await self._tasks.close()

    async def commit(self, changes: Sequence[Change]) -> None:
        """Apply the changes exactly once, and retry for as long as the catalog is unreachable.

        After `Conflict` or LIMIT_EXCEEDED they were not applied. After `Fenced`, the outcome is unknown. They survive
        the loss of the catalog only once they are published (editlog/publisher.py).
        """
        await shielded(self._tasks.start(self._commit([*changes, _edit_of(changes)], is_edit=True)))

    async def commit_hint(self, changes: Sequence[Change]) -> None:
        """Like `commit`, but bypasses the edit log. For data that a recovered catalog does not need."""
        await shielded(self._tasks.start(self._commit(changes, is_edit=False)))

    async def _commit(self, changes: Sequence[Change], *, is_edit: bool) -> None:
        # Each transaction also bumps the version of our own node. So it is safe to resend after a lost reply: a
        # conflict on that version means that the first attempt was applied.
        async with self._lock:
            signature = Replace(self._node, self._member, self._commits)
            in_doubt = False
            while not self.ended.is_set():
                try:
                    await self.catalog.commit([signature, *changes])
                except Conflict as conflict:
                    if conflict.change is not signature:
                        raise
                    if conflict.missing or not in_doubt:
                        self.end("its node is gone" if conflict.missing else "its node has changed behind its back")
                        break
                except Unavailable:
                    in_doubt = True
                    await asyncio.sleep(LONGEST_PAUSE_SECONDS)
                    continue
                self._commits += 1
                if is_edit:
                    self.edits += 1
                    self.edited.set()
                return
        raise Fenced(f"{self.id} has ended")

    def _renew(self, sent: float) -> None:
        if not self.ended.is_set():
            self._lease_end = sent + LEASE_SHARE * self.catalog.session_timeout

    async def _send_heartbeats(self) -> None:
        while not self.ended.is_set():
            sent, pause = self._clock.monotonic(), self.catalog.session_timeout / HEARTBEATS_PER_TIMEOUT
            try:
                # A transaction goes through the ensemble's leader; a read could be answered by a stale follower.
                await self.catalog.commit([Check(self._node)])
                self._renew(sent)
            except Conflict:
                self.end("its node is gone")
            except Unavailable:
                pause = LONGEST_PAUSE_SECONDS
            except HypercellError as error:
                self.end(str(error))
            await asyncio.sleep(pause)


def _edit_of(changes: Sequence[Change]) -> Create:
    written = (change for change in changes if not isinstance(change, Check))
    edit = encode_edit((each.node, None if isinstance(each, Delete) else _json(each.record)) for each in written)
    return Create(f"{EDITS}/edit-", edit, sequential=True)


def _json(record: Record | bytes) -> bytes:
    return record if isinstance(record, bytes) else as_json(record)


def sequence_number(incarnation: str) -> int:
    return int(incarnation.rpartition("-")[2])
