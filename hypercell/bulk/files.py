"""File access for HQL statements. All calls block, so statements make them through `in_thread`."""

from __future__ import annotations

import asyncio
import errno
import glob
import io
import os
import re
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from hypercell.bulk import urls
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.directories import sync_folder

T = TypeVar("T")

STANDARD_INPUT = "-"

Listing = tuple[str, list[str]]  # a folder as written in the statement, and the paths of the files below it

_WILDCARD = re.compile(r"[*?[]")
_URL = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.:-]*://")


class FileAccess(ABC):
    """Opens files by the names that statements give."""

    @abstractmethod
    def read(self, name: str) -> BinaryIO:
        """The caller closes the file. Unless it is seekable, its size is unknown."""

    @abstractmethod
    def listing(self, name: str) -> Listing | None:
        """Return the files in a folder or those that a glob matches, or None if `name` is neither."""

    @abstractmethod
    def write(self, name: str) -> AbstractContextManager[BinaryIO]:
        """Write a file that gets its name only if the block ends without an error."""


class LocalFiles(FileAccess):
    """Whatever the user of the shell may open: paths, URLs, and standard input as `-`."""

    def __init__(self, standard_input: io.BufferedIOBase | None = None) -> None:
        self._standard_input = standard_input or cast(io.BufferedIOBase, sys.stdin.buffer)

    def read(self, name: str) -> BinaryIO:
        if name == STANDARD_INPUT:
            if self._standard_input.isatty():
                raise HypercellError(Code.INVALID_OPERATION, "standard input is a terminal; pipe the data in")
            return io.BufferedReader(PushbackReader(b"", self._standard_input))
        path = _path_of(name)
        with file_errors(f"cannot read '{name}'"):
            return urls.read(name) if _URL.match(name) else open(os.path.expanduser(path), "rb")

    def listing(self, name: str) -> Listing | None:
        if name == STANDARD_INPUT:
            return None
        path = _path_of(name)
        with file_errors(f"cannot read '{name}'"):
            return urls.listing(name, *_split_glob(name)) if _URL.match(name) else _listing(path, os.path.expanduser)

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        path = os.path.expanduser(_path_of(name))
        with file_errors(f"cannot write '{name}'"):
            if _URL.match(name):
                with urls.replacing(name) as file:
                    yield file
            else:
                with open(path, "wb") if _is_stream(path) else _replacing(os.path.realpath(path)) as file:
                    yield file


class ConfinedFiles(FileAccess):
    """Regular files below one directory, which is where a relative name starts. An empty `directory` allows none."""

    def __init__(self, directory: str) -> None:
        self._directory = directory

    def read(self, name: str) -> BinaryIO:
        with file_errors(f"cannot read '{name}'"):
            return open(self._confine(name), "rb", opener=_open_regular)

    def listing(self, name: str) -> Listing | None:
        """Errors must not name a file outside the directory, which a symlink or `..` in a glob could reach."""
        self._confine(name)
        with file_errors(f"cannot read '{name}'"):
            found = _listing(_path_of(name), self._confine)
        root, paths = found or ("", [])
        try:
            for path in paths:
                self._confine(os.path.join(root, path))
        except HypercellError as error:
            raise HypercellError(error.code, f"'{name}' leads outside the directory of thrift.files_dir") from None
        return found

    @contextmanager
    def write(self, name: str) -> Iterator[BinaryIO]:
        with file_errors(f"cannot write '{name}'"), _replacing(self._confine(name)) as file:
            yield file

    def _confine(self, name: str) -> str:
        if not self._directory:
            cause = "statements sent over Thrift may use no files until the setting thrift.files_dir names a directory"
            raise HypercellError(Code.INVALID_OPERATION, cause)
        if name == STANDARD_INPUT:
            raise HypercellError(Code.INVALID_OPERATION, "there is no standard input over Thrift")
        root = os.path.realpath(self._directory)
        path = os.path.realpath(os.path.join(root, _path_of(name)))
        if _URL.match(name):
            cause = f"'{name}' is a URL, which only hsh may use; over Thrift, name a file below thrift.files_dir"
            raise HypercellError(Code.INVALID_OPERATION, cause)
        if os.path.commonpath([root, path]) != root:
            raise HypercellError(Code.INVALID_OPERATION, f"'{name}' lies outside the directory of thrift.files_dir")
        return path


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking work in a thread. A cancelled caller waits for it to end, so that cleanup never races with it."""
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
        cause = (
            f"'{name}' names the cluster's own storage, which holds only tables; "
            "use a path, or in hsh a URL such as hdfs://host:port/path or s3://bucket/key"
        )
        raise HypercellError(Code.INVALID_OPERATION, cause)
    if "\0" in name:
        raise HypercellError(Code.FILE_NOT_FOUND, "a file name may not contain a NUL")
    return name.removeprefix("file://")


def _split_glob(name: str) -> tuple[str, str]:
    """Return the folders that come before the first wildcard, and the rest. With no wildcard, the rest is empty."""
    found = _WILDCARD.search(name)
    cut = name.rfind("/", 0, found.start()) + 1 if found else len(name)
    return name[:cut], name[cut:]


def _listing(name: str, locate: Callable[[str], str]) -> Listing | None:
    """A name that exists is taken literally, even if it contains a wildcard."""
    root, pattern = (name, "") if os.path.lexists(locate(name)) else _split_glob(name)
    folder = locate(root or ".")
    if not (name and os.path.isdir(folder)):
        return None
    matches = glob.glob(pattern, root_dir=folder, recursive=True) if pattern else ["."]
    files = (file for match in matches for file in _files_at(os.path.join(folder, match)))
    return root, [*{os.path.relpath(file, folder) for file in files}]


def _files_at(path: str) -> Iterator[str]:
    """Unlike `os.walk`, this follows symlinks, and raises for a folder that cannot be read."""
    if os.path.isdir(path):
        for name in os.listdir(path):
            yield from _files_at(os.path.join(path, name))
    else:
        os.stat(path)  # raises on a symlink loop
        yield path


def _is_stream(path: str) -> bool:
    """Whether this is a pipe, a device or an open descriptor, which cannot be replaced."""
    return path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """Write a temporary file beside `path`, sync it and rename it. It inherits an existing file's permissions."""
    earlier = os.lstat(path) if os.path.lexists(path) else None
    if earlier and not stat.S_ISREG(earlier.st_mode):
        raise OSError("not a regular file")
    if earlier and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    partial = urls.partial_name(path)
    try:
        with open(partial, "xb") as file:
            if earlier:
                os.fchmod(file.fileno(), earlier.st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise
    sync_folder(Path(path).parent)


def _open_regular(path: str, flags: int) -> int:
    """Open a regular file. Do not follow a symlink created after the path check, or block on a FIFO."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError("not a regular file")
    return descriptor


class PushbackReader(io.RawIOBase):
    """Reads `head`, and then `rest` from its current position. Closing it leaves `rest` open."""

    def __init__(self, head: bytes, rest: BinaryIO | io.BufferedIOBase) -> None:
        self.position = 0
        self._head = io.BytesIO(head)
        self._rest = cast(io.BufferedIOBase, rest)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._head.readinto(buffer) or self._rest.readinto1(buffer)
        self.position += count
        return count
