"""Short-circuit reads: a process on the DFS broker's machine reads stored files directly from the disk.

This is only an optimization. On any failure the caller falls back to the broker, whose answer is authoritative.

The event loop makes only the small reads that the page cache can answer. Threads make the others.
"""

from __future__ import annotations

import asyncio
import errno
import os
import resource
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from hypercell.model.limits import KIB
from hypercell.runtime.clock import boot_id
from hypercell.runtime.tasks import shielded
from hypercell.storage.page_cache import read_cached
from hypercell_idl.dfsbroker import LocalFile

MAX_OPEN_FILES = 4096  # or a quarter of the process's limit, if less; then the least recently read is closed
STREAMING_BYTES = 256 * KIB  # reads of this size always go to a thread, and sequential ones trigger read-ahead
READING_THREADS = 16  # further reads wait for one


def identify(path: str, descriptor: int) -> LocalFile | None:
    """Identify an open file uniquely, even against files on other machines and later files that reuse its inode."""
    status = os.fstat(descriptor)
    return LocalFile(path, boot_id(), status.st_dev, status.st_ino, status.st_mtime_ns) if boot_id() else None


def open_identified(file: LocalFile, mode: int) -> int | None:
    """Open that very file, or return None if this process has another at its path."""
    if file.boot_id != boot_id():
        return None
    descriptor = os.open(file.path, mode | os.O_NONBLOCK)
    with ExitStack() as closer:
        closer.callback(os.close, descriptor)
        if identify(file.path, descriptor) != file:
            return None
        closer.pop_all()
    return descriptor


class DirectFile:
    """One reader's access to a file. Its descriptor is cached in `open_files`, and may be evicted."""

    def __init__(self, open_files: OpenFiles, file: LocalFile | None) -> None:
        self._open_files = open_files
        self._file = file  # None once it is known that this process cannot read it
        self._read_until = 0

    async def read(self, offset: int, size: int) -> bytes | None:
        """Return `size` bytes, or fewer where the file ends, or None if the broker must be asked."""
        reads_ahead, self._read_until = size >= STREAMING_BYTES and offset == self._read_until, offset + size
        try:
            if (descriptor := self._descriptor()) is None:
                return None
            if size < STREAMING_BYTES and (data := read_cached(descriptor, offset, size)) is not None:
                return data
            async with self._open_files.idle_readers:
                if (descriptor := self._descriptor()) is None:
                    return None
                # The cached descriptor may be closed meanwhile. The thread closes its own, so it must not be cancelled.
                reading = self._open_files.readers.submit(
                    _read_and_close, os.dup(descriptor), offset, size, reads_ahead
                )
                return await shielded(asyncio.wrap_future(reading))
        except (OSError, OverflowError):
            return None

    def close(self) -> None:
        self._file = None
        self._open_files.release_in_background(self)

    def _descriptor(self) -> int | None:
        descriptor = self._open_files.find(self)
        return self._open() if descriptor is None and not self._open_files.is_closed else descriptor

    def _open(self) -> int | None:
        descriptor = None
        try:
            descriptor = open_identified(self._file, os.O_RDONLY) if self._file else None
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self._open_files.release_all()  # free descriptors for a connection to the broker
                return None
        if descriptor is None:
            self._file = None
        else:
            self._open_files.add(self, descriptor)
        return descriptor


def _read_and_close(descriptor: int, offset: int, size: int, reads_ahead: bool) -> bytes | None:
    try:
        data = os.pread(descriptor, size, offset)
        if reads_ahead:
            os.posix_fadvise(descriptor, offset + 2 * size, size, os.POSIX_FADV_WILLNEED)
        is_cut_short = len(data) < size and offset + len(data) < os.fstat(descriptor).st_size  # as by a bad sector
        return None if is_cut_short else data
    except (OSError, OverflowError):
        return None
    finally:
        os.close(descriptor)


class OpenFiles:
    """An LRU cache of the descriptors of a client's direct files, and the threads that read them."""

    def __init__(self) -> None:
        self.is_closed = False
        self.readers = ThreadPoolExecutor(READING_THREADS, "read")
        self.idle_readers = asyncio.Semaphore(READING_THREADS)
        self._limit = max(1, min(MAX_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4))
        self._descriptors: OrderedDict[DirectFile, int] = OrderedDict()  # oldest use first
        self._closer = ThreadPoolExecutor(1, "close")

    def find(self, file: DirectFile) -> int | None:
        descriptor = self._descriptors.get(file)
        if descriptor is not None:
            self._descriptors.move_to_end(file)
        return descriptor

    def add(self, file: DirectFile, descriptor: int) -> None:
        self._descriptors[file] = descriptor
        if len(self._descriptors) > self._limit:
            self.release(next(iter(self._descriptors)))

    def release(self, file: DirectFile) -> None:
        if file in self._descriptors:
            os.close(self._descriptors.pop(file))

    def release_in_background(self, file: DirectFile) -> None:
        """The last close of a deleted file frees its blocks and pages, which takes some 60 ms for 100 MB."""
        if file in self._descriptors:
            self._closer.submit(os.close, self._descriptors.pop(file))

    def release_all(self) -> None:
        for file in list(self._descriptors):
            self.release(file)

    def close(self) -> None:
        self.is_closed = True
        self.release_all()
        self.readers.shutdown(wait=False)
