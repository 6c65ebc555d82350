"""One-shot watches. They belong to a connection, and end with it."""

from __future__ import annotations

from collections import defaultdict
from enum import Enum
from typing import Protocol

from hypercell_hyperspace import protocol
from hypercell_hyperspace.protocol import Event
from hypercell_hyperspace.tree import Created, DataSet, Deleted, Transaction, split


class Watcher(Protocol):
    def send(self, message: bytes) -> None: ...


class On(Enum):
    DATA = 1  # also a node's creation
    CHILDREN = 2


class Watches:
    def __init__(self) -> None:
        self._watchers: dict[tuple[On, str], set[Watcher]] = {}
        self._watched: defaultdict[Watcher, set[tuple[On, str]]] = defaultdict(set)

    def add(self, watcher: Watcher, on: On, path: str) -> None:
        self._watchers.setdefault((on, path), set()).add(watcher)
        self._watched[watcher].add((on, path))

    def count(self, watcher: Watcher) -> int:
        return len(self._watched.get(watcher, ()))

    def forget(self, watcher: Watcher) -> None:
        for key in self._watched.pop(watcher, ()):
            self._watchers[key].remove(watcher)
            if not self._watchers[key]:
                del self._watchers[key]

    def fire(self, transaction: Transaction) -> None:
        for change in transaction.changes:
            match change:
                case Created(path=path):
                    self._notify(Event.CREATED, path, On.DATA)
                    self._notify(Event.CHILDREN, split(path)[0], On.CHILDREN)
                case Deleted(path=path):
                    self._notify(Event.DELETED, path, On.DATA, On.CHILDREN)
                    self._notify(Event.CHILDREN, split(path)[0], On.CHILDREN)
                case DataSet(path=path):
                    self._notify(Event.CHANGED, path, On.DATA)

    def _notify(self, event: Event, path: str, *kinds: On) -> None:
        watchers: set[Watcher] = set()
        for on in kinds:
            for watcher in self._watchers.pop((on, path), ()):
                self._watched[watcher].remove((on, path))
                watchers.add(watcher)
        for watcher in watchers:
            watcher.send(protocol.event(event, path))
