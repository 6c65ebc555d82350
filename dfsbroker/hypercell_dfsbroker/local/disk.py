"""The few system calls that local storage needs, kept apart so that tests can substitute a disk that crashes.

Each method is one step, with no policy. Paths are relative to the root, and failures are OSError.
"""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from hypercell.runtime.directories import PRIVATE_FOLDER
from hypercell.storage.direct_reads import identify
from hypercell_idl.dfsbroker import LocalFile

SYNC_FILE_RANGE_WRITE = 2  # from fcntl.h
PUNCH_HOLE = 3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE

_libc = ctypes.CDLL(None)


class Disk:
    """fsspec handles names. It has no sync or positioned I/O, so those go to the file's descriptor."""

    def __init__(self, url: str) -> None:
        self._fs = LocalFileSystem()
        root = Path(self._fs._strip_protocol(url)).resolve()
        missing = [folder for folder in (root, *root.parents) if not folder.exists()]
        root.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        for folder in missing:
            _sync_folder(str(folder.parent))
        self._root = f"{root}/"
        self.identity = f"inode {root.stat().st_ino}"  # the same after a rename, and different in a copy

    def create(self, path: str) -> DiskFile:
        """Make a file that does not exist, in a folder that does."""
        return DiskFile(self._fs, self._root + path, "xb")

    def open(self, path: str, writable: bool = False) -> DiskFile:
        return DiskFile(self._fs, self._root + path, "r+b" if writable else "rb")

    def absolute(self, path: str) -> str:
        return self._root + path

    def exists(self, path: str) -> bool:
        """Answer False only if the path is known to be absent. When in doubt, raise."""
        try:
            os.lstat(self._root + path)  # fsspec's `exists` would take an I/O error for absence
        except FileNotFoundError:
            return False
        return True

    def link(self, path: str, new_path: str) -> None:
        """Give a file a second name, which must not exist."""
        self._fs.link(self._root + path, self._root + new_path)

    def remove(self, path: str) -> None:
        self._fs.rm_file(self._root + path)

    def make_folder(self, path: str) -> None:
        self._fs.mkdir(self._root + path, create_parents=False)

    def list_folder(self, path: str) -> dict[str, bool]:
        """Return the names in a folder, and whether each is a folder."""
        with os.scandir(self._root + path) as entries:  # fsspec's `ls` examines each file, which may be gone by then
            return {entry.name: entry.is_dir() for entry in entries}

    def sync_folder(self, path: str) -> None:
        """Make the names in a folder durable, but not the folder's own."""
        _sync_folder(self._root + path)

    def remove_folder(self, path: str) -> None:
        """Remove a folder if it is empty."""
        self._fs.rmdir(self._root + path)


class DiskFile:
    def __init__(self, fs: LocalFileSystem, path: str, mode: str) -> None:
        self._path = path
        self._file = fs.open(path, mode)
        self._descriptor: int = self._file.fileno()

    def write(self, offset: int, data: memoryview) -> int:
        """Write some of `data`, and return how much."""
        return os.pwrite(self._descriptor, data, offset)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def size(self) -> int:
        """Return the file's length; FileNotFoundError once it has been removed."""
        status = os.fstat(self._descriptor)
        if not status.st_nlink:
            raise FileNotFoundError(self._path)
        return status.st_size

    def punch_hole(self, offset: int, size: int) -> None:
        """Hint that these bytes may become zeros that take no space. The file keeps its length."""
        _libc.fallocate(self._descriptor, PUNCH_HOLE, ctypes.c_int64(offset), ctypes.c_int64(size))

    def sync(self) -> None:
        """Make the bytes durable, but not the name. After a failure, a second call may succeed without doing so."""
        os.fdatasync(self._descriptor)

    def forget(self, size: int) -> None:
        """Hint that the first `size` bytes will not be read soon."""
        with suppress(OSError):
            os.posix_fadvise(self._descriptor, 0, size, os.POSIX_FADV_DONTNEED)

    def start_writing(self, offset: int, size: int) -> None:
        """Hint that these bytes may go to the disk now. It promises nothing, and leaves any failure to `sync`."""
        _libc.sync_file_range(self._descriptor, ctypes.c_int64(offset), ctypes.c_int64(size), SYNC_FILE_RANGE_WRITE)

    def identify(self) -> LocalFile | None:
        return identify(self._path, self._descriptor)

    def close(self) -> None:
        self._descriptor = -1  # the number may soon be another file's
        self._file.close()


def _sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
