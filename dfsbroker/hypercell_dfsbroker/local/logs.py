"""Logs on a local disk, which several brokers may share.

    append   write, sync, look for the fence, acknowledge
    fence    create the fence, sync its name, list the segments, measure each, sync it

Each side writes before it checks for the other, so at least one sees the other: either the append finds the fence and
is refused, or the fence measures the append. Neither waits, so a broker that freezes during an append cannot delay a
recovery.

A measured length must never shrink, yet a failed append is truncated. So truncation happens only while there is no
fence, and under the segment's lock, which the fence takes before it measures.

Once a segment's name is durable, a writer on this machine appends by the same steps itself
(hypercell/storage/direct_appends.py), and comes back only with a failure. It may pad the file with zeros, so a
segment is measured by its last other byte.
"""

from __future__ import annotations

import errno
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NoReturn

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.model.limits import KIB, MIB
from hypercell.storage.interface import FENCES, MAX_FINAL_ZEROS
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.local import steps
from hypercell_dfsbroker.local.disk import Disk, DiskFile
from hypercell_dfsbroker.lru import LruMap
from hypercell_idl.dfsbroker import LocalSegment

MAX_OPEN_SEGMENTS = 128  # between appends; past it, the one that has been idle longest is closed
REWRITE_STEP_BYTES = 4 * MIB
MEASURE_STEP_BYTES = 64 * KIB
FORGET_STEP_BYTES = 512 * KIB  # only a recovery reads a log, so its pages should not push out those of stores


@dataclass(slots=True)
class _Segment:
    number: int
    path: str
    fence: str
    file: DiskFile
    name_is_durable: bool = False
    synced: int = 0
    forgotten: int = 0


