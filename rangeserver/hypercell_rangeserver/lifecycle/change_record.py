"""A range's ordered record of its changes: the cells of each log entry that was synced, in revision order.

It is complete for the revisions in (`feed.since`, `durable`]. Those up to the range's `flushed_revision` are in change
files, which the flushes commit with their cell stores. The later ones are in memory, so no reader holds the log back.
After a crash, the replay of the log puts them there again.
"""

from __future__ import annotations

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Iterator
from operator import attrgetter

from hypercell.model.errors import Code, Corrupt, HypercellError, Unavailable
from hypercell.model.kernels.changes import select_changes
from hypercell.model.ranges import ChangeFile, Feed
from hypercell.model.scanspec import MAX_TIME
from hypercell.runtime.budget import Claim
from hypercell_rangeserver.changes.buffer import ChangeBuffer
from hypercell_rangeserver.changes.format import Encoded, Entries
from hypercell_rangeserver.changes.reader import ChangeFileReader
from hypercell_rangeserver.engine.tree import LsmTree
from hypercell_rangeserver.log.format import Entry

_last_revision = attrgetter("last_revision")


class ChangeRecord:
    """It stays empty while the range's record has no `feed`."""

    def __init__(self, tree: LsmTree, files: ChangeFileReader, committing: asyncio.Lock) -> None:
        """`committing` is held while the range's record is being changed."""
        self._tree = tree
        # The table's views may lack the changes with later revisions, so those are kept however old they are.
        self.needed_after = max(views.applied, self.feed.since) if (views := tree.record.views) else MAX_TIME
        self.listeners: set[Callable[[], None]] = set()  # called within `wake_readers`; they must not raise
        self.unsynced: list[Entry] = []  # those in the log's commit that is under way
        self._files = files
        self._committing = committing
        self._buffers: list[ChangeBuffer] = []  # oldest first; none is empty
        self._growing: ChangeBuffer | None = None  # the last, unless it is frozen
        self._is_encoding = False
        self._next_change: asyncio.Future[None] | None = None
        tree.on_close.append(self._close)

    @property
    def feed(self) -> Feed:
        if (feed := self._tree.record.feed) is None:
            raise HypercellError(Code.INVALID_OPERATION, "the table does not keep its changes")
        return feed

    @property
    def durable(self) -> int:
        """The revision of the last change that was synced. Every later write, on any server, gets a greater one."""
        return self._buffers[-1].last_revision if self._buffers else self._tree.record.flushed_revision

    @property
    def memory(self) -> int:
        return sum(buffer.memory for buffer in self._buffers) if self._buffers else 0

    def follow_views(self) -> None:
        """Call after a commit that may have added or dropped views, discarded changes, or restamped the range.

        It does not go back to the record's `views.applied`, since the changes after that may be expiring already.
        """
        has_views = self._tree.record.views is not None
        self.needed_after = max(min(self.needed_after, self.durable), self.feed.since) if has_views else MAX_TIME

    def add(self, entry: Entry) -> None:
        """Call once the entry is synced, in the order of the log."""
        if not entry.cells or self._tree.closed:
            return
        if (buffer := self._growing) is None:
            self._buffers.append(buffer := ChangeBuffer())
            self._growing = buffer
        before = buffer.memory
        buffer.add(entry.cells, entry.last_revision)
        self._tree.engine.memory.charge(cells=buffer.memory - before)
        if buffer.has_block_to_encode and not self._is_encoding and self._tree.layout.schema.change_retention:
            self._is_encoding = True
            self._tree.engine.tasks.spawn(self._encode())

    def add_synced(self) -> None:
        """Call before any write of the log's commit is acknowledged, so that the listeners hear of them all first."""
        entries, self.unsynced = self.unsynced, []
        for entry in entries:
            self.add(entry)
        self.wake_readers()

    def freeze(self) -> None:
        """Call when a flush freezes the cell caches, so that no block has changes from both before and after that."""
        self._growing = None

    def forget_through(self, revision: int) -> None:
        """Call once a flush up to this revision is committed."""
        before = self.memory
        del self._buffers[: bisect_right(self._buffers, revision, key=_last_revision)]
        self._tree.engine.memory.charge(cells=self.memory - before)

    def next_change(self) -> asyncio.Future[None]:
        """Return a future that is done at the next change, or when the range pauses or closes. Do not cancel it."""
        self._next_change = self._next_change or asyncio.get_running_loop().create_future()
        return self._next_change

    def wake_readers(self) -> None:
        waiting, self._next_change = self._next_change, None
        if waiting:
            waiting.set_result(None)
        for listener in [*self.listeners]:
            listener()

    def few_after(self, revision: int, most_bytes: int) -> bytes | None:
        """Return all the changes after a revision, if they are at hand in memory and take no more than this."""
        if revision < self.feed.since or self._file_after(revision):
            return None
        entries: list[bytes] = []
        for buffer in self._buffers:
            if (more := buffer.plain_after(revision, most_bytes)) is None:
                return None
            entries += more
            most_bytes -= sum(map(len, more))
        return b"".join(entries)

    def unflushed(self, after: int, until: int = MAX_TIME) -> Iterator[Entries | Encoded]:
        """Yield the changes in memory, a block's worth at a time. `until` is a revision at which they were frozen."""
        for buffer in self._buffers[: bisect_right(self._buffers, until, key=_last_revision)]:
            yield from buffer.runs_after(after)

    async def read(self, start: bytes, end: bytes, after: int) -> tuple[bytes, int]:
        """Return the next changes to the rows in (start, end], and the revision up to which they are complete.

        They come from about a megabyte of whole log entries. There may be none, though more follow.
        """
        if after < self.feed.since:
            raise HypercellError(Code.CURSOR_EXPIRED, "the table no longer has the changes that follow this cursor")
        if file := self._file_after(after):
            cells, through = await self._read_file(file, after)
        elif (run := next(self.unflushed(after), None)) is None:
            cells, through = b"", max(after, self.durable)
        elif isinstance(run, Entries):
            cells, through = b"".join(run.cells), run.last_revision
        else:
            with Claim(self._tree.engine.memory.pages) as claim:
                await claim.hold(run.cell_bytes)
                cells, through = await asyncio.to_thread(run.decoded), run.last_revision
        return select_changes(cells, start, end, after), through

    async def _encode(self) -> None:
        try:
            while (buffer := self._growing) and buffer.has_block_to_encode:
                entries, room = buffer.next_to_encode()
                block = await asyncio.to_thread(entries.encoded, room)
                if buffer is self._growing:
                    before = buffer.memory
                    buffer.add_block(block)
                    self._tree.engine.memory.charge(cells=buffer.memory - before)
        finally:
            self._is_encoding = False

    def _file_after(self, revision: int) -> ChangeFile | None:
        files = self.feed.files
        at = bisect_right(files, revision, key=_last_revision)
        return files[at] if at < len(files) else None

    async def _read_file(self, file: ChangeFile, after: int) -> tuple[bytes, int]:
        try:
            blocks = await self._files.blocks(file)
            if (at := bisect_right(blocks, after, key=_last_revision)) == len(blocks):
                return b"", file.last_revision
            with Claim(self._tree.engine.memory.pages) as claim:
                await claim.hold(blocks[at].cell_bytes)
                return await self._files.cells(file, blocks[at]), blocks[at].last_revision
        except Corrupt:
            async with self._committing:  # the file may be deleted before the record that drops it is applied here
                self._tree.require_open()
                if file.path not in self._tree.record.paths:
                    raise Unavailable(Code.BUSY, f"the change file {file.path} was replaced") from None
            raise

    def _close(self) -> None:
        self.freeze()
        self.forget_through(MAX_TIME)
        self.wake_readers()
