"""The backend for HDFS."""

from __future__ import annotations

from contextlib import closing, suppress

from hypercell.model.errors import Code, HypercellError
from hypercell.storage.hdfs.client import Input
from hypercell.storage.hdfs.worker import in_background
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.backend import NewFile
from hypercell_dfsbroker.hdfs.folder import Folder, read
from hypercell_dfsbroker.hdfs.logs import HdfsLogs
from hypercell_dfsbroker.lru import LruMap

MAX_READERS = 4096  # each caches a file's block locations; the least recently used is evicted
START_SECONDS = 60.0


class HdfsBackend:
    is_remote = True

    def __init__(self, url: str) -> None:
        self._folder = Folder(*paths.split_url(url, "hdfs://host:port/path"))
        self.identity = url.rstrip("/")
        try:
            _require_hsync(self._folder)
        except HypercellError:
            self._folder.close()
            raise
        self.logs = HdfsLogs(self._folder)
        self._readers = LruMap[str, Input](MAX_READERS)

    def create(self, path: str) -> NewFile:
        return self._folder.create(paths.check_changeable(path))

    def put(self, path: str, data: memoryview) -> bool:
        scratch = paths.scratch_path(paths.check_changeable(path))
        try:
            with closing(self._folder.create(scratch)) as file:
                file.append(data)
                file.finish()
            self._folder.rename(scratch, path)
        except HypercellError as error:
            with suppress(HypercellError):
                self._folder.remove(scratch)
            if error.code is not Code.ALREADY_EXISTS:
                raise
            return read(self._open(path), path, 0, len(data) + 1) == data
        return True

    def open(self, path: str) -> None:
        self._open(paths.check_path(path))

    def read(self, path: str, offset: int, size: int) -> bytes:
        paths.check_read(path, offset, size)
        if (reader := self._readers.get(path)) is not None:
            with suppress(HypercellError):  # its blocks may have moved
                return read(reader, path, offset, size)
        return read(self._open(path), path, offset, size)

    def list_files(self, folder: str) -> list[str]:
        return paths.walk(folder, self._folder.entries)

    def delete(self, files: list[str], /) -> None:
        for path in [paths.check_changeable(path) for path in files]:
            self._folder.remove(path)
            self._readers.take(path)

    def close(self) -> None:
        self.logs.close()
        self._folder.close()

    def _open(self, path: str) -> Input:
        self._readers.put(path, reader := self._folder.open(path))
        return reader


def _require_hsync(folder: Folder) -> None:
    try:
        in_background(folder.probe).result(START_SECONDS)  # Hadoop would try silent NameNodes in turn for minutes
    except TimeoutError:
        raise HypercellError(Code.BAD_CONFIGURATION, f"HDFS did not answer within {START_SECONDS:g} s") from None
