"""An event loop on a thread of its own, on which any other thread can run a coroutine and wait for it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import uvloop

from hypercell.model.errors import Code, HypercellError

T = TypeVar("T")

STOP_SECONDS = 5  # how long to wait for the thread to end; it is a daemon, so it can be left running

_running: set[LoopThread] = set()


def closed_error() -> HypercellError:
    return HypercellError(Code.INVALID_OPERATION, "the connection is closed")


def forked_error() -> HypercellError:
    return HypercellError(
        Code.INVALID_OPERATION, "a connection cannot be used after a fork; connect again in the child"
    )


class _Call(Generic[T]):
    """One call from another thread. It signals completion with a plain lock, which is much cheaper than a Future."""

    __slots__ = ("done", "task", "work")

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.work = work
        self.done = threading.Lock()
        self.done.acquire()

    def start(self, loop: asyncio.AbstractEventLoop) -> None:
        self.task = loop.create_task(self.work)
        self.task.add_done_callback(self._finish)

    def cancel(self) -> None:
        if hasattr(self, "task"):
            self.task.cancel()

    def _finish(self, task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # mark it as retrieved, since the caller may have been interrupted
        self.done.release()


class _Workers(ThreadPoolExecutor):
    """The executor for `asyncio.to_thread`. Python's own refuses work after the main thread ends; this one does not."""

    def submit(self, job: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        with contextlib.suppress(RuntimeError):
            return super().submit(job, *arguments, **options)
        outcome: Future[T] = Future()

        def work() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job(*arguments, **options))
                except BaseException as error:
                    outcome.set_exception(error)

        threading.Thread(target=work).start()
        return outcome


class LoopThread:
    """Every call that `run` accepts is scheduled before the stop, so it completes and no caller blocks forever."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._loop.set_default_executor(_Workers())
        self._gate = threading.RLock()  # re-entrant, because a finalizer or a signal handler may run at any point
        self._refusal: Callable[[], HypercellError] | None = None
        self._stopping: asyncio.Future[Callable[[], Coroutine[Any, Any, None]] | None] = self._loop.create_future()
        self._thread = threading.Thread(target=self._serve, name="hypercell", daemon=True)
        _running.add(self)
        self._thread.start()

    def check(self) -> None:
        if self._refusal:
            raise self._refusal()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Return the outcome of `work`. An interruption, such as Ctrl-C, cancels it."""
        call = _Call(work)
        try:
            if not self._submit(call):
                work.close()
                self.check()
                raise RuntimeError("a blocking call cannot be made from the connection's own thread")
            call.done.acquire()
        except BaseException:
            self.post(call.cancel)
            raise
        if call.task.cancelled():
            raise closed_error()
        return call.task.result()

    def post(self, callback: Callable[[], object]) -> None:
        """Schedule a callback on the loop, unless the loop has stopped."""
        with self._gate:
            if not self._refusal:
                self._loop.call_soon_threadsafe(callback)

    def stop(self, last: Callable[[], Coroutine[Any, Any, None]] | None = None) -> None:
        """Ask the thread to run `last`, cancel the remaining tasks and exit. Does not wait."""
        with self._gate:
            if not self._refusal:
                self._refusal = closed_error
                self._loop.call_soon_threadsafe(self._stopping.set_result, last)

    def join(self) -> None:
        if self._thread is not threading.current_thread() and not sys.is_finalizing():
            self._thread.join(STOP_SECONDS)

    def _submit(self, call: _Call[T]) -> bool:
        with self._gate:
            if self._refusal or threading.get_ident() == self._thread.ident:
                return False
            self._loop.call_soon_threadsafe(call.start, self._loop)
            return True

    def _serve(self) -> None:
        with contextlib.closing(self._loop):
            self._loop.run_until_complete(self._until_stopped())
        _running.discard(self)

    async def _until_stopped(self) -> None:
        last = await self._stopping
        try:
            if last:
                await last()
        finally:
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others)

    def _disown(self) -> None:
        """Called in a forked child, which has no loop thread and shares the parent's sockets. Never free the loop."""
        self._gate, self._refusal = threading.RLock(), forked_error


def _after_fork() -> None:
    for thread in _running:
        thread._disown()


os.register_at_fork(after_in_child=_after_fork)
