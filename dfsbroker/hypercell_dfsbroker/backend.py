"""The interface of a storage backend: the blocking form of hypercell/storage/interface.py, with the same guarantees.

Nothing here needs to reopen, rename or append to a file, so an object store fits too: an unfinished file is an upload,
and a log append gives its offset, so that it can be one create-if-absent object. Calls come from many threads at once,
and fail only with HypercellError.
A `memoryview` is valid only during the call that receives it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from hypercell.model.errors import Code, HypercellError
from hypercell_idl.dfsbroker import LocalFile, LocalNewFile, LocalSegment


class NewFile(ABC):
    """A file being written, by one thread at a time. After a failure it refuses further calls."""

    path: str
    _is_open = True

    def offer(self) -> LocalNewFile | None:
        """Say where the file lies, if a process on this machine could write it."""
        return None

    @abstractmethod
    def append(self, data: memoryview) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Make the file and its name durable, and close it."""

    @abstractmethod
    def close(self) -> None:
        """Close the file, finished or not. Never raises."""

    @contextmanager
    def _still_open(self) -> Iterator[None]:
        if not self._is_open:
            raise HypercellError(Code.STORAGE_FAILED, f"{self.path} is no longer open for writing")
        try:
            yield
        except BaseException:
            self.close()
            raise


class Logs(Protocol):
    def append(self, log: str, segment: int, offset: int, data: memoryview, sync: bool, /) -> LocalSegment | None:
        """Say where the segment lies, if a process on this machine could make the next appends itself."""

    def fence(self, log: str) -> dict[int, int]: ...

    def read(self, log: str, segment: int, offset: int, size: int) -> bytes: ...

    def trim(self, log: str, before: int | None) -> None: ...

    def names(self) -> list[str]: ...


class Backend(Protocol):
    is_remote: bool
    identity: str

    @property
    def logs(self) -> Logs: ...

    def create(self, path: str) -> NewFile: ...

    def put(self, path: str, data: memoryview) -> bool: ...

    def open(self, path: str) -> LocalFile | None:
        """Check that a file exists, and say where it lies if a process on this machine could read it."""

    def read(self, path: str, offset: int, size: int) -> bytes: ...

    def list_files(self, folder: str) -> list[str]: ...

    def delete(self, paths: list[str], /) -> None: ...

    def close(self) -> None: ...
