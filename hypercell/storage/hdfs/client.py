"""A client of one HDFS cluster. Paths are absolute."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import Any, NamedTuple

from hypercell.storage.hdfs import jvm
from hypercell.storage.hdfs.datanodes import WATCH, DataNode
from hypercell.storage.hdfs.jvm import byte_array, java_class, java_errors
from hypercell.storage.hdfs.output import SAFE_REPLICAS, Output
from hypercell.storage.hdfs.worker import in_background

# These replace Hadoop's defaults, but not what the cluster's own files set.
DEFAULTS = {
    # Three DataNodes have no spare with which to replace one that fails.
    "dfs.client.block.write.replace-datanode-on-failure.min-replication": SAFE_REPLICAS,
    # Closing a file often has to ask twice, and the default pause is 400 ms. It doubles with each retry.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 5,
    "dfs.client.block.write.locateFollowingBlock.retries": 12,
    # Give up on a silent NameNode in seconds, and try the other.
    "ipc.client.rpc-timeout.ms": 10_000,
    "ipc.client.connect.timeout": 3_000,
    "ipc.client.connect.max.retries": 1,
    "ipc.client.connect.max.retries.on.timeouts": 1,
    "dfs.client.failover.sleep.max.millis": 2_000,
    "fs.automatic.close": "false",  # or the exit of the process would wait for files that are stuck
}
# A read that takes half a second also asks another replica. The timeout is not for writes; datanodes.py says why.
READ_DEFAULTS = {"dfs.client.hedged.read.threadpool.size": 64, "dfs.client.socket-timeout": 5_000}

FAVOUR_SECONDS = 600.0
STALE_MARGIN_SECONDS = 10.0
STALE_POLL_SECONDS = 0.25


class Status(NamedTuple):
    path: str
    is_folder: bool
    length: int  # of an open file, this leaves out most of its last block
    mode: int


class Client:
    def __init__(self, name_node: str) -> None:
        """`name_node` is `host:port`, a nameservice, or empty for `fs.defaultFS`."""
        jvm.start()
        with java_errors():
            self._system = _connect(name_node, DEFAULTS)
            self._reading = _connect(name_node, DEFAULTS | READ_DEFAULTS)
        self._safe_pipeline: list[DataNode] = []
        self._favour_until = -math.inf

    def create(self, path: str, *, overwrite: bool = False, patient: bool = False) -> Output:
        """Create a file and its folders, with the NameNode's block size and replication."""
        with java_errors():
            defaults = self._system.getServerDefaults()
            replication, block_size = int(defaults.getReplication()), int(defaults.getBlockSize())
            builder = self._system.createFile(_path(path)).overwrite(overwrite).recursive().syncBlock()
            if time.monotonic() < self._favour_until and (nodes := self._safe_pipeline):
                address = java_class("java.net.InetSocketAddress").createUnresolved
                builder.favoredNodes([address(node.host, node.data_port) for node in nodes])
            stream = builder.replication(replication).blockSize(block_size).build()
            return Output(self, path, stream, replication, block_size, patient=patient)

    def note_pipeline(self, infos: Any, is_safe: bool) -> None:
        """The NameNode passes over a DataNode with twice the average load, even if that leaves only one.

        It does not pass over a favoured node, so after an unsafe pipeline, new files favour those of the last safe one.
        """
        if not is_safe:
            self._favour_until = time.monotonic() + FAVOUR_SECONDS
        elif infos:
            self._safe_pipeline = [_datanode(info) for info in infos]

    def open(self, path: str) -> Input:
        with java_errors():
            return Input(self._reading.open(_path(path)))

    def status(self, path: str) -> Status:
        with java_errors():
            return _status(self._system.getFileStatus(_path(path)))

    def entries(self, path: str) -> list[Status]:
        """A file lists as itself."""
        with java_errors():
            return [_status(entry) for entry in self._system.listStatus(_path(path))]

    def make_folders(self, path: str) -> None:
        with java_errors():
            self._system.mkdirs(_path(path))

    def chmod(self, path: str, mode: int) -> None:
        with java_errors():
            permission = java_class("org.apache.hadoop.fs.permission.FsPermission")(f"{mode:03o}")
            self._system.setPermission(_path(path), permission)

    def rename(self, path: str, new_path: str, *, overwrite: bool) -> None:
        """This is atomic."""
        with java_errors():
            options = java_class("org.apache.hadoop.fs.Options$Rename")
            self._system.rename(_path(path), _path(new_path), options.OVERWRITE if overwrite else options.NONE)

    def delete(self, path: str) -> bool:
        """Remove a file or an empty folder, and return whether it existed."""
        with java_errors():
            return bool(self._system.delete(_path(path), False))

    def is_closed(self, path: str) -> bool:
        with java_errors():
            return bool(self._system.isFileClosed(_path(path)))

    def pipeline(self, path: str) -> list[DataNode]:
        """Return the DataNodes of the block that is being written, if there is one."""
        with java_errors():
            blocks = self._system.getClient().getLocatedBlocks(path, 0, 1)
            last = None if blocks.isLastBlockComplete() else blocks.getLastLocatedBlock()
            return [] if last is None else [_datanode(info) for info in last.getLocations()]

    def recover_leases(self, paths: list[str]) -> None:
        """Start to take files from their writers. Each then becomes closed, with all that was flushed."""
        with java_errors():
            stale_ms = int(self._system.getConf().getLong("dfs.namenode.stale.datanode.interval", 30_000))
        deadline = time.monotonic() + stale_ms / 1000 + STALE_MARGIN_SECONDS
        for path in paths:
            with suppress(FileNotFoundError, FileExistsError), java_errors():  # the latter, while it is being closed
                while time.monotonic() < deadline and WATCH.would_delay_recovery(self.pipeline(path), stale_ms):
                    time.sleep(STALE_POLL_SECONDS)
                self._system.recoverLease(_path(path))

    def close(self) -> None:
        """Do not wait for files that are stuck."""
        in_background(self._reading.close)
        in_background(self._system.close)


class Input:
    """For any number of threads. It holds no connection, and need not be closed."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.length = int(stream.getVisibleLength())  # a DataNode gives that of an open file: all that was flushed

    def read(self, offset: int, size: int) -> bytes:
        """Return fewer than `size` bytes only where the file ends."""
        if (size := min(size, self.length - offset)) <= 0:
            return b""
        with java_errors():
            self._stream.readFully(offset, buffer := byte_array(size))
            return memoryview(buffer).tobytes()


def _connect(name_node: str, defaults: dict[str, object]) -> Any:
    settings = java_class("org.apache.hadoop.hdfs.HdfsConfiguration")()
    for name, value in defaults.items():
        if all(str(source).endswith("-default.xml") for source in settings.getPropertySources(name) or ()):
            settings.set(name, str(value))
    uri = java_class("java.net.URI")(f"hdfs://{name_node}/")
    return java_class("org.apache.hadoop.fs.FileSystem").newInstance(uri, settings)


def _path(path: str) -> Any:
    return java_class("org.apache.hadoop.fs.Path")(None, None, path)


def _status(status: Any) -> Status:
    path, mode = str(status.getPath().toUri().getPath()), int(status.getPermission().toShort())
    return Status(path, bool(status.isDirectory()), int(status.getLen()), mode & 0o777)


def _datanode(info: Any) -> DataNode:
    ports = int(info.getXferPort()), int(info.getIpcPort())
    return DataNode(str(info.getIpAddr()), *ports, int(info.getLastUpdateMonotonic()), info)
