"""A folder accessed through fsspec. Names are relative to it.

Files appear atomically, and only their owner may read them. An I/O error is never mistaken for a missing file, which
rules out fsspec's `find`, `walk` and `exists`.
"""

from __future__ import annotations

import errno
import logging
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from hypercell.bulk.files import in_thread
from hypercell.bulk.urls import BLOCK_BYTES, as_os_errors, locate, move
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.directories import PRIVATE_FILE, PRIVATE_FOLDER, refuse_mistyped_url, sync_folder

T = TypeVar("T")

PARTIAL = "partial"  # the folder for files being written, and for those left by an interrupted write

logger = logging.getLogger(__name__)


class Folder:
    def __init__(self, url: str) -> None:
        if not url:
            raise HypercellError(Code.INVALID_ARGUMENT, "the URL is empty")
        refuse_mistyped_url(url)
        self.url = url.rstrip("/") or url
        self._system, root = self._guarded("", locate, url)
        self._root = root.rstrip("/")
        self._is_local = isinstance(self._system, LocalFileSystem)
        self._chmod = _chmod_of(self._system)
        self._has_warned = False

    async def sizes(self, folder: str) -> dict[str, int]:
        """Return the files and folders that are directly in a folder; none if it does not exist."""

        def entries() -> dict[str, int]:
            self._system.invalidate_cache()
            try:
                found = self._system.ls(self._path(folder), detail=True)
            except FileNotFoundError as error:
                self._require_absent(folder, error)
                return {}
            return {f"{folder}/{PurePosixPath(info['name']).name}": info["size"] for info in found}

        return await self._call(folder, entries)

    async def exists(self, name: str) -> bool:
        def exists() -> bool:
            self._system.invalidate_cache()
            return self._exists(name)

        return await self._call(name, exists)

    async def read(self, name: str) -> AsyncIterator[bytes]:
        file = await self._call(name, lambda: self._system.open(self._path(name), "rb", block_size=BLOCK_BYTES))
        try:
            while piece := await self._call(name, file.read, BLOCK_BYTES):
                yield piece
        finally:
            file.close()

    async def write(self, name: str, pieces: AsyncIterator[bytes]) -> None:
        """Write a file atomically. If `pieces` raises, no file appears."""
        partial = f"{PARTIAL}/{secrets.token_hex(8)}"
        file = await self._call(name, self._create, partial)
        try:
            async for piece in pieces:
                await self._call(name, file.write, piece)
            await self._call(name, self._publish, file, partial, name)
        except BaseException:
            with suppress(HypercellError):
                await self._call(partial, file.close)
            with suppress(HypercellError):
                await self.remove(partial)
            raise

    async def touch(self, name: str) -> None:
        """Create an empty file."""
        await self._call(name, lambda: self._create(name).close())

    async def remove(self, name: str) -> None:
        def remove() -> None:
            try:
                self._system.rm_file(self._path(name))
            except FileNotFoundError as error:
                self._require_absent(name, error)

        await self._call(name, remove)

    async def sync(self, folder: str) -> None:
        """Make the creation and removal of files in a folder durable."""
        if self._is_local:
            await self._call(folder, sync_folder, Path(self._path(folder)))

    async def make_private(self, name: str, mode: int) -> None:
        await self._call(name, self._make_private, name, mode)

    def _exists(self, name: str) -> bool:
        try:
            self._system.info(self._path(name))
        except FileNotFoundError as error:
            self._require_absent(name, error)
            return False
        return True

    def _require_absent(self, name: str, error: FileNotFoundError) -> None:
        """Raise if "not found" hides a failure: a lost connection, or a symlink to a disk that is not mounted."""
        if isinstance(error.__cause__, ConnectionError | TimeoutError):
            raise error
        path = Path(self._path(name))
        for link in (path, *path.parents) if self._is_local else ():
            if link.is_symlink() and not link.exists():
                raise OSError(f"{link} is a link to {link.readlink()}, which does not exist")

    def _create(self, name: str) -> Any:
        self._make_folder_for(name)
        file = self._system.open(self._path(name), "wb", block_size=BLOCK_BYTES)
        try:
            self._make_private(name, PRIVATE_FILE)
        except BaseException:
            file.close()
            raise
        return file

    def _publish(self, file: Any, partial: str, name: str) -> None:
        if self._is_local:
            file.flush()
            os.fsync(file.fileno())
        file.close()
        self._make_folder_for(name)
        move(self._system, self._path(partial), self._path(name))
        if self._is_local:
            for folder in list(Path(self._path(name)).parents)[: name.count("/") + 2]:
                with suppress(PermissionError):  # we may lack permission for the parent folder
                    sync_folder(folder)

    def _make_folder_for(self, name: str) -> None:
        """Create the missing parents as private folders. An existing folder keeps its mode."""
        if "s3" in self._system.protocol:  # S3 has no folders, and makedirs would create a misspelt bucket
            return
        parts = name.split("/")
        for folder in ("/".join(parts[:depth]) for depth in range(len(parts))):
            if not self._exists(folder):
                self._system.makedirs(self._path(folder), exist_ok=True)
                self._make_private(folder, PRIVATE_FOLDER)

    def _make_private(self, name: str, mode: int) -> None:
        try:
            if self._chmod:
                self._chmod(self._path(name), mode)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP):  # as on FAT, or for another user's file
                raise
            if not self._has_warned:
                self._has_warned = True
                logger.warning("warning: cannot make %s/%s private: %s", self.url, name, error.strerror)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root or "/"

    async def _call(self, name: str, work: Callable[..., T], *arguments: object) -> T:
        return await in_thread(lambda: self._guarded(name, work, *arguments))

    def _guarded(self, name: str, work: Callable[..., T], *arguments: object) -> T:
        try:
            with as_os_errors():
                return work(*arguments)
        except OSError as error:
            code = Code.FILE_NOT_FOUND if isinstance(error, FileNotFoundError) else Code.STORAGE_FAILED
            place = f"{self.url}/{name}" if name else self.url
            raise HypercellError(code, f"{place}: {error.strerror or error}") from error


def _chmod_of(system: Any) -> Callable[[str, int], object] | None:
    """Object stores have no modes: there, the bucket's policy says who may read."""
    if isinstance(system, LocalFileSystem):
        return os.chmod
    return system.chmod if "hdfs" in system.protocol else None
