"""Taking a table's samples resets them. So that every monitor sees all, each has a queue of what the others took."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from hypercell_idl.metrics import Heat

FORGET_SECONDS = 30  # a monitor that has not asked for this long loses its queue
MAX_QUEUED = 4096  # for each monitor; the oldest is dropped


class _Queue(NamedTuple):
    asked_at: float
    samples: deque[tuple[str, Heat]]


class HeatQueues:
    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}

    def share(self, monitor: str, taken: list[tuple[str, Heat]], now: float) -> list[tuple[str, Heat]]:
        """Return all that was taken since this monitor last asked."""
        self._queues = {name: queue for name, queue in self._queues.items() if now - queue.asked_at < FORGET_SECONDS}
        own = self._queues.pop(monitor, None)
        for queue in self._queues.values():
            queue.samples.extend(taken)
        self._queues[monitor] = _Queue(now, deque(maxlen=MAX_QUEUED))
        return [*own.samples, *taken] if own else taken
