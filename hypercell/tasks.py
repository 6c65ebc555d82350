"""Background tasks that have an owner."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Tasks:
    """Keeps tasks alive (the event loop holds them weakly), and ends them together."""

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
