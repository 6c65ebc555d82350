"""The DFS broker's calls. hypercell/storage/interface.py says what each one promises.

The broker takes the calls of one connection in order, one at a time. An unfinished file belongs
to the connection that created it, which has at most one. No other call depends on an earlier one.
"""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.call import Call
from hypercell_idl.processes import ProcessInfo

MAX_READ_BYTES = 64 * 1024 * 1024  # per call; a longer read is refused


class StorageInfo(Struct, frozen=True):
    is_remote: bool
    identity: str


class LocalFile(Struct, frozen=True):
    """A file's path on the broker's machine, and what distinguishes it from a file of that path elsewhere."""

    path: str
    boot_id: str
    device: int
    inode: int
    modified_ns: int


class LocalSegment(Struct, frozen=True):
    """A log segment whose name is durable, so that a process on the broker's machine may append to it directly."""

    file: LocalFile
    fence: str  # the path of its log's fence


class LocalNewFile(Struct, frozen=True):
    """An empty file, which a process on the broker's machine may fill directly, in place of every `AppendFile`."""

    file: LocalFile
    is_read_soon: bool  # if not, its pages should leave the page cache


class Describe(Call[StorageInfo]):
    pass


class DescribeBroker(Call[ProcessInfo]):
    pass


class CreateFile(Call[LocalNewFile | None]):
    path: str


class AppendFile(Call[None]):
    bulk = "data"

    data: memoryview  # decoded without a copy, so valid only during the call


class FinishFile(Call[None]):
    pass


class PutFile(Call[bool]):
    bulk = "data"

    path: str
    data: memoryview


class OpenFile(Call[LocalFile | None]):
    path: str


class ReadFile(Call[bytes]):
    path: str
    offset: int
    size: int


class ListFiles(Call[list[str]]):
    folder: str


class DeleteFiles(Call[None]):
    paths: list[str]


class AppendLog(Call[LocalSegment | None]):
    bulk = "data"

    log: str
    segment: int
    offset: int
    data: memoryview
    sync: bool


class FailAppend(Call[None]):
    """A direct append has failed. Clean up as after a failed `AppendLog`, and raise the error that it would."""

    log: str
    segment: int
    offset: int
    errno: int
    was_in_sync: bool


class FenceLog(Call[dict[int, int]]):
    log: str


class ReadLog(Call[bytes]):
    log: str
    segment: int
    offset: int
    size: int


class TrimLog(Call[None]):
    log: str
    before: int | None


class ListLogs(Call[list[str]]):
    pass
