"""Background jobs of one kind."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Container, Iterable
from typing import Generic, TypeVar

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell_rangeserver.lifecycle.host import Host

Subject = TypeVar("Subject")

RETRY_SECONDS = 0.1  # after a transient failure

logger = logging.getLogger(__name__)


class Jobs(Generic[Subject]):
    """Runs at most `at_once` jobs, one for each subject. A start beyond that is ignored, so callers must ask again."""

    def __init__(
        self, host: Host, kind: str, job: Callable[[Subject], Awaitable[None]], at_once: int, rest_seconds: float
    ) -> None:
        self.at_once = at_once
        self.failures: dict[Subject, HypercellError] = {}  # of each subject's last job, unless transient
        self._host = host
        self.kind = kind
        self._job = job
        self._rest_seconds = rest_seconds
        self._running: set[Subject] = set()
        self._backing_off: set[Subject] = set()
        self._waiting: deque[Subject] = deque()

    def start(self, subject: Subject) -> None:
        if len(self._running) < self.at_once and subject not in self._running and subject not in self._backing_off:
            self._running.add(subject)
            self._host.tasks.spawn(self._run(subject))

    def start_in_turn(self, subjects: Iterable[Subject]) -> None:
        """Replace the queue of waiting subjects, and start each as soon as a slot is free."""
        self._waiting = deque(subject for subject in dict.fromkeys(subjects) if subject not in self._running)
        self._start_waiting()

    def forget_all_but(self, subjects: Container[Subject]) -> None:
        self.failures = {subject: error for subject, error in self.failures.items() if subject in subjects}

    def _start_waiting(self) -> None:
        while self._waiting and len(self._running) < self.at_once:
            self.start(self._waiting.popleft())

    async def _run(self, subject: Subject) -> None:
        rest = self._rest_seconds
        try:
            await self._job(subject)
            self.failures.pop(subject, None)
            rest = 0
        except Unavailable as error:
            logger.info("a %s has to wait: %s", self.kind, error)
            self.failures.pop(subject, None)
            rest = RETRY_SECONDS
        except HypercellError as error:
            logger.error("a %s failed: %s", self.kind, error)
            self.failures[subject] = error
        except Exception as error:
            logger.exception("a %s failed", self.kind)
            self.failures[subject] = HypercellError(Code.FAILED_EXPECTATION, f"internal error: {error!a}")
        self._running.discard(subject)
        self._start_waiting()
        self._host.engine.needs_maintenance.set()
        if rest:
            self._backing_off.add(subject)
            await asyncio.sleep(rest)
            self._backing_off.discard(subject)
            self._host.engine.needs_maintenance.set()
