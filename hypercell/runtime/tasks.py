"""Background tasks that have an owner."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
logger = logging.getLogger(__name__)


class Tasks:
    """Keeps references to tasks, since the event loop's are weak, and cancels them together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work whose outcome the caller will collect."""
        task = asyncio.get_running_loop().create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        """Run work that no one waits for. It handles its own errors, so one that escapes is logged."""
        self.start(work).add_done_callback(_log_failure)

    async def close(self) -> None:
        while running := self._running - {asyncio.current_task()}:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            self._running -= running


def _log_failure(task: asyncio.Task[object]) -> None:
    if not task.cancelled() and task.exception():
        logger.error("a background task failed", exc_info=task.exception())


class SharedRun:
    """Coalesces requests for a job, and runs one at a time. Each caller gets a run that started after its request."""

    def __init__(self, job: Callable[[], Awaitable[None]], tasks: Tasks) -> None:
        self._job = job
        self._tasks = tasks
        self._lock = asyncio.Lock()
        self._next: asyncio.Task[None] | None = None

    def __call__(self) -> Awaitable[None]:
        return asyncio.shield(self.request())

    def request(self) -> asyncio.Task[None]:
        """Ask for a run without waiting for it."""
        if self._next is None:
            self._next = self._tasks.start(self._run())
            self._next.add_done_callback(dismiss)
        return self._next

    async def _run(self) -> None:
        async with self._lock:
            self._next = None
            await self._job()


async def map_concurrently(work: Callable[[T], Awaitable[R]], items: Sequence[T], at_once: int) -> list[R]:
    """Return the results in the order of the items. The first failure cancels the rest, and is raised as it is."""
    waiting, results = enumerate(items), dict[int, R]()

    async def worker() -> None:
        for number, item in waiting:
            results[number] = await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(at_once, len(items))):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [results[number] for number in range(len(items))]


async def outcome_of(result: object) -> object:
    """Await a handler's result if needed. A future is shielded from cancellation, since others may wait for it too."""
    if isinstance(result, asyncio.Future):
        return await shielded(result)
    return await result if asyncio.iscoroutine(result) else result


def shielded(future: asyncio.Future[T]) -> asyncio.Future[T]:
    """Like `asyncio.shield`, but a failure that comes after the waiter was cancelled is not logged as unheard of."""
    future.add_done_callback(dismiss)
    return asyncio.shield(future)


def dismiss(outcome: asyncio.Future[Any]) -> None:
    """A done callback that marks a future's exception as retrieved, so that asyncio does not log it."""
    if not outcome.cancelled():
        outcome.exception()
