"""Futures: queues that asynchronous scanners and mutators fill, and that the client empties."""

from __future__ import annotations

import asyncio
import itertools
import logging
import math
from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hypercell.client.buffers import Buffers
from hypercell.client.walk import Mark
from hypercell.model.cells import Cells
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.caller import BareError, Caller
from hypercell_thriftbroker.codec import StructOfCells, encode_struct
from hypercell_thriftbroker.failures import error_message
from hypercell_thriftbroker.handles import Handle
from hypercell_thriftbroker.kernels.thrift_encode import CellsReply, Encoding, Extent, Page

DEFAULT_CAPACITY_BYTES = 50_000_000
# Write results never wait for space in the queue. Past either of these bounds, new writes are refused instead.
MAX_UNREAD_RESULTS = 100_000
MAX_OVERFILL_BYTES = 256 * MIB
MAX_FETCHING_SCANNERS = 64  # for one future at a time; each may put one block past its capacity
CELLS_FIELD = 7

logger = logging.getLogger(__name__)


class Producer(Handle):
    """A scanner or mutator that reports to a future. It keeps that alive, so the two may be closed in any order."""

    def __init__(self, future: FutureHandle) -> None:
        if future.cancelled:
            raise HypercellError(Code.CANCELLED, "the future was cancelled; open a new one")
        self.future = future
        self.cancelled = False
        future.producers.add(self)

    def cancel(self) -> None:
        """Stop permanently, and discard its queued results except errors."""
        self.cancelled = True
        self.future.forget(self)

    def take_back(self, result: Result) -> bool:
        """Rewind to produce this result and all later ones again, so that they can be freed. Return False if unable."""
        return False


@dataclass(frozen=True, slots=True)
class Result:
    producer: Producer
    is_scan: bool
    cells: Sequence[Cells] | None = None  # a block of a scan, or the batch that failed
    error: HypercellError | None = None
    mark: Mark | None = None  # where a block of a scan begins

    @property
    def size(self) -> int:
        return sum(len(cells.packed) for cells in self.cells or ())


class FutureHandle(Handle):
    """A producer queues its last result before its work ends, so with no work and no results, all is done."""

    NOUN = "future"
    BAD_ID = Code.THRIFTBROKER_BAD_FUTURE_ID

    def __init__(self, capacity: int, buffers: Buffers) -> None:
        self.cancelled = False
        self.producers: set[Producer] = set()
        self._capacity = capacity
        self._buffers = buffers
        self._results: OrderedDict[int, Result] = OrderedDict()
        self._keys = itertools.count()
        self._keys_of: dict[Producer, deque[int]] = {}
        self._bytes = self._failed_bytes = 0  # of all results, and of the batches that failed
        self._fetching = 0
        self._lead = math.inf  # the most results that scanners may prefetch; reset to 0 when memory is short
        self._work: set[asyncio.Task[None]] = set()
        self._released = False
        self._line = asyncio.Lock()  # a FIFO queue of the scanners that wait for space
        self._changed = asyncio.Event()

    @property
    def is_empty(self) -> bool:
        return not self._results

    @property
    def is_full(self) -> bool:
        return self._bytes >= self._capacity

    @property
    def has_outstanding(self) -> bool:
        return not all(task.done() for task in self._work)

    def expect(self, task: asyncio.Task[None]) -> None:
        """Count a scan or a batch as outstanding until its task ends."""
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        task.add_done_callback(lambda _: self._changed.set())

    def put(self, result: Result) -> None:
        if self._released and not result.is_scan:
            _log_failed_write(result)
        elif not self.cancelled and (result.error or not result.producer.cancelled):
            self._results[key := next(self._keys)] = result
            self._keys_of.setdefault(result.producer, deque()).append(key)
            self._count(result, result.size)

    @asynccontextmanager
    async def turn_to_fetch(self) -> AsyncIterator[None]:
        """A scanner fetches a block only once there is room for it, so one that waits holds none."""
        async with self._line:
            while not self._has_room():
                self._changed.clear()
                await self._changed.wait()
        self._fetching += 1
        try:
            yield
        finally:
            self._fetching -= 1
            self._changed.set()

    def note_interest(self) -> None:
        """The client is still polling, so allow one more prefetched result."""
        self._lead += 1
        self._changed.set()

    def shed(self) -> None:
        self._lead = 0
        for producer, keys in list(self._keys_of.items()):
            if producer.take_back(self._results[keys[0]]):
                self._drop(producer, keep_errors=False)
        self._buffers.note(self, self._bytes, can_shed=False)

    def refuse_backlog(self) -> None:
        overfull = self._bytes >= self._capacity + MAX_OVERFILL_BYTES or (self._failed_bytes and self._buffers.is_full)
        if not self._released and (overfull or len(self._results) >= MAX_UNREAD_RESULTS):
            raise HypercellError(Code.LIMIT_EXCEEDED, f"the future has {len(self._results):,} results; fetch them")

    async def take(self) -> Result | None:
        """Return the next result, or None if there will be none."""
        self.note_interest()
        while not (self._results or self.cancelled) and self.has_outstanding:
            self._changed.clear()
            await self._changed.wait()
            if not self._lead:  # `shed` ran during the wait
                self.note_interest()
        if not self._results:
            return None
        _, result = self._results.popitem(last=False)
        self._keys_of[result.producer].popleft()
        if not self._keys_of[result.producer]:
            del self._keys_of[result.producer]
        self._count(result, -result.size)
        return result

    def forget(self, producer: Producer) -> None:
        self.producers.discard(producer)
        self._drop(producer, keep_errors=True)

    def cancel(self) -> None:
        self.cancelled = True
        self._clear()
        for producer in list(self.producers):
            producer.cancel()

    async def release(self) -> None:
        """Its producers go on, but no one will read what they report."""
        self._released = True
        for result in self._results.values():
            _log_failed_write(result)
        self._clear()

    def _has_room(self) -> bool:
        is_ahead = len(self._results) + self._fetching >= self._lead
        return not (self.is_full or is_ahead or self._fetching >= MAX_FETCHING_SCANNERS)

    def _drop(self, producer: Producer, keep_errors: bool) -> None:
        for key in self._keys_of.pop(producer, ()):
            if keep_errors and self._results[key].error:
                self._keys_of.setdefault(producer, deque()).append(key)
            else:
                self._count(result := self._results.pop(key), -result.size)

    def _clear(self) -> None:
        for producer in list(self._keys_of):
            self._drop(producer, keep_errors=False)
        self._changed.set()

    def _count(self, result: Result, size: int) -> None:
        self._bytes += size
        self._failed_bytes += 0 if result.is_scan else size
        self._buffers.note(self, self._bytes)
        self._changed.set()


