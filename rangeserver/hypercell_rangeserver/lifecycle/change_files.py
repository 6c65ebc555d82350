"""The life of a range's change files: a flush adds one, small ones are merged, and old ones expire."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from itertools import takewhile

from msgspec.structs import replace

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.model.kernels.changes import select_changes
from hypercell.model.ranges import CHANGE_FILE, ChangeFile, Feed, RangeRecord
from hypercell.model.scanspec import MAX_TIME
from hypercell.model.units import SECOND
from hypercell.runtime.tasks import dismiss
from hypercell.storage.interface import Storage
from hypercell_rangeserver.changes.format import Encoded, Entries
from hypercell_rangeserver.changes.writer import ChangeFileWriter
from hypercell_rangeserver.lifecycle.range import Range

MAX_FILES = 64  # beyond this they are merged, so that the range's record stays small
MERGED_FILES = 8  # at a time
# A file outlives the retention by 1 / this of it. So a consumer that starts at the oldest change has time to read it.
GRACE_DIVISOR = 8

Runs = AsyncIterator[Entries | Encoded]


@asynccontextmanager
async def flushing_changes(range: Range, last: int) -> AsyncIterator[Callable[[], Awaitable[Callable[[Feed], Feed]]]]:
    """Write the changes in memory up to this revision, if they are kept, while the flush writes its cell stores.

    Yield a function that waits for that, and returns the edit for the flush to commit.
    """
    since = 0 if range.tree.layout.schema.change_retention else min(range.changes.needed_after, last)

    async def runs() -> Runs:
        for run in range.changes.unflushed(since, last):
            yield run

    async def finish() -> Callable[[Feed], Feed]:
        new = [await writing] if writing else []
        return lambda feed: Feed(max(feed.since, since), (*(f for f in feed.files if f.last_revision > since), *new))

    async with _new_file(range, runs()) if any(range.changes.unflushed(since, last)) else nullcontext() as writing:
        yield finish


def oldest_offered(range: Range) -> int:
    """Return the revision after which a consumer with no cursor starts."""
    retention = (range.tree.layout.schema.change_retention or 0) * SECOND
    return max(range.changes.feed.since, min(range.changes.durable, _revision_of_age(range, retention)))


def next_upkeep(range: Range) -> int:
    """Return the nanoseconds until `tend` has work. They are 0 or less if it has some now."""
    feed = range.tree.record.feed
    if feed is None or not feed.files:
        return MAX_TIME
    return 0 if len(feed.files) > MAX_FILES else _time_left(range, feed.files[0])


async def tend(range: Range) -> None:
    if (feed := range.tree.record.feed) is None:
        return
    if expired := [*takewhile(lambda file: _time_left(range, file) <= 0, feed.files)]:
        await range.record_writer.commit(lambda record: without_files_through(expired[-1].path, record))
        range.host.reach("changes.expired")
    elif len(feed.files) > MAX_FILES:
        await _merge(range, best_merge(feed.files))


def without_files_through(path: str, record: RangeRecord) -> RangeRecord:
    """Drop a change file and all before it, so that the record of changes has no gap."""
    files = record.change_files
    for count, file in enumerate(files, 1):
        if file.path == path:
            return replace(record, feed=Feed(file.last_revision, files[count:]))
    return record


def best_merge(files: Sequence[ChangeFile]) -> Sequence[ChangeFile]:
    """Return the oldest files of the lowest level that has enough. So levels only fall from old files to new ones."""
    runs = (files[at : at + MERGED_FILES] for at, _ in enumerate(files[MERGED_FILES - 1 :]))
    return min(runs, key=lambda run: (run[0].level != run[-1].level, run[0].level))


async def _merge(range: Range, inputs: Sequence[ChangeFile]) -> None:
    tree, reader = range.tree, range.host.change_files

    async def runs() -> Runs:
        for file in inputs:
            for block in await reader.blocks(file):
                tree.require_open()
                cells = select_changes(await reader.cells(file, block), tree.start, tree.end, 0)
                yield Entries([cells], block.last_revision)
            yield Entries([], file.last_revision)

    def with_merged(record: RangeRecord) -> RangeRecord:
        files = record.change_files
        if record.feed is None or inputs[0] not in files:  # files leave only from the front
            raise Unavailable(Code.BUSY, "the change files were dropped while they were merged")
        at = files.index(inputs[0])
        merged = replace(output, level=inputs[0].level + 1)
        return replace(record, feed=Feed(record.feed.since, (*files[:at], merged, *files[at + len(inputs) :])))

    async with _new_file(range, runs()) as writing:
        output = await writing
        range.host.reach("changes.merged")
        await range.record_writer.commit(with_merged)


@asynccontextmanager
async def _new_file(range: Range, runs: Runs) -> AsyncIterator[asyncio.Task[ChangeFile]]:
    """Yield the task that writes a file. The file is deleted if the block certainly failed to commit it."""
    engine = range.host.engine
    path = engine.new_store_path(range.tree.table, CHANGE_FILE)
    writing = engine.tasks.start(_write(engine.storage, path, runs))
    writing.add_done_callback(dismiss)
    try:
        yield writing
    except Fenced:
        raise  # the transaction may have worked; the master removes what a dead incarnation left over
    except HypercellError:
        await asyncio.wait([writing])
        is_anothers = getattr(writing.exception(), "code", None) is Code.ALREADY_EXISTS
        if not is_anothers and path not in range.tree.record.paths:
            await engine.discard([path])
        raise
    finally:
        writing.cancel()


async def _write(storage: Storage, path: str, runs: Runs) -> ChangeFile:
    writer = ChangeFileWriter(path, output := await storage.create(path))
    try:
        async for run in runs:
            await writer.add(run)
        return await writer.finish()
    except Exception:
        await output.abort()
        raise


def _time_left(range: Range, file: ChangeFile) -> int:
    if file.last_revision > range.changes.needed_after:
        return MAX_TIME
    retention = (range.tree.layout.schema.change_retention or 0) * SECOND
    return file.last_revision - _revision_of_age(range, retention + retention // GRACE_DIVISOR) if retention else 0


def _revision_of_age(range: Range, age: int) -> int:
    """Return a revision up to which all are at least this old, though a clock may be wrong or may have been."""
    revision = range.host.clock.now() - range.host.engine.lead_over_wall_clock() - age
    credits = range.host.engine.time.credits
    return min([revision, *(max(since, revision - lag) for since, until, lag in credits if revision - lag < until)])
