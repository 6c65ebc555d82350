"""Writes one new cell store from sources that are adjacent in age: the step that flushes and compactions share."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from hypercell.model.errors import Code, Fenced, HypercellError
from hypercell.model.limits import MIB
from hypercell.model.ranges import StoreFile
from hypercell.runtime.allocator import return_free_memory
from hypercell.storage.interface import FileWriter
from hypercell_idl.metrics import Contents
from hypercell_rangeserver.engine.kernels.blockreader import StoreCursor
from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.kernels.retention import Retention
from hypercell_rangeserver.engine.kernels.rewrite import Rewrite
from hypercell_rangeserver.engine.layout import Group, rules_between
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.encoder import StoreEncoder
from hypercell_rangeserver.engine.store.feeder import Feeder, Run
from hypercell_rangeserver.engine.tree import LsmTree

READ_AHEAD_BYTES = 8 * MIB  # of cells, for all sources together
STEP_BYTES = 2 * MIB  # of cells: the kernel's unit of work, and the largest read of one source
WRITE_BYTES = MIB  # an append blocks the event loop while it is copied, so keep each about this small
TRIM_BYTES = 4 * MIB  # after writing a larger file, free memory goes back to the system
COMPACTION_NICENESS = 8  # Linux applies it per thread, so requests get the CPU first

_COMPACTORS = ThreadPoolExecutor(thread_name_prefix="compaction", initializer=os.nice, initargs=(COMPACTION_NICENESS,))


class Sources(NamedTuple):
    cursors: list[Cursor]
    first_revision: int
    last_revision: int
    # Set if these include the group's oldest data: a time >= last_revision, and before any newer operation.
    complete_at: int | None


async def rewrite(
    tree: LsmTree, group: Group, sources: Sources, may_go_on: Callable[[], None] | None = None
) -> StoreFile | None:
    """Return the new file, durable but not yet committed; None if nothing was left to keep.

    A compaction passes `may_go_on`, which raises to stop it. It also runs at a lower priority than a flush.
    """
    cursors, first, last, complete_at = sources
    rules = tree.record.rules if complete_at else rules_between(tree.record.rules, first, last)
    encoder = StoreEncoder(group.format, group.indexes)
    feeder = Feeder(min(STEP_BYTES, READ_AHEAD_BYTES // len(cursors)), is_bulk=True)
    now, out = complete_at or last, encoder.builder
    retention = Retention(rules, tree.engine.credits_for_dropping())
    kernel = Rewrite(cursors, retention, now, complete_at is not None, tree.start, tree.end, out)
    runs: list[Run] = []  # the one that was just read; it is freed as soon as it is decoded

    def work(hungry: StoreCursor | None) -> StoreCursor | None:
        """Run on a worker thread until there is something to read or to write."""
        if hungry:
            hungry.feed(*runs.pop().decode())
        while True:
            hungry = kernel.run(STEP_BYTES)
            encoder.collect()
            if hungry or kernel.finished or encoder.ready_bytes >= WRITE_BYTES:
                return hungry

    threads = _COMPACTORS if may_go_on else None  # writers may be waiting for a flush
    path = tree.engine.new_store_path(tree.table)
    file: FileWriter | None = None
    hungry: StoreCursor | None = None
    try:
        while not kernel.finished:
            (may_go_on or tree.require_open)()
            if hungry:
                runs.append(await feeder.fetch(hungry.store, hungry.needs))
            hungry = await asyncio.get_running_loop().run_in_executor(threads, work, hungry)
            if encoder.ready_bytes >= (1 if kernel.finished else WRITE_BYTES):
                file = file or await tree.engine.storage.create(path)
                for piece in encoder.take():
                    await file.append(piece)
        if file is None:
            return None
        ending = encoder.finish()
        while piece := await asyncio.to_thread(next, ending, b""):
            await file.append(piece)
        await file.finish()
    except Exception as error:
        if file:
            await file.abort()
        if not (isinstance(error, HypercellError) and error.code is Code.ALREADY_EXISTS):  # another's file
            await tree.engine.discard([path])  # a file may exist though the reply to `create` was lost
        raise
    finally:
        encoder.close()
    if encoder.size > TRIM_BYTES:
        await asyncio.to_thread(return_free_memory)
    times = out.least_timestamp, out.greatest_timestamp
    sizes = encoder.size, encoder.index_offset, out.cell_bytes
    contents = Contents(out.cells, out.key_bytes, out.value_bytes)
    decay = kernel.deletes, kernel.half_expired_at
    return StoreFile(path, *sizes, first, last, *times, False, group.indexes, contents, *decay)


@asynccontextmanager
async def new_files(tree: LsmTree) -> AsyncIterator[Callable[[Group, StoreFile], Awaitable[None]]]:
    """Yield a callback for each new file. If the commit certainly failed, those files are deleted.

    If a group is being read, the callback preloads the new file's index, so that reads do not stall on it.
    """
    files: list[StoreFile] = []
    opened: list[CellStore] = []

    async def note(group: Group, file: StoreFile) -> None:
        files.append(file)
        if any(store.blocks for store in tree.stores.get(group.name, ())):
            opened.append(tree.engine.stores.acquire(file, group.format.in_memory))
            with suppress(HypercellError):  # then the reads try again
                await opened[-1].load()

    try:
        yield note
    except Fenced:
        raise  # the transaction may have worked; the master removes what a dead incarnation left over
    except HypercellError:
        if unused := [file.path for file in files if file.path not in tree.record.paths]:
            await tree.engine.discard(unused)
        raise
    finally:
        for store in opened:
            tree.engine.stores.release(store)
