"""The files that LOAD DATA and INTO FILE may reach. Calls on them block, so statements use `in_thread`."""

from __future__ import annotations

import asyncio
import io
import os
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeVar, cast

from hypercell.errors import Code, HypercellError

T = TypeVar("T")

STANDARD_INPUT = "-"


class FileAccess(ABC):
    """Opens files by the names that statements give. The caller closes them."""

    @abstractmethod
    def read(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def write(self, name: str) -> BinaryIO:
        """Create the file, or empty it."""


class LocalFiles(FileAccess):
    """Whatever the user of the shell may open, and standard input as `-`."""

    def __init__(self, standard_input: io.BufferedIOBase | None = None) -> None:
        self._standard_input = standard_input or cast(io.BufferedIOBase, sys.stdin.buffer)

    def read(self, name: str) -> BinaryIO:
        if name == STANDARD_INPUT:
            if self._standard_input.isatty():
                raise HypercellError(Code.INVALID_OPERATION, "standard input is a terminal; pipe the data in")
            return io.BufferedReader(_Borrowed(self._standard_input))
        with file_errors(f"cannot read '{name}'"):
            return open(os.path.expanduser(_path_of(name)), "rb")

    def write(self, name: str) -> BinaryIO:
        with file_errors(f"cannot write '{name}'"):
            return open(os.path.expanduser(_path_of(name)), "wb")


class ConfinedFiles(FileAccess):
    """Regular files below one directory, which is where a relative name starts. An empty `directory` allows none."""

    def __init__(self, directory: str) -> None:
        self._directory = directory

    def read(self, name: str) -> BinaryIO:
        with file_errors(f"cannot read '{name}'"):
            return open(self._confine(name), "rb", opener=_open_regular)

    def write(self, name: str) -> BinaryIO:
        with file_errors(f"cannot write '{name}'"):
            return open(self._confine(name), "wb", opener=_open_regular)

    def _confine(self, name: str) -> str:
        if not self._directory:
            cause = "statements sent over Thrift may use no files until the setting thrift.files_dir names a directory"
            raise HypercellError(Code.INVALID_OPERATION, cause)
        if name == STANDARD_INPUT:
            raise HypercellError(Code.INVALID_OPERATION, "there is no standard input over Thrift")
        root = os.path.realpath(self._directory)
        path = os.path.realpath(os.path.join(root, _path_of(name)))
        if os.path.commonpath([root, path]) != root:
            raise HypercellError(Code.INVALID_OPERATION, f"'{name}' lies outside the directory of thrift.files_dir")
        return path


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking work. A cancelled caller still waits for it, so that it never closes a file that is in use."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


@contextmanager
def file_errors(doing: str) -> Iterator[None]:
    """Report a failure of the operating system as an error that starts with `doing`."""
    try:
        yield
    except OSError as error:
        code = Code.FILE_NOT_FOUND if isinstance(error, FileNotFoundError) else Code.EXTERNAL
        raise HypercellError(code, f"{doing}: {error.strerror or error}") from error


def _path_of(name: str) -> str:
    if name.startswith(("fs://", "dfs://")):
        raise HypercellError(Code.NOT_IMPLEMENTED, f"fs:// and dfs:// files, such as '{name}', are not implemented yet")
    if "\0" in name:
        raise HypercellError(Code.FILE_NOT_FOUND, "a file name may not contain a NUL")
    return name.removeprefix("file://")


def _open_regular(path: str, flags: int) -> int:
    """Neither follow a link that appeared after the check, nor wait for the other end of a FIFO."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError("not a regular file")
    return descriptor


class _Borrowed(io.RawIOBase):
    """Reads a stream, from where its buffer stands, and leaves it open."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto1(buffer)
