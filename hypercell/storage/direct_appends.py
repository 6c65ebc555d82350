"""Short-circuit appends: a range server on the DFS broker's machine writes and syncs its own log.

The broker creates each segment, and makes its name durable. Later appends take the broker's steps (write, sync, look
for the fence; see hypercell_dfsbroker/local/logs.py) without the round trip. The broker cleans up after one that fails.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from hypercell.model.errors import Code, Fenced, Unavailable
from hypercell.rpc.polling import POLLER
from hypercell.runtime.eager_future import EagerFuture, when_done
from hypercell.storage.appender import Appender, Outcome
from hypercell.storage.direct_reads import open_identified
from hypercell_idl.call import Call
from hypercell_idl.dfsbroker import AppendLog, FailAppend, LocalSegment

_APPENDED = Outcome.APPENDED.value

_Append = tuple[str, int, int, bytes, bool]  # log, segment, offset, data, sync


class DirectAppends:
    """It keeps one segment open: the latest that the broker has offered."""

    def __init__(self, ask_broker: Callable[[Call[Any]], asyncio.Future[Any]]) -> None:
        self._ask_broker = ask_broker
        self._loop = asyncio.get_running_loop()
        self._segment = "", -1  # the last that was offered, whether or not it could be opened
        self._appender: Appender | None = None
        self._under_way: tuple[_Append, asyncio.Future[None]] | None = None
        self._is_closed = False

    def append(self, log: str, segment: int, offset: int, data: bytes, sync: bool) -> asyncio.Future[None]:
        append = log, segment, offset, data, sync
        done: asyncio.Future[None] = EagerFuture(loop=self._loop)
        if self._appender and self._segment == (log, segment) and not self._under_way:
            self._appender.start(offset, data, sync)
            self._under_way = append, done
            POLLER.on_write_sent()
        else:
            self._through_broker(append, done)
        return done

    def note_trim(self, log: str, before: int | None) -> None:
        """An open segment would keep its space after it is removed."""
        if log == self._segment[0] and (before is None or self._segment[1] < before):
            self._close_segment()

    def close(self) -> None:
        self._is_closed = True
        self._close_segment()

    def _through_broker(self, append: _Append, done: asyncio.Future[None]) -> None:
        log, segment, offset, data, sync = append
        reply = self._ask_broker(AppendLog(log, segment, offset, memoryview(data), sync))
        when_done(reply, partial(self._broker_answered, (log, segment), done))

    def _broker_answered(
        self, segment: tuple[str, int], done: asyncio.Future[None], reply: asyncio.Future[LocalSegment | None]
    ) -> None:
        error = reply.exception()
        offer = None if error else reply.result()
        if offer and segment != self._segment and not (self._under_way or self._is_closed):
            self._close_segment()
            self._segment = segment
            with suppress(OSError, RuntimeError):  # with no descriptor or thread to spare, the broker goes on
                self._open(offer)
        if done.done():
            return
        if error:
            done.set_exception(error)
        else:
            done.set_result(None)

    def _open(self, offer: LocalSegment) -> None:
        if (descriptor := open_identified(offer.file, os.O_WRONLY)) is not None:
            appender = Appender(descriptor, os.fsencode(offer.fence))
            threading.Thread(target=appender.run, name="log", daemon=True).start()
            self._loop.add_reader(appender.finished, self._finished, appender)
            self._appender = appender

    def _finished(self, appender: Appender) -> None:
        assert self._under_way
        (append, done), self._under_way = self._under_way, None
        outcome, errno = appender.finish()
        if outcome != _APPENDED:
            self._close_segment()
            self._failed(append, done, Outcome(outcome), errno)
        elif not done.done():
            done.set_result(None)

    def _failed(self, append: _Append, done: asyncio.Future[None], outcome: Outcome, errno: int) -> None:
        log, segment, offset, _, _ = append
        if outcome is Outcome.NOT_STARTED:
            self._through_broker(append, done)  # which names the cause
        elif outcome is not Outcome.FENCED:
            reply = self._ask_broker(FailAppend(log, segment, offset, errno, outcome is Outcome.SYNC_FAILED))
            when_done(reply, partial(self._broker_answered, (log, segment), done))
        elif not done.done():
            done.set_exception(Fenced(f"the commit log {log} was fenced"))

    def _close_segment(self) -> None:
        appender, under_way, self._appender, self._under_way = self._appender, self._under_way, None, None
        if appender:
            self._loop.remove_reader(appender.finished)
            appender.stop()
        if under_way and not under_way[1].done():
            under_way[1].set_exception(Unavailable(Code.COMM_BROKEN_CONNECTION, "the log's segment was closed"))
