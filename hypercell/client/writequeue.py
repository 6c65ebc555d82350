"""Batches concurrent writes to one table, and keeps a slow range from delaying writes to the others."""

from __future__ import annotations

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from hypercell.client.locator import Location, Locator
from hypercell.client.writer import Batch, Writer
from hypercell.model.cells import Cells
from hypercell.model.kernels.batch import partition
from hypercell.model.kernels.packing import UnknownFamily, repack
from hypercell.model.limits import MIB
from hypercell.model.ranges import END_ROW
from hypercell.runtime.eager_future import EagerFuture
from hypercell_idl.rangeserver import Durability

MAX_BATCHES = 16  # in flight, plus as many per slow range; further writes wait, and form larger batches
BATCH_BYTES = 4 * MIB  # a write is not added to a batch if the total would exceed this
SLOW_SECONDS = 0.1  # a range that has not answered for this long is slow
STUCK_SECONDS = 1.0

Separate = Callable[[], list[tuple[bytes, asyncio.Future[None]]]]  # returns the cells and the future of each write


class _Call(NamedTuple):
    cells: Cells
    done: asyncio.Future[None]
    tickets: set[str] | None  # collects the ids of the logs that have not synced this write
    separate: Separate | None = None  # if it stands for several writes


@dataclass(slots=True)
class _Sent:
    calls: list[_Call]  # that have no answer yet
    at: float
    slow_ranges: frozenset[str] = frozenset()  # the slow ranges that it waits for


