"""Group commit: whatever queues up during one append and sync goes out together in the next."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, Protocol

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.model.limits import KIB, MIB
from hypercell.runtime.backoff import LONGEST_PAUSE_SECONDS, Backoff
from hypercell.runtime.eager_future import when_done
from hypercell.runtime.settings import Settings
from hypercell.storage.health import RECHECK_SECONDS, Operation, StorageHealth
from hypercell.storage.interface import Storage
from hypercell_idl.rangeserver import Durability
from hypercell_rangeserver.log import format
from hypercell_rangeserver.log.format import Body, Entry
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
    """Commits are sent and settled in the order in which they came. `run` must be running.

    One group is in flight at a time. Callbacks take it from the queue to its settling, which is much cheaper than a
    task. `run` does only what has to wait: compressing a large group, and retrying.
    """

    def __init__(
        self, storage: Storage, log: str, settings: Settings, health: StorageHealth, on_fenced: Callable[[str], None]
    ) -> None:
        segment_size = min(settings.log_segment_size, settings.log_max_size // LEAST_SEGMENTS)
        self.segments = Segments(storage, log, segment_size)
        self.between_commits = _Pause(self._group_settled, self._wake)  # while it is held, no commit is in flight
        self.lost_until = 0  # a segment has vanished, so writes up to this revision are safe only once flushed
        self._health = health
        self._compress = storage.is_remote
        self._timeout = settings.request_timeout
        self._on_fenced = on_fenced
        self._loop = asyncio.get_running_loop()
        self._queue: deque[Commit] = deque()
        self._group: list[Commit] = []  # in flight
        self._is_running = False
        self._is_idle = False  # whether the next commit has to wake it
        self._slow_steps = asyncio.Queue[Callable[[], Awaitable[None]]]()
        self._settling: asyncio.Future[None] | None = None  # of the group, if a pause waits for that
        self._commits = 0
        self._sealed_commits = 0
        self._seal_timer: asyncio.TimerHandle | None = None

    def append(self, commit: Commit) -> None:
        self._queue.append(commit)
        self._wake()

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
        self._is_running = self._is_idle = True
        self._wake()
        try:
            while True:
                await (await self._slow_steps.get())()
        finally:
            self._is_running = self._is_idle = False
            if self._seal_timer:
                self._seal_timer.cancel()
            self._on_fenced("its commit log has stopped")
            self._group += self._queue
            self._queue.clear()
            self._settle(Fenced("the range server is leaving the cluster"))

    def _wake(self) -> None:
        """Wait for the end of this turn of the event loop, whose commits then share a group."""
        if self._is_idle:
            self._is_idle = False
            self._loop.call_soon(self._send_group)

    def _send_group(self) -> None:
        if not (self._queue and self._is_running) or self.between_commits.locked():
            self._is_idle = self._is_running
            return
        queue, group, entries, size, is_logged, sync = self._queue, self._group, [], 0, False, False
        while queue and size < GROUP_BYTES:
            group.append(commit := queue.popleft())
            size += len(entry.cells) if (entry := commit.entry) else 0
            if commit.durability is not Durability.NO_LOG:
                is_logged, sync = True, sync or commit.durability is Durability.SYNC
                if entry:
                    entries.append(entry)
        try:
            if not is_logged:
                self._note_sent()
                self._settle(None)
                self._loop.call_soon(self._send_group)
                return
            body, last_revision = format.plain_body(entries), entries[-1].last_revision if entries else 0
            if self._compress and len(body.data) > INLINE_COMPRESSION_BYTES:
                self._slow_steps.put_nowait(partial(self._compress_and_send, body, last_revision, sync))
            else:
                self._send(format.compressed(body) if self._compress else body, last_revision, sync)
        except Exception as error:
            self._slow_steps.put_nowait(partial(_fail, error))

    async def _compress_and_send(self, body: Body, last_revision: int, sync: bool) -> None:
        self._send(await asyncio.to_thread(format.compressed, body), last_revision, sync)

    def _send(self, body: Body, last_revision: int, sync: bool) -> None:
        appended = self.segments.send(body, last_revision, sync)
        self._note_sent()
        when_done(appended, partial(self._answered, body, last_revision, sync, self._health.begin()))

    def _note_sent(self) -> None:
        for commit in self._group:
            commit.sent()

    def _answered(
        self, body: Body, last_revision: int, sync: bool, began: float, appended: asyncio.Future[None]
    ) -> None:
        if appended.cancelled() or appended.exception() or not self._is_running:
            self._slow_steps.put_nowait(partial(self._retry, body, last_revision, sync, began, appended))
            return
        try:
            self._health.end(Operation.LOG_APPEND, began, len(body.data), None)
            self._confirm(sync)
        except Exception as error:
            self._slow_steps.put_nowait(partial(_fail, error))

    async def _retry(
        self, body: Body, last_revision: int, sync: bool, began: float, appended: asyncio.Future[None]
    ) -> None:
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
            self._settle(error)
            await asyncio.sleep(LONGEST_PAUSE_SECONDS)  # each attempt abandons a segment
            self._send_group()
        else:
            self._confirm(sync)

    def _confirm(self, sync: bool) -> None:
        self.segments.confirm()
        if sync:
            self._commits += 1
            if self._seal_timer is None:
                self._seal_when_quiet()
        self._settle(None)
        self._send_group()

    def _settle(self, error: HypercellError | None) -> None:
        group, self._group = self._group, []
        if self._settling:
            self._settling.set_result(None)
            self._settling = None
        for commit in group:
            commit.settle(error)

    async def _group_settled(self) -> None:
        if self._group:
            self._settling = self._settling or self._loop.create_future()
            await asyncio.shield(self._settling)

    def _seal_when_quiet(self) -> None:
        """With no record after it, damage to the last commit would pass for a torn tail."""
        if self._sealed_commits == self._commits:
            self._seal_timer = None
            self.append(_Marker(Durability.NO_SYNC))
        else:
            self._sealed_commits = self._commits
            self._seal_timer = self._loop.call_later(SEAL_SECONDS, self._seal_when_quiet)


async def _fail(error: Exception) -> None:
    """A bug in a callback has left the log's state unknown, so it must end `run`."""
    raise error


class _Pause(asyncio.Lock):
    def __init__(self, group_settled: Callable[[], Awaitable[None]], resume: Callable[[], None]) -> None:
        super().__init__()
        self._group_settled = group_settled
        self._resume = resume

    async def acquire(self) -> Literal[True]:
        await super().acquire()
        try:
            await self._group_settled()
        except BaseException:
            self.release()
            raise
        return True

    def release(self) -> None:
        super().release()
        self._resume()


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
