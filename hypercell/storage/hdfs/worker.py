"""Threads for calls into Hadoop that a caller may stop waiting for."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Runs calls in order. Unlike a ThreadPoolExecutor, it does not hold up the exit of the process."""

    def __init__(self) -> None:
        self._calls = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        threading.Thread(target=self._run, name="hdfs-worker", daemon=True).start()

    def submit(self, call: Callable[[], T]) -> Future[T]:
        self._calls.put((call, outcome := Future[T]()))
        return outcome

    def stop(self) -> None:
        """End the thread after the calls that were submitted."""
        self._calls.put(None)

    def _run(self) -> None:
        for call, outcome in iter(self._calls.get, None):
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)
            del call, outcome  # they may hold a large buffer


def in_background(call: Callable[[], T]) -> Future[T]:
    outcome = (worker := Worker()).submit(call)
    worker.stop()
    return outcome
