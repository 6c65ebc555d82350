"""Shared mutators: one for each table and MutateSpec, which all clients of a name fill and a timer flushes.

Each certificate or password of the name has its own, so that a revocation takes no other's cells with it. To act as
one, each flushes the others before it takes cells or is refreshed.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from hypercell.client.table import Rows, Table
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.runtime.budget import Claim
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.api.mutators import MutatorHandle, skips_unknown
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.handles import Handle
from hypercell_thriftbroker.intake import Intake
from hypercell_thriftbroker.kernels.thrift_decode import SentCells

logger = logging.getLogger(__name__)


class SharedMutator(Handle):
    """It has a mutator for each range, so that a range that is stuck holds up only the clients that write to it."""

    NOUN = "mutator"

    def __init__(self, table: Table, flags: int, make: Callable[[], MutatorHandle], tasks: Tasks) -> None:
        self._table = table
        self._flags = flags
        self._make = make
        self._tasks = tasks
        self._mutators: dict[Rows, MutatorHandle] = {}
        self._retiring: dict[asyncio.Task[None], Rows] = {}  # those of ranges that have split
        self._failure: BaseException | None = None  # of earlier cells; the next call raises it
        self._adding = 0
        self._idle = asyncio.Event()

    async def add(self, intake: Intake) -> None:
        """A MutateSpec has IGNORE_UNKNOWN_CFS by default, so a skipped family is an error once the rest is taken."""
        self._raise_failure()
        self._adding += 1
        try:
            await intake.pack(self._table, skips_unknown(self._flags))
            await intake.wait_for_ranges()
            await intake.hand_to(self._take)
        finally:
            self._adding -= 1
            if not self._adding:
                self._idle.set()
        if (skipped := intake.sent.skipped_family) is not None:
            cause = f"unknown column family {quote(skipped)}; the cells of known families were taken"
            raise HypercellError(Code.BAD_KEY, cause)

    async def release(self) -> None:
        while self._adding:
            self._idle.clear()
            await self._idle.wait()
        for rows in list(self._mutators):
            self._retire(rows)
        if self._retiring:
            await asyncio.wait(self._retiring)
        self._raise_failure()

    async def _take(self, cells: Cells) -> None:
        """A call that fails must have taken none of its cells."""
        for number, (rows, part) in enumerate(self._table.cut(cells)):
            try:
                await (await self._mutator_for(rows)).add_packed(part)
            except HypercellError as error:
                if number == 0:
                    raise
                self._failure = error
                await (await self._mutator_for(rows)).add_packed(part)

    async def _mutator_for(self, rows: Rows) -> MutatorHandle:
        """Keep each row's writes in order: first flush any mutator whose rows overlap these."""
        while rows not in self._mutators:
            for other in [other for other in self._mutators if _overlap(rows, other)]:
                self._retire(other)
            if earlier := [task for task, other in self._retiring.items() if _overlap(rows, other)]:
                await asyncio.wait(earlier)
            else:
                self._mutators[rows] = self._make()
        return self._mutators[rows]

    def _retire(self, rows: Rows) -> None:
        task = self._tasks.start(self._mutators.pop(rows).release())
        self._retiring[task] = rows
        task.add_done_callback(self._retired)

    def _retired(self, task: asyncio.Task[None]) -> None:
        del self._retiring[task]
        if not task.cancelled():
            self._failure = task.exception() or self._failure

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure


def _overlap(a: Rows, b: Rows) -> bool:
    return a[0] < b[1] and b[0] < a[1]


async def set_cells(caller: Caller, ns: int, name: bytes, spec: Any, sent: SentCells, *, request: Claim) -> None:
    table = await caller.table(ns, name)
    make = partial(MutatorHandle.of, table, spec.flags, spec.flush_interval, caller.tasks, caller.memory.buffers)
    await _flush_namesakes(caller, key := _key(table.path, spec))
    shared = caller.shared_mutators.get(key, lambda: SharedMutator(table, spec.flags, make, caller.tasks))
    await shared.add(Intake(sent, request, caller.memory.spool))


async def refresh(caller: Caller, ns: int, name: bytes, spec: Any) -> None:
    """Flush the mutator and forget it. The next cell makes a new one, which sees the table as it is now."""
    await _flush_namesakes(caller, key := _key(caller.path(ns, name), spec))
    await caller.shared_mutators.discard(key)
    await (await caller.table(ns, name)).refresh()


async def _flush_namesakes(caller: Caller, key: tuple[object, ...]) -> None:
    for other in [other for other in caller.namesakes if other.client is not caller.client]:
        try:
            await other.shared_mutators.discard(key)
        except HypercellError as error:
            if error.code != Code.ACCESS_DENIED:
                raise
            logger.warning("the cells in a shared mutator were refused: %s", error)


def _key(path: str, spec: Any) -> tuple[object, ...]:
    """A digest stands for the application's name, which may be of any size."""
    return path, hashlib.sha256(spec.appname or b"").digest(), spec.flush_interval, spec.flags
