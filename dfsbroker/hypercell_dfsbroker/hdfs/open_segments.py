"""The log segments that this broker has open, and their upkeep.

HDFS restores the lost replicas of a block only once it is closed. An open segment would lose one with each machine that
is replaced, until none is left. So a sweep closes the segments that could have more replicas, and those that failed.
"""

from __future__ import annotations

import threading
from contextlib import suppress

from hypercell.model.errors import HypercellError
from hypercell_dfsbroker.hdfs.folder import Folder, Writer
from hypercell_dfsbroker.lru import LruMap

MAX_OPEN_SEGMENTS = 128  # between appends; past it, the one that has been idle longest is closed
SWEEP_SECONDS = 10.0


class OpenSegments:
    """An append `take`s its log's segment or `create`s one, and then calls `put_back` or `close`."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._idle = LruMap[str, Writer](MAX_OPEN_SEGMENTS)  # by log
        self._lock = threading.Lock()
        self._logs: dict[Writer, str] = {}  # of every open segment, idle or not
        self._retired: set[Writer] = set()  # to be closed when their append ends
        self._abandoned: set[str] = set()  # the paths of segments that could not be closed
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_sweeping, name="hdfs-sweep", daemon=True).start()

    def create(self, log: str, path: str) -> Writer:
        writer = self._folder.create(path)
        with self._lock:
            self._logs[writer] = log
        return writer

    def take(self, log: str, path: str | None = None) -> Writer | None:
        return self._idle.take(log, lambda writer: path in (None, writer.path))

    def put_back(self, log: str, writer: Writer) -> None:
        with self._lock:
            unwanted = writer if writer in self._retired else self._idle.put(log, writer)
        self.close(unwanted)

    def close(self, writer: Writer | None) -> None:
        if writer:
            writer.close()
            with self._lock:
                self._logs.pop(writer, None)
                self._retired.discard(writer)
                if not writer.output.is_complete:
                    self._abandoned.add(writer.path)

    def close_all(self) -> None:
        self._stopped.set()
        for writer in self._idle.take_all():
            writer.close()

    def sweep(self) -> None:
        with self._lock:
            writers = list(self._logs)
        short = {}
        for writer in writers:
            # A commit does not ask the NameNode, so only this notices a segment that someone has deleted.
            if not (replicas := writer.output.replicas()) or not self._folder.is_open(writer.path):
                self._retire(writer)
            elif replicas < writer.output.replication:
                short[writer] = replicas
        with suppress(HypercellError):
            available = self._folder.probe() if short else 0
            for writer, replicas in short.items():
                if replicas < available:
                    self._retire(writer)
        with self._lock:
            abandoned = list(self._abandoned)
        self._folder.recover_leases(abandoned)
        with self._lock:
            self._abandoned.difference_update(abandoned)

    def _retire(self, writer: Writer) -> None:
        with self._lock:
            if (log := self._logs.get(writer)) is None:
                return
            self._retired.add(writer)
        self.close(self.take(log, writer.path))

    def _keep_sweeping(self) -> None:
        while not self._stopped.wait(SWEEP_SECONDS):
            with suppress(HypercellError):
                self.sweep()