class LocalLogs:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._idle = LruMap[str, _Segment](MAX_OPEN_SEGMENTS)  # each log's latest segment; an append takes it out
        self._lock = threading.Lock()  # guards `_appending`
        self._appending: set[tuple[str, int]] = set()
        self._sync_failed: set[str] = set()  # segments, until they are trimmed
        with steps.reporting(FENCES), suppress(FileExistsError):
            disk.make_folder(FENCES)  # now, so that a disk that fills later needs no room for it

    def append(self, log: str, number: int, offset: int, data: memoryview, sync: bool) -> LocalSegment | None:
        with self._lock:
            if (log, number) in self._appending:
                raise HypercellError(Code.STORAGE_FAILED, f"segment {number} of log {log} is taking another append")
            self._appending.add((log, number))
            segment = self._idle.take(log)
        try:
            if segment and segment.number != number:
                segment.file.close()
                segment = None
            segment = segment or self._open(log, number, offset)
            self._extend(segment, offset, data, sync)
            self._refuse_if_fenced(segment.fence)
            file = segment.file.identify() if segment.name_is_durable else None
            offered = LocalSegment(file, self._disk.absolute(segment.fence)) if file else None
            segment = self._idle.put(log, segment)  # now the evicted one, if any
        except OSError as error:
            self._raise_for(log, number, error)
        finally:
            with self._lock:
                self._appending.remove((log, number))
            if segment:
                with suppress(OSError):
                    segment.file.close()
        return offered

    def fail_append(self, log: str, number: int, offset: int, error: OSError, was_in_sync: bool) -> NoReturn:
        """Deal with the failure of an append that the log's writer made directly."""
        path = paths.segment_file(log, number)
        self._close_idle(log, number)
        if was_in_sync:
            self._sync_failed.add(path)
        with suppress(OSError):
            self._cut(path, paths.fence_path(log), offset)
        self._raise_for(log, number, error)

    def fence(self, log: str) -> dict[int, int]:
        fence = paths.fence_path(log)
        with steps.reporting(fence):
            with suppress(FileExistsError):
                steps.create(self._disk, fence).close()
            steps.sync_name(self._disk, fence)
            self._close_idle(log)
        lengths = {}
        for number, path in self._segments(log).items():
            with steps.reporting(path), suppress(FileNotFoundError):  # trimmed meanwhile
                lengths[number] = self._seal(path)
        if lengths:
            with steps.reporting(paths.log_folder(log)), suppress(FileNotFoundError):
                steps.sync_name(self._disk, path)
        return lengths

    def read(self, log: str, segment: int, offset: int, size: int) -> bytes:
        return steps.read(self._disk, paths.segment_file(log, segment), offset, size)

    def trim(self, log: str, before: int | None) -> None:
        for number, path in self._segments(log).items():
            if before is None or number < before:
                with steps.reporting(path):
                    steps.remove(self._disk, path)
                    self._close_idle(log, number)  # or its space would stay in use
                self._sync_failed.discard(path)

    def names(self) -> list[str]:
        logs = sorted(path.rpartition("/")[2] for path in steps.list_folder(self._disk, paths.LOGS))
        return [log for log in logs if self._segments(log)]

    def close(self) -> None:
        for segment in self._idle.take_all():
            segment.file.close()

    def _raise_for(self, log: str, number: int, error: OSError) -> NoReturn:
        with suppress(OSError):  # a recovery may have removed the segment under us
            self._refuse_if_fenced(paths.fence_path(log))
        raise steps.storage_error(error, paths.segment_file(log, number)) from error

    def _refuse_if_fenced(self, fence: str) -> None:
        if self._disk.exists(fence):
            raise Fenced(f"the commit log was fenced by {fence}")

    def _open(self, log: str, number: int, offset: int) -> _Segment:
        path, fence = paths.segment_file(log, number), paths.fence_path(log)
        self._refuse_if_fenced(fence)
        if path in self._sync_failed:
            raise HypercellError(Code.STORAGE_FAILED, f"{path} takes no more appends, because a sync of it failed")
        try:
            file = self._disk.open(path, writable=True) if offset else steps.create(self._disk, path)
        except FileExistsError:
            file = self._disk.open(path, writable=True)  # it may be empty
        return _Segment(number, path, fence, file)

    def _extend(self, segment: _Segment, offset: int, data: memoryview, sync: bool) -> None:
        if (size := segment.file.size()) != offset:
            raise HypercellError(Code.STORAGE_FAILED, f"{segment.path} is {size} bytes long, not {offset}")
        try:
            steps.write_all(segment.file, offset, data)
            if sync:
                if segment.synced - segment.forgotten >= FORGET_STEP_BYTES:
                    segment.file.start_writing(offset, len(data))  # so that the disk works meanwhile
                    segment.file.forget(segment.synced)
                    segment.forgotten = segment.synced
                self._sync(segment.path, segment.file, name_too=not segment.name_is_durable)
                segment.name_is_durable, segment.synced = True, offset + len(data)
        except OSError:
            with suppress(OSError):
                self._cut(segment.path, segment.fence, offset)
            raise

    def _sync(self, path: str, file: DiskFile, name_too: bool = False) -> None:
        try:
            file.sync()
            if name_too:
                steps.sync_name(self._disk, path)
        except OSError:
            self._sync_failed.add(path)
            raise

    def _cut(self, path: str, fence: str, size: int) -> None:
        with closing(self._disk.open(path, writable=True)) as file:
            if file.try_lock() and not self._disk.exists(fence):
                file.truncate(size)
        with closing(self._disk.open(path, writable=True)) as file:  # a sync is too slow to hold the lock for
            self._sync(path, file)

    def _seal(self, path: str) -> int:
        """Sync a fenced segment and return its length, which can no longer be truncated."""
        with closing(self._disk.open(path, writable=True)) as file:
            if not file.try_lock():
                raise Unavailable(Code.BUSY, f"{path} is locked by another call")
            length = _length_without_padding(file)
        with closing(self._disk.open(path, writable=True)) as file:
            if path in self._sync_failed:
                # The kernel now counts the pages that it failed to write as clean. Only new writes get synced.
                for offset in range(0, length, REWRITE_STEP_BYTES):
                    steps.write_all(file, offset, memoryview(file.read(offset, REWRITE_STEP_BYTES)))
            self._sync(path, file)
        return length

    def _segments(self, log: str) -> dict[int, str]:
        return paths.segments_among(steps.list_folder(self._disk, paths.log_folder(log)))

    def _close_idle(self, log: str, number: int | None = None) -> None:
        if segment := self._idle.take(log, lambda idle: number in (None, idle.number)):
            segment.file.close()


def _length_without_padding(file: DiskFile) -> int:
    """A fenced writer's last append may still land in the padding, and no replay may see it."""
    size = end = file.size()
    while end:
        start = max(end - MEASURE_STEP_BYTES, 0)
        data = file.read(start, end - start)
        if len(data) < end - start:
            raise OSError(errno.EIO, "it could not be read to its end")
        end = start + len(data.rstrip(b"\0"))
        if end > start:
            break
    return min(end + MAX_FINAL_ZEROS, size)