class WriteQueue:
    """Concurrent writes are unordered. A caller that needs an order must wait for each write.

    A batch that waits for a slow range counts only against that range's limit, and its calls to other ranges complete.
    New calls to a slow range go into separate batches.
    """

    def __init__(self, locator: Locator, durability: Durability) -> None:
        self._locator = locator
        self._durability = durability
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Call] = deque()
        self._slow_queues: dict[str, deque[_Call]] = {}  # by range
        self._sent: dict[Batch, _Sent] = {}
        self._slow_batches = Counter[str]()  # by range
        self._timely_batches = 0
        self._idle: list[Writer] = []
        self._dispatch_is_due = False
        self._timer: asyncio.TimerHandle | None = None

    def submit(self, cells: Cells, tickets: set[str] | None = None) -> asyncio.Future[None]:
        done: asyncio.Future[None] = EagerFuture(loop=self._loop)
        self._queue.append(_Call(cells, done, tickets))
        if not self._dispatch_is_due:
            self._dispatch_soon()
        return done

    def submit_together(self, cells: Cells, separate: Separate) -> asyncio.Future[None]:
        """Send the writes of several callers as one, without waiting for more. The future only ever succeeds.

        If their fates may differ, since a range is slow or fails or the schema changes, `separate` is called instead,
        and each write goes on by itself.
        """
        done: asyncio.Future[None] = EagerFuture(loop=self._loop)
        self._queue.append(_Call(cells, done, None, separate))
        if not self._dispatch_is_due:
            self._dispatch()
        return done

    def obstacle_to(self, packed: bytes) -> Callable[[], bool] | None:
        """If stuck batches block the ranges of these cells, return a function that tells whether they still do."""
        long_ago = time.monotonic() - STUCK_SECONDS
        if not (stuck := [batch for batch, sent in self._sent.items() if sent.slow_ranges and sent.at < long_ago]):
            return None
        ranges = {place.range for place, _ in self._locator.view.cut(packed)}

        def remains() -> bool:
            return any(batch in self._sent and self._sent[batch].slow_ranges & ranges for batch in stuck)

        return remains if remains() else None

    def _dispatch_soon(self) -> None:
        if not self._dispatch_is_due and (self._queue or self._slow_queues):
            self._dispatch_is_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        if self._slow_queues:
            self._dispatch_slow()
        while self._queue and self._timely_batches < MAX_BATCHES:
            self._send(self._take_batch(self._queue))

    def _dispatch_slow(self) -> None:
        for range, queue in list(self._slow_queues.items()):
            while queue and 0 < self._slow_batches[range] < MAX_BATCHES:
                if batch := self._send(self._take_batch(queue, range)):
                    self._note_slow(batch)
            if not self._slow_batches[range]:
                self._queue.extendleft(reversed(queue))
                queue.clear()
            if not queue:
                del self._slow_queues[range]

    def _take_batch(self, queue: deque[_Call], slow_range: str | None = None) -> list[_Call]:
        calls: list[_Call] = []
        size = 0
        while queue and (not calls or size + len(queue[0].cells.packed) <= BATCH_BYTES):
            call = queue.popleft()
            if call.separate and (self._slow_batches or call.cells.families is not self._locator.view.families):
                queue.extendleft(reversed(_separated([call])))
            elif self._slow_batches and (other := self._slow_range_of(call, slow_range)):
                self._slow_queues.setdefault(other, deque()).append(call)
                self._dispatch_soon()
            else:
                calls.append(call)
                size += len(call.cells.packed)
        return calls

    def _slow_range_of(self, call: _Call, admitted_by: str | None) -> str | None:
        """Return a slow range that the call must queue for. Once it has queued, only a range at its limit stops it."""
        least = MAX_BATCHES if admitted_by else 1
        ranges = (place.range for place, _ in self._locator.view.cut(call.cells.packed))
        return next((range for range in ranges if range != admitted_by and self._slow_batches[range] >= least), None)

    def _send(self, calls: list[_Call]) -> Batch | None:
        families, parts = self._locator.view.families, []
        for (packed, packed_for), done, _, _ in calls:
            try:
                if not done.done():
                    parts.append(packed if packed_for is families else repack(packed, packed_for, families))
            except UnknownFamily as error:
                done.set_exception(error)
        cells = Cells(b"".join(parts), families)
        if not cells.packed:
            for call in calls:
                if not call.done.done():
                    call.done.set_result(None)
            return None
        writer = self._idle.pop() if self._idle else Writer()
        batch = Batch(self._locator, writer, cells, self._durability, self._ended)
        self._sent[batch] = _Sent(calls, time.monotonic())
        self._timely_batches += 1
        if self._timer is None:
            self._timer = self._loop.call_later(SLOW_SECONDS, self._look_for_slow_ranges)
        return batch

    def _ended(self, batch: Batch) -> None:
        sent = self._sent.pop(batch)
        self._uncount(sent)
        self._idle.append(batch.writer)
        if batch.needs_repacking:
            self._queue.extendleft(reversed(sent.calls))
        else:
            for call in _separated(sent.calls) if batch.failures else sent.calls:
                _answer(call, batch)
        self._dispatch_soon()

    def _look_for_slow_ranges(self) -> None:
        """One timer for all batches costs less than one for each."""
        self._timer = self._loop.call_later(SLOW_SECONDS, self._look_for_slow_ranges) if self._sent else None
        now = time.monotonic()
        for batch in [batch for batch, sent in self._sent.items() if now - sent.at >= SLOW_SECONDS]:
            self._note_slow(batch)
        self._dispatch_soon()

    def _note_slow(self, batch: Batch) -> None:
        sent, places = self._sent[batch], {part.place for part in batch.pending}
        ranges = frozenset(place.range for place in places)
        if ranges != sent.slow_ranges:
            self._uncount(sent)
            self._slow_batches.update(ranges)
            sent.slow_ranges = ranges
            if not batch.has_ended_parts:  # nothing to complete; usual when the log has high latency
                return
            calls, sent.calls = _separated(sent.calls), []
            for call in calls:
                if _touches(call, places):
                    sent.calls.append(call)
                else:
                    _answer(call, batch)

    def _uncount(self, sent: _Sent) -> None:
        self._timely_batches -= not sent.slow_ranges
        for range in sent.slow_ranges:
            self._slow_batches[range] -= 1
            if not self._slow_batches[range]:
                del self._slow_batches[range]


def _separated(calls: list[_Call]) -> list[_Call]:
    single = []
    for call in calls:
        if call.separate:
            single += [_Call(Cells(packed, call.cells.families), done, None) for packed, done in call.separate()]
        else:
            single.append(call)
    return single


def _answer(call: _Call, batch: Batch) -> None:
    """Complete a call. It fails only if its own cells were in a range that failed."""
    if call.tickets is not None:
        call.tickets.update(batch.tickets)
    if call.done.done():
        return
    for place, failure in batch.failures:
        if _touches(call, {place}):
            call.done.set_exception(failure)
            return
    call.done.set_result(None)


def _touches(call: _Call, places: set[Location]) -> bool:
    edges = sorted({END_ROW, *(place.start for place in places), *(place.end for place in places)})
    ends = (edges[index] for index in partition(call.cells.packed, edges))
    return any(place.start < end <= place.end for end in ends for place in places)
