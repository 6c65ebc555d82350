"""Logs on a local disk, which several brokers may share.

    append   write, sync, look for the fence, acknowledge
    fence    create the fence, sync its name, list the segments, measure each, sync it

Each side writes before it checks for the other, so at least one sees the other: either the append finds the fence and
is refused, or the fence measures the append. Neither waits, so a broker that freezes during an append cannot delay a
recovery.

A file's length does not tell where its records end. Once a segment's name is durable, a writer on this machine appends
by the same steps itself (hypercell/storage/direct_appends.py), and may write zeros ahead. A fenced writer's last append
may yet land in those, so the fence measures the last segment by its last valid record.

A failed append is overwritten with zeros, so that no replay finds what its writer was told had failed. It is not
truncated, since a fence may have measured it, and a file that is shorter than its measure has lost writes. If there is
a fence by then, the writer is told that instead, and the append is in doubt.
"""

from __future__ import annotations

import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NoReturn

from hypercell.model.errors import Code, Fenced, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.storage.interface import FENCES, storage_error
from hypercell.storage.log_framing import Framing
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.local import steps
from hypercell_dfsbroker.local.disk import Disk, DiskFile
from hypercell_dfsbroker.lru import LruMap
from hypercell_idl.dfsbroker import LocalSegment

MAX_OPEN_SEGMENTS = 128  # between appends; past it, the one that has been idle longest is closed
REWRITE_STEP_BYTES = 4 * MIB
INVALIDATED_BYTES = 4 * KIB  # from the start of a failed append; if the file system cannot make a hole of it
FORGET_STEP_BYTES = 512 * KIB  # only a recovery reads a log, so its pages should not push out those of stores


@dataclass(slots=True)
class _Segment:
    number: int
    path: str
    fence: str
    file: DiskFile
    name_is_durable: bool = False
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
            self._invalidate(path, paths.fence_path(log), offset)
        self._raise_for(log, number, error)

    def fence(self, log: str) -> dict[int, int]:
        fence = paths.fence_path(log)
        with steps.reporting(fence):
            with suppress(FileExistsError):
                steps.create(self._disk, fence).close()
            steps.sync_name(self._disk, fence)
            self._close_idle(log)
        lengths, segments = {}, self._segments(log)
        last = max(segments, default=0)  # the writer has left the others, and their successors say where they end
        for number, path in segments.items():
            with steps.reporting(path), suppress(FileNotFoundError):  # trimmed meanwhile
                lengths[number] = self._seal(path, Framing(log, number) if number == last else None)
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
        raise storage_error(error, paths.segment_file(log, number)) from error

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
            if offset - segment.forgotten >= FORGET_STEP_BYTES:  # with no sync too, or each append takes fresh pages
                segment.file.start_writing(offset, len(data))  # so that the disk works meanwhile
                segment.file.forget(offset)
                segment.forgotten = offset
            if sync:
                self._sync(segment.path, segment.file, name_too=not segment.name_is_durable)
                segment.name_is_durable = True
        except OSError:
            with suppress(OSError):
                self._invalidate(segment.path, segment.fence, offset)
            raise

    def _sync(self, path: str, file: DiskFile, name_too: bool = False) -> None:
        try:
            file.sync()
            if name_too:
                steps.sync_name(self._disk, path)
        except OSError:
            self._sync_failed.add(path)
            raise

    def _invalidate(self, path: str, fence: str, offset: int) -> None:
        with closing(self._disk.open(path, writable=True)) as file:
            if (size := file.size() - offset) > 0 and not self._disk.exists(fence):
                file.punch_hole(offset, size)  # on a full disk, the space is needed to flush
                with suppress(OSError):
                    if any(file.read(offset, INVALIDATED_BYTES)):
                        steps.write_all(file, offset, memoryview(bytes(min(size, INVALIDATED_BYTES))))
            self._sync(path, file)

    def _seal(self, path: str, framing: Framing | None) -> int:
        """Measure a fenced segment, and then sync it."""
        with closing(self._disk.open(path, writable=True)) as file:
            length = file.size()
            if framing:
                length = framing.end_of(steps.read_all(file, 0, length))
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
