"""Sends a range's changes to its read replicas once they are synced, and before they are acknowledged.

A replica keeps several calls waiting here, and each commit of the log answers the oldest. No write waits for a replica:
one that has no call left gets the changes with its next.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable

from hypercell.model.errors import HypercellError
from hypercell.runtime.eager_future import EagerFuture
from hypercell_idl.replicas import HEARTBEAT_SECONDS, AwaitChanges, NewChanges
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.serving.change_reads import WAITED_PAGE_BYTES, require_answerable


class Subscriptions:
    def __init__(self) -> None:
        self._open: dict[str, _Subscription] = {}

    def await_changes(self, range: Range, call: AwaitChanges) -> asyncio.Future[NewChanges]:
        id = call.subscription
        if is_new := id not in self._open:
            self._open[id] = _Subscription(range, call, lambda: self._open.pop(id))
        return self._open[id].take(call, answer_now=is_new)


class _Subscription:
    """It ends when the range cannot answer, or when a heartbeat finds no call."""

    def __init__(self, range: Range, first: AwaitChanges, forget: Callable[[], object]) -> None:
        self._range = range
        self._generation = first.generation
        self._forget = forget
        self._through = first.after  # the next reply goes on from this revision
        self._calls: deque[tuple[asyncio.Future[NewChanges], float]] = deque()  # with the time of their arrival
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)
        range.changes.listeners.add(self._send)

    def take(self, call: AwaitChanges, answer_now: bool) -> asyncio.Future[NewChanges]:
        reply: asyncio.Future[NewChanges] = EagerFuture(loop=self._loop)
        self._calls.append((reply, time.monotonic()))
        self._through = max(self._through, call.after)
        self._send(even_if_empty=answer_now)
        return reply

    def _beat(self) -> None:
        if self._calls:
            self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._beat)
            self._send(even_if_empty=True)
        else:
            self._end()

    def _send(self, even_if_empty: bool = False) -> None:
        range, changes = self._range, self._range.changes
        try:
            require_answerable(range, self._generation)
            is_due = self._calls and (even_if_empty or changes.durable > self._through)
            cells = changes.few_after(self._through, WAITED_PAGE_BYTES) if is_due else None
        except HypercellError as error:
            self._end()
            for reply, _ in self._calls:
                reply.set_exception(error)
            return
        if is_due:
            reply, arrived = self._calls.popleft()
            after, self._through = changes.durable if cells is None else self._through, changes.durable
            waited = time.monotonic() - arrived
            reply.set_result(NewChanges(after, cells or b"", self._through, range.pending.now(), waited))

    def _end(self) -> None:
        self._timer.cancel()
        self._range.changes.listeners.remove(self._send)
        self._forget()
