"""A file being written to HDFS."""

from __future__ import annotations

import errno
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Protocol

from hypercell.model.limits import MIB
from hypercell.storage.hdfs.datanodes import WATCH, DataNode, State
from hypercell.storage.hdfs.jvm import byte_array, java_class, java_errors
from hypercell.storage.hdfs.worker import Worker, in_background

SAFE_REPLICAS = 2  # no write succeeds on fewer DataNodes, unless the cluster's replication is lower
STALL_SECONDS = 2.0  # after this, the DataNodes of a call that has not returned are probed
PIECE_BYTES = MIB  # copied into Java at a time, with the GIL held

Flush = Literal["hflush", "hsync"]  # wait until the DataNodes have the bytes in memory, or on disk


class Placement(Protocol):
    """What a file needs of its client."""

    def pipeline(self, path: str) -> list[DataNode]: ...

    def note_pipeline(self, infos: Any, is_safe: bool) -> None: ...


class Output:
    """For one thread at a time. After a failure it is closed in the background, and further calls repeat that error.

    If a DataNode falls silent, a `patient` file waits until Hadoop drops that node. Any other fails within seconds, so
    that its writer can start anew without it.
    """

    def __init__(
        self, client: Placement, path: str, stream: Any, replication: int, block_size: int, *, patient: bool
    ) -> None:
        self.replication = replication
        self.can_sync = bool(stream.hasCapability("hsync"))  # an erasure-coded file cannot, and has no replicas
        self.is_complete = False  # whether the NameNode has closed it
        self._client = client
        self._path = path
        self._stream = stream
        self._block_size = block_size
        self._is_patient = patient
        self._length = 0
        self._replicas_seen = 0
        self._worker: Worker | None = Worker()
        self._failure: BaseException | None = None

    def write(self, data: bytes | memoryview, then: Flush | None = None) -> None:
        self._run(partial(self._write, memoryview(bytes(data)), then))

    def close(self) -> None:
        """Make the file durable."""
        self._run(self._close)
        self.is_complete = True
        self.abandon()

    def abandon(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.submit(self._stream.close)
            worker.stop()

    def replicas(self) -> int:
        """Return how many DataNodes the last block is being written to, or 0 if it has failed. For any thread."""
        with suppress(OSError), java_errors():
            return int(self._stream.getCurrentBlockReplication())
        return 0

    def _run(self, step: Callable[[], None]) -> None:
        if self._worker is None:
            raise self._failure or OSError(errno.EBADF, "the file is no longer open for writing")
        try:
            done = self._worker.submit(partial(_translated, step))
            while not wait([done], STALL_SECONDS).done:
                found: Future[Any] = in_background(self._silent_nodes)
                wait([done, found], return_when=FIRST_COMPLETED)
                if not (done.done() or self._is_patient) and (silent := found.result()):
                    raise ConnectionError(errno.EAGAIN, f"DataNode {silent[0]} does not answer")
            done.result()
        except BaseException as error:
            self._failure = error
            self.abandon()
            raise

    def _silent_nodes(self) -> list[DataNode]:
        with suppress(OSError):
            failed = WATCH.examine(self._client.pipeline(self._path))
            return [node for node, state in failed.items() if state is State.SILENT]
        return []

    def _write(self, data: memoryview, then: Flush | None) -> None:
        """Hadoop forgets a block's pipeline when the block fills, so it is checked before its last byte."""
        self._exclude(WATCH.silent())
        while data:
            room = self._block_size - self._length % self._block_size
            if room == 1:
                self._flush("hflush")
            size = min(len(data), PIECE_BYTES, max(room - 1, 1))
            self._stream.write(byte_array(data[:size]))
            self._length, data = self._length + size, data[size:]
        if then:
            self._flush(then)

    def _close(self) -> None:
        self._flush("hflush")
        self._stream.close()  # the DataNodes sync each block that they close

    def _flush(self, method: Flush) -> None:
        if not (self.can_sync and self._length):
            return
        getattr(self._stream, method)()
        replicas, needed = int(self._stream.getCurrentBlockReplication()), min(SAFE_REPLICAS, self.replication)
        if replicas != self._replicas_seen:
            self._replicas_seen = replicas
            self._client.note_pipeline(self._hdfs_stream().getPipeline(), replicas >= needed)
        if replicas < needed:
            cause = f"only {replicas} of the {needed} DataNodes that a write needs took it"
            raise ConnectionError(errno.EAGAIN, f"{cause} (dfs.replication is {self.replication})")

    def _exclude(self, nodes: list[DataNode]) -> None:
        """Keep nodes out of this file's next blocks. Hadoop has a list for that, but no public way to add to it."""
        for node in nodes if self.can_sync else ():
            streamer = _private_field("DFSOutputStream", "streamer", self._hdfs_stream())
            _private_field("DataStreamer", "excludedNodes", streamer).put(node.info, node.info)

    def _hdfs_stream(self) -> Any:
        stream = self._stream.getWrappedStream()
        is_encrypted = isinstance(stream, java_class("org.apache.hadoop.crypto.CryptoOutputStream"))
        return stream.getWrappedStream() if is_encrypted else stream


def _translated(step: Callable[[], None]) -> None:
    with java_errors():
        step()


def _private_field(class_name: str, name: str, instance: Any) -> Any:
    field = java_class(f"org.apache.hadoop.hdfs.{class_name}").class_.getDeclaredField(name)
    field.setAccessible(True)
    return field.get(instance)
