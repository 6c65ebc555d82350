"""Group commit: whatever queues up during one append and sync goes out together in the next."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable
from typing import Protocol

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.model.limits import KIB, MIB
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS, Backoff
from hypercell.runtime.settings import Settings
from hypercell.storage.health import RECHECK_SECONDS, Operation, StorageHealth
from hypercell.storage.interface import Storage
from hypercell_idl.rangeserver import Durability
from hypercell_rangeserver.log import format
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.log.segments import Segments

GROUP_BYTES = 16 * MIB  # no write is added to a group that has passed this
INLINE_COMPRESSION_BYTES = 64 * KIB  # a larger body is compressed off the event loop
SEAL_SECONDS = 0.1  # after this idle time, an empty record is appended to show that the last commit was synced
LEAST_SEGMENTS = 8  # segments are at most log.max_size / this, so that the log can be trimmed in steps

logger = logging.getLogger(__name__)


class Commit(Protocol):
    """Something that waits for the log."""

    entry: Entry | None
    durability: Durability

    def sent(self) -> None:
        """Called during the append, so that work done here overlaps with the I/O."""

    def settle(self, error: HypercellError | None) -> None: ...


class LogWriter:
    """Commits are sent and settled in the order in which they came. `run` must be running."""

    def __init__(
        self, storage: Storage, log: str, settings: Settings, health: StorageHealth, on_fenced: Callable[[str], None]
    ) -> None:
        segment_size = min(settings.log_segment_size, settings.log_max_size // LEAST_SEGMENTS)
        self.segments = Segments(storage, log, segment_size)
        self.between_commits = asyncio.Lock()  # while it is held, no commit is in flight
        self.lost_until = 0  # a segment has vanished, so writes up to this revision are safe only once flushed
        self._health = health
        self._compress = storage.is_remote
        self._timeout = settings.request_timeout
        self._on_fenced = on_fenced
        self._queue: deque[Commit] = deque()
        self._has_work = asyncio.Event()
        self._commits = 0
        self._sealed_commits = 0
        self._seal_timer: asyncio.TimerHandle | None = None

    def append(self, commit: Commit) -> None:
        self._queue.append(commit)
        self._has_work.set()

    def sync(self) -> asyncio.Future[None]:
        """Make all that was logged so far durable."""
        self.append(marker := _Marker(Durability.SYNC))
        return marker.done

    async def retry_while_failing(self) -> None:
        """Only an append can show that the log works again, and writers may have given up."""
        while True:
            await asyncio.sleep(4 * RECHECK_SECONDS)
            if self._health.is_failing(Operation.LOG_APPEND):
                with contextlib.suppress(HypercellError):
                    await self.sync()

    async def run(self) -> None:
        group: list[Commit] = []
        try:
            while True:
                await self._has_work.wait()
                async with self.between_commits:
                    group = self._take_group()
                    error = await self._commit(group)
                    for commit in group:
                        commit.settle(error)
                    group = []
                if error:
                    await asyncio.sleep(LONGEST_PAUSE_SECONDS)  # each attempt abandons a segment
        finally:
            if self._seal_timer:
                self._seal_timer.cancel()
            self._on_fenced("its commit log has stopped")
            for commit in [*group, *self._queue]:
                commit.settle(Fenced("the range server is leaving the cluster"))

    def _take_group(self) -> list[Commit]:
        group, size = [], 0
        while self._queue and size < GROUP_BYTES:
            group.append(commit := self._queue.popleft())
            size += len(commit.entry.cells) if commit.entry else 0
        if not self._queue:
            self._has_work.clear()
        return group

    async def _commit(self, group: list[Commit]) -> HypercellError | None:
        logged = [commit for commit in group if commit.durability is not Durability.NO_LOG]
        entries = [commit.entry for commit in logged if commit.entry]
        sync = any(commit.durability is Durability.SYNC for commit in logged)
        if not logged:
            for commit in group:
                commit.sent()
            return None
        body = format.plain_body(entries)
        if self._compress:
            small = len(body.data) <= INLINE_COMPRESSION_BYTES
            body = format.compressed(body) if small else await asyncio.to_thread(format.compressed, body)
        last_revision = entries[-1].last_revision if entries else 0
        appended, began = self.segments.send(body, last_revision, sync), self._health.begin()
        for commit in group:
            commit.sent()
        backoff = Backoff(self._timeout)
        try:
            while True:
                try:
                    await appended
                    self._health.end(Operation.LOG_APPEND, began, len(body.data), None)
                    break
                except HypercellError as error:
                    self._health.end(Operation.LOG_APPEND, began, len(body.data), error)
                    if error.code is Code.FILE_NOT_FOUND:
                        self.lost_until = self.segments.last_revision
                    self.segments.leave()
                    if isinstance(error, Fenced) or not isinstance(error, Unavailable):
                        raise
                    await backoff.pause(error)
                appended, began = self.segments.send(body, last_revision, sync), self._health.begin()
        except HypercellError as error:
            logger.warning("the commit log failed: %s", error)
            if error.code is Code.FENCED:
                self._on_fenced(error.cause)
            return error
        self.segments.confirm()
        if sync:
            self._commits += 1
            if self._seal_timer is None:
                self._seal_when_quiet()
        return None

    def _seal_when_quiet(self) -> None:
        """With no record after it, damage to the last commit would pass for a torn tail."""
        if self._sealed_commits == self._commits:
            self._seal_timer = None
            self.append(_Marker(Durability.NO_SYNC))
        else:
            self._sealed_commits = self._commits
            self._seal_timer = asyncio.get_running_loop().call_later(SEAL_SECONDS, self._seal_when_quiet)


class _Marker:
    """An empty commit, to sync or seal the log."""

    entry: Entry | None = None

    def __init__(self, durability: Durability) -> None:
        self.durability = durability
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def sent(self) -> None:
        pass

    def settle(self, error: HypercellError | None) -> None:
        if self.done.cancelled():  # with the task that waited for it
            return
        if error and self.durability is Durability.SYNC:
            self.done.set_exception(error)
        else:
            self.done.set_result(None)