def _log_failed_write(result: Result) -> None:
    if result.error and not result.is_scan:
        logger.error("an asynchronous write failed, and its future is closed: %s", result.error)


def open_future(caller: Caller, capacity: int) -> int:
    capacity = capacity if capacity > 0 else DEFAULT_CAPACITY_BYTES
    return caller.open(lambda: FutureHandle(capacity, caller.memory.buffers))


def cancel(caller: Caller, future: int) -> None:
    caller.get(FutureHandle, future).cancel()


async def close(caller: Caller, future: int) -> None:
    await caller.pop(FutureHandle, future).release()


def state(caller: Caller, future: int, *, name: str) -> object:
    handle = caller.get(FutureHandle, future)
    handle.note_interest()
    return getattr(handle, name)


async def next_result(caller: Caller, future: int, timeout_millis: int, *, encoding: Encoding) -> object:
    """The IDL's three result structs differ only in their cells, so one of them serves for everything else."""
    try:
        async with asyncio.timeout(timeout_millis / 1000 if timeout_millis > 0 else None):
            result = await caller.get(FutureHandle, future).take()
    except TimeoutError:
        raise BareError(Code.REQUEST_TIMEOUT, "Failed to fetch Future result") from None
    if result is None:
        return idl.Result(is_empty=True, id=0, is_scan=False, is_error=False)
    struct = idl.Result(is_empty=False, id=result.producer.number, is_scan=result.is_scan, is_error=bool(result.error))
    if result.error:
        struct.error, struct.error_msg = result.error.code.value, error_message(result.error)
    reply = _cells_of(result, encoding)
    return struct if reply is None else StructOfCells(CELLS_FIELD, reply, encode_struct(struct)[:-1])


def _cells_of(result: Result, encoding: Encoding) -> CellsReply | None:
    """If a failed batch is too large for a reply, its error must still get through."""
    if result.cells is None:
        return None
    reply = CellsReply(encoding, Extent.ALL, writes=not result.is_scan)
    try:
        for cells in result.cells:
            reply.fill(Page(*cells))
    except HypercellError:
        if result.is_scan:
            raise
        return None
    return reply
