"""The backend for a local disk."""

from __future__ import annotations

from contextlib import closing, suppress
from functools import partial

from hypercell.model.ranges import CHANGE_FILE
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.backend import NewFile
from hypercell_dfsbroker.local import steps
from hypercell_dfsbroker.local.disk import Disk
from hypercell_dfsbroker.local.logs import LocalLogs
from hypercell_idl.dfsbroker import LocalFile, LocalNewFile


class LocalBackend:
    is_remote = False

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.identity = disk.identity
        self.logs = LocalLogs(disk)

    def create(self, path: str) -> NewFile:
        with steps.reporting(paths.check_changeable(path)):
            return _NewFile(self._disk, path)

    def put(self, path: str, data: memoryview) -> bool:
        disk, scratch = self._disk, paths.scratch_path(paths.check_changeable(path))
        with steps.reporting(path):
            try:
                with closing(steps.create(disk, scratch)) as file:
                    steps.write_all(file, 0, data)
                    file.sync()
                disk.link(scratch, path)
                is_ours = True
            except FileExistsError:
                is_ours = steps.read(disk, path, 0, len(data) + 1) == data
            finally:
                with suppress(OSError):
                    disk.remove(scratch)
            steps.sync_name(disk, path)  # even if another call created the file: it may not have synced the name
        return is_ours

    def open(self, path: str) -> LocalFile | None:
        with steps.reporting(paths.check_path(path)), closing(self._disk.open(path)) as file:
            return file.identify()

    def read(self, path: str, offset: int, size: int) -> bytes:
        return steps.read(self._disk, path, offset, size)

    def list_files(self, folder: str) -> list[str]:
        return paths.walk(folder, partial(steps.list_folder, self._disk))

    def delete(self, files: list[str], /) -> None:
        for path in [paths.check_changeable(path) for path in files]:
            with steps.reporting(path):
                steps.remove(self._disk, path)

    def close(self) -> None:
        self.logs.close()


class _NewFile(NewFile):
    """One descriptor is open from before the first write to the sync, so that the sync reports every failed write."""

    def __init__(self, disk: Disk, path: str) -> None:
        self._disk = disk
        self.path = path
        self._file = steps.create(disk, path)
        self._size = 0
        # A consumer that keeps up never reads a change file, so its pages should not push out those of cell stores.
        self._is_read_soon = not path.endswith(CHANGE_FILE)

    def offer(self) -> LocalNewFile | None:
        with self._still_open(), steps.reporting(self.path):
            file = self._file.identify()
        return LocalNewFile(file, self._is_read_soon) if file else None

    def append(self, data: memoryview) -> None:
        with self._still_open(), steps.reporting(self.path):
            steps.write_all(self._file, self._size, data)
            self._file.start_writing(self._size, len(data))  # or the final sync would delay the log's syncs
            if not self._is_read_soon:
                self._file.forget(self._size)  # as much as has reached the disk
            self._size += len(data)

    def finish(self) -> None:
        with self._still_open(), steps.reporting(self.path):
            self._file.sync()
            steps.sync_name(self._disk, self.path)
            size = self._file.size()  # fails if the file was deleted meanwhile
            if not self._is_read_soon:
                self._file.forget(size)
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with suppress(OSError):
                self._file.close()
