"""The storage interface. Every stored byte of a table goes through it.

Storage holds two kinds of thing. A *file* is written once, front to back, and then only read.
A *log* is a set of numbered segments with one writer, who can be fenced out for good.

Paths are relative, with `/` between parts, and are made by Hypercell, never from a user's names.

A call fails with FILE_NOT_FOUND, STORAGE_FULL or STORAGE_FAILED, or with `Unavailable` when the
DFS broker cannot be reached. After any failure, a write may or may not have happened.
"""

from __future__ import annotations

import errno
from asyncio import Future
from contextlib import closing
from typing import Protocol

from hypercell.model.errors import Code, HypercellError

FENCES = "fences"  # the folder with a file for each log that was fenced
PROBES = "probes"  # the folder for files that only test storage
MAX_FILE_BYTES = 2**40


class FileWriter(Protocol):
    async def append(self, data: bytes | memoryview) -> None: ...

    async def finish(self) -> None:
        """Make the file and its name durable. Until then, a crash may leave any part of it."""

    async def abort(self) -> None:
        """Abandon the file and, if storage allows, remove what was written. Never raises."""


class FileReader(Protocol):
    async def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes, or fewer only where the file ends."""

    def close(self) -> None: ...


class Storage(Protocol):
    @property
    def is_remote(self) -> bool:
        """Whether bytes cross a network, so that it pays to compress the log."""

    @property
    def identity(self) -> str:
        """An identifier that differs between this storage and any copy of it."""

    async def create(self, path: str) -> FileWriter:
        """Start a new file; ALREADY_EXISTS if the path is taken."""

    async def put(self, path: str, data: bytes) -> bool:
        """Create a whole file atomically, unless the path is taken. Return whether the path holds these bytes.

        Either way, the file that is there is complete and durable. A crash may leave a `<path>.<random>` beside it.
        """

    async def open(self, path: str) -> FileReader: ...

    async def list_files(self, folder: str) -> list[str]:
        """Return the path of every file below a folder, finished or not; none for a missing folder."""

    async def delete(self, paths: list[str]) -> None:
        """Remove files. A missing one is no error."""

    def append_log(self, log: str, segment: int, offset: int, data: bytes, sync: bool) -> Future[None]:
        """Add bytes, possibly none, to a segment that is `offset` long; offset 0 creates it.

        The call is already sent when this returns. With `sync`, success means that the segment's name
        and all its bytes so far are durable. Success always means that they lie within the lengths
        that `fence_log` will give; otherwise the call fails with `Fenced`. After any failure, the
        writer must never append to that segment again. An append that is sent before the last has been answered
        may fail.
        """

    async def fence_log(self, log: str) -> dict[int, int]:
        """Permanently block a log's writer, sync what it wrote, and return each segment's length.

        The log need not exist yet. Fencing again is harmless, but may give other lengths, so the caller records
        them once. A length may take in zeros that were never appended. If a segment is framed (log_framing.py), it may
        leave out what follows the last valid record.
        """

    async def read_log(self, log: str, segment: int, offset: int, size: int) -> bytes:
        """Return `size` bytes of a segment of a fenced log, or fewer only where it ends."""

    async def trim_log(self, log: str, before: int | None) -> None:
        """Remove the segments numbered below `before`, or all of them for None. A fence stays."""

    async def list_logs(self) -> list[str]:
        """Return the logs that still have a segment."""


def storage_error(error: OSError, path: str) -> HypercellError:
    if isinstance(error, FileNotFoundError):
        return HypercellError(Code.FILE_NOT_FOUND, f"{path} is not in storage")
    if isinstance(error, FileExistsError):
        return HypercellError(Code.ALREADY_EXISTS, f"{path} is already in storage")
    code = Code.STORAGE_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else Code.STORAGE_FAILED
    return HypercellError(code, f"{path}: {error.strerror or error}")


async def read_file(storage: Storage, path: str) -> bytes:
    with closing(await storage.open(path)) as reader:
        return await reader.read(0, MAX_FILE_BYTES)


def segment_path(log: str, segment: int) -> str:
    """Return where a segment lies below the storage root."""
    return f"logs/{log}/{segment:08d}.log"
