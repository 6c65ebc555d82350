"""A thread-safe LRU map."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LruMap(Generic[K, V]):
    """Past its limit, it evicts the least recently used entry."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._entries: OrderedDict[K, V] = OrderedDict()

    def get(self, key: K) -> V | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: K, value: V) -> V | None:
        """Return the value that was replaced or evicted, if any."""
        with self._lock:
            displaced = self._entries.pop(key, None)
            self._entries[key] = value
            return self._entries.popitem(last=False)[1] if len(self._entries) > self._limit else displaced

    def take(self, key: K, only_if: Callable[[V], bool] = lambda value: True) -> V | None:
        with self._lock:
            return self._entries.pop(key) if key in self._entries and only_if(self._entries[key]) else None

    def take_all(self) -> list[V]:
        with self._lock:
            entries, self._entries = self._entries, OrderedDict()
        return list(entries.values())
