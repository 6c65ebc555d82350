"""A folder that fsspec reaches, in which a file appears whole or not at all. Names are relative to it."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from fsspec.implementations.local import LocalFileSystem

from hypercell.bulk.urls import BLOCK_BYTES, as_os_errors, locate, read_ahead_bytes
from hypercell.errors import Code, HypercellError
from hypercell.folders import sync_folder

T = TypeVar("T")

PARTIAL = "partial"  # holds files while they are written, and what an interruption left of them


class Folder:
    def __init__(self, url: str) -> None:
        if not url:
            raise HypercellError(Code.INVALID_ARGUMENT, "the URL is empty")
        self.url = url.rstrip("/") or url
        self._system, root = self._guarded("", locate, url)
        self._root = root.rstrip("/")
        self._is_local = isinstance(self._system, LocalFileSystem)

    async def sizes(self, folder: str) -> dict[str, int]:
        """Return the files at any depth; none for a missing folder."""

        def find() -> dict[str, int]:
            self._system.invalidate_cache()
            found = self._system.find(self._path(folder), detail=True)
            return {folder + path.removeprefix(self._path(folder)): info["size"] for path, info in found.items()}

        return await self._call(folder, find)

    async def read(self, name: str) -> AsyncIterator[bytes]:
        ahead = read_ahead_bytes(self._system)
        file = await self._call(name, lambda: self._system.open(self._path(name), "rb", block_size=ahead))
        try:
            while piece := await self._call(name, file.read, BLOCK_BYTES):
                yield piece
        finally:
            file.close()

    async def write(self, name: str, pieces: AsyncIterator[bytes]) -> None:
        """If `pieces` fails, nothing appears."""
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

    async def remove(self, name: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):
                self._system.rm_file(self._path(name))

        await self._call(name, remove)

    def _create(self, name: str) -> Any:
        self._make_folder_for(name)
        return self._system.open(self._path(name), "wb", block_size=BLOCK_BYTES)

    def _publish(self, file: Any, partial: str, name: str) -> None:
        if self._is_local:
            file.flush()
            os.fsync(file.fileno())
        file.close()
        self._make_folder_for(name)
        self._system.mv(self._path(partial), self._path(name))
        if self._is_local:
            for folder in list(Path(self._path(name)).parents)[: name.count("/") + 2]:
                with suppress(PermissionError):  # the folder above ours may be closed to us
                    sync_folder(folder)

    def _make_folder_for(self, name: str) -> None:
        if "s3" not in self._system.protocol:  # which has no folders, and would make a bucket whose name is misspelt
            self._system.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    async def _call(self, name: str, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.to_thread(self._guarded, name, work, *arguments)

    def _guarded(self, name: str, work: Callable[..., T], *arguments: object) -> T:
        try:
            with as_os_errors():
                return work(*arguments)
        except OSError as error:
            code = Code.FILE_NOT_FOUND if isinstance(error, FileNotFoundError) else Code.STORAGE_FAILED
            place = f"{self.url}/{name}" if name else self.url
            raise HypercellError(code, f"{place}: {error.strerror or error}") from error
